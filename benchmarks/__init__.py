"""Each job beside its peer and its floor, as ratios from one run."""
