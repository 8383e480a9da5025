"""A Cox model without its baselines' steps, each of which is somebody's day of diagnosis or death.

The risk by the horizon rests on two numbers, a person's cumulative hazards of the outcome and of death. It is
kept as a Chebyshev series in those, which holds nothing that scoring with the model would not show.
"""

from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from immunolake.modeling.estimators.risk.classifier import scored_rows
from immunolake.modeling.estimators.risk.codebook import Rows
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.hazards import Hazard
from immunolake.warehouse.errors import ConfigError

_NODES = 64
_MOST = np.log1p(1000)
"""Up to a cumulative hazard of 1,000, the risks are those of the steps to nine decimals."""


class HorizonRisk(CoxRisk):
    """`spared_` is the series for the share of someone's risk that is left once death competes."""

    spared_: np.ndarray

    @classmethod
    def of(cls, fitted: CoxRisk, outcome: Hazard, death: Hazard | None) -> Self:
        """With the horizon and threshold of `fitted`, from hazards that give its risks."""
        model, last = cls(horizon=fitted.horizon), np.array([float(fitted.horizon)])
        model.threshold_, model.spared_ = fitted.threshold_, _series(outcome, death, fitted.horizon)
        model.outcome_ = outcome._replace(days=last, baseline=outcome.cumulative(last))
        model.death_ = death and death._replace(days=last, baseline=death.cumulative(last))
        return model

    def risk(self, X: Rows, day: float | None = None) -> np.ndarray:
        """The probability of the outcome by `horizon`, and before death."""
        if day not in (None, self.horizon):
            raise ConfigError(f"A model file gives only the risk by day {self.horizon:g}.")
        X = scored_rows(self, X)
        own, other = (
            np.exp(each.log_ratio(X)) * each.baseline[-1] if each else np.zeros(len(X))
            for each in (self.outcome_, self.death_)
        )
        x, y = (np.minimum(2 * np.log1p(total) / _MOST - 1, 1) for total in (own, other))
        return -np.expm1(-own) * chebyshev.chebval2d(x, y, self.spared_).clip(0, 1)


def _series(outcome: Hazard, death: Hazard | None, horizon: float) -> np.ndarray:
    if death is None or not death.cumulative(horizon) or not outcome.cumulative(horizon):
        return np.ones((1, 1))
    days = np.union1d(outcome.days, death.days)
    running = np.array([each.cumulative(np.r_[-np.inf, days[days <= horizon]]) for each in (outcome, death)])
    onsets, deaths = np.diff(running / running[:, -1:])
    nodes = chebyshev.chebpts1(_NODES)
    totals, spared = np.expm1((nodes + 1) / 2 * _MOST), []
    for total in totals:
        either = np.maximum(total * onsets + totals[:, None] * deaths, 1e-300)
        leaving = np.exp(either - either.cumsum(axis=1)) * -np.expm1(-either)
        spared.append((leaving * total * onsets / either).sum(axis=1) / -np.expm1(-total))
    inverse = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
    return inverse @ np.array(spared) @ inverse.T
