"""Whether the people being scored or validated on still look like those that the model learned from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.warehouse.features.matrix import FeatureMatrix

LARGE_SHIFT = 0.25
_CHANCE = 0.001


def profile(
    X: FeatureMatrix,
    weight: np.ndarray,
    features: list[Feature],
    columns: np.ndarray,
    person: np.ndarray | None = None,
) -> dict[str, Any]:
    """Each column's bins (deciles, or levels) and the population's share in each. The last is for missing."""
    edges = [_edges(X[:, column], features[column]) for column in columns]
    shares = [
        _counts(X[:, column], cuts, weight) / weight.sum()
        for column, cuts in zip(columns, edges, strict=True)
    ]
    return {
        "columns": columns.tolist(),
        "edges": [cuts.tolist() for cuts in edges],
        "shares": [share.tolist() for share in shares],
        "people": _effective_size(weight, person),
    }


def compare(
    X: FeatureMatrix,
    features: list[Feature],
    training: dict[str, Any],
    weight: np.ndarray | None = None,
    person: np.ndarray | None = None,
) -> Iterator[dict[str, Any]]:
    """Rows of results.drift. A few people always differ by chance, so a shift must also be significant."""
    if not len(X):
        return
    weight = np.ones(len(X)) if weight is None else weight
    weight = weight / weight.sum() * _effective_size(weight, person)
    for column, cuts, shares in zip(training["columns"], training["edges"], training["shares"], strict=True):
        counts = np.array(
            [np.array(shares) * training["people"], _counts(X[:, column], np.array(cuts), weight)]
        )
        missing = counts[:, -1] / counts.sum(axis=1)
        counts = counts[:, counts.any(axis=0)]
        then, now = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
        psi = float(((now - then) * np.log(now / then)).sum())
        p_value = float(stats.chi2_contingency(counts).pvalue)
        yield {
            "feature": features[column].name,
            "psi": psi,
            "p_value": p_value,
            "missing_in_training": missing[0],
            "missing_now": missing[1],
            "drifted": psi > LARGE_SHIFT and p_value < _CHANCE,
        }


def _effective_size(weight: np.ndarray, person: np.ndarray | None) -> float:
    """The rows of one `person` are taken to be alike, and so count as one."""
    if person is not None:
        weight = np.bincount(np.unique(person, return_inverse=True)[1], weight)
    return float(weight.sum() ** 2 / (weight**2).sum())


def _edges(values: np.ndarray, feature: Feature) -> np.ndarray:
    if feature.levels is not None:
        return np.arange(len(feature.levels), dtype=float)
    known = values[~np.isnan(values)]
    return np.unique(np.quantile(known, np.arange(1, 10) / 10, method="lower")) if len(known) else np.empty(0)


def _counts(values: np.ndarray, edges: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, weight, len(edges) + 2)
