"""Genotypes: reading with Hail or cyvcf2, and encoding."""
