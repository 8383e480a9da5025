"""The command line, project and study files, Dagster definitions and the demo."""
