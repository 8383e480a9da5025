"""What the step `reports/<study>` records."""

from immunolake.warehouse.store.facts import Facts


class ReportFacts(Facts):
    """For Dagster's pages, and for the project's index."""

    key_plots: dict[str, list[str]]
    """Each model's key figures, as PNG paths within the version's `reports` folder."""
    title: str = ""
    question: str = ""
    headline: str = ""
    synthetic: bool = False
