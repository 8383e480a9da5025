"""Who is lost to follow-up sooner, as far as the features tell."""

import numpy as np
from scipy import sparse, stats

from immunolake.modeling.estimators.risk.candidates import TAILS
from immunolake.modeling.estimators.risk.codebook import Feature, Rows, unnamed
from immunolake.modeling.estimators.risk.covariates import Covariates
from immunolake.modeling.estimators.risk.partial_likelihood import Derivatives, RiskSets, maximise
from immunolake.modeling.estimators.risk.terms import coded, offsets
from immunolake.modeling.validation.censoring import losses

_FEWEST_LOST = 10
_MOST_TERMS = 30


def loss_score(
    X: Rows, y: np.ndarray, weight: np.ndarray, day: float, features: list[Feature] | None = None
) -> np.ndarray:
    """Each person's log hazard of being lost before `day`, by a Cox model of the terms that clearly bear on it.

    Where none does, it is 0 for everyone. Sites of the genome are left out, and ancestry stands for them.
    """
    lost, features = losses(y, day), features or unnamed(X.shape[1])
    columns = [place for place, feature in enumerate(features) if feature.source != "genotypes"]
    if lost["event"].sum() < _FEWEST_LOST or not columns:
        return np.zeros(len(y))
    X = X[:, columns]
    terms = Covariates([features[place] for place in columns], tails=TAILS).fit(X, lost["event"]).terms_
    # Both ends of a number, such as the young and the old, may leave sooner than its middle.
    numbers = [term for term in terms if term.kind == "number"]
    distances = coded(X, numbers)
    usual = np.repeat(offsets(numbers), np.diff(distances.indptr))
    distances.data = np.abs(distances.data + usual) - np.abs(usual)
    design, sets = (
        sparse.hstack([coded(X, terms), distances]),
        RiskSets(lost, weight / weight[lost["event"]].mean()),
    )
    design = design[:, _clear_terms(sets, design.tocsr())].tocsr()
    return design @ maximise(sets, design, np.full(design.shape[1], 0.25), gain=0.01)


def _clear_terms(sets: RiskSets, design: sparse.csr_array) -> list[int]:
    """Forward selection by the score test at no effect, with Bonferroni's correction."""
    null = Derivatives(sets, design, np.zeros(design.shape[1]))
    score, information = null.score(), null.information()
    chosen: list[int] = []
    while len(chosen) < min(len(score), _MOST_TERMS):
        statistic = score**2 / np.maximum(np.diag(information), 1e-6)
        best = int(statistic.argmax())
        if statistic[best] < stats.chi2.isf(0.05 / len(score), 1):
            break
        chosen.append(best)
        shared = information[best] / information[best, best]
        score, information = score - shared * score[best], information - np.outer(shared, information[best])
    return chosen
