"""A frozen study applied to an extract: its cohort, and the features of any people at any dates."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import Resolver, extend
from immunolake.warehouse.cohorts.deaths import deaths_sql
from immunolake.warehouse.cohorts.domains import SURVEY_DATES
from immunolake.warehouse.cohorts.people import people_sql
from immunolake.warehouse.cohorts.selection import Definition, Remaining, index_sql, select_cohort
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features import lab_units, pivot, site_concepts
from immunolake.warehouse.features.covariates import read_covariates
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.groups import define_features, fill_values
from immunolake.warehouse.features.lab_results import result_dates
from immunolake.warehouse.features.refresh import Refresh
from immunolake.warehouse.features.spec import EDITION, Query, Spec
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.shards import by_person

VALUES = "feature_values"
"""The temporary table that `compute` fills: place, slot, value, category and latest."""


def cohort(
    db: DuckDBPyConnection, spec: Spec, refresh: Refresh | None = None
) -> tuple[pl.DataFrame, list[Remaining]]:
    """The whole cohort, and how many remain after each criterion."""
    required: dict[str, str] = {
        name: result_dates(db, spec.settings.labs, refresh) if name == "labs" else SURVEY_DATES
        for name in spec.cohort.rules.require
    }
    return select_cohort(db, spec.cohort, required)


def cohort_of(db: DuckDBPyConnection, spec: Spec, **changes: object) -> pl.DataFrame:
    """A study's cohort in any extract, with no control sampling. `changes` replaces its rules."""
    definition = replace(_local_cohort(db, spec), rules=spec.cohort.rules.model_copy(update=changes))
    return cohort(db, replace(spec, cohort=definition))[0]


def index_dates(db: DuckDBPyConnection, spec: Spec) -> pl.DataFrame:
    """person_id and index_date of every entry that the study's index event gives in an extract."""
    entries = index_sql(_local_cohort(db, spec))
    return db.sql(f"SELECT person_id, index_date FROM ({entries}) ORDER BY ALL").pl()


def _local_cohort(db: DuckDBPyConnection, spec: Spec) -> Definition:
    """The cohort's definition, extended by this extract's vocabulary."""
    sets = site_concepts.without_foreign(db, spec).cohort.sets
    return replace(spec.cohort, sets=dict(zip(sets, extend(db, list(sets.values())), strict=True)))


def _local_features(db: DuckDBPyConnection, spec: Spec) -> Spec:
    """The spec with its named flags extended by this extract's vocabulary."""
    spec = site_concepts.without_foreign(db, spec)
    sets = iter(extend(db, [each.records for each in spec.features if each.records]))
    features = (replace(each, records=next(sets)) if each.records else each for each in spec.features)
    return replace(spec, features=tuple(features))


def freeze(
    resolver: Resolver, spec: Spec, members: pl.DataFrame, refresh: Refresh | None = None
) -> tuple[Spec, dict[str, pl.DataFrame]]:
    """Decide the columns and units of a spec that has only a cohort and settings. Also gives the inputs."""
    store_frame(resolver.db, "members", members.select(ENTRY))
    indexed = f"""SELECT person_id, index_date - {spec.settings.gap_days} AS cutoff,
            coalesce(member, false) AS member
        FROM ({index_sql(spec.cohort)})
        LEFT JOIN (SELECT *, true AS member FROM members) USING (person_id, index_date)"""
    resolver.db.execute(f"CREATE OR REPLACE TEMP TABLE indexed AS {by_person(resolver.db, indexed)}")
    draft = Draft(resolver.db, spec.settings, resolver, refresh=refresh)
    spec = replace(spec, features=define_features(draft), labs=draft.labs, edition=EDITION)
    return replace(spec, site_concepts=site_concepts.meanings(resolver.db, spec)), draft.inputs


def store_frame(db: DuckDBPyConnection, name: str, frame: pl.DataFrame) -> None:
    """As a table a frame has a row count, without which DuckDB builds its joins on the records instead."""
    db.register("frame", frame.to_arrow())
    db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM frame")
    db.unregister("frame")


def read_inputs(db: DuckDBPyConnection, spec: Spec, root: Path) -> dict[str, pl.DataFrame]:
    """The small tables that the queries read, for an extract other than the one that the spec was made on."""
    inputs = {}
    if spec.labs:
        inputs["lab_units"] = lab_units.conversions(
            lab_units.extract_units(db, spec), spec.labs, spec.edition
        )
    if spec.slots("covariates"):
        inputs["covariates"] = read_covariates(root, spec)
    return inputs


def compute(
    db: DuckDBPyConnection,
    spec: Spec,
    people: pl.DataFrame,
    inputs: dict[str, pl.DataFrame],
    lab_queries: list[Query] | None = None,
) -> None:
    """Fill VALUES. A row of `people` (person_id, index_date) is a place. `lab_queries` replace that group's own."""
    asked = people.select(pl.int_range(pl.len(), dtype=pl.Int32).alias("place"), "person_id", "index_date")
    for name, frame in {"people": asked, **inputs}.items():
        store_frame(db, f"given_{name}", frame)
    (ordered,) = db.sql("SELECT current_setting('preserve_insertion_order')").fetchall()[0]
    db.execute("SET preserve_insertion_order = false")
    try:
        given = {name: f"FROM given_{name}" for name in inputs}
        fill_values(db, spec, VALUES, "FROM given_people", given, lab_queries)
    finally:
        db.execute(f"SET preserve_insertion_order = {ordered}")


def wide_blocks(db: DuckDBPyConnection, spec: Spec, people: int, beside: int) -> Iterator[pa.Table]:
    """VALUES with a column for each feature, some places at a time."""
    return pivot.blocks(db, VALUES, _shapes(spec), people, beside)


def _shapes(spec: Spec) -> list[pivot.Shape]:
    return [pivot.Shape(each.name, each.kind == "category", each.zero_when_absent) for each in spec.features]


def values_at(db: DuckDBPyConnection, spec: Spec, people: pl.DataFrame, root: Path) -> FeatureValues:
    """The features of each person_id and index_date in `people`, in their order."""
    people = people.select(pl.col("person_id").cast(pl.Int64), pl.col("index_date").cast(pl.Date))
    known = db.sql("SELECT person_id FROM omop.person").pl()
    if people["index_date"].has_nulls() or not people.join(known, "person_id", "anti").is_empty():
        raise InputError(
            "Some of the people have no index_date, or a person_id that is not in the extract's person table."
            " They would look like people with an empty history. Correct or remove those rows."
        )
    compute(db, _local_features(db, spec), people, read_inputs(db, spec, root))
    values = FeatureValues.of_rows(db, f"FROM {VALUES}", people, _shapes(spec))
    db.execute(f"DROP TABLE {VALUES}")
    return values


def date_notices(db: DuckDBPyConnection) -> list[str]:
    """After `values_at`: the index dates outside a life. Real extracts have some, so they are not refused."""
    unborn, dead = db.sql(
        f"""SELECT count(*) FILTER (index_date < born), count(*) FILTER (index_date > death_date)
        FROM given_people JOIN ({people_sql(db)}) USING (person_id)
        LEFT JOIN ({deaths_sql(db)}) USING (person_id)"""
    ).fetchall()[0]
    return [
        f"Rows whose index_date is {when}: {safe_count(count)}. Their features and risks describe nobody alive."
        " Correct the dates, or leave those rows out."
        for when, count in (("before the person's birth", unborn), ("after the person's death", dead))
        if count
    ]


def unit_notices(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """After `values_at`: the records that were lost to their units or to a site's own ids."""
    return _lost_results(db, spec) + site_concepts.notices(db, spec)


def _lost_results(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """The frozen labs that lost results to their units, and so look unmeasured."""
    if not spec.labs:
        return []
    rows = db.execute(
        """SELECT DISTINCT concept_id, coalesce(recorded_unit, 'no unit'), coalesce(unit, 'no unit')
        FROM given_lab_units WHERE factor IS NULL AND list_contains(?, concept_id) ORDER BY ALL""",
        [list(spec.labs)],
    ).fetchall()
    if not rows:
        return []
    listed = "; ".join(
        f"lab {lab} with {given} where the model has {wanted}" for lab, given, wanted in rows[:5]
    )
    more = f"; and {len(rows) - 5} more" if len(rows) > 5 else ""
    return [f"Results that cannot be brought to the model's unit count as missing: {listed}{more}."]
