"""Point-in-time features from OMOP tables."""
