"""Boosted trees that tune, calibrate and threshold themselves on inner folds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import xgboost

from immunolake.modeling.estimators.risk import boosting
from immunolake.modeling.estimators.risk.boosting import Reading, Training
from immunolake.modeling.estimators.risk.classifier import (
    Calibration,
    RiskClassifier,
    calibrate,
    inner_folds,
    log_loss,
)
from immunolake.modeling.estimators.risk.codebook import Feature, Rows, unnamed
from immunolake.modeling.estimators.risk.filters import FeatureFilter
from immunolake.modeling.validation.parallel import blocks
from immunolake.warehouse.features.matrix import FeatureMatrix

_FEWEST_MISSING = 20
_CELLS_AT_ONCE = 20_000_000
_STRIDE = 20
_MOST_ROUNDS = 1000
_LEAST_GAIN = 5e-4  # of log loss over one stride


class Trial(NamedTuple):
    """One setting of the inner search, at its best number of rounds."""

    loss: float
    depth: int
    rounds: int
    columns: np.ndarray
    """Those that passed the filter. Each fit screens them on its own rows."""
    margin: np.ndarray


class BoostedRisk(RiskClassifier):
    """XGBoost with class weights, and with missing values left missing.

    The inner search deepens the trees while that helps, and then tries each `completeness` for labs.
    `features` describes the columns; without it they are all numbers.
    """

    def __init__(
        self,
        features: list[Feature] | None = None,
        *,
        depths: Sequence[int] = (1, 2, 4),
        completeness: Sequence[float] = (0.0,),
        random_state: int = 0,
    ) -> None:
        self.features = features
        self.depths = depths
        self.completeness = completeness
        self.random_state = random_state

    def fit(
        self,
        X: Rows,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """`sample_weight` is the number of people that each row stands for. No inner fold splits `groups`."""
        X, y, weight = self._prepare(X, y, sample_weight)
        self.features_ = self.features or unnamed(X.shape[1])
        training = self.training(X, y, weight)
        self.trials_ = self._search(training, inner_folds(y, groups, self.random_state))
        return self._finish(training, weight, min(self.trials_, key=lambda share: self.trials_[share].loss))

    def training(self, X: FeatureMatrix, y: np.ndarray, weight: np.ndarray) -> Training:
        """Some rows, as this model learns from them."""
        return Training(X, y, weight, self.features_, self.random_state)

    def at(self, completeness: float, training: Training, weight: np.ndarray) -> BoostedRisk:
        """The model that `fit` would have given on the same rows, had it chosen this completeness."""
        if self.trials_[completeness] is self.trials_[self.completeness_]:
            return self
        other = BoostedRisk(self.features, random_state=self.random_state)
        other.features_, other.trials_, other.classes_ = self.features_, self.trials_, self.classes_
        return other._finish(training, weight, completeness)

    def _search(self, training: Training, outs: list[np.ndarray]) -> dict[float, Trial]:
        kept = FeatureFilter(self.features_).fit(training.X, training.y)
        trials: dict[float, Trial] = {}
        depths = sorted(set(self.depths))
        best = None
        for share in sorted(set(self.completeness)):
            columns = kept.columns(share)
            if not len(columns):  # one constant column, with which the model gives everyone the base rate
                columns = np.zeros(1, int)
            if best is None or len(columns) < len(best.columns):
                best = _best_depth(training, outs, columns, depths)
                depths = [best.depth]
            trials[share] = best
        return trials

    def _finish(self, training: Training, weight: np.ndarray, completeness: float) -> Self:
        trial, X = self.trials_[completeness], training.X
        self.completeness_, self.columns_ = completeness, training.screened(trial.columns)
        self.depth_, self.rounds_, self.reading_ = trial.depth, trial.rounds, training.reading
        self.calibration_ = calibrate(training.y, trial.margin, weight)
        self.fill_ = np.where(self.reading_.implicit, 0, np.nan).astype(np.float32)
        explicit = self.columns_[~self.reading_.implicit[self.columns_]]
        for column in explicit[X[:, explicit].missing() < min(_FEWEST_MISSING, len(X) / 20)]:
            self.fill_[column] = _typical(X[:, column], self.features_[column])
        self.booster_ = training.train(self.columns_, self.depth_, self.rounds_).reset()
        return self

    def _matrix(self, X: Rows) -> xgboost.DMatrix:
        """A value that training seldom missed is scored as the typical one.

        Its trees would send it down an arbitrary branch, so that a file without HLA-B27 made everyone a carrier.
        """
        read = FeatureMatrix.of(X)[:, self.columns_]
        return self.reading_.matrix(read.filled(self.fill_[self.columns_]), self.columns_)

    def margin(self, X: FeatureMatrix) -> np.ndarray:
        """The uncalibrated log odds."""
        explicit = int((~self.reading_.implicit[self.columns_]).sum())
        parts = blocks(len(X), max(1, _CELLS_AT_ONCE // max(explicit, 1)))
        return np.concatenate(
            [[], *(boosting.margin(self.booster_, self._matrix(X[rows])) for rows in parts)]
        )

    def contributions(self, X: Rows) -> tuple[np.ndarray, float]:
        """SHAP values of `columns_`, and the base value with which they sum to the logit of the risk."""
        explainer, (intercept, slope, _) = _explainer(self.booster_), self.calibration_
        values = explainer.shap_values(self._matrix(X), check_additivity=False).astype(float)
        return values * slope, intercept + slope * float(explainer.expected_value)

    def chosen(self) -> dict[str, Any]:
        """What the inner search settled on."""
        return {"depth": self.depth_, "rounds": self.rounds_, "completeness": self.completeness_}

    def state(self) -> dict[str, Any]:
        """All that scoring needs."""
        return {
            "booster": self.booster_.save_raw("ubj"),
            "columns": self.columns_,
            "fill": self.fill_,
            "implicit": self.reading_.implicit,
            "calibration": self.calibration_,
        }

    @classmethod
    def from_state(cls, features: list[Feature], state: dict[str, Any]) -> Self:
        """A model that can score, from `state()`."""
        model = cls(features)
        model.features_, model.classes_ = features, np.array([0, 1])
        model.booster_ = xgboost.Booster({"nthread": 1}, model_file=bytearray(state["booster"]))
        model.columns_, model.fill_ = state["columns"], state["fill"]
        model.reading_ = Reading.of(features, state.get("implicit"))
        model.calibration_ = Calibration(*state["calibration"])
        return model


class _Fold(NamedTuple):
    out: np.ndarray
    inside: xgboost.DMatrix
    outside: xgboost.DMatrix


def _best_depth(training: Training, outs: list[np.ndarray], columns: np.ndarray, depths: list[int]) -> Trial:
    folds = []
    for out in outs:
        own = training.screened(columns, ~out)
        folds.append(
            _Fold(out, training.matrix(own, ~out), training.reading.matrix(training.X[out, own], own))
        )
    best = _trial(training, folds, columns, depths[0])
    for depth in depths[1:]:
        trial = _trial(training, folds, columns, depth)
        if trial.loss >= best.loss:
            break
        best = trial
    return best


def _trial(training: Training, folds: list[_Fold], columns: np.ndarray, depth: int) -> Trial:
    y, settings = training.y, training.parameters(depth)
    boosters = [xgboost.Booster(settings, [fold.inside, fold.outside]) for fold in folds]
    best = Trial(np.inf, depth, 0, columns, np.zeros(len(y)))
    for rounds in range(_STRIDE, _MOST_ROUNDS + 1, _STRIDE):
        margin = np.empty(len(y))
        for booster, fold in zip(boosters, folds, strict=True):
            boosting.grow(booster, fold.inside, rounds - _STRIDE, rounds)
            margin[fold.out] = boosting.margin(booster, fold.outside)
        loss = log_loss(y, margin, training.balanced)
        if loss > best.loss - _LEAST_GAIN:
            break
        best = Trial(loss, depth, rounds, columns, margin)
    return best


@lru_cache(1)
def _explainer(booster: xgboost.Booster) -> Any:
    """Kept, since it parses every tree, and a large cohort is explained in many blocks."""
    import shap

    return shap.TreeExplainer(booster)


def _typical(values: np.ndarray, feature: Feature) -> float:
    values = values[~np.isnan(values)]
    if feature.levels is None:
        return float(np.quantile(values, 0.5, method="lower"))
    return float(np.bincount(values.astype(int)).argmax())
