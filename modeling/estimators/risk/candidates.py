"""Every term that some features give a linear model, worked out for all columns at once."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.modeling.estimators.risk.terms import FLAG, LEVEL, MISSING, NUMBER, TABLE, sums, usual
from immunolake.warehouse.features.matrix import FeatureMatrix

FEWEST_PEOPLE = 5
TAILS = 0.005
"""The share at each end of a number that the models of risk pull in."""


class Candidates(NamedTuple):
    """Centred and scaled terms in the order of their columns, and what is known of each."""

    table: np.ndarray
    strength: np.ndarray
    """In proportion to its correlation with the outcome."""
    rare: np.ndarray
    constant: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        """The places of those that a model can learn from."""
        return np.flatnonzero(~self.rare & ~self.constant)


def candidates(
    X: FeatureMatrix, y: np.ndarray, features: list[Feature], kept: np.ndarray, tails: float
) -> Candidates:
    """The terms of the columns that `kept` marks.

    A missing number becomes the median, and gets an indicator. A category is set against its commonest level.
    Numbers are divided by two standard deviations, so that one penalty suits them and the yes-or-no terms alike
    (Gelman 2008). `tails` is the share at each end of a number that is pulled in.
    """
    missing, ones = X.missing(), X.reduce(np.add, X.stored.data == 1)
    known, zeros = (
        len(X) - missing,
        X.reduce(np.add, X.stored.data == 0) + (X.absent == 0) * (len(X) - X.entries),
    )
    category = np.array([feature.levels is not None for feature in features])
    flag, commonest = ~category & (ones + zeros == known), (ones > zeros) * 1
    categories, flags, numbers = (np.flatnonzero(kept & own) for own in (category, flag, ~category & ~flag))
    counts = _level_counts(X[:, categories])
    commonest[numbers], commonest[categories] = 0, counts.argmax(axis=1)
    counts[np.arange(len(counts)), commonest[categories]] = 0
    owners, levels = np.nonzero(counts)
    gaps = np.flatnonzero(kept & (missing > 0) & ~np.array([feature.genetic for feature in features]))
    parts = [
        _terms(NUMBER, numbers, **_middles(X[:, numbers], known[numbers], tails)),
        _terms(FLAG, flags, value=commonest[flags]),
        _terms(LEVEL, categories[owners], value=levels, reference=commonest[categories[owners]]),
        _terms(MISSING, gaps, reference=commonest[gaps], centre=missing[gaps] / len(X)),
    ]
    table = np.concatenate(parts)
    return _measured(X, y, table[np.argsort(table["column"], kind="stable")])


def _measured(X: FeatureMatrix, y: np.ndarray, table: np.ndarray) -> Candidates:
    total, squares, of_cases = sums(X, table, y)
    number, constant = table["kind"] == NUMBER, squares * len(X) <= total**2
    spread = np.sqrt(np.where(constant, 1, squares * len(X) - total**2)) / len(X)
    table["centre"], table["scale"] = usual(table) + total / len(X), np.where(number, 2 * spread, 1)
    rare = ~number & (np.minimum(squares, len(X) - squares) < FEWEST_PEOPLE)
    return Candidates(table, np.abs(of_cases * len(X) - total * y.sum()) / spread, rare, constant)


def _terms(kind: int, columns: np.ndarray, **fields: Any) -> np.ndarray:
    table = np.zeros(len(columns), TABLE)
    for name, values in (
        {"kind": kind, "column": columns, "low": -np.inf, "high": np.inf, "scale": 1} | fields
    ).items():
        table[name] = values
    return table


def _level_counts(X: FeatureMatrix) -> np.ndarray:
    """By column and code."""
    known = ~np.isnan(X.stored.data)
    columns, codes = X.spread(np.arange(X.shape[1]))[known], X.stored.data[known].astype(int)
    width = codes.max(initial=0) + 1
    counts = np.bincount(columns * width + codes, minlength=X.shape[1] * width).reshape(-1, width)
    counts[:, 0] += (X.absent == 0) * (len(X) - X.entries)
    return counts


def _middles(X: FeatureMatrix, known: np.ndarray, tails: float) -> dict[str, np.ndarray]:
    """Each column's median, and the values beyond which its tails lie."""
    ranked, starts = np.append(X.stored.data, np.float32(0)), X.stored.indptr
    for start, stop in pairwise(starts.tolist()):
        ranked[start:stop].sort()
    negative, zeros = X.reduce(np.add, X.stored.data < 0), (X.absent == 0) * (len(X) - X.entries)

    def at(rank: np.ndarray) -> np.ndarray:
        """The zeros that are not stored come after the negative values."""
        after = rank >= negative + zeros
        return ranked[np.where(after | (rank < negative), starts[:-1] + rank - after * zeros, -1)]

    beyond = np.minimum(np.ceil(tails * known).astype(int), known // 4)
    beyond[at(beyond) == at(known - 1 - beyond)] = 0  # a count that is nearly always 0 is all tail
    median = at((known - 1) // 2) / 2 + at(known // 2) / 2
    return {"value": median, "low": at(beyond), "high": at(known - 1 - beyond)}
