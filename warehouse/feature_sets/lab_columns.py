"""Each lab's columns and unit, from its results up to the first snapshot that has any."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import concept_names
from immunolake.warehouse.feature_sets.second_scales import second_scales
from immunolake.warehouse.features import labs
from immunolake.warehouse.features.analytes import can_be_negative
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.lab_results import results_sql
from immunolake.warehouse.features.lab_units import SPELLING
from immunolake.warehouse.features.spec import Feature, inline

ALL_MEASUREMENTS = "omop.all_measurements"
_COUNTS = ["results", "bounds", "sentinels"]


@contextmanager
def measurements_as(db: DuckDBPyConnection, query: str) -> Iterator[None]:
    """Meanwhile the lab queries read `query` as omop.measurement, and the real one is ALL_MEASUREMENTS."""
    db.execute("ALTER VIEW omop.measurement RENAME TO all_measurements")
    db.execute(f"CREATE VIEW omop.measurement AS {query}")
    yield
    db.execute(f"DROP VIEW omop.measurement; ALTER VIEW {ALL_MEASUREMENTS} RENAME TO measurement")


def define(draft: Draft, cutoffs: list[date]) -> list[Feature]:
    """As `labs.define`. Numbers and categories are settled apart, since a lab can take up either one later."""
    if draft.settings.labs is None:
        return []
    seen = _seen(draft.db)
    numbers = _with_later_units(draft, seen, _settled(draft, seen, "first_number", cutoffs), cutoffs)
    categories = []
    if seen["first_category"].is_not_null().any():
        categories = _settled(replace(draft, labs={}, inputs={}), seen, "first_category", cutoffs)
    units = draft.inputs["lab_units"]
    counted = units.drop(_COUNTS).join(seen, SPELLING, "left", maintain_order="left")
    draft.inputs["lab_units"] = counted.with_columns(pl.col(_COUNTS).fill_null(0)).select(units.columns)
    numbers += second_scales(draft)
    measured = set(seen.filter("used")["concept_id"])
    return [
        each
        for kind, features in (("number", numbers), ("category", categories))
        for each in features
        if each.kind == kind and each.concept_id in measured
    ]


def _with_later_units(
    draft: Draft, seen: pl.DataFrame, features: list[Feature], cutoffs: list[date]
) -> list[Feature]:
    """A lab that began with no unit takes the first that is stated, if its earlier results look to be in that.

    Those stay as they were, so no earlier snapshot changes.
    """
    concept = pl.col("concept_id")
    bare = concept.is_in([lab for lab, scale in draft.labs.items() if scale.unit is None])
    stated = draft.inputs["lab_units"].filter(bare, pl.col("recorded_unit").is_not_null())
    if stated.is_empty():
        return features
    later = replace(draft, labs={}, inputs={})
    named = _settled(later, seen.join(stated, SPELLING, "semi"), "first_number", cutoffs)
    alike = [lab for lab, scale in later.labs.items() if scale.assumed]
    for lab in alike:
        draft.labs[lab] = replace(later.labs[lab], plausible=None, signed=draft.labs[lab].signed)
    taken = later.inputs["lab_units"].filter(concept.is_in(alike)).with_columns(lowest=None, highest=None)
    kept = draft.inputs["lab_units"].filter(~concept.is_in(alike))
    draft.inputs["lab_units"] = pl.concat([kept, taken], how="vertical_relaxed").sort(SPELLING)
    renamed = {each.name: each for each in named if each.concept_id in alike and each.kind == "number"}
    return [renamed.get(each.name, each) for each in features]


def _seen(db: DuckDBPyConnection) -> pl.DataFrame:
    """For each lab and unit: the first days with a number and with a category, and the members' results."""
    present = [
        each for (each,) in db.sql("SELECT DISTINCT measurement_concept_id FROM omop.measurement").fetchall()
    ]
    names = concept_names(db, filter(None, present))
    unsigned = [each for each in present if each and not can_be_negative(each, names.get(each, ""))]
    return db.sql(
        f"""SELECT {", ".join(SPELLING)}, bool_or(member) AS used,
            min(day) FILTER (NOT placeholder) AS first_number,
            min(day) FILTER (answer IS NOT NULL OR wording IS NOT NULL) AS first_category,
            count(*) FILTER (member AND NOT placeholder) AS results,
            count(*) FILTER (member AND NOT placeholder AND bound) AS bounds,
            count(*) FILTER (member AND placeholder) AS sentinels
        FROM ({results_sql(unsigned)}) JOIN indexed USING (person_id)
        WHERE day <= cutoff AND concept_id IS NOT NULL GROUP BY ALL"""
    ).pl()


def _settled(draft: Draft, seen: pl.DataFrame, first: str, cutoffs: list[date]) -> list[Feature]:
    """Everyone's results count, since later records decide who is a member. Later ones only add spellings."""
    firsts = seen.group_by("concept_id").agg(pl.min(first)).drop_nulls().rows()
    limits = inline(
        "settled_lab BIGINT, settled_on VARCHAR",
        ((lab, str(cutoffs[bisect_left(cutoffs, day)])) for lab, day in firsts),
    )
    rows = f"""SELECT * EXCLUDE (settled_lab, settled_on)
            REPLACE (if(measurement_date <= settled_on, measurement_date, DATE '9999-01-01') AS measurement_date)
        FROM {ALL_MEASUREMENTS}
        LEFT JOIN (SELECT settled_lab, settled_on::DATE AS settled_on FROM {limits})
            ON settled_lab = measurement_concept_id"""
    draft.db.execute(
        """ALTER TABLE indexed RENAME TO everyone;
        CREATE TEMP TABLE indexed AS SELECT * REPLACE (true AS member) FROM everyone"""
    )
    with measurements_as(draft.db, rows):
        features = labs.define(draft)
    draft.db.execute("DROP TABLE indexed; ALTER TABLE everyone RENAME TO indexed")
    return features
