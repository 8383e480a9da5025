"""The `coxph` entry of a study: nested risk models, hazard ratios and risks at horizons."""

from functools import partial

import lifelines
import numpy as np
from threadpoolctl import threadpool_limits

from immunolake.modeling.ehr import evaluation, tables
from immunolake.modeling.ehr.comparisons import FEWEST_PER_CLASS, ModelInputs, Study, plan_models
from immunolake.modeling.ehr.evaluation import NESTED, PAPER, TRAINING
from immunolake.modeling.ehr.frozen import c_index, known_by, scored_by
from immunolake.modeling.ehr.hazard_ratios import apparent_log_hazard, hazard_ratios
from immunolake.modeling.ehr.methods.coxph import CoxOptions
from immunolake.modeling.ehr.model import freeze
from immunolake.modeling.ehr.nested import Nested, Scored, fit_folds, fit_models
from immunolake.modeling.ehr.people import People
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.imputation import IMPUTATIONS
from immunolake.modeling.kinds import ModelFacts, Trained
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.tables import BREAKDOWNS, METRICS
from immunolake.modeling.validation.bootstrap import Row, Statistics, bootstrap
from immunolake.modeling.validation.survival import concordance
from immunolake.warehouse.disclosure import is_small

_USUAL_HORIZONS = (365, 1095, 1825)
_AT_HORIZONS = ("auc", "auprc", "brier", "calibration_slope", "calibration_intercept")


def train_cox(study: Study, options: CoxOptions, results: ResultRows) -> Trained:
    """Evaluate and fit every model, and add their rows to `results`."""
    planned = plan_models(study, "coxph", options.people, ("ehr", "both"), "event")
    horizons = _horizons(study, options)
    cox = partial(CoxRisk, horizon=horizons[-1], completeness=options.completeness, random_state=study.seed)
    fitted = fit_models(study, planned, lambda people: cross_validate(cox(people.features), people))
    indexes: dict[str, list[Statistics]] = {}
    named = {given.name: given for given in planned}
    for given in planned:
        indexes[given.name] = _evaluate(results, study, given, fitted[given], horizons)
        if given.name in ("coxph", "coxph_both") or (
            given.name == "coxph_ehr" and planned[0].inputs == "both"
        ):
            adjusted = named["coxph_both"] if given.inputs == "both" else given
            _explain(results, study, given, fitted[given], fitted[adjusted].people, options)
    if len(planned) > 1:
        pair = {name: indexes[name] for name in ("coxph_both", "coxph_ehr")}
        evaluation.record_difference(results, "c_index", fitted[named["coxph_both"]], pair)
    methods = _methods(study, options, fitted[planned[0]])
    return Trained(freeze(fitted), ModelFacts(methods=methods, horizon_days=horizons[-1]))


def cross_validate(estimator: CoxRisk, people: People) -> Nested[CoxRisk]:
    """Fit it in each outer fold, and on everybody. Its likelihood allows for censoring by its covariates."""
    return fit_folds(estimator, people, people.follow_up, people["weight"])


def held_out(nested: Nested[CoxRisk], day: float) -> Scored:
    """Each person's risk by `day`, from the model that never saw them."""
    return nested.scored(*known_by(nested.people, day), day)


def _horizons(study: Study, options: CoxOptions) -> list[int]:
    """Ascending, and the last is the one that `score` is for. None lies beyond what follow-up can show."""
    end = study.window.end
    asked = options.horizons or tuple(day for day in _USUAL_HORIZONS if end is None or day < end)
    wanted = sorted({*asked, *([end] if end else [])})
    longest = int(np.sort(study.people["duration_days"])[-FEWEST_PER_CLASS])
    kept = [day for day in wanted if study.window.start <= day <= longest]
    if beyond := [day for day in wanted if day not in kept and day in (end, *(options.horizons or ()))]:
        study.notice(
            f"coxph gives no risk at {', '.join(map(str, beyond))} days: too few people are followed to then "
            "within the risk window."
        )
    return kept or [max(1, int(np.median(study.people["duration_days"])))]


def _evaluate(
    results: ResultRows, study: Study, given: ModelInputs, nested: Nested[CoxRisk], horizons: list[int]
) -> list[Statistics]:
    final, last = nested.final, horizons[-1]

    def record(kind: str, by_day: dict[int, Scored]) -> list[Statistics]:
        evaluation.record_whole(results, study, given, kind, by_day[last], last)
        return _record(results, given.name, kind, by_day)

    index = record(NESTED, {day: held_out(nested, day) for day in horizons})
    evaluation.record_predictions(results, given.name, TRAINING, scored_by(final, nested.people))
    for validation, others in evaluation.validation_sets(study, given):
        record(validation, {day: scored_by(final, others, day) for day in horizons})
    evaluation.record_drift(results, study, given, nested)
    evaluation.record_model(results, given, nested, "Ridge Cox regression", last)
    return index


def _record(results: ResultRows, name: str, kind: str, by_day: dict[int, Scored]) -> list[Statistics]:
    """The c-index and each horizon. Absolute risks rank the people, since each fold has a baseline of its own."""
    key, last = {"model": name, "evaluation": kind}, max(by_day)
    scored = by_day[last]
    people, everyone = scored.people, np.ones(len(scored.people), bool)

    index, found = c_index(scored, last, everyone)
    results.add(METRICS, found, **key)
    for factor, level, rows in evaluation.subgroups(people):
        counts = people.counts(rows, people["event"])
        found = c_index(scored, last, rows, evaluation.BREAKDOWN_REPLICATES)[1]
        results.add(BREAKDOWNS, found, factor=factor, level=level, **counts, **key)
    for day, each in by_day.items():
        evaluation.record_breakdown(
            results, each, everyone, _AT_HORIZONS, factor="horizon_days", level=str(day), **key
        )
        risks = people.entries.with_columns(risk=each.risk)
        results.add(tables.ABSOLUTE_RISKS, risks, horizon_days=day, **key)
    return index


def _explain(
    results: ResultRows,
    study: Study,
    given: ModelInputs,
    nested: Nested[CoxRisk],
    people: People,
    options: CoxOptions,
) -> None:
    """The signature and hazard ratios, and for the headline the paper's c-index, which is apparent.

    `people` are those of `nested`, with whatever stands for ancestry beside any genotypes.
    """
    name = given.name
    evaluation.record_contributions(results, name, nested)
    with threadpool_limits(1, "blas"):
        rows = hazard_ratios(
            people.X,
            people.follow_up,
            people["weight"],
            people.features,
            completeness=options.completeness,
            groups=people["group"],
            persons=people["person_id"],
            seed=study.seed,
        )
        results.add(tables.HAZARD_RATIOS, rows, model=name)
        if given.role == "headline" and study.open_cohort is not None:
            ever = nested.people.ever_diagnosed(study.open_cohort)
            y, ones = ever.follow_up, np.ones(len(ever))
            fitted = apparent_log_hazard(ever.X, y, ever.features, completeness=options.completeness)
            found = bootstrap(concordance(y, fitted, ones), len(y), subjects=ever["group"])
            results.add(METRICS, found, model=name, evaluation=PAPER)
    if penalised := [row for row in rows if "no finite estimate" in (row["note"] or "")]:
        study.notice(
            f"{name} penalises {_listed(penalised, people.count())}, which would have no finite hazard ratio."
        )
    if changing := [row for row in rows if row.get("ph_p_value", 1) < 0.05 / len(rows)]:
        study.notice(
            f"In {name}, the hazard ratio of {_listed(changing, people.count())} changes with time, and is an "
            "average."
        )


def _listed(rows: list[Row], people: int) -> str:
    """A notice reaches the report, where naming a term that few people have would tell of their outcomes."""
    named = [row["term"] for row in rows if not (is_small(row["n"]) or is_small(people - row["n"]))][:5]
    rest = ["some terms in results.hazard_ratios"] if len(named) < len(rows) else []
    return ", ".join(named + rest)


def _methods(study: Study, options: CoxOptions, headline: Nested[CoxRisk]) -> str:
    delayed = " People entered the risk set at enrolment." if study.people["entry_days"].any() else ""
    return (
        f"A ridge-penalised Cox model (Efron ties) was evaluated by {len(headline.folds)}-fold nested "
        f"cross-validation (seed {study.seed}). Each fold dropped labs measured in under "
        f"{options.completeness:.0%} of people, imputed medians with missingness indicators, and chose its "
        f"size and penalty by the partial likelihood of three inner folds.{delayed} Where people died, a second such "
        "model gave the hazard of death, and risks combine the two cause-specific hazards. "
        f"{evaluation.WEIGHTING} The c-index is that of Wolbers and others (2014); it and the other metrics "
        f"are of the risk by day {headline.final.horizon:g}. Hazard ratios come from a "
        f"separate fit to all training people (lifelines {lifelines.__version__}, or for large cohorts and "
        "further imputations the same likelihood in NumPy), "
        "unpenalised except where marked approximate, with robust standard errors where rows carry "
        "weights, or are of one person or family. "
        f"For it, missing values were imputed {IMPUTATIONS} times by chained equations "
        "that read the outcome and its cumulative hazard, and the fits were pooled by Rubin's rules. "
        "Proportional hazards were tested by the score test of Grambsch and Therneau."
    )
