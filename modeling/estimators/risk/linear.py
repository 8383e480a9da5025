"""What the logistic models share: scoring by their terms, and the state that is stored."""

from typing import Any, Self

import numpy as np

from immunolake.modeling.estimators.risk.classifier import Calibration, RiskClassifier
from immunolake.modeling.estimators.risk.codebook import Feature, Rows, unnamed
from immunolake.modeling.estimators.risk.terms import (
    Term,
    columns_of,
    contributions_of,
    offsets,
    predictor_of,
)
from immunolake.warehouse.features.matrix import FeatureMatrix


class LinearRisk(RiskClassifier):
    """Log odds of `intercept_`, plus `coef_` times the centred and scaled `terms_`."""

    def __init__(
        self, features: list[Feature] | None = None, *, completeness: float = 0.0, random_state: int = 0
    ) -> None:
        self.features = features
        self.completeness = completeness
        self.random_state = random_state

    def _keep(self, terms: list[Term], coefficients: np.ndarray, intercept: float) -> Self:
        """From a fit to the `coded` terms, which are not centred."""
        self.terms_, self.coef_ = terms, coefficients
        self.intercept_ = float(intercept - (offsets(terms) * coefficients).sum())
        return self

    @property
    def columns_(self) -> np.ndarray:
        """The columns that the model reads."""
        return columns_of(self.terms_)

    def margin(self, X: FeatureMatrix) -> np.ndarray:
        """The uncalibrated log odds."""
        return predictor_of(X, self.terms_, self.coef_) + self.intercept_

    def contributions(self, X: Rows) -> tuple[np.ndarray, float]:
        """What each of `columns_` adds, and the base value with which they sum to the logit of the risk."""
        intercept, slope, _ = self.calibration_
        values = contributions_of(X, self.terms_, slope * self.coef_, self.columns_)
        return values, intercept + slope * self.intercept_

    def odds_ratios(self) -> list[dict[str, Any]]:
        """For each term, what one of the feature's own units does to the odds of the calibrated risk."""
        features, rows = self.features or unnamed(self.n_features_in_), []
        for term, scaled in zip(self.terms_, self.coef_, strict=True):
            coefficient = float(self.calibration_.slope * scaled / term.scale)
            ratio = {"coefficient": coefficient, "odds_ratio": float(np.exp(np.clip(coefficient, -700, 700)))}
            sd = term.scale / 2 if term.kind == "number" else None
            rows.append(term.names(features[term.column]) | ratio | {"sd": sd})
        return rows

    def state(self) -> dict[str, Any]:
        """All that scoring needs."""
        return {
            "terms": self.terms_,
            "coefficients": self.coef_,
            "intercept": self.intercept_,
            "calibration": self.calibration_,
        }

    @classmethod
    def from_state(cls, features: list[Feature], state: dict[str, Any]) -> Self:
        """A model that can score, from `state()`."""
        model = cls(features)
        model.terms_, model.coef_, model.intercept_ = (
            state["terms"],
            state["coefficients"],
            state["intercept"],
        )
        model.classes_, model.calibration_ = np.array([0, 1]), Calibration(*state["calibration"])
        return model
