"""L1 logistic regression on every feature at once, which is PatientLevelPrediction's default model."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from immunolake.modeling.estimators.lasso.descent import Descent
from immunolake.modeling.estimators.risk.candidates import TAILS, candidates
from immunolake.modeling.estimators.risk.classifier import calibrate, inner_folds, log_loss
from immunolake.modeling.estimators.risk.codebook import Rows, unnamed
from immunolake.modeling.estimators.risk.filters import FeatureFilter
from immunolake.modeling.estimators.risk.linear import LinearRisk
from immunolake.modeling.estimators.risk.terms import as_list, coded
from immunolake.modeling.validation.parallel import run_all

PATH = 0.8 ** np.arange(42)
"""The penalties, as shares of the weakest that keeps every term out. The last is a ten-thousandth."""
_PATIENCE = 2
_CLEAR_RISE = 0.005
"""Of the held-out deviance. A smaller rise may be noise among common flags, before rarer ones that matter enter."""
_TOLERANCE = 1e-7
_NEGLIGIBLE = 1e-9  # a copy of another term is left at the edge of entering, by rounding


class Search(NamedTuple):
    """The penalties that were tried with their held-out deviances, and the fit at the best."""

    penalties: np.ndarray
    deviances: np.ndarray
    margin: np.ndarray
    """Each row's log odds, from the fold that held it out."""
    coefficients: np.ndarray
    intercept: float


class LassoRisk(LinearRisk):
    """Logistic regression with an L1 penalty, which inner folds choose by held-out deviance.

    Flags are not standardised, so a rare one needs a larger effect to enter. `terms_` holds only those that did.
    `features` describes the columns; without it they are all numbers or flags.
    """

    def fit(
        self,
        X: Rows,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """`sample_weight` is the number of people that each row stands for. No inner fold splits `groups`."""
        X, y, weight = self._prepare(X, y, sample_weight)
        features = self.features or unnamed(X.shape[1])
        kept = FeatureFilter(features, self.completeness).fit(X, y).get_support()
        found = candidates(X, y, features, kept, TAILS)
        table = found.table[found.usable]
        best = search(coded(X, table), y, weight, inner_folds(y, groups, self.random_state))
        self.penalties_, self.deviances_ = best.penalties, best.deviances
        self.calibration_ = calibrate(y, best.margin, weight)
        entered = np.abs(best.coefficients) > _NEGLIGIBLE
        return self._keep(as_list(table[entered]), best.coefficients[entered], best.intercept)

    def chosen(self) -> dict[str, Any]:
        """What the inner search settled on."""
        return {"terms": len(self.terms_), "penalty": float(self.penalties_[self.deviances_.argmin()])}


def search(design: sparse.csc_array, y: np.ndarray, weight: np.ndarray, outs: list[np.ndarray]) -> Search:
    """Weaken the penalty in all the folds together, until the deviance of the held-out `outs` clearly rises."""

    def descent(rows: np.ndarray) -> Descent:
        return Descent(
            design if rows.all() else design[rows], y[None, rows], weight[rows], tolerance=_TOLERANCE
        )

    whole, *folds = run_all(descent, [np.ones(len(y), bool), *(~out for out in outs)])
    penalties, deviances, margins = whole.first_penalty() * PATH, [], []
    for penalty in penalties:
        margins.append(_held_out(design, folds, outs, penalty))
        deviances.append(2 * log_loss(y, margins[-1], weight))
        best = int(np.argmin(deviances))
        if len(deviances) > best + _PATIENCE and deviances[-1] > deviances[best] * (1 + _CLEAR_RISE):
            break
    for penalty in penalties[best % 2 : best + 1 : 2]:
        [coefficients], [intercept] = whole.at(penalty)
    return Search(penalties[: len(deviances)], np.array(deviances), margins[best], coefficients, intercept)


def _held_out(
    design: sparse.csc_array, folds: list[Descent], outs: list[np.ndarray], penalty: float
) -> np.ndarray:
    def margin(fold: Descent) -> np.ndarray:
        [coefficients], [intercept] = fold.at(penalty)
        entered = np.flatnonzero(coefficients)
        return design[:, entered] @ coefficients[entered] + intercept

    return np.select(outs, run_all(margin, folds))
