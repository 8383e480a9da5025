"""What the classifiers share: calibration and a threshold, both learned from inner held-out scores."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from immunolake.modeling.estimators.risk.codebook import Rows, checked
from immunolake.modeling.validation.folds import assign_folds, held_out
from immunolake.modeling.validation.metrics import best_threshold, fit_calibration, fit_intercept
from immunolake.warehouse.features.matrix import FeatureMatrix

INNER_FOLDS = 3
_SLOPES = (0.05, 3.0)  # a negative slope, which noise can give, would turn the model's ranking over


class Calibration(NamedTuple):
    """Platt's scaling from a model's margin to the population's log odds, and the risk that calls a case."""

    intercept: float
    slope: float
    threshold: float


def inner_folds(classes: np.ndarray, groups: np.ndarray | None, seed: int) -> list[np.ndarray]:
    """The rows that each inner fold holds out. Those of one group stay together."""
    return held_out(assign_folds(classes, INNER_FOLDS, seed, groups=groups))


def calibrate(y: np.ndarray, margin: np.ndarray, weight: np.ndarray) -> Calibration:
    """From held-out margins, with weights that restore the population."""
    slope = float(np.clip(np.nan_to_num(fit_calibration(y, margin, weight)[1], nan=1), *_SLOPES))
    intercept = fit_intercept(y, slope * margin, weight)
    return Calibration(intercept, slope, best_threshold(y, expit(intercept + slope * margin), weight))


def balance(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Class weights: each class weighs as much as the smaller one has people, which is what limits a fit."""
    return weight * min(y.sum(), (~y).sum()) / np.where(y, weight[y].sum(), weight[~y].sum())


def log_loss(y: np.ndarray, margin: np.ndarray, weight: np.ndarray) -> float:
    """The weighted mean of the negative log likelihood."""
    return float(np.average(np.logaddexp(0, np.where(y, -margin, margin)), weights=weight))


def row_weights(weight: np.ndarray | None, rows: int) -> np.ndarray:
    """A checked `sample_weight`."""
    weight = np.ones(rows) if weight is None else check_array(weight, dtype=float, ensure_2d=False)
    if weight.shape != (rows,) or weight.min() < 0 or not weight.any():
        raise ValueError("sample_weight needs a weight for each row, none negative and not all zero")
    return weight


def scored_rows(model: BaseEstimator, X: Rows) -> FeatureMatrix:
    """`X`, checked to have the columns that `model` was fitted on."""
    check_is_fitted(model)
    return checked(model, X, reset=False, ensure_all_finite=False, ensure_min_samples=0)


class RiskClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier whose probabilities are calibrated, and whose threshold is not 0.5."""

    calibration_: Calibration

    def margin(self, X: FeatureMatrix) -> np.ndarray:
        """The uncalibrated log odds."""
        raise NotImplementedError

    @property
    def threshold_(self) -> float:
        """The risk from which a case is called."""
        return self.calibration_.threshold

    def risk(self, X: Rows) -> np.ndarray:
        """The probability of the outcome."""
        margin = self.margin(scored_rows(self, X))
        return expit(self.calibration_.intercept + self.calibration_.slope * margin)

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The probability of each of `classes_`."""
        risk = self.risk(X)
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Rows) -> np.ndarray:
        """The class, by the tuned threshold."""
        called = self.risk(X) >= self.threshold_
        return self.classes_[called.astype(int)]

    def _prepare(
        self, X: Rows, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[FeatureMatrix, np.ndarray, np.ndarray]:
        y = validate_data(self, y=y)
        X = checked(self, X, ensure_all_finite="allow-nan")
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, weight = np.unique(y), row_weights(weight, len(y))
        sizes = np.unique(y[weight > 0], return_counts=True)[1]
        if len(self.classes_) != 2 or len(sizes) != 2 or sizes.min() < INNER_FOLDS:
            raise ValueError(
                f"Only binary classification is supported. y needs two classes of at least {INNER_FOLDS} "
                f"people each, and has {len(sizes)} class(es), the smallest of {sizes.min()}."
            )
        return X, y == self.classes_[1], weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags
