"""The axSpA paper's own procedure, which is optimistic: users compare it with the literature.

A case is anyone ever diagnosed, however long they were followed. Anyone whose codes never confirm the outcome
is left out, and nobody carries a weight.
"""

import numpy as np
from scipy.special import expit

from immunolake.modeling.ehr import tables
from immunolake.modeling.ehr.comparisons import FEWEST_PER_CLASS, Study
from immunolake.modeling.ehr.evaluation import PAPER, record
from immunolake.modeling.ehr.explanations import threshold_rows
from immunolake.modeling.ehr.methods.xgboost import XgboostOptions
from immunolake.modeling.ehr.nested import Scored
from immunolake.modeling.ehr.people import People
from immunolake.modeling.estimators.risk import boosting
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.filters import FeatureFilter
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.validation.folds import assign_folds
from immunolake.modeling.validation.metrics import auc, best_threshold
from immunolake.modeling.validation.parallel import fit_all

_METRICS = ("auc", "auprc", "sensitivity", "specificity", "ppv", "npv", "accuracy", "balanced_accuracy")


def record_paper_trees(
    results: ResultRows, name: str, study: Study, people: People, tuned: BoostedRisk, options: XgboostOptions
) -> None:
    """Settings `tuned` on everyone, and one 4:1 split whose test part also picks both thresholds."""
    if study.open_cohort is None:
        return
    people = people.ever_diagnosed(study.open_cohort)
    X, y = people.X, people["event"] == 1
    if min(y.sum(), (~y).sum()) < FEWEST_PER_CLASS:
        return
    out = assign_folds(y, 5, study.seed, groups=people["group"]) == 0
    kept = FeatureFilter(people.features).fit(X, y)
    sets = {share: tuple(kept.columns(share)) or (0,) for share in sorted(options.completeness)}
    training = tuned.training(X[~out], y[~out], np.ones((~out).sum()))

    def fit(kept: tuple[int, ...]) -> np.ndarray:
        columns = training.screened(np.array(kept))
        booster = training.train(columns, tuned.depth_, tuned.rounds_)
        return expit(boosting.margin(booster, training.reading.matrix(X[out, columns], columns)))

    distinct = list(dict.fromkeys(sets.values()))
    risks = dict(zip(distinct, fit_all(fit, distinct, matrix_bytes=people.nbytes), strict=True))
    best = max(risks.values(), key=lambda risk: auc(y[out], risk))
    scored = Scored(
        people.where(out), y[out].astype(float), np.ones(out.sum()), best, best_threshold(y[out], best)
    )
    record(results, name, PAPER, scored, _METRICS)
    for share, columns in sets.items():
        labs = sum(people.features[column].source == "labs" for column in columns)
        rows = list(threshold_rows(scored._replace(risk=risks[columns]), options.thresholds))
        results.add(tables.THRESHOLDS, rows, model=name, evaluation=PAPER, completeness=share, labs=labs)
