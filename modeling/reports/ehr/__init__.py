"""The sections of an EHR report. Every count of people in them passes warehouse.disclosure."""
