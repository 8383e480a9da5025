"""What a signature means: differential expression, gene sets, immune cells and single cells."""
