"""The calls into XGBoost. Each uses one thread, so results do not depend on the machine."""

from typing import Any, NamedTuple

import numpy as np
from xgboost import Booster, DMatrix

from immunolake.modeling.estimators.risk.classifier import balance
from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.warehouse.features.matrix import FeatureMatrix

_MANY_ROWS, _MANY_CELLS = 10_000, 10_000_000
_CONTROLS_PER_CASE, _AMPLE_CONTROLS = 3, 50_000
_SCREENED = (500, 2000)
_CLEAR_Z = 3.5


class Reading(NamedTuple):
    """How trees take each column. XGBoost takes a cell with no entry for missing."""

    categorical: np.ndarray
    implicit: np.ndarray
    """Columns whose zeros get no entry. They are never missing, so the branch for missing is that for 0."""

    @classmethod
    def of(cls, features: list[Feature], implicit: np.ndarray | None = None) -> Reading:
        """By default every known value has an entry."""
        categorical = np.array([feature.levels is not None for feature in features])
        return cls(categorical, np.zeros(len(features), bool) if implicit is None else implicit)

    def matrix(self, X: FeatureMatrix, columns: np.ndarray, **labels: np.ndarray) -> DMatrix:
        """From an `X` that has just those `columns`."""
        entries = X.with_absent(np.where(self.implicit[columns], 0, np.nan)).stored.tocsr()
        kinds = np.where(self.categorical[columns], "c", "q").tolist()
        return DMatrix(entries, feature_types=kinds, enable_categorical=True, nthread=1, **labels)


class Training:
    """The rows that one model's trees learn from, with balanced weights.

    A `large` cohort is spared what it does not need. It keeps a sample of the larger class, takes longer steps,
    leaves the zeros of its flags and counts out, and screens those where it has thousands.
    """

    def __init__(
        self, X: FeatureMatrix, y: np.ndarray, weight: np.ndarray, features: list[Feature], seed: int
    ) -> None:
        self.X, self.y, self.seed = X, y, seed
        self.large = len(y) > _MANY_ROWS or len(y) * X.shape[1] > _MANY_CELLS
        self.balanced, self.reading = balance(y, weight), Reading.of(features)
        self._smaller = int(min(y.sum(), (~y).sum()))
        self._weight = self.balanced
        if self.large:
            implicit = (X.count(0) > len(X) / 2) & (X.missing() == 0) & ~self.reading.categorical
            self.reading = self.reading._replace(implicit=implicit)
            self.X = X.with_absent(np.where(implicit, 0, X.absent))
            self._weight = balance(y, weight * self._sampled(weight > 0))

    def _sampled(self, rows: np.ndarray) -> np.ndarray:
        larger = rows & (self.y if self.y.mean() > 0.5 else ~self.y)
        wanted = np.clip(_CONTROLS_PER_CASE * self._smaller, _MANY_ROWS, max(self._smaller, _AMPLE_CONTROLS))
        return ~larger | (np.random.default_rng(self.seed).random(len(rows)) * larger.sum() < wanted)

    def screened(self, columns: np.ndarray, rows: np.ndarray | bool = True) -> np.ndarray:
        """`columns`, less the flags and counts that go least with the outcome in those `rows`."""
        flags = columns[self.reading.implicit[columns]]
        if len(flags) <= _SCREENED[0]:
            return columns
        weight = self.balanced * rows
        residual, stored = weight * (self.y - np.average(self.y, weights=weight)), self.X.stored
        terms, z = residual.astype(np.float32)[stored.indices], np.zeros(len(flags))
        for each in (terms, terms * stored.data):  # by having any, and by the amount
            score, variance = (self.X.reduce(np.add, part)[flags] for part in (each, each**2))
            z = np.maximum(z, np.abs(score) / np.sqrt(variance + 1e-12))
        kept = np.clip(2 * (z > _CLEAR_Z).sum(), *_SCREENED)
        return np.setdiff1d(columns, flags[np.argsort(-z, kind="stable")[kept:]])

    def matrix(self, columns: np.ndarray, rows: np.ndarray | bool = True) -> DMatrix:
        """What trees are grown on. XGBoost quantises it once, whatever their depth."""
        rows = rows & (self._weight > 0)
        labels = {"label": self.y[rows], "weight": self._weight[rows]}
        return self.reading.matrix(self.X[rows, columns], columns, **labels)

    def parameters(self, depth: int) -> dict[str, Any]:
        """Shallow, well-shrunk trees, as suits a few hundred cases. Thousands need less shrinking."""
        return {
            "objective": "binary:logistic",
            "base_score": 0.5,
            "max_depth": depth,
            "learning_rate": 0.1 * (float(np.clip(np.sqrt(self._smaller / 400), 1, 4)) if self.large else 1),
            "subsample": 0.7,
            "colsample_bytree": 0.5,
            "reg_lambda": 5.0,
            "min_child_weight": min(2.0, self._smaller / 50),
            "max_bin": 64,
            "nthread": 1,
            "seed": self.seed,
        }

    def train(self, columns: np.ndarray, depth: int, rounds: int) -> Booster:
        """A booster of `rounds` trees."""
        data = self.matrix(columns)
        booster = Booster(self.parameters(depth), [data])
        grow(booster, data, 0, rounds)
        return booster


def grow(booster: Booster, data: DMatrix, start: int, stop: int) -> None:
    """Add trees number `start` up to `stop`."""
    for round_ in range(start, stop):
        booster.update(data, round_)


def margin(booster: Booster, data: DMatrix) -> np.ndarray:
    """The log odds under the training weights."""
    return booster.predict(data, output_margin=True, validate_features=False).astype(float)


def shap_values(booster: Booster, data: DMatrix) -> np.ndarray:
    """Exact TreeSHAP, with the base value as the last column. Each row sums to its margin."""
    return booster.predict(data, pred_contribs=True, validate_features=False)


def gains(booster: Booster) -> np.ndarray:
    """Each column's total gain, which is 0 where no tree splits on it."""
    gain = np.zeros(booster.num_features())
    for name, value in booster.get_score(importance_type="total_gain").items():
        gain[int(name[1:])] = value
    return gain
