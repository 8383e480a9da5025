"""Recursive feature elimination by SHAP-AUC, SHAP-Recall and gain.

The sign of one feature's SHAP value is a classifier of its own. Its AUC, or its recall, ranks the feature.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from xgboost import Booster

from immunolake.modeling.estimators.risk import boosting
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.warehouse.features.matrix import FeatureMatrix

METHODS = ("shap_auc", "shap_recall", "gain")
_ROUNDS_PER_FEATURE = 10
_RANKED_PER_CLASS = 500  # TreeSHAP costs more than the fit, and this many people fix a share to 2 points


class Stage(NamedTuple):
    """The columns left, and the margins that a refit on them gives the scored people."""

    columns: np.ndarray
    margin: np.ndarray


def sizes(features: int) -> list[int]:
    """How many features are left at each stage: about half go each time."""
    smaller = (1, 2, 3, 5, 10, 20, *(40 * 2**doubling for doubling in range(12)))
    return [features, *(size for size in reversed(smaller) if size < features)]


def sign_metrics(shap: np.ndarray, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
    """shap_auc and shap_recall of each column. A yes-or-no call's AUC is its balanced accuracy."""
    recall, false_calls = (np.average(shap[side] > 0, axis=0, weights=weight[side]) for side in (y, ~y))
    return {"shap_auc": (1 + recall - false_calls) / 2, "shap_recall": recall}


def ranking_rows(y: np.ndarray) -> np.ndarray:
    """The training people whose SHAP values rank the features, evenly spaced within each class."""
    classes = [np.flatnonzero(side) for side in (y, ~y)]
    return np.concatenate(
        [
            rows[np.linspace(0, len(rows) - 1, min(len(rows), _RANKED_PER_CLASS), dtype=int)]
            for rows in classes
        ]
    )


def eliminate(
    model: BoostedRisk,
    X: FeatureMatrix,
    y: np.ndarray,
    weight: np.ndarray,
    scored: FeatureMatrix,
    counts: list[int],
) -> dict[str, list[Stage]]:
    """Each method's stages, from a model fitted on `X`, whose depth and rounds every refit keeps.

    In a large cohort, features that no tree uses go first and at no cost, and few features get few rounds.
    """
    training, ranked = model.training(X, y, weight), ranking_rows(y)
    sample, reading = X[ranked], training.reading

    @cache
    def refit(kept: tuple[int, ...]) -> tuple[Booster, np.ndarray]:
        columns, booster = np.array(kept), model.booster_
        if len(columns) < len(model.columns_):
            most = _ROUNDS_PER_FEATURE * (len(columns) + 1) if training.large else model.rounds_
            booster = training.train(columns, model.depth_, min(model.rounds_, most))
        return booster, boosting.margin(booster, reading.matrix(scored[:, columns], columns))

    @cache
    def signs(kept: tuple[int, ...]) -> dict[str, np.ndarray]:
        shap = boosting.shap_values(refit(kept)[0], reading.matrix(sample[:, list(kept)], np.array(kept)))
        return sign_metrics(shap[:, :-1], y[ranked], weight[ranked])

    def path(method: str) -> Iterator[Stage]:
        kept = tuple(model.columns_.tolist())
        for count in counts:
            gain = boosting.gains(refit(kept)[0])
            merit, idle = gain if method == "gain" else signs(kept)[method], (gain == 0) & training.large
            columns = np.sort(np.array(kept)[np.lexsort((-gain, -merit, idle))[:count]])
            if count < (~idle).sum():
                kept = tuple(columns.tolist())
            yield Stage(columns, refit(kept)[1])

    return {method: list(path(method)) for method in METHODS}
