"""A logistic Lasso on a dense or sparse design, followed from strong penalties to weak ones."""

import numpy as np
from scipy import sparse
from scipy.special import logit

from immunolake.modeling.estimators.lasso.kernel import Columns, descend


class Descent:
    """Minimises the mean log loss, plus a penalty times the absolute coefficients and half `ridge` times their squares.

    `targets` marks each class's rows, and two classes share one row of it, the second's. A fit ends when no
    coefficient's move would lower the loss by half of `tolerance`.
    """

    def __init__(
        self,
        design: np.ndarray | sparse.csc_array,
        targets: np.ndarray,
        weights: np.ndarray,
        *,
        tolerance: float = 3e-9,
    ) -> None:
        (rows, columns), classes = design.shape, len(targets)
        self._problem = _columns(design), np.ascontiguousarray(targets, float), weights / weights.sum()
        self._tolerance, self._penalty = tolerance, 0.0
        self._beta, self._eta = np.zeros((classes, columns + 1)), np.zeros((classes, rows))
        shares = np.average(targets, axis=1, weights=weights).clip(1e-9, 1 - 1e-9)
        self._beta[:, -1] = np.log(shares) if classes > 1 else logit(shares)
        self._eta += self._beta[:, -1:]
        self._slopes = np.zeros((classes, columns))
        self._work = np.empty((3, rows)), np.empty((3, columns))

    def first_penalty(self) -> float:
        """Before any other fit: the weakest penalty that leaves every coefficient at zero."""
        self.at(np.inf)
        self._penalty = max(self._slopes.max(initial=0), 1e-12) * (1 + 1e-9)
        return self._penalty

    def at(self, penalty: float, ridge: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients by class and column, and the intercepts. The fit starts from the one before."""
        penalty = float(penalty)
        bar = min(penalty, 2 * penalty - self._penalty)
        state = self._beta, self._eta, self._slopes, *self._work
        descend(*self._problem, (penalty, float(ridge)), bar, self._tolerance, *state)
        self._penalty = penalty
        return self._beta[:, :-1].copy(), self._beta[:, -1].copy()


def _columns(design: np.ndarray | sparse.csc_array) -> Columns:
    """Rows are unsigned, so that the kernel need not look for negative ones."""
    if isinstance(design, np.ndarray):
        return design.ravel("F"), np.empty(0, np.uint32), len(design) * np.arange(design.shape[1] + 1)
    rows = design.indices.astype(np.int32, copy=False).view(np.uint32)
    return design.data, rows, design.indptr.astype(np.int64)
