"""What an expression study's run can answer of TRIPOD+AI, beyond what any study's can."""

from immunolake.modeling.reports.expression.evaluations import title
from immunolake.modeling.reports.expression.samples import used
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.tripod import said, sentences
from immunolake.modeling.reports.wording import listing
from immunolake.modeling.tables import METRICS


def answers(published: Published) -> dict[str, str]:
    """By item."""
    design, models = published.design, said(published, "models/")
    training, testing = (distinct(used(published, role=role)["series"]) for role in ("train", "validate"))
    tested = (
        f"Validation used the series {listing(testing)}." if testing else "No other data tested the models."
    )
    evaluations = distinct(published.rows(METRICS)["evaluation"])
    updated = [title(published, name) for name in evaluations if name.endswith(("_refit", "_recalibrated"))]
    updating = (
        f"These evaluations follow an update: {listing(updated)}." if updated else "No model was updated."
    )
    return {
        "5a": f"Training used the series {listing(training)}. {tested}",
        "8a": f"Each sample's class, as its series records it: {listing(design.classes)}.",
        "9a": f"The candidates were {design.feature_count:,} measured {published.measured}s.",
        "9b": said(published, "geo/"),
        "12b": sentences(models, "ranks", "combat", "standardis", "normalis"),
        "12d": sentences(models, "batch", "series"),
        "12e": "AUC, balanced accuracy, sensitivity and specificity, with ROC curves and confusion matrices.",
        "12f": updating,
        "15": "A score for each class, and a call. A score is not a risk: the study's design set the classes' shares.",
        "16": tested,
        "24": updating,
    }
