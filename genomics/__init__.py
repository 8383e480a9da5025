"""Genotypes and gene expression."""
