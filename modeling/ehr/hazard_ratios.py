"""The Cox model that explains: lifelines on all training people, with no penalty unless one is needed.

A penalty tuned for prediction shrinks every ratio towards 1, and its intervals then miss the true ratios.
Missing values are imputed many times: a median would leave a confounder unadjusted wherever it is missing.
"""

import warnings
from collections import Counter
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceWarning, StatisticalWarning
from scipy import sparse, stats

from immunolake.modeling.ehr.tables import FAR_VALUE, OUTLYING_SDS, WILD_VALUES
from immunolake.modeling.estimators.risk.codebook import Feature, Rows
from immunolake.modeling.estimators.risk.covariates import REPEATS, WEAK, Covariates
from immunolake.modeling.estimators.risk.imputation import Pooled, imputations, pool
from immunolake.modeling.estimators.risk.partial_likelihood import Derivatives, Newton, RiskSets
from immunolake.modeling.estimators.risk.products import Design
from immunolake.modeling.estimators.risk.terms import Term, coded, design_of
from immunolake.modeling.validation.folds import subject_codes
from immunolake.modeling.validation.parallel import run_all
from immunolake.modeling.validation.survival import kaplan_meier
from immunolake.warehouse import resources

EVENTS_PER_TERM = 3
_DESIGN_COPIES = 7  # held at once, with the imputations and the residuals
_MOST_CELLS = 3e6  # beyond them, lifelines takes as long as many imputations and copies the design often
_MOST_COPIED_CELLS = 2e9  # with delayed entry, lifelines copies the whole risk set for every event day
_FAINT = 1e-6  # keeps a separated coefficient finite for long enough to be recognised
_WILD_LOG_HAZARD = 30
_RUNAWAY_VARIANCE = 100.0  # a standard error of 10, on a log hazard ratio
_ENOUGH_GAIN = 0.01  # a Newton step that promises no more ends within a hundredth of a standard error
_SCREENED = "Chosen by its association with the outcome, which its interval and p-value are corrected for"


def hazard_ratios(
    X: Rows,
    y: np.ndarray,
    weight: np.ndarray,
    features: list[Feature],
    *,
    completeness: float,
    groups: np.ndarray | None = None,
    persons: np.ndarray | None = None,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Mutually adjusted ratios, in each feature's own unit. A dropped term has a row that says why.

    Rows of one of the `groups`, such as a person's entries or relatives, need not be independent. `persons`
    says whose each row is, so that the counts are of people.
    """
    covariates = Covariates(features, completeness=completeness).fit(X, y["event"])
    # Gaps are imputed, so an indicator stays only where being recorded at all is what its column tells.
    valued = {term.column for term in covariates.terms_ if term.kind != "missing"}
    terms = [term for term in covariates.terms_ if term.kind != "missing" or term.column not in valued]
    left_out = [(term, why) for term, why in covariates.dropped() if term.kind != "missing"]
    dropped = [
        term.names(features[term.column]) | {"contrast": None, "note": f"Dropped: {why}"}
        for term, why in left_out
    ]
    if not terms:
        return dropped
    resources.require(_DESIGN_COPIES * 8 * len(y) * len(terms), f"Fitting {len(terms)} hazard ratios")
    design = np.ascontiguousarray(design_of(X, terms))
    imputed = [term.kind != "missing" and features[term.column].source != "genotypes" for term in terms]
    missing = np.isnan(np.asarray(X[:, [term.column for term in terms]])) & imputed
    ratios, changes, notes = _pooled_fit(design, missing, y, weight, subject_codes(groups, len(y)), seed)
    among = _screened_per_term(terms, left_out, features)
    p_values = np.minimum(ratios.p_value * among, 1)
    unseen = np.ones(round(among.sum()) - len(terms))
    q_values = stats.false_discovery_control(np.concatenate([ratios.p_value, unseen]))
    reach, ph_p_values = stats.t.isf(0.025 / among, ratios.freedom) * ratios.error, changes.p_value
    rows, persons = [], subject_codes(persons, len(y))
    for place, term in enumerate(terms):
        caveats = [note for note in (notes[place], _SCREENED if among[place] > 1 else None) if note]
        rows.append(
            term.names(features[term.column])
            | _ratio(*(each[place] / term.scale for each in (ratios.value, ratios.error, reach)))
            | _counts(term, X[:, term.column], y["event"], weight, persons)
            | {"p_value": p_values[place], "q_value": q_values[place], "ph_p_value": ph_p_values[place]}
            | {"approximate": bool(caveats)}
            | {"note": ". ".join(filter(None, (*caveats, _outlier(term, design[:, place])))) or None}
        )
    return rows + dropped


def _screened_per_term(
    terms: list[Term], left_out: list[tuple[Term, str]], features: list[Feature]
) -> np.ndarray:
    """For each term, how many were looked at for each one that was kept. Sites are screened apart.

    Dividing an interval's error rate by it keeps that rate among the chosen (Benjamini and Yekutieli 2005).
    """
    is_site = np.array([feature.source == "genotypes" for feature in features])
    among = np.ones(len(terms))
    for sites in (False, True):
        kept = is_site[[term.column for term in terms]] == sites
        reasons = Counter(why for term, why in left_out if is_site[term.column] == sites)
        if reasons[WEAK] and kept.any():
            among[kept] += (reasons[WEAK] + reasons[REPEATS]) / kept.sum()
    return among


def _pooled_fit(
    design: np.ndarray, missing: np.ndarray, y: np.ndarray, weight: np.ndarray, owners: np.ndarray, seed: int
) -> tuple[Pooled, Pooled, list[str | None]]:
    """The coefficients, the scores that test proportional hazards, and why a term is penalised."""
    weight = weight / weight[y["event"]].mean()
    sets = RiskSets(y, weight)
    robust = np.ptp(weight) > 1e-9 or owners.max() + 1 < len(y)
    members = sparse.csr_array((np.ones(len(y)), (owners, np.arange(len(y))))) if robust else None
    time = 1 - kaplan_meier(y, weight)[2][sets.day]
    newton, delayed = Newton(sets, design.shape[1]), bool(sets.first.any())
    penalty, notes = _penalties(newton, design)
    suits_lifelines = (
        design.size <= _MOST_CELLS and delayed * len(sets.days) * design.size <= _MOST_COPIED_CELLS
    )
    fits: list[tuple[np.ndarray, ...]] = []

    def fit(filled: np.ndarray) -> None:
        # The last fit is no place to start where this imputation gave someone a wild value.
        if np.abs(filled @ newton.coefficients).max() >= _WILD_LOG_HAZARD:
            newton.coefficients = np.zeros(len(penalty))
        coefficients = newton.maximise(filled, penalty + _FAINT, _ENOUGH_GAIN)
        if suits_lifelines and not fits:
            coefficients = _lifelines(filled, y, weight, penalty, coefficients, delayed=delayed)
        fitted = Derivatives(sets, filled, coefficients)
        fits.append((coefficients, *_variances(fitted, penalty, time - time.mean(), members)))

    copies = imputations(design, missing, _outcome(sets, y["event"]), owners, seed)
    filled = next(copies)
    while filled is not None:  # the next is drawn while this one is fitted
        filled, _ = run_all(call, [partial(next, copies, None), partial(fit, filled)])
    estimates, variances, scores, spreads = np.stack(fits, axis=1)
    return pool(estimates, variances), pool(scores, spreads), notes


def _outcome(sets: RiskSets, event: np.ndarray) -> np.ndarray:
    """What imputation reads: the event and the cumulative hazard, after White and Royston (2009).

    Their product on a log scale lets the far tail of a skewed lab go with the earliest events.
    """
    steps = Derivatives(sets, np.empty((len(event), 0)), np.empty(0)).hazard
    hazard = sets.exposure(steps)
    return np.column_stack([event, hazard, np.log(np.where(event, hazard, 1))])


def _variances(
    fitted: Derivatives, penalty: np.ndarray, time: np.ndarray, members: sparse.csr_array | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coefficients' variances; and each term's score for an interaction with `time`, and its variance.

    That is the test of Grambsch and Therneau (1994). With each group's `members`, variances are sandwiches.
    """
    inverse, shared = np.linalg.inv(fitted.information() + np.diag(penalty)), fitted.information(time)
    if members is None:
        variance, spread = np.diag(inverse), np.diag(fitted.information(time**2) - shared @ inverse @ shared)
    else:
        influence = fitted.residuals(members) @ inverse
        # The sandwich is far too small for a separated term, which has no residual to speak of.
        variance = np.maximum((influence**2).sum(axis=0), np.diag(inverse) * (penalty > 0))
        spread = ((fitted.residuals(members, time) - influence @ shared) ** 2).sum(axis=0)
    return variance, fitted.score(time), np.where(spread > 1e-12, spread, np.inf)


def apparent_log_hazard(
    X: Rows, y: np.ndarray, features: list[Feature], *, completeness: float
) -> np.ndarray:
    """What the same model, with no weights, gives the very people that it was fitted on."""
    terms = Covariates(features, completeness=completeness).fit(X, y["event"]).terms_
    design, newton = coded(X, terms).tocsr(), Newton(RiskSets(y, np.ones(len(y))), len(terms))
    _penalties(newton, design)
    return design @ newton.coefficients


def _penalties(newton: Newton, design: Design) -> tuple[np.ndarray, list[str | None]]:
    """Each term's penalty (0, or that of a standard normal prior) and the reason. `newton` ends at the solution."""
    sets, size = newton.sets, design.shape[1]
    crowded = len(sets.events) < EVENTS_PER_TERM * size
    penalty = np.full(size, 1.0 if crowded else _FAINT)
    while True:
        newton.coefficients = np.zeros(size)
        coefficients = newton.maximise(design, penalty)
        information = Derivatives(sets, design, coefficients).information() + np.diag(penalty)
        runaway = (np.diag(np.linalg.inv(information)) > _RUNAWAY_VARIANCE) & (penalty < 1)
        if not runaway.any():
            break
        penalty[runaway] = 1.0
    why = (
        "there are few outcomes for so many covariates" if crowded else "it has no finite estimate otherwise"
    )
    return np.floor(penalty), [f"Penalised: {why}" if each == 1 else None for each in penalty]


def _lifelines(
    design: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    penalty: np.ndarray,
    start: np.ndarray,
    *,
    delayed: bool,
) -> np.ndarray:
    """The coefficients. lifelines standardises columns, and multiplies its penalty by n."""
    if delayed:  # it refuses people who leave before they are ever at risk
        design, weight, y = (each[y["entry"] < y["duration"]] for each in (design, weight, y))
    frame = (
        pd.DataFrame(design).add_prefix("x").assign(event=y["event"], days=y["duration"] + 1, weight=weight)
    )
    if delayed:
        frame["entry"] = y["entry"] + 1
    spread = design.std(axis=0, ddof=1)
    with warnings.catch_warnings():
        # Its advice on weights and on rare flags is met by the sandwich variance and by `_penalties`.
        warnings.simplefilter("ignore", StatisticalWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        model = CoxPHFitter(penalizer=penalty / spread**2 / len(y)).fit(
            frame,
            "days",
            "event",
            weights_col="weight",
            entry_col="entry" if delayed else None,
            initial_point=start * spread,
            batch_mode=True,
        )
    return model.params_.to_numpy()


def _outlier(term: Term, values: np.ndarray) -> str | None:
    if term.kind != "number":
        return None
    if 2 * np.abs(values).max() > OUTLYING_SDS:
        return FAR_VALUE
    # Once one value in a hundred is wild, none lies that many standard deviations out.
    if OUTLYING_SDS * stats.iqr(np.unique(values)) < values.std():
        return WILD_VALUES
    return None


def _ratio(coefficient: float, error: float, reach: float) -> dict[str, Any]:
    ratio, low, high = np.exp(np.clip([coefficient, coefficient - reach, coefficient + reach], -700, 700))
    return {
        "coefficient": coefficient,
        "standard_error": error,
        "hazard_ratio": ratio,
        "ci_low": low,
        "ci_high": high,
    }


def _counts(
    term: Term, values: np.ndarray, event: np.ndarray, weight: np.ndarray, persons: np.ndarray
) -> dict[str, Any]:
    number = term.kind == "number"
    has = ~np.isnan(values) if number else design_of(values[:, None], [term._replace(column=0)])[:, 0] > 0
    sd = float(np.sqrt(np.cov(values[has], aweights=weight[has], ddof=0))) if number else None
    n, cases = (np.count_nonzero(np.bincount(persons[rows])) for rows in (has, has & event))
    return {"n": int(n), "cases": int(cases), "sd": sd}
