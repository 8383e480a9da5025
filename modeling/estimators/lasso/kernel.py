"""Penalised logistic regression by coordinate descent (Friedman, Hastie and Tibshirani, 2010).

Each Newton step moves only a working set of columns, which the strong rule chooses (Tibshirani and others, 2012).
The intercept moves with every coefficient, which centres a sparse column without filling it.
"""

import math

import numpy as np

from immunolake.modeling.estimators.compiled import summing_kernel

type Columns = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The values, their rows and where each column starts, as in CSC. The rows of a full column are never read."""

MOST_SWEEPS = 2000
MOST_STEPS = 200
LONGEST_STEP = 1.5
"""In anyone's log odds. A longer Newton step, as on a rare flag of a rare outcome, can raise the loss."""
CURVATURE, RESIDUAL, CHANGE = range(3)
"""The rows of `by_row`."""
START, MEAN, SPREAD = range(3)
"""The rows of `by_column`. A spread is negative until it is needed."""


@summing_kernel
def _dot(values: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> float:
    total = 0.0
    if len(values) == len(vector):
        for i in range(len(values)):
            total += values[i] * vector[i]
    else:
        for k in range(len(values)):
            total += values[k] * vector[rows[k]]
    return total


@summing_kernel
def _moments(values: np.ndarray, rows: np.ndarray, curvature: np.ndarray) -> tuple[float, float]:
    first = second = 0.0
    for k in range(len(values)):
        part = values[k] * curvature[k if len(values) == len(curvature) else rows[k]]
        first += part
        second += part * values[k]
    return first, second


@summing_kernel
def _move(
    values: np.ndarray, rows: np.ndarray, by: float, curvature: np.ndarray, residual: np.ndarray
) -> None:
    if len(values) == len(residual):
        for i in range(len(values)):
            residual[i] -= by * values[i] * curvature[i]
    else:
        for k in range(len(values)):
            residual[rows[k]] -= by * values[k] * curvature[rows[k]]


@summing_kernel
def _linearise(
    targets: np.ndarray, weights: np.ndarray, eta: np.ndarray, c: int, by_row: np.ndarray
) -> tuple[float, float]:
    """Fill in the quadratic model of class `c`, and return the sums of its curvatures and of its residuals."""
    curvature = residual = 0.0
    for i in range(len(weights)):
        rivals = math.exp(-eta[c, i]) if len(eta) == 1 else 0.0
        for other in range(len(eta)):
            if other != c:
                rivals += math.exp(eta[other, i] - eta[c, i])
        p = 1.0 / (1.0 + rivals)
        by_row[CURVATURE, i] = weights[i] * (p * (1.0 - p) + 1e-5)
        by_row[RESIDUAL, i] = by_row[CHANGE, i] = weights[i] * (targets[c, i] - p)
        curvature += by_row[CURVATURE, i]
        residual += by_row[RESIDUAL, i]
    return curvature, residual


@summing_kernel
def _sweep(
    x: Columns,
    beta: np.ndarray,
    slopes: np.ndarray,
    bar: float,
    penalties: tuple[float, float],
    total: float,
    shift: float,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> tuple[float, float]:
    """Update the coefficients that are not zero or whose slope passes `bar`.

    Returns the largest gain, and the intercept's `shift`, which the residuals leave out.
    """
    (data, indices, starts), (lasso, ridge) = x, penalties
    curvature, residual, mean, spread = (
        by_row[CURVATURE],
        by_row[RESIDUAL],
        by_column[MEAN],
        by_column[SPREAD],
    )
    largest = 0.0
    for j in range(len(beta)):
        old = beta[j]
        if old == 0.0 and slopes[j] <= bar:
            continue
        values, rows = data[starts[j] : starts[j + 1]], indices[starts[j] : starts[j + 1]]
        if spread[j] < 0.0:
            first, second = _moments(values, rows, curvature)
            mean[j], spread[j] = first / total, max(second - first * first / total, 1e-12 * second)
        slope = _dot(values, rows, residual) - shift * total * mean[j] + old * spread[j]
        beta[j] = (slope - math.copysign(lasso, slope)) / (spread[j] + ridge) if abs(slope) > lasso else 0.0
        change = beta[j] - old
        if change != 0.0:
            _move(values, rows, change, curvature, residual)
            shift -= change * mean[j]
            largest = max(largest, spread[j] * change * change)
    return largest, shift


@summing_kernel
def _advance(
    beta: np.ndarray, eta: np.ndarray, shift: float, by_row: np.ndarray, by_column: np.ndarray
) -> None:
    """Take the step that the sweeps found, or as much of it as is safe. The last of `beta` is the intercept."""
    longest = LONGEST_STEP
    for i in range(len(eta)):
        curvature = by_row[CURVATURE, i]
        change = shift + (by_row[CHANGE, i] - by_row[RESIDUAL, i]) / curvature if curvature else 0.0
        by_row[CHANGE, i], longest = change, max(longest, abs(change))
    share = LONGEST_STEP / longest
    for i in range(len(eta)):
        eta[i] += share * by_row[CHANGE, i]
    for j in range(len(beta) - 1):
        beta[j] -= (1 - share) * (beta[j] - by_column[START, j])
    beta[-1] += share * shift


@summing_kernel
def _screen(
    x: Columns, beta: np.ndarray, residual: np.ndarray, slopes: np.ndarray, bar: float, lasso: float
) -> bool:
    """Measure the slopes afresh, and say whether one that was no higher than `bar` should have entered."""
    data, indices, starts = x
    missed = False
    for j in range(len(beta)):
        if beta[j] != 0.0:
            slopes[j] = np.inf
        else:
            slope = abs(_dot(data[starts[j] : starts[j + 1]], indices[starts[j] : starts[j + 1]], residual))
            missed |= slopes[j] <= bar and slope > lasso
            slopes[j] = slope
    return missed


@summing_kernel
def descend(
    x: Columns,
    targets: np.ndarray,
    weights: np.ndarray,
    penalties: tuple[float, float],
    bar: float,
    tolerance: float,
    beta: np.ndarray,
    eta: np.ndarray,
    slopes: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> None:
    """Move `beta[class, column]`, with its log odds `eta`, to the minimum at the lasso and ridge `penalties`.

    `targets` has one row for two classes and otherwise one for each, and `weights` sum to 1. The working set
    starts with the columns whose `slopes`, as the last call left them, pass `bar`.
    """
    for _ in range(MOST_STEPS):
        moved = 0.0
        for c in range(len(targets)):
            total, rest = _linearise(targets, weights, eta, c, by_row)
            own, shift = beta[c, :-1], rest / total
            for j in range(len(own)):
                by_column[START, j], by_column[SPREAD, j] = own[j], -1.0
            first, shift = _sweep(x, own, slopes[c], bar, penalties, total, shift, by_row, by_column)
            largest = first
            for _ in range(MOST_SWEEPS):
                if largest < max(tolerance, first / 100):  # the model itself is no more exact than that
                    break
                largest, shift = _sweep(x, own, slopes[c], np.inf, penalties, total, shift, by_row, by_column)
            _advance(beta[c], eta[c], shift, by_row, by_column)
            moved = max(moved, first, rest * rest / total)
        if moved < tolerance:
            missed = False
            for c in range(len(targets)):
                _linearise(targets, weights, eta, c, by_row)
                missed |= _screen(x, beta[c, :-1], by_row[RESIDUAL], slopes[c], bar, penalties[0])
            if not missed:
                break
