"""Intervals from resampling whole subjects.

A resample is a row of weights, so each metric is computed for hundreds of resamples at once.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from immunolake.modeling.validation.folds import subject_codes
from immunolake.modeling.validation.parallel import run_all
from immunolake.modeling.validation.retraining import widened

type Row = dict[str, Any]
type Statistics = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From weights, one row a resample and one column a sample, to each metric's value in each resample."""

REPLICATES = 1000
_BLOCK_CELLS = 250_000  # a block of resamples stays in the processor's cache
_BLOCKS_AT_ONCE = 16
_REFIT_SHARE = 0.1  # of the resamples, for each fold's model: a variance needs fewer than a percentile does


def bootstrap(
    statistics: Statistics,
    n: int,
    *,
    weight: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    replicates: int = REPLICATES,
    refits: Sequence[Statistics] = (),
) -> list[Row]:
    """Each finite statistic with its 95% percentile interval, resampling whole subjects.

    For cross-validated scores, `refits` has the same statistics of what each fold's model gives everybody.
    The interval then includes the variation from retraining.
    """
    weights, owners = as_weights(weight, n), subject_codes(subjects, n)
    own = _resampled([statistics], weights, owners, replicates)
    others = _resampled(refits, weights, owners, int(replicates * _REFIT_SHARE)) if refits else {}
    rows = []
    for name, (found,) in own.items():
        if np.isfinite(value := float(found[0])):
            values = found[1:][np.isfinite(found[1:])]
            ends = np.quantile(values, [0.025, 0.975]) if len(values) else np.full(2, None)
            if refits and len(values):
                ends = widened(name, value, ends, values, others[name], int(owners.max()) + 1)
            rows.append({"metric": name, "value": value, "ci_low": ends.item(0), "ci_high": ends.item(1)})
    return rows


def difference(
    metric: str, first: Sequence[Statistics], second: Sequence[Statistics], n: int, **options: Any
) -> list[Row]:
    """One model's metric less another's on the same people and folds, with `bootstrap`'s options.

    Each is given as the statistics of its held-out scores, followed by its refits.
    """

    def less(one: Statistics, other: Statistics) -> Statistics:
        return lambda resamples: {"difference": one(resamples)[metric] - other(resamples)[metric]}

    held_out, *refits = map(less, first, second, strict=True)
    return [row | {"metric": metric} for row in bootstrap(held_out, n, refits=refits, **options)]


def _resampled(
    models: Sequence[Statistics], weights: np.ndarray, owners: np.ndarray, replicates: int
) -> dict[str, np.ndarray]:
    """By metric, a row for each of `models`: its value, and then that in each resample."""

    def measure(counts: np.ndarray) -> list[dict[str, np.ndarray]]:
        resamples = counts * weights
        with np.errstate(divide="ignore", invalid="ignore"):
            return [model(resamples) for model in models]

    drawn = batched(_draws(owners, replicates), _BLOCKS_AT_ONCE, strict=False)
    blocks = [
        measure(np.ones((1, len(weights)))),
        *chain.from_iterable(run_all(measure, some) for some in drawn),
    ]
    return {name: np.hstack([[found[name] for found in block] for block in blocks]) for name in blocks[0][0]}


def _draws(owners: np.ndarray, replicates: int) -> Iterator[np.ndarray]:
    """Blocks of resamples: how often each sample's subject was drawn."""
    random, subjects = np.random.default_rng(0), int(owners.max()) + 1
    block = max(1, _BLOCK_CELLS // len(owners))
    for start in range(0, replicates, block):
        size = min(block, replicates - start)
        drawn = random.integers(subjects, size=(size, subjects)) + subjects * np.arange(size)[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(size, subjects).take(owners, axis=1)


def as_weights(weight: ArrayLike | None, n: int) -> np.ndarray:
    """Floats, which are all 1 where none are given."""
    return np.ones(n) if weight is None else np.asarray(weight, float)
