"""Gene signatures: the selection methods, their models, and their validation."""
