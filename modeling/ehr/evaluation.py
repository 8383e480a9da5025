"""The rows that one evaluation of one model gives."""

import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr import drift, tables
from immunolake.modeling.ehr.comparisons import ModelInputs, Study
from immunolake.modeling.ehr.nested import Nested, Scored
from immunolake.modeling.ehr.people import SUBGROUPS, People
from immunolake.modeling.result_rows import ResultRows, Row
from immunolake.modeling.tables import BREAKDOWNS, METRICS, PREDICTIONS, SIGNATURES
from immunolake.modeling.validation.bootstrap import Statistics, difference
from immunolake.modeling.validation.censoring import Censoring
from immunolake.modeling.validation.parallel import blocks
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.disclosure import safe_count

NESTED = "nested_cv"
PAPER = "paper_protocol"
TRAINING = "training"
BREAKDOWN_REPLICATES = 300
_CELLS_AT_ONCE = 10_000_000
WEIGHTING = (
    "Death competed with the outcome, so someone who died first was a non-case. People were weighted for "
    "control sampling, and by the inverse probability of remaining uncensored, from Kaplan-Meier curves "
    "within strata of a Cox model of loss to follow-up on the features. Intervals come from bootstrapping "
    "people, and those of cross-validation were widened for the variation from retraining."
)


def validation_sets(study: Study, given: ModelInputs) -> Iterator[tuple[str, People]]:
    """Each validation's name and its people for a model, where there are any."""
    for name, everyone in study.validations.items():
        if len(people := given.of(everyone)):
            yield name, people
        elif given.role == "headline":
            study.notice(
                f"Validation `{name}` has no sequenced people, so `{given.name}` is not tested on it."
            )


def record(
    results: ResultRows, model: str, evaluation: str, scored: Scored, names: Collection[str] | None = None
) -> None:
    """Predictions, weights and overall metrics."""
    key = {"model": model, "evaluation": evaluation}
    record_predictions(results, model, evaluation, scored)
    known = ~np.isnan(scored.label)
    weights = scored.people.entries.with_columns(weight=scored.weight).filter(known)
    results.add(tables.WEIGHTS, weights, **key)
    results.add(METRICS, metrics_of(scored, names), **key)


def metrics_of(scored: Scored, names: Collection[str] | None = None) -> list[Row]:
    """Those that are defined. A class may be absent because it was censored, or was never exported."""
    both = len(np.unique(scored.label[scored.weight > 0])) > 1
    return scored.metrics(names=names if both else ("sensitivity", "specificity"))


def record_whole(
    results: ResultRows, study: Study, given: ModelInputs, evaluation: str, scored: Scored, day: float
) -> None:
    """`record`, and each subgroup's metrics, weighted for its own censoring before `day`.

    With the cohort's weights, a group that is followed for less time has too few controls, and its risks
    look too low.
    """
    people, key = scored.people, {"model": given.name, "evaluation": evaluation}
    record(results, given.name, evaluation, scored)
    censoring = people.censoring(day)
    pooled = censoring.weights(scored.label)
    for factor, level, rows in subgroups(people):
        within, kept = np.zeros(len(people)), rows & censoring.represented
        within[kept] = people.censoring(day, kept).weights(scored.label[kept])
        weight = scored.weight * within / np.where(pooled > 0, pooled, 1)
        record_breakdown(results, scored._replace(weight=weight), rows, factor=factor, level=level, **key)
    if given.role == "headline":
        _warn_of_gaps(study, given, evaluation, scored, censoring)


def subgroups(people: People) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each factor and level, with a mask of its people."""
    for factor in SUBGROUPS:
        column = people.cohort[factor]
        for level in sorted(column.drop_nulls().unique()):
            yield factor, level, column.eq_missing(level).to_numpy()


def record_breakdown(
    results: ResultRows, scored: Scored, rows: np.ndarray, names: Any = None, **key: str
) -> None:
    """The metrics of some rows, as one level of a factor."""
    counts = scored.people.counts(rows & (scored.weight > 0), scored.label)
    results.add(
        BREAKDOWNS, scored.metrics(rows, names=names, replicates=BREAKDOWN_REPLICATES), **counts, **key
    )


def record_predictions(results: ResultRows, model: str, evaluation: str, scored: Scored) -> None:
    """Each entry's row of results.predictions."""
    rows = scored.people.cohort.select(
        *ENTRY,
        fold=pl.col("fold") if evaluation == NESTED else None,
        label=pl.Series(scored.label, dtype=pl.Float64, nan_to_null=True).cast(pl.Int8),
        score=scored.risk,
        predicted=(scored.risk >= scored.threshold).astype(int),
    )
    results.add(PREDICTIONS, rows, model=model, evaluation=evaluation)


def record_drift(results: ResultRows, study: Study, given: ModelInputs, nested: Nested[Any]) -> None:
    """How each validation's people differ from those that trained the headline."""
    if given.role != "headline" or not study.validations:
        return
    people = nested.people
    training = drift.profile(
        people.X, people["weight"], people.features, nested.final.columns_, people["person_id"]
    )
    for name, everyone in study.validations.items():
        others = given.of(everyone)
        rows = drift.compare(others.X, others.features, training, others["weight"], others["person_id"])
        results.add(tables.VALIDATION_DRIFT, rows, model=given.name, evaluation=name)


def record_model(
    results: ResultRows,
    given: ModelInputs,
    nested: Nested[Any],
    method: str,
    horizon_days: int | None,
) -> None:
    """Its row of results.ehr_models."""
    row = {
        "model": given.name,
        "description": f"{method} on {given.words}, in {given.people} people",
        "horizon_days": horizon_days,
        "role": given.role,
        "inputs": given.inputs,
        "people": given.people,
        **nested.people.counts(nested.weight > 0, nested.people["event"]),
        "features": len(nested.final.columns_),
        "threshold": nested.final.threshold_,
        "parameters": json.dumps(nested.final.chosen()),
    }
    results.add(tables.MODELS, [row])


def record_signature(results: ResultRows, model: str, names: list[str], importance: np.ndarray) -> None:
    """The features that matter at all, the most important first."""
    order = [place for place in np.argsort(-importance, kind="stable") if importance[place] > 0]
    rows = [
        {"feature": names[place], "rank": rank, "importance": importance[place]}
        for rank, place in enumerate(order, 1)
    ]
    results.add(SIGNATURES, rows, model=model)


def record_contributions(results: ResultRows, model: str, nested: Nested[Any]) -> None:
    """The signature, by how far each feature's contribution lies from the population's, on average."""
    names = [nested.people.features[column].name for column in nested.final.columns_]
    X, share = nested.people.X, nested.weight / nested.weight.sum()

    def average(of: Callable[[np.ndarray], np.ndarray]) -> Any:
        parts = blocks(len(X), max(1, _CELLS_AT_ONCE // max(len(names), 1)))
        return sum(
            np.einsum("n,nf->f", share[rows], of(nested.final.contributions(X[rows])[0])) for rows in parts
        )

    usual = average(lambda values: values)
    record_signature(results, model, names, average(lambda values: np.abs(values - usual)))


def record_difference(
    results: ResultRows, metric: str, nested: Nested[Any], models: dict[str, list[Statistics]]
) -> None:
    """The first of two models of the people of `nested` less the second, both measured on each resample."""
    (model, first), (reference, second) = models.items()
    people = nested.people
    rows = difference(metric, first, second, len(people), weight=nested.weight, subjects=people["group"])
    results.add(tables.COMPARISONS, rows, model=model, reference=reference, evaluation=NESTED)


def _warn_of_gaps(study: Study, given: ModelInputs, name: str, scored: Scored, censoring: Censoring) -> None:
    """Say whom an evaluation cannot stand for, and why a validation has no AUC."""
    if unseen := scored.people.count(~censoring.represented):
        study.notice(
            f"The figures of {given.name} in `{name}` leave out {safe_count(unseen)} people, whose features "
            f"mark them as all but never followed to day {censoring.day:g}. A shorter `risk_days` would keep them."
        )
    cases, others = (scored.people.count((scored.weight > 0) & (scored.label == each)) for each in (1, 0))
    if not (cases and others):
        study.notice(
            f"Validation `{name}` has {safe_count(cases)} cases and {safe_count(others)} non-cases with "
            "enough follow-up, so only the metrics that this defines are given."
        )
