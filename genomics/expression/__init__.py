"""Gene expression: GEO files, normalisation and differential expression."""
