"""Reading an OMOP extract into typed Parquet, with every row accounted for."""
