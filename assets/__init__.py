"""The steps of a project, and their Dagster assets and checks."""
