"""The hazard of one cause by ridge Cox regression, and the risk that two competing hazards give."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from immunolake.modeling.estimators.compiled import kernel
from immunolake.modeling.estimators.risk.codebook import Rows
from immunolake.modeling.estimators.risk.covariates import PRIOR_SDS, Covariates, term_counts
from immunolake.modeling.estimators.risk.partial_likelihood import Derivatives, Newton, RiskSets, maximise
from immunolake.modeling.estimators.risk.terms import Term, coded, predictor_of
from immunolake.modeling.validation.parallel import blocks, run_all
from immunolake.warehouse.features.matrix import FeatureMatrix

FEWEST_EVENTS = 10
_PEOPLE_AT_ONCE = 8192


class Hazard(NamedTuple):
    """A fitted Cox model."""

    terms: list[Term]
    coefficients: np.ndarray
    days: np.ndarray
    baseline: np.ndarray
    """The cumulative hazard of a person with average covariates, after each of `days`."""

    def log_ratio(self, X: Rows) -> np.ndarray:
        """Each person's log hazard, relative to a person with average covariates."""
        return predictor_of(X, self.terms, self.coefficients)

    def cumulative(self, days: np.ndarray | float) -> np.ndarray:
        """The baseline at the end of any days."""
        return np.r_[0.0, self.baseline][np.searchsorted(self.days, days, "right")]


def absolute_risk(outcome: Hazard, death: Hazard | None, X: Rows, day: float) -> np.ndarray:
    """The chance of the outcome by `day`, and before death.

    Those who leave on a day are divided between the two causes as that day's hazards are.
    """
    ratio = np.exp(outcome.log_ratio(X))
    if death is None:
        return -np.expm1(-ratio * outcome.cumulative(day))
    days, death_ratio = outcome.days[outcome.days <= day], np.exp(death.log_ratio(X))
    onsets, (died_before, deaths), risk = _on_days(outcome, days)[1], _on_days(death, days), np.empty(len(X))
    between = died_before - np.r_[0, died_before + deaths][:-1]
    run_all(
        lambda rows: _add_days(ratio[rows], death_ratio[rows], onsets, deaths, between, risk[rows]),
        blocks(len(X), _PEOPLE_AT_ONCE),
    )
    return np.minimum(risk, 1)


@kernel
def _add_days(
    own: np.ndarray,
    other: np.ndarray,
    onsets: np.ndarray,
    deaths: np.ndarray,
    between: np.ndarray,
    risk: np.ndarray,
) -> None:
    """`between` is the baseline of death from one day with an onset to the next."""
    for person in range(len(risk)):
        free, total = 1.0, 0.0
        for day in range(len(onsets)):
            onset, meanwhile = own[person] * onsets[day], other[person] * between[day]
            either = onset + other[person] * deaths[day]
            leaving = _leaving(either)
            free *= 1 - meanwhile * _leaving(meanwhile)
            total += free * leaving * onset
            free *= 1 - either * leaving
        risk[person] = total


@kernel
def _leaving(x: float) -> float:
    """The share who leave under a hazard of x, over x. For one day's, the series is as exact and far quicker."""
    if x < 0.002:
        return 1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120))))
    return -math.expm1(-x) / x


def _on_days(hazard: Hazard, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The baseline before each day, and what that day adds to it."""
    before = hazard.cumulative(np.nextafter(days, -np.inf))
    return before, hazard.cumulative(days) - before


class Tuned(NamedTuple):
    """The hazard of everyone, that of each inner fold's training people, and the penalty of them all."""

    final: Hazard
    inner: list[Hazard]
    prior_sd: float


class _Fold(NamedTuple):
    out: np.ndarray
    covariates: Covariates
    design: sparse.csc_array
    sets: RiskSets
    held_sets: RiskSets


class _Trial(NamedTuple):
    likelihood: float
    terms: int
    prior_sd: float
    coefficients: list[np.ndarray]


def tune_hazard(
    X: FeatureMatrix,
    y: np.ndarray,
    weight: np.ndarray,
    outs: list[np.ndarray],
    coding: Callable[[], Covariates],
) -> Tuned:
    """Choose the number of terms and the penalty by the partial likelihood of the held-out `outs`."""
    weight = weight / weight[y["event"]].mean()
    fitted = [coding().fit(X[~out], y["event"][~out]) for out in outs]
    folds = [
        _Fold(
            out, each, coded(X, each.terms_), RiskSets(y[~out], weight[~out]), RiskSets(y[out], weight[out])
        )
        for out, each in zip(outs, fitted, strict=True)
    ]
    trials = (_best_penalty(folds, count) for count in term_counts(fitted))
    best = max(trials, key=lambda trial: trial.likelihood)
    inner = [
        fitted_hazard(X, fold.sets, fold.covariates.strongest_terms(best.terms), coefficients, ~fold.out)
        for fold, coefficients in zip(folds, best.coefficients, strict=True)
    ]
    terms, sets = coding().fit(X, y["event"]).strongest_terms(best.terms), RiskSets(y, weight)
    coefficients = maximise(sets, coded(X, terms).tocsr(), np.full(len(terms), best.prior_sd**-2))
    return Tuned(fitted_hazard(X, sets, terms, coefficients), inner, best.prior_sd)


def common_hazard(X: Rows, y: np.ndarray, weight: np.ndarray) -> Hazard:
    """One hazard for everyone, where the events are too few to tell people apart."""
    return fitted_hazard(X, RiskSets(y, weight), [], np.empty(0))


def fitted_hazard(
    X: Rows,
    sets: RiskSets,
    terms: list[Term],
    coefficients: np.ndarray,
    rows: np.ndarray | slice = slice(None),
) -> Hazard:
    """Some coefficients, with the baseline that goes with them. The `sets` are of those `rows`."""
    baseline = Derivatives(
        sets, predictor_of(X, terms, coefficients)[rows, None], np.ones(1)
    ).cumulative_hazard()
    return Hazard(terms, coefficients, sets.days, baseline)


def _best_penalty(folds: list[_Fold], count: int) -> _Trial:
    """Weakens the penalty while the held-out likelihood rises."""
    whole = (fold.design[:, fold.covariates.strongest(count)].tocsr() for fold in folds)
    designs = [(design[~fold.out], design[fold.out]) for fold, design in zip(folds, whole, strict=True)]
    fits = [Newton(fold.sets, inside.shape[1]) for fold, (inside, _) in zip(folds, designs, strict=True)]
    best = _Trial(-np.inf, count, PRIOR_SDS[0], [fit.coefficients for fit in fits])
    for sd in PRIOR_SDS:
        likelihood = 0.0
        for fold, fit, (inside, outside) in zip(folds, fits, designs, strict=True):
            coefficients = fit.maximise(inside, np.full(inside.shape[1], sd**-2), gain=0.1)
            likelihood += fold.held_sets.log_likelihood(outside @ coefficients)
        if likelihood <= best.likelihood:
            break
        best = _Trial(likelihood, count, sd, [fit.coefficients for fit in fits])
    return best
