"""How figures and names are written in a report."""

import math
from collections.abc import Iterable, Sequence

import polars as pl

from immunolake.modeling.reports.blocks import Terms

NOTHING = "\N{EN DASH}"
NESTED, PAPER = "nested_cv", "paper_protocol"
EVALUATIONS = {
    NESTED: "Nested cross-validation",
    "leave_series_out": "Each series left out",
    "holdout": "Held-out split",
    PAPER: "Paper's protocol (optimistic)",
}
_TERMS = {
    "auc": (
        "AUC",
        "The area under the ROC curve: the chance that the model scores a case above a non-case. "
        "0.5 is a coin toss, and 1 is perfect.",
    ),
    "c_index": (
        "C-index",
        "The same for time: the chance that, of two people, the one who has the outcome sooner was given the "
        "higher risk.",
    ),
    "balanced_accuracy": (
        "Balanced accuracy",
        "The share of samples called rightly, averaged over the classes. Sensitivity is that share among cases, "
        "and specificity among controls.",
    ),
    "interval": (
        "95% CI",
        "The confidence interval: the range of true values that the data leave plausible.",
    ),
    NESTED: (
        "Cross-validation",
        "Each person is scored by a model that was built without them. It is nested: the model's tuning and its "
        "choice of predictors did not see them either.",
    ),
}


def glossary(*terms: str) -> Terms:
    """What some of a report's figures mean."""
    return Terms("How to read the figures", dict(_TERMS[term] for term in terms))


def how_well(metrics: pl.DataFrame, metric: str) -> str:
    """An adverb for an AUC or a c-index, as it is shown."""
    if figure(metrics, metric, "ci_low") <= 0.5:
        return "no better than chance might"
    grades = {0.9: "very well", 0.8: "well", 0.7: "moderately well"}
    return next(
        (words for least, words in grades.items() if round(figure(metrics, metric), 2) >= least), "weakly"
    )


def time_unit(longest: float) -> tuple[str, float]:
    """The unit for times of up to `longest` days, and its length in days."""
    return ("years", 365.25) if longest > 2 * 366 else ("days", 1)


def direction(ratio: float, *, clear: bool, of: str = "the risk") -> str:
    """What an odds or hazard ratio says, and whether it is `clear` of chance."""
    verb = "raise" if ratio > 1 else "lower"
    return f"{capital(verb)}s {of}" if clear else f"May {verb} {of}"


def capital(text: str) -> str:
    """With its first letter raised, and the others as they are."""
    return text[:1].upper() + text[1:]


def evaluation_name(evaluation: str) -> str:
    """An evaluation in words. A validation keeps the user's name."""
    if evaluation.endswith("_refit"):
        return f"{evaluation.removesuffix('_refit')} (refitted there)"
    return EVALUATIONS.get(evaluation, evaluation)


def is_validation(evaluation: str) -> bool:
    """Whether the frozen model scored other data."""
    return evaluation not in EVALUATIONS and not evaluation.endswith("_refit")


def in_reading_order(evaluations: Iterable[str]) -> list[str]:
    """The headline first, and the optimistic figure last."""
    return sorted(
        set(evaluations), key=lambda name: (name != NESTED, name == PAPER, name not in EVALUATIONS, name)
    )


def number(value: float | None, decimals: int = 2) -> str:
    """With a true minus sign, and none on a zero."""
    if value is None or not math.isfinite(value):
        return NOTHING
    return f"{value:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def signed(value: float | None, decimals: int = 2) -> str:
    """With a plus sign too."""
    return f"+{number(value, decimals)}" if value and round(value, decimals) > 0 else number(value, decimals)


def significant(value: float, digits: int = 2) -> float:
    """Rounded to so many significant digits."""
    return float(f"{value:.{digits}g}")


def p_value(value: float | None) -> str:
    """Two significant digits."""
    if value is None:
        return NOTHING
    return "<1e-300" if value < 1e-300 else f"{value:.1e}" if value < 0.001 else f"{value:.2g}"


def estimate(metrics: pl.DataFrame, metric: str, decimals: int = 2, *, interval: str = "") -> str:
    """`0.81 (0.78 to 0.84)`, from one evaluation's rows. `interval` goes before the interval's ends."""
    for value, low, high in metrics.filter(metric=metric).select("value", "ci_low", "ci_high").iter_rows():
        ends = "" if low is None else f" ({interval}{number(low, decimals)} to {number(high, decimals)})"
        return number(value, decimals) + ends
    return NOTHING


def figure(metrics: pl.DataFrame, metric: str, column: str = "value") -> float:
    """One number of one evaluation's rows, or NaN, which fails every comparison."""
    found = metrics.filter(metric=metric)[column].drop_nulls()
    return found[0] if len(found) else math.nan


def listing(names: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, or `a, b and 5 more`."""
    shown = list(names) if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
