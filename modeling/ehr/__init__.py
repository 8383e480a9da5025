"""Risk models on EHR features and genotypes: boosted trees, a logistic baseline and Cox."""
