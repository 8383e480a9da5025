"""Multiple imputation by chained equations, and Rubin's rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

IMPUTATIONS = 20
_WARM_UP = 2
_MOST_PREDICTORS = 25
_ROWS_PER_PREDICTOR = 10
_RIDGE = 1e-4  # predictors may be copies of each other within a resample


class Pooled(NamedTuple):
    """Estimates, their standard errors, and the degrees of freedom of their t distributions."""

    value: np.ndarray
    error: np.ndarray
    freedom: np.ndarray

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, against 0."""
        return 2 * stats.t.sf(np.abs(self.value / self.error), self.freedom)


def pool(estimates: np.ndarray, variances: np.ndarray) -> Pooled:
    """Rubin's rules, from a row for each imputation. A single row is complete data, with a normal test."""
    sets, within = len(estimates), variances.mean(axis=0)
    if sets == 1:
        return Pooled(estimates[0], np.sqrt(within), np.full(len(within), np.inf))
    between = (1 + 1 / sets) * estimates.var(axis=0, ddof=1)
    with np.errstate(divide="ignore"):
        freedom = (sets - 1) * (1 + within / between) ** 2
    return Pooled(estimates.mean(axis=0), np.sqrt(within + between), freedom)


def imputations(
    design: np.ndarray, missing: np.ndarray, outcome: np.ndarray, owners: np.ndarray, seed: int
) -> Iterator[np.ndarray]:
    """Copies of `design` with the `missing` cells drawn afresh, or `design` alone if none is missing.

    The columns of `outcome` predict every gap: without them, imputed values would weaken each association.
    Each round learns from its own resample of the rows' `owners`, which carries the uncertainty of the
    imputation model into the variation between copies.
    """
    if not missing.any():
        yield design
        return
    random, size, missing = np.random.default_rng(seed), design.shape[1], np.asfortranarray(missing)
    # The most complete first, so that each column starts from predictors that are already filled.
    order = [column for column in np.argsort(missing.sum(axis=0), kind="stable") if missing[:, column].any()]
    table = np.empty((size + outcome.shape[1], len(design)))
    table[:size], table[size:] = design.T, outcome.T
    chosen = [np.r_[own, size : len(table)] for own in _predictors(table[:size], missing.T, order)]
    people = owners.max() + 1
    for turn in range(_WARM_UP + IMPUTATIONS):
        counts = random.multinomial(people, np.full(people, 1 / people))[owners]
        for column, predictors in zip(order, chosen, strict=True):
            gaps, known = np.flatnonzero(missing[:, column]), ~missing[:, column]
            times = counts * known if counts.any(where=known) else 1 * known
            table[column, gaps] = _draw([table[at] for at in predictors], table[column], times, gaps, random)
        if turn >= _WARM_UP:
            yield table[:size].T.copy()


def _predictors(columns: np.ndarray, missing: np.ndarray, wanted: list[int]) -> Iterator[np.ndarray]:
    """For each that is `wanted`, the other columns or, of many, those that go most with its values or its gaps.

    Columns that are missing together, such as a lab's aggregates or a category's levels, each read only the
    earlier ones. If they read each other, their first draws would never change.
    """
    patterns, known = [np.packbits(gaps).tobytes() for gaps in missing], 1.0 - missing[wanted]
    counts, whole, squared = known.sum(axis=1), known.shape[1], columns**2
    sums, squares, spread = known @ columns.T, known @ squared.T, columns.std(axis=1)
    means, products = columns.mean(axis=1), (known * columns[wanted]) @ columns.T
    for place, (column, count) in enumerate(zip(wanted, counts, strict=True)):
        others = np.flatnonzero([at < column or each != patterns[column] for at, each in enumerate(patterns)])
        room = min(_MOST_PREDICTORS, int(count) // _ROWS_PER_PREDICTOR)
        if len(others) > room:
            own = sums[place]
            deviations = np.sqrt(np.maximum(squares[place] - own**2 / count, 1e-9))
            of_values = (products[place] - own * own[column] / count) / (deviations * deviations[column])
            of_gaps = (own - count * means) / np.maximum(np.sqrt(count * (whole - count)) * spread, 1e-9)
            strength = np.maximum(np.abs(of_values), np.abs(of_gaps))
            others = others[np.argsort(-strength[others], kind="stable")[:room]]
        yield others


def _draw(
    predictors: list[np.ndarray],
    values: np.ndarray,
    times: np.ndarray,
    gaps: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Each gap's linear prediction, plus the residual of a donor whose prediction is near it.

    Real residuals keep a lab's skew and a flag's two values, and the prediction reaches beyond the donors.
    `times` says how often each row is a donor.
    """
    donors = np.flatnonzero(times)
    given, times = np.array([column.take(donors) for column in predictors]), times[donors]
    # Centred, a predictor on which all donors agree, as on being tested, says nothing.
    given -= (given @ (times / times.sum()))[:, None]
    given *= np.sqrt(times)
    products = given @ given.T
    products += np.diag(_RIDGE * products.diagonal() + 1e-6)
    slopes = np.linalg.solve(products, given @ (values[donors] * np.sqrt(times)))
    predicted = sum(map(np.multiply, slopes, predictors, strict=True), np.zeros(len(values)))
    order = np.argsort(predicted[donors], kind="stable")
    donors = np.repeat(donors[order], times[order])
    ranked, wanted, reach = predicted[donors], predicted[gaps], int(np.sqrt(len(donors)))
    order, (first, stop) = (
        np.argsort(wanted),
        np.empty((2, len(wanted)), int),
    )  # a search in order is far quicker
    first[order] = np.maximum(np.searchsorted(ranked, wanted[order], "left") - reach, 0)
    stop[order] = np.minimum(np.searchsorted(ranked, wanted[order], "right") + reach, len(donors))
    return wanted + (values - predicted)[donors[random.integers(first, stop)]]
