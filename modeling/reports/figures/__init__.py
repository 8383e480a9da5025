"""The reports' figures. Each function here gives a Matplotlib `Axes`, alone in its figure."""
