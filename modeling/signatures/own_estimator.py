"""A user's scikit-learn classifier, on the folds and prepared values of an expression study's own models."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV

from immunolake.genomics.expression.data import ExpressionData, Samples
from immunolake.modeling.estimators.forest.portable import WithinSampleScale
from immunolake.modeling.result_rows import Row
from immunolake.modeling.signatures.measures import Measured
from immunolake.modeling.signatures.preparation import Preparation
from immunolake.modeling.signatures.settings import Evaluation
from immunolake.modeling.signatures.training import can_be_ranked, class_numbers, usable_columns
from immunolake.modeling.signatures.validation import NESTED, Scored, cohorts, outer_folds

_INNER_FOLDS = 3


def evaluate_own(study: ExpressionData, evaluation: Evaluation, estimator: Any) -> list[Row]:
    """Its metrics in nested_cv. A built-in model decides by its own genes which other samples it can score."""
    if not hasattr(estimator, "predict_proba"):
        estimator = CalibratedClassifierCV(estimator, cv=_INNER_FOLDS)
    samples, _ = cohorts(study, evaluation)
    folds = outer_folds(samples, study.classes, evaluation.folds, evaluation.seed)
    refits = [_fitted(study, samples.take(~held_out), estimator)(samples) for held_out in folds]
    fold = np.argmax(folds, axis=0)
    unseen = np.array(refits)[fold, np.arange(len(samples))]
    measured = Measured(Scored(samples, unseen, fold + 1, refits=refits), study.classes)
    return [row | {"evaluation": NESTED} for row in measured.metrics() + measured.batch_metrics()]


def _fitted(study: ExpressionData, training: Samples, estimator: Any) -> Callable[[Samples], np.ndarray]:
    """What gives any samples' probabilities. A gap takes the gene's mean in training."""
    labels, columns = class_numbers(training, study.classes), usable_columns(study, training.values)
    genes = [study.genes[column] for column in columns]
    if study.fixed:
        genes, columns = list(study.fixed), np.array([study.genes.index(gene) for gene in study.fixed])
    preparation = Preparation(WithinSampleScale() if can_be_ranked(study) else None)
    prepared = preparation.fit_transform(training, labels, "frozen")[:, columns]
    means = np.nanmean(prepared, axis=0)

    def frame(x: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(np.where(np.isnan(x), means, x), columns=genes)

    fitted = clone(estimator).fit(frame(prepared), labels)
    return lambda new: fitted.predict_proba(frame(preparation.transform(new.values, new.batch)[:, columns]))
