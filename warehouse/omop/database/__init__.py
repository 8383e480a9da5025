"""An OMOP extract in a database, read through ADBC."""
