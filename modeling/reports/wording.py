"""How figures and names are written in a report."""

import math
from collections.abc import Iterable, Sequence

import polars as pl

NOTHING = "\N{EN DASH}"
NESTED, PAPER = "nested_cv", "paper_protocol"
EVALUATIONS = {
    NESTED: "Nested cross-validation",
    "leave_series_out": "Each series left out",
    "holdout": "Held-out split",
    PAPER: "Paper's protocol (optimistic)",
}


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
