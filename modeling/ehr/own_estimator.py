"""A user's scikit-learn classifier, on the folds and weights of an EHR study's own models."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from immunolake.modeling.ehr import classifiers, evaluation
from immunolake.modeling.ehr.comparisons import Study, plan_models
from immunolake.modeling.ehr.frozen import scored_by
from immunolake.modeling.estimators.risk.classifier import (
    Calibration,
    RiskClassifier,
    calibrate,
    inner_folds,
)
from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.modeling.result_rows import Row
from immunolake.modeling.validation.metrics import best_threshold

_SUREST = 1e-7


class OwnClassifier(RiskClassifier):
    """Its own probabilities are its risks, unless it has none or takes no weights. Then they are calibrated."""

    def __init__(self, features: list[Feature], estimator: Any, random_state: int = 0) -> None:
        self.features, self.estimator, self.random_state = features, estimator, random_state

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Inner folds give the threshold, as they do for the built-in models."""
        X, y, weight = self._prepare(X, y, sample_weight)
        held_out = np.empty(len(y))
        for out in inner_folds(y, groups, self.random_state):
            held_out[out] = _Fitted(self, X[~out], y[~out], weight[~out]).margin(X[out])
        self.fitted_ = _Fitted(self, X, y, weight)
        if hasattr(self.estimator, "predict_proba") and (_weight_keys(self.estimator) or np.ptp(weight) == 0):
            self.calibration_ = Calibration(0, 1, best_threshold(y, expit(held_out), weight))
        else:
            self.calibration_ = calibrate(y, held_out, weight)
        return self

    def margin(self, X: np.ndarray) -> np.ndarray:
        """The estimator's log odds, or its decision function."""
        return self.fitted_.margin(X)


class _Fitted:
    """One fit. A bare estimator that takes no missing value gets the medians of its own training rows."""

    def __init__(self, given: OwnClassifier, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        self._features, estimator = given.features, clone(given.estimator)
        frame = _frame(X, self._features)
        handles_gaps = isinstance(estimator, Pipeline) or get_tags(estimator).input_tags.allow_nan
        self._medians = {} if handles_gaps else frame.median().fillna(0)
        weights = dict.fromkeys(_weight_keys(estimator), weight)
        self._estimator = estimator.fit(frame.fillna(self._medians), y.astype(int), **weights)

    def margin(self, X: np.ndarray) -> np.ndarray:
        frame = _frame(X, self._features).fillna(self._medians)
        if hasattr(self._estimator, "predict_proba"):
            return logit(
                np.clip(self._estimator.predict_proba(frame)[:, 1].astype(float), _SUREST, 1 - _SUREST)
            )
        return self._estimator.decision_function(frame)


def _weight_keys(estimator: Any) -> list[str]:
    """The argument by which its `fit` takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return [f"{name}__{key}" for key in _weight_keys(last)]
    return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []


def _frame(X: np.ndarray, features: list[Feature]) -> pd.DataFrame:
    """A column for each number, and one of 0 and 1 for each level of a category, such as `sex=female`."""
    columns = {}
    for column, feature in zip(np.asarray(X).T, features, strict=True):
        if feature.levels is None:
            columns[feature.name] = column.astype(float)
        else:
            columns |= {
                f"{feature.name}={level}": 1.0 * (column == n) for n, level in enumerate(feature.levels)
            }
    return pd.DataFrame(columns)


def evaluate_own(study: Study, estimator: Any) -> list[Row]:
    """Its metrics in nested_cv and in each validation, on the features and people of the headline models."""
    given = plan_models(study, type(estimator).__name__, "auto", (), "label")[0]
    own = partial(OwnClassifier, estimator=estimator, random_state=study.seed)
    nested = classifiers.fit_planned(study, [given], own)[given]
    scored = {evaluation.NESTED: classifiers.held_out(nested)}
    for name, people in evaluation.validation_sets(study, given):
        scored[name] = scored_by(nested.final, people)
    return [
        row | {"evaluation": name} for name, each in scored.items() for row in evaluation.metrics_of(each)
    ]
