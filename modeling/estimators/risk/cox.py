"""The Cox model that predicts: ridge-penalised hazards of the outcome and of death, which competes with it."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from immunolake.modeling.estimators.risk.candidates import TAILS
from immunolake.modeling.estimators.risk.classifier import INNER_FOLDS, inner_folds, row_weights, scored_rows
from immunolake.modeling.estimators.risk.codebook import Feature, Rows, checked
from immunolake.modeling.estimators.risk.covariates import Covariates
from immunolake.modeling.estimators.risk.hazards import (
    FEWEST_EVENTS,
    Hazard,
    absolute_risk,
    common_hazard,
    tune_hazard,
)
from immunolake.modeling.estimators.risk.loss import loss_score
from immunolake.modeling.estimators.risk.terms import Term, columns_of, contributions_of
from immunolake.modeling.validation.censoring import Censoring
from immunolake.modeling.validation.metrics import best_threshold
from immunolake.modeling.validation.survival import concordance, ending_in, status_at


class CoxRisk(BaseEstimator):
    """Ridge Cox regression. `y` comes from `survival.follow_up`, and the threshold is for `horizon` days."""

    outcome_: Hazard
    death_: Hazard | None

    def __init__(
        self,
        features: list[Feature] | None = None,
        *,
        horizon: float = 1825,
        completeness: float = 0.0,
        random_state: int = 0,
    ) -> None:
        self.features = features
        self.horizon = horizon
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
        X = checked(self, X, ensure_all_finite="allow-nan", ensure_min_samples=INNER_FOLDS)
        weight, deaths = row_weights(sample_weight, len(y)), ending_in(y, y["died"])
        outs = inner_folds(y["event"] + 2 * deaths["event"], groups, self.random_state)
        coding = partial(Covariates, self.features, completeness=self.completeness, tails=TAILS)
        self.outcome_, outcomes, self.prior_sd_ = tune_hazard(X, y, weight, outs, coding)
        self.death_ = common_hazard(X, deaths, weight) if deaths["event"].any() else None
        competing: list[Any] = [self.death_] * len(outs)
        if deaths["event"].sum() >= FEWEST_EVENTS:
            self.death_, competing, _ = tune_hazard(X, deaths, weight, outs, coding)
        risk = np.empty(len(y))
        for out, outcome, death in zip(outs, outcomes, competing, strict=True):
            risk[out] = absolute_risk(outcome, death, X[out], self.horizon)
        self.threshold_ = self._threshold(X, y, weight, risk)
        return self

    def _threshold(self, X: Rows, y: np.ndarray, weight: np.ndarray, risk: np.ndarray) -> float:
        status, loss = status_at(y, self.horizon), loss_score(X, y, weight, self.horizon, self.features)
        weight = Censoring(y, weight, self.horizon, loss).weights(status)
        known = weight > 0
        if len(np.unique(status[known])) < 2:
            return 0.5
        return best_threshold(status[known], risk[known], weight[known])

    @property
    def columns_(self) -> np.ndarray:
        """The columns that the model reads."""
        return columns_of(self.outcome_.terms + (self.death_.terms if self.death_ else []))

    def predict(self, X: Rows) -> np.ndarray:
        """The log hazard of the outcome, relative to a person with average covariates."""
        X = scored_rows(self, X)
        return self.outcome_.log_ratio(X)

    def risk(self, X: Rows, day: float | None = None) -> np.ndarray:
        """The probability of the outcome by `day`, or by `horizon`."""
        X = scored_rows(self, X)
        return absolute_risk(self.outcome_, self.death_, X, self.horizon if day is None else day)

    def score(self, X: Rows, y: np.ndarray) -> float:
        """The c-index of the risk."""
        ones = np.ones(len(y))
        return float(concordance(y, self.risk(X), ones)(ones[None])["c_index"][0])

    def contributions(self, X: Rows) -> tuple[np.ndarray, float]:
        """What each of `columns_` adds to the outcome's log hazard. An average person's is the base of 0."""
        return contributions_of(X, self.outcome_.terms, self.outcome_.coefficients, self.columns_), 0.0

    def chosen(self) -> dict[str, Any]:
        """What the inner search settled on."""
        death = {"death_terms": len(self.death_.terms)} if self.death_ else {}
        return {"terms": len(self.outcome_.terms), "prior_sd": self.prior_sd_} | death

    def state(self) -> dict[str, Any]:
        """All that scoring needs."""
        terms, coefficients, *baseline = self.outcome_
        return {
            "terms": [term._asdict() for term in terms],
            "coefficients": coefficients,
            "baseline": baseline,
            "death": self.death_,
            "horizon": self.horizon,
            "threshold": self.threshold_,
        }

    @classmethod
    def from_state(cls, features: list[Feature], state: dict[str, Any]) -> Self:
        """A model that can score, from `state()`. One that was stored with no hazard of death has none."""
        model, terms = cls(features, horizon=state["horizon"]), [Term(**term) for term in state["terms"]]
        model.outcome_ = Hazard(terms, state["coefficients"], *state["baseline"])
        model.death_, model.threshold_ = state.get("death"), state["threshold"]
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
