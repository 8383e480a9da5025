"""Stages a study's cohort and its attrition."""

import polars as pl

from immunolake.warehouse.cohorts import wording
from immunolake.warehouse.cohorts.atlas import phenotype_of
from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.cohorts.periods import has_periods, open_periods
from immunolake.warehouse.cohorts.sampling import sample_controls
from immunolake.warehouse.cohorts.selection import Remaining
from immunolake.warehouse.cohorts.settings import Cohort, Events, Index
from immunolake.warehouse.cohorts.tables import ATTRITION, COHORT
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.phenotypes.frozen import published
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.facts import Facts


class CohortFacts(Facts):
    """For the report."""

    phenotypes: tuple[tuple[str, str], ...] = ()
    """Each part of the cohort that is a phenotype, with its logic in words."""


def stage_cohort(
    build: Build, study: str, rules: Cohort, cohort: pl.DataFrame, remaining: list[Remaining]
) -> None:
    """Sample the controls if asked to, and write the tables with their lineage and description."""
    if rules.controls:
        cohort = sample_controls(cohort, rules.controls, repeated=rules.entries == "all")
        remaining = [*remaining, Remaining.of("A case, or sampled as a control", cohort)]
    table = COHORT.named(f"cohorts.{study}")
    build.write(table, cohort)
    steps = pl.DataFrame(remaining, Remaining._fields, orient="row").with_row_index("step", 1)
    build.write(
        ATTRITION, steps.with_columns(study=pl.lit(study), removed=-pl.col("people").diff().fill_null(0))
    )

    build.add_lineage(table.name, "person_id", "omop.person", "person_id")
    build.add_lineage(table.name, "index_date", *_origin(build, rules.index))
    build.add_lineage(table.name, "died", "omop.death", "death_date")
    for column in ("label", "event", "duration_days"):
        build.add_lineage(table.name, column, *_origin(build, rules.outcome))
        build.add_lineage(table.name, column, "omop.observation_period", "observation_period_end_date")
    counts = {"people": cohort, "labelled": cohort.drop_nulls("label"), "cases": cohort.filter(event=1)}
    build.metadata.update({name: safe_count(rows["person_id"].n_unique()) for name, rows in counts.items()})
    names = {part: phenotype_of(build.root, events) for part, events in rules.events().items()}
    CohortFacts(
        methods=wording.methods(build.db, rules),
        phenotypes=tuple((part, published(build.db, name)[1]) for part, name in names.items() if name),
    ).add_to(build.staged)
    _tell(build, rules, cohort)


def _origin(build: Build, events: Events) -> tuple[str, str]:
    """The table and column that date some events."""
    if name := phenotype_of(build.root, events):
        return f"phenotypes.{name}", "start_date"
    if not (domain := DOMAINS.get(events.domain)):
        return "omop.death", "death_date"
    return domain.table, domain.end if isinstance(events, Index) and events.at == "end" else domain.date


def _tell(build: Build, rules: Cohort, cohort: pl.DataFrame) -> None:
    if rules.periods == "stated" and not has_periods(build.db):
        build.notice(
            "The extract has no observation periods, so each person's runs from their first clinical record"
            " until some time after their last. Surveys do not count."
        )
    if rules.periods == "stated" and (count := open_periods(build.db)):
        build.notice(
            f"Observation periods that end in the future: {safe_count(count)}. Such an end is a placeholder,"
            " so follow-up there is derived from the person's clinical records."
        )
    hierarchical = any(each.atlas or (each.concepts and each.descendants) for each in rules.events().values())
    if hierarchical and not build.db.sql("SELECT 1 FROM omop.concept_ancestor LIMIT 1").fetchall():
        build.notice(
            "The extract has no concept_ancestor, so each concept of the cohort and the features matches only"
            " itself, and people recorded under a more specific one are missed. Export that table, or give"
            " `sources.omop.vocabulary`."
        )
    if rules.entries == "all" and rules.prior_outcome_days is None and rules.outcome.domain != "death":
        build.notice(
            "No index date after a person's first outcome enters. If the outcome can recur, set"
            " cohort.prior_outcome_days."
        )
    if rules.risk_days[1] is None:
        build.notice(
            "The risk window is open-ended, so a longer follow-up alone makes a label of 1 likelier."
        )
    if (cohort["entry_days"] > 0).any():
        build.notice(
            "Some people enrolled after their index date, and had to stay free of the outcome until then."
            " The Cox model allows for that, and the binary label does not."
        )
