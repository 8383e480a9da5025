"""What an EHR study's run can answer of TRIPOD+AI, beyond what any study's can."""

from collections.abc import Sequence

from immunolake.modeling.ehr.tables import COMPARISONS, VALIDATION_DRIFT
from immunolake.modeling.reports.ehr.definition import parts
from immunolake.modeling.reports.ehr.evaluations import Evaluation
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.tripod import said, sentences
from immunolake.modeling.reports.wording import is_validation, listing
from immunolake.warehouse.cohorts.names import window


def answers(published: Published, evaluated: Sequence[Evaluation]) -> dict[str, str]:
    """By item. Dates are left to the author: the first and the last are each some one person's."""
    design = parts(published)
    validations = list(dict.fromkeys(each.name for each in evaluated if is_validation(each.name)))
    tested = f"The stored models were tested on {listing(validations)}." if validations else ""
    drifted = published.rows(VALIDATION_DRIFT, drifted=True)["feature"].n_unique()
    entry = ("Index", "Enrolment", "Eligibility", "Exclusion")
    timed = any("c_index" in each.metrics["metric"] for each in evaluated)
    paired = " Models were compared by paired differences on the same people."
    return {
        "5a": f"Health records in the OMOP common data model. {tested}".strip(),
        "6b": " ".join(f"{part}: {rule}" for part, rule in design.items() if part.startswith(entry)),
        "8a": " ".join(f"{part}: {design[part]}" for part in ("Outcome", "Time at risk", "No outcome")),
        "9a": design["Predictors"],
        "9b": f"{said(published, 'variants/', 'features/')} The table meta.features defines each predictor.",
        "12b": sentences(
            said(published, "variants/", "features/", "models/"), "unit", "categor", "standardis"
        ),
        "12e": f"Discrimination by {'AUC and c-index' if timed else 'AUC'}; calibration by its slope, its intercept "
        f"and a plot; use by net benefit.{paired if len(published.rows(COMPARISONS)) else ''}",
        "12f": "No model was updated.",
        "15": f"A probability of the outcome {window(published.cohort_rules)}. "
        + sentences(said(published, "models/"), "threshold"),
        "16": f"{tested} Predictors whose values had clearly shifted there: {drifted:,}."
        if validations
        else "No other data tested the models.",
        "24": "No model was updated.",
    }
