"""The ridge logistic baseline, which shows whether the trees earn their place."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from immunolake.modeling.estimators.lasso.descent import Descent
from immunolake.modeling.estimators.risk.candidates import TAILS
from immunolake.modeling.estimators.risk.classifier import balance, calibrate, inner_folds, log_loss
from immunolake.modeling.estimators.risk.codebook import Rows
from immunolake.modeling.estimators.risk.covariates import PRIOR_SDS, Covariates, term_counts
from immunolake.modeling.estimators.risk.linear import LinearRisk
from immunolake.modeling.estimators.risk.terms import coded
from immunolake.warehouse.features.matrix import FeatureMatrix

_GAIN = 1e-4  # of the log likelihood: a coefficient's last move is under a hundredth of its standard error


class LogisticRisk(LinearRisk):
    """Class-weighted ridge logistic regression, with its penalty and number of terms chosen on inner folds."""

    def fit(
        self,
        X: Rows,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """`sample_weight` is the number of people that each row stands for. No inner fold splits `groups`."""
        X, y, weight = self._prepare(X, y, sample_weight)
        balanced = balance(y, weight)
        outs = inner_folds(y, groups, self.random_state)
        fitted = [self._covariates(X[~out], y[~out]) for out in outs]
        margins = {(count, sd): np.empty(len(y)) for count in term_counts(fitted) for sd in PRIOR_SDS}
        for out, covariates in zip(outs, fitted, strict=True):
            design = coded(X, covariates.terms_)
            inside, outside = design[~out], design[out]
            for count in term_counts(fitted):
                places = covariates.strongest(count)
                path, held = _path(inside[:, places], y[~out], balanced[~out], PRIOR_SDS), outside[:, places]
                for sd, (slopes, intercept) in zip(PRIOR_SDS, path, strict=True):
                    margins[count, sd][out] = held @ slopes + intercept
        count, self.prior_sd_ = min(margins, key=lambda setting: log_loss(y, margins[setting], balanced))
        self.calibration_ = calibrate(y, margins[count, self.prior_sd_], weight)
        terms = self._covariates(X, y).strongest_terms(count)
        return self._keep(terms, *next(_path(coded(X, terms), y, balanced, (self.prior_sd_,))))

    def _covariates(self, X: FeatureMatrix, y: np.ndarray) -> Covariates:
        return Covariates(self.features, completeness=self.completeness, tails=TAILS).fit(X, y)

    def chosen(self) -> dict[str, Any]:
        """What the inner search settled on."""
        return {"terms": len(self.coef_), "prior_sd": self.prior_sd_}


def _path(
    design: sparse.csc_array, y: np.ndarray, weight: np.ndarray, prior_sds: tuple[float, ...]
) -> Iterator[tuple[np.ndarray, float]]:
    descent = Descent(design, y[None], weight, tolerance=_GAIN / weight.sum())
    for sd in prior_sds:
        [slopes], [intercept] = descent.at(0, ridge=sd**-2 / weight.sum())
        yield slopes, intercept
