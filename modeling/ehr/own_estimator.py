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
from immunolake.modeling.estimators.risk.codebook import Feature, Rows
from immunolake.modeling.result_rows import Row
from immunolake.modeling.validation.metrics import best_threshold
from immunolake.warehouse import resources
from immunolake.warehouse.feature_tables import WIDE_LIMIT
from immunolake.warehouse.features.matrix import FeatureMatrix

_SUREST = 1e-7
_BYTES_FOR_A_CELL = 32  # ours and the copy that an estimator makes, in each of two folds at once


class OwnClassifier(RiskClassifier):
    """Its own probabilities are its risks, unless it has none or takes no weights. Then they are calibrated."""

    def __init__(self, features: list[Feature], estimator: Any, random_state: int = 0) -> None:
        self.features, self.estimator, self.random_state = features, estimator, random_state

    def fit(
        self,
        X: Rows,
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

    def margin(self, X: FeatureMatrix) -> np.ndarray:
        """The estimator's log odds, or its decision function."""
        return self.fitted_.margin(X)


class _Fitted:
    """One fit. A bare estimator that takes no missing value gets the medians of its own training rows."""

    def __init__(self, given: OwnClassifier, X: FeatureMatrix, y: np.ndarray, weight: np.ndarray) -> None:
        self._features, estimator = given.features, clone(given.estimator)
        tags, (design, names) = get_tags(estimator).input_tags, _design(X, self._features)
        self._sparse = tags.sparse and X.shape[1] > WIDE_LIMIT
        self._fill = np.full(design.shape[1], np.nan, np.float32)
        if not (isinstance(estimator, Pipeline) or tags.allow_nan):
            self._fill[:] = 0
            known = len(X) - design.missing()
            for column in np.flatnonzero((known > 0) & (2 * design.count(0) <= known)).tolist():
                self._fill[column] = np.nanmedian(design[:, column])
        weights = dict.fromkeys(_weight_keys(estimator), weight)
        self._estimator = estimator.fit(self._table(design, names), y.astype(int), **weights)

    def _table(self, design: FeatureMatrix, names: list[str]) -> Any:
        """A pandas frame, or for a wide study a SciPy matrix, in which a missing value is an entry of NaN."""
        design = design.filled(self._fill)
        dense = (design.absent != 0).sum() if self._sparse else len(names)
        resources.require(
            _BYTES_FOR_A_CELL * len(design) * dense, f"The estimator's table of {len(names):,} columns"
        )
        if self._sparse:
            return design.with_absent(np.zeros(len(names))).stored.tocsr().astype(float)
        return pd.DataFrame(np.asarray(design, float), columns=names, copy=False)

    def margin(self, X: FeatureMatrix) -> np.ndarray:
        table = self._table(*_design(X, self._features))
        if hasattr(self._estimator, "predict_proba"):
            return logit(
                np.clip(self._estimator.predict_proba(table)[:, 1].astype(float), _SUREST, 1 - _SUREST)
            )
        return self._estimator.decision_function(table)


def _weight_keys(estimator: Any) -> list[str]:
    """The argument by which its `fit` takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return [f"{name}__{key}" for key in _weight_keys(last)]
    return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []


def _design(X: FeatureMatrix, features: list[Feature]) -> tuple[FeatureMatrix, list[str]]:
    """A column for each number, and one of 0 and 1 for each level of a category, such as `sex=female`."""
    parts, order, names, added = [X], [], [], X.shape[1]
    for column, feature in enumerate(features):
        if feature.levels is None:
            order.append(column)
            names.append(feature.name)
        else:
            parts.append(FeatureMatrix.of(X[:, column][:, None] == np.arange(len(feature.levels))))
            order += range(added, added := added + len(feature.levels))
            names += [f"{feature.name}={level}" for level in feature.levels]
    return FeatureMatrix.beside(parts)[:, order], names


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
