"""Nested cross-validation of an EHR model, and people's risks beside what became of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from immunolake.modeling.ehr.comparisons import ModelInputs, Study
from immunolake.modeling.ehr.people import People
from immunolake.modeling.validation.bootstrap import Row
from immunolake.modeling.validation.metrics import binary_metrics
from immunolake.modeling.validation.parallel import fit_all
from immunolake.modeling.validation.retraining import Refit


class Nested[Model](NamedTuple):
    """The model of all the people, and for each outer fold its rows and the model that never saw them."""

    people: People
    final: Model
    folds: list[tuple[np.ndarray, Model]]
    weight: np.ndarray
    """The people that each row stands for. A row with 0 is scored, and teaches nothing."""
    fold_weights: list[np.ndarray]
    """The same as each fold was trained, with 0 for the rows that it left out."""

    def held_out(self, values: Sequence[Any]) -> np.ndarray:
        """From a value of each fold's model for everybody, each person's from the one that never saw them."""
        return np.select([out for out, _ in self.folds], values)

    def scored(self, label: np.ndarray, weight: np.ndarray, *day: float) -> Scored:
        """The held-out risks, by that `day` where the model takes one."""
        models: list[Any] = [model for _, model in self.folds]
        risks, cuts = (
            [each.risk(self.people.X, *day) for each in models],
            [each.threshold_ for each in models],
        )
        refits = list(zip(risks, cuts, strict=True))
        return Scored(self.people, label, weight, self.held_out(risks), self.held_out(cuts), refits)


class Scored(NamedTuple):
    """People's risks beside what became of them. A label is NaN where that is unknown."""

    people: People
    label: np.ndarray
    weight: np.ndarray
    risk: np.ndarray
    threshold: np.ndarray | float
    refits: Sequence[tuple[np.ndarray, float]] = ()
    """Of held-out risks: what each fold's model gives everybody, and its threshold. They widen intervals."""

    @property
    def risks(self) -> list[np.ndarray]:
        """`risk`, and then that of each refit."""
        return [self.risk, *(risk for risk, _ in self.refits)]

    def metrics(self, rows: np.ndarray | bool = True, **options: Any) -> list[Row]:
        """Among those of some rows who have a label and a weight."""
        rows = rows & (self.weight > 0)
        risk, threshold = self.risk[rows], np.broadcast_to(self.threshold, rows.shape)[rows]
        return binary_metrics(
            self.label[rows],
            risk,
            risk >= threshold,
            weight=self.weight[rows],
            subjects=self.people["group"][rows],
            threshold=threshold,
            refits=[Refit(each[rows], each[rows] >= cut, cut) for each, cut in self.refits],
            **options,
        )


def fit_folds[Model](
    estimator: Model,
    people: People,
    y: np.ndarray,
    weight: np.ndarray,
    fold_weights: np.ndarray | None = None,
) -> Nested[Model]:
    """Fit a fresh copy of `estimator` on everybody, and one in each fold with its column of `fold_weights`."""
    outs = {number: people["fold"] == number for number in np.unique(people["fold"])}
    training = [
        ~out * (weight if fold_weights is None else fold_weights[:, number]) for number, out in outs.items()
    ]

    def fit(own: np.ndarray) -> Model:
        rows = own > 0
        return clone(estimator).fit(people.X[rows], y[rows], own[rows], groups=people["group"][rows])

    final, *models = fit_all(fit, [weight, *training], matrix_bytes=people.nbytes)
    return Nested(people, final, list(zip(outs.values(), models, strict=True)), weight, training)


def fit_models[Model](
    study: Study, planned: Sequence[ModelInputs], fit: Callable[[People], Nested[Model]]
) -> dict[ModelInputs, Nested[Model]]:
    """Each model's `fit` to its own people. One that repeats the headline shares its fit."""
    fitted: dict[ModelInputs, Nested[Model]] = {}
    for given in planned:
        study.progress(f"cross-validating {given.name}")
        repeats = fitted and given.same_as(planned[0])
        fitted[given] = fitted[planned[0]] if repeats else fit(given.of(study.people))
    return fitted
