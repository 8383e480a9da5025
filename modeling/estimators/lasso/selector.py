"""Logistic Lasso with glmnet's path and cross-validation, for two classes or more."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from immunolake.modeling.estimators.base import Curve, Selector, class_weights, descending, weighted_sums
from immunolake.modeling.estimators.lasso.descent import Descent
from immunolake.modeling.validation.folds import held_out_masks
from immunolake.modeling.validation.parallel import run_all

PATH_LENGTH = 100
LEAST_PROBABILITY = 1e-5
"""glmnet clips probabilities here before it takes a held-out deviance."""


class LassoPath(NamedTuple):
    """By lambda, class and feature, in the features' own units. Two classes share one row, the second's."""

    lambdas: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    def log_probabilities(self, x: np.ndarray) -> np.ndarray:
        """By sample, lambda and class."""
        margins = weighted_sums(x, self.coefficients.reshape(-1, x.shape[1]))
        margins = margins.reshape(len(x), *self.intercepts.shape) + self.intercepts
        if margins.shape[2] == 1:
            margins = np.concatenate([np.zeros_like(margins), margins], axis=2)
        return log_softmax(margins, axis=2)


def lasso_path(
    x: np.ndarray,
    labels: np.ndarray,
    *,
    lambdas: np.ndarray | None = None,
    balanced: bool = False,
    ridge: float | None = None,
    classes: int | None = None,
) -> LassoPath:
    """Minimise the mean log loss plus lambda times the absolute coefficients of standardised features.

    With a `ridge`, features keep their units, and half of it times the squared coefficients is added.
    """
    weights = class_weights(labels, balanced) / len(labels)
    targets = np.eye(classes or labels.max() + 1)[:, labels]
    targets = targets[1:] if len(targets) == 2 else targets
    centre = np.average(x, axis=0, weights=weights)
    spread = np.sqrt(np.average((x - centre) ** 2, axis=0, weights=weights))
    scale = np.where(np.ptp(x, axis=0) > 0, spread if ridge is None else 1, np.inf)
    descent = Descent((x - centre) / scale, targets, weights)
    if lambdas is None:
        lambdas = descent.first_penalty() * np.geomspace(
            1, 0.01 if len(x) < x.shape[1] else 1e-4, PATH_LENGTH
        )
    slopes, intercepts = map(np.array, zip(*(descent.at(each, ridge or 0) for each in lambdas), strict=True))
    coefficients = slopes / scale
    return LassoPath(lambdas, coefficients, intercepts - (coefficients * centre).sum(axis=2))


class LassoSelector(Selector):
    """Keeps the features with a coefficient at the lambda of least cross-validated deviance.

    `path_` holds the coefficients and `curve_` the deviance. Where the best model is the empty one, the first
    features to enter are kept, and `fell_back_` is true. `balanced` and `ridge` are those of `lasso_path`.
    """

    def __init__(
        self, *, folds: int = 10, balanced: bool = False, ridge: float | None = None, random_state: Any = 0
    ) -> None:
        self.folds = folds
        self.balanced = balanced
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the path, and choose lambda."""
        x, labels = self._start(X, y)
        x = x.astype(float)
        self.path_ = self._shortened(
            lasso_path(x, labels, balanced=self.balanced, ridge=self.ridge), x, labels
        )
        masks = held_out_masks(labels, groups, self._generator(), folds=self.folds)
        self.curve_ = self._cross_validate(x, labels, masks)
        sizes = np.abs(self.path_.coefficients).max(axis=1) * x.std(axis=0)
        at = max(self.curve_.chosen, int(sizes.any(axis=1).argmax()))
        self.fell_back_ = not sizes[self.curve_.chosen].any()
        self.lambda_ = float(self.path_.lambdas[at])
        self.selected_ = descending(sizes[at])[: max(1, np.count_nonzero(sizes[at]))]
        return self

    def _shortened(self, path: LassoPath, x: np.ndarray, labels: np.ndarray) -> LassoPath:
        """As in glmnet, the path ends once it explains all but a thousandth of the deviance, or stalls."""
        losses = -path.log_probabilities(x)[np.arange(len(x)), :, labels]
        left = np.average(losses, axis=0, weights=class_weights(labels, self.balanced))
        left /= left[0]
        done = np.flatnonzero((left[5:] < 1e-3) | (left[4:-1] - left[5:] < 1e-5))
        end = done[0] + 6 if len(done) else len(left)
        return LassoPath(*(part[:end] for part in path))

    def _cross_validate(self, x: np.ndarray, labels: np.ndarray, masks: list[np.ndarray]) -> Curve:
        weights, lambdas = class_weights(labels, self.balanced), self.path_.lambdas
        options: dict[str, Any] = {
            "balanced": self.balanced,
            "ridge": self.ridge,
            "classes": len(self.classes_),
        }

        def deviance(held_out: np.ndarray) -> np.ndarray:
            path = lasso_path(x[~held_out], labels[~held_out], lambdas=lambdas, **options)
            own = path.log_probabilities(x[held_out])[np.arange(held_out.sum()), :, labels[held_out]]
            return -2 * np.average(np.maximum(own, np.log(LEAST_PROBABILITY)), 0, weights[held_out])

        by_fold, shares = np.array(run_all(deviance, masks)), [weights[mask].sum() for mask in masks]
        mean = np.average(by_fold, 0, shares)
        error = np.sqrt(np.average((by_fold - mean) ** 2, 0, shares) / (len(masks) - 1))
        return Curve(lambdas, mean, error, int(mean.argmin()))
