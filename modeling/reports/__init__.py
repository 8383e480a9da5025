"""One self-contained report for each study, drawn from its published tables."""
