"""A study made from arrays, and its nested evaluation, for simulations that need no project."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr import classifiers, train_cox
from immunolake.modeling.ehr.comparisons import Study
from immunolake.modeling.ehr.nested import Scored
from immunolake.modeling.ehr.people import SUBGROUPS, Window, followed
from immunolake.modeling.estimators.risk.codebook import unnamed
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.validation.survival import follow_up, status_at
from immunolake.warehouse.features.matrix import FeatureMatrix


def study_of(
    X: np.ndarray,
    event: np.ndarray,
    duration: np.ndarray,
    *,
    horizon: int,
    died: np.ndarray | None = None,
    weight: np.ndarray | None = None,
    group: np.ndarray | None = None,
    folds: int = 5,
    seed: int = 0,
) -> Study:
    """The risk of `event` from day 0 to `horizon`, in people whose follow-up ended after `duration` days."""
    y, window = follow_up(event, duration, died=died), Window(0, horizon, horizon)
    label, person = status_at(y, horizon), np.arange(len(y))
    cohort = pl.DataFrame(
        {
            "person_id": person,
            "group": person if group is None else group,
            "label": pl.Series(label, nan_to_null=True).cast(pl.Int32),
            "event": (label == 1).astype(int),
            "died": y["died"] & (y["duration"] <= horizon),
            "duration_days": np.minimum(y["duration"], horizon),
            "weight": np.ones(len(y)) if weight is None else np.asarray(weight, float),
        }
    ).with_columns(
        index_date=date(2000, 1, 1),
        entry_days=0,
        sequenced=False,
        **dict.fromkeys(SUBGROUPS, pl.lit(None, pl.String)),
    )
    people = followed(cohort, FeatureMatrix.of(X), unnamed(X.shape[1]), window)
    return Study(people.in_folds(window, folds, seed), {}, window, seed)


def nested_scores(study: Study, estimator: Any) -> Scored:
    """The held-out risks of a `RiskClassifier` or a `CoxRisk`, whose `metrics()` are those of nested_cv."""
    if isinstance(estimator, CoxRisk):
        return train_cox.held_out(train_cox.cross_validate(estimator, study.people), estimator.horizon)
    return classifiers.held_out(classifiers.cross_validate(estimator, study.people))
