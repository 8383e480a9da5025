"""The covariates of a linear model, and their values for some people, which stay as sparse as the features."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from immunolake.modeling.estimators.compiled import kernel
from immunolake.modeling.estimators.risk.codebook import Feature, Rows
from immunolake.warehouse.features.matrix import FeatureMatrix, compressed

KINDS = ("number", "flag", "level", "missing")
NUMBER, FLAG, LEVEL, MISSING = range(4)


class Term(NamedTuple):
    """One covariate, made from one column."""

    column: int
    kind: str
    """One of KINDS. A level is one of a category's."""
    value: float = 0.0
    """What stands in for a missing number or flag, or the level's code."""
    reference: int = 0
    """The level, or a flag's value, that a level or a missing value is set against."""
    low: float = -np.inf
    high: float = np.inf
    centre: float = 0.0
    scale: float = 1.0

    def names(self, feature: Feature) -> dict[str, str]:
        """The feature, term and contrast of a row of ratios."""
        if self.kind == "level" and feature.levels:
            name = f"{feature.name}={feature.levels[int(self.value)]}"
            contrast = f"against {feature.levels[self.reference]}"
        elif self.kind == "missing":
            name, contrast = f"{feature.name} (missing)", "against recorded"
        else:
            name = feature.name
            contrast = "yes against no" if self.kind == "flag" else f"per 1 {feature.unit or 'unit'}"
        return {"feature": feature.name, "term": name, "contrast": contrast}


TABLE = np.dtype([(name, int if name in ("column", "kind", "reference") else float) for name in Term._fields])
"""Thousands of terms are the records of one array, in which a kind is its place in KINDS."""
type Terms = list[Term] | np.ndarray


def as_table(terms: Terms) -> np.ndarray:
    """As records."""
    if isinstance(terms, np.ndarray):
        return terms
    return np.array([(column, KINDS.index(kind), *rest) for column, kind, *rest in terms], TABLE)


def as_list(table: np.ndarray) -> list[Term]:
    """As tuples."""
    return [Term(column, KINDS[kind], *rest) for column, kind, *rest in table.tolist()]


def usual(table: np.ndarray) -> np.ndarray:
    """Each term's value for most people, or its median."""
    return np.select(
        [table["kind"] < LEVEL, table["kind"] == MISSING], [table["value"], table["centre"] > 0.5]
    )


def offsets(terms: Terms) -> np.ndarray:
    """What must be added to each column of `coded` to centre it."""
    table = as_table(terms)
    return (usual(table) - table["centre"]) / table["scale"]


def coded(X: Rows, terms: Terms) -> sparse.csc_array:
    """A column for each term: how far each person lies from its `usual` value, in units of its scale."""
    X, table = FeatureMatrix.of(X), as_table(terms)
    given = _arrays(X), table, usual(table)
    room = _room(*given, len(X))
    values, rows, entries = np.empty(room), np.empty(room, np.int32), np.empty(len(table), int)
    used = _code_all(*given, len(X), values, rows, entries)
    return compressed(values[:used], rows[:used], entries, len(X))


def sums(X: FeatureMatrix, table: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each column of `coded` summed, summed in squares, and summed where `y`, with no matrix made."""
    found, scratch = np.zeros((3, len(table))), (np.empty(len(X)), np.empty(len(X), np.int32))
    _sum_all(_arrays(X), table, usual(table), y.astype(float), *scratch, found)
    return found


def design_of(X: Rows, terms: Terms) -> np.ndarray:
    """One dense, centred and scaled column for each term."""
    design = coded(X, terms).toarray()
    design += offsets(terms)
    return design


def predictor_of(X: Rows, terms: Terms, coefficients: np.ndarray) -> np.ndarray:
    """`design_of` times the coefficients. A person's last digits do not depend on who else is scored."""
    return coded(X, terms) @ coefficients + (offsets(terms) * coefficients).sum()


def columns_of(terms: list[Term]) -> np.ndarray:
    """The columns that some terms read, in order."""
    return np.unique([term.column for term in terms]).astype(int)


def contributions_of(X: Rows, terms: list[Term], coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What each of `columns`, which come in order, adds to a linear predictor."""
    places = np.arange(len(terms)), np.searchsorted(columns, [term.column for term in terms])
    by_column = sparse.csc_array((coefficients, places), shape=(len(terms), len(columns)))
    values = (coded(X, terms) @ by_column).toarray()
    values += offsets(terms) @ by_column
    return values


type _Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _arrays(X: FeatureMatrix) -> _Arrays:
    stored = X.stored
    return (
        stored.data,
        stored.indices.astype(np.int32, copy=False),
        stored.indptr.astype(int),
        X.absent.astype(float),
    )


@kernel
def _raw(term: np.void, value: float) -> float:
    if term["kind"] == MISSING:
        return 1.0 if math.isnan(value) else 0.0
    if term["kind"] == LEVEL:
        return 1.0 if value == term["value"] else 0.0
    return term["value"] if math.isnan(value) else min(max(value, term["low"]), term["high"])


@kernel
def _code(X: _Arrays, term: np.void, base: float, height: int, values: np.ndarray, rows: np.ndarray) -> int:
    """Write one term's entries, and count them."""
    data, indices, starts, absent = X
    column, unit = term["column"], 1 / term["scale"]
    unstored, row, used = (_raw(term, absent[column]) - base) * unit, 0, 0
    for at in range(starts[column], starts[column + 1] + 1):
        last = at == starts[column + 1]
        if unstored != 0:
            stop = height if last else indices[at]
            for skipped in range(row, stop):
                values[used], rows[used] = unstored, skipped
                used += 1
            row = stop + 1
        if not last:
            values[used], rows[used] = (_raw(term, data[at]) - base) * unit, indices[at]
            used += values[used] != 0
    return used


@kernel
def _room(X: _Arrays, table: np.ndarray, bases: np.ndarray, height: int) -> int:
    _, _, starts, absent = X
    total = 0
    for place in range(len(table)):
        column = table[place]["column"]
        stays_sparse = _raw(table[place], absent[column]) == bases[place]
        total += starts[column + 1] - starts[column] if stays_sparse else height
    return total


@kernel
def _code_all(
    X: _Arrays,
    table: np.ndarray,
    bases: np.ndarray,
    height: int,
    values: np.ndarray,
    rows: np.ndarray,
    entries: np.ndarray,
) -> int:
    used = 0
    for place in range(len(table)):
        entries[place] = _code(X, table[place], bases[place], height, values[used:], rows[used:])
        used += entries[place]
    return used


@kernel
def _sum_all(
    X: _Arrays,
    table: np.ndarray,
    bases: np.ndarray,
    y: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
) -> None:
    for place in range(len(table)):
        total = squares = of_cases = 0.0
        for at in range(_code(X, table[place], bases[place], len(y), values, rows)):
            total += values[at]
            squares += values[at] * values[at]
            of_cases += values[at] * y[rows[at]]
        found[0, place], found[1, place], found[2, place] = total, squares, of_cases
