"""The versioned store, OMOP reading, cohorts and point-in-time features."""
