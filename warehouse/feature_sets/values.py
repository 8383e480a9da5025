"""Runs the features' own queries for one snapshot after another, on no more lab results than each one needs.

Joining every result to every later date would take time in proportion to both. Where the aggregates allow it, a
snapshot's lab values are the previous one's, but for those that a result in between has changed.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse import progress, shards
from immunolake.warehouse.cohorts.concept_sets import among
from immunolake.warehouse.feature_sets.columns import Columns
from immunolake.warehouse.feature_sets.lab_columns import ALL_MEASUREMENTS, measurements_as
from immunolake.warehouse.feature_sets.people import present
from immunolake.warehouse.features import extraction
from immunolake.warehouse.features.extraction import VALUES
from immunolake.warehouse.features.spec import Spec, inline
from immunolake.warehouse.omop.tables import cdm_columns
from immunolake.warehouse.sql import literal
from immunolake.warehouse.store.version import scan

_COMBINED = {
    "last": "fresh.value",
    "min": "least(carried.value, fresh.value)",
    "max": "greatest(carried.value, fresh.value)",
    "count": "carried.value + fresh.value",
}
"""The aggregates that combine exactly. A mean would differ in its last bit with the snapshot that it began at,
so where there is one, a new result has all of that person's results of that lab read again."""


def each_snapshot(
    db: DuckDBPyConnection, columns: Columns, days: list[date], scratch: Path
) -> Iterator[tuple[date, pl.DataFrame]]:
    """Each date with its people, while VALUES holds their features."""
    settings, labs = columns.spec.settings, columns.spec.slots("labs").values()
    local = bool(labs) and not shards.are_used(db)  # a cluster reads the stored files, and not the view
    cutoffs = [day - timedelta(settings.gap_days) for day in days]
    others = {each.aggregate for each in labs} - _COMBINED.keys()
    carries = local and len(days) > 1 and others <= {"mean"} and not any(each.window for each in labs)
    batches = _batches(db, columns.spec, cutoffs, scratch / "results") if carries else []
    if others:
        whole = f"FROM {ALL_MEASUREMENTS} SEMI JOIN"
        batches[1:] = [f"{whole} ({new}) USING (person_id, measurement_concept_id)" for new in batches[1:]]
    for number, day in enumerate(progress.each("snapshots", days)):
        spec, people = columns.on(day), present(db, day)
        if carries:
            _carry(db, _only(spec, labs=True), day, batches[number], columns.inputs, combine=not others)
            extraction.compute(db, _only(spec, labs=False), people, columns.inputs)
            db.execute(
                f"""INSERT INTO {VALUES} BY NAME
                SELECT place, slot, value, category, latest FROM carried JOIN given_people USING (person_id)"""
            )
        elif local and all(each.window for each in labs):
            since = cutoffs[number] - timedelta(max(each.window or 0 for each in labs))
            with measurements_as(db, f"FROM {ALL_MEASUREMENTS} WHERE measurement_date > DATE '{since}'"):
                extraction.compute(db, spec, people, columns.inputs)
        else:
            extraction.compute(db, spec, people, columns.inputs)
        yield day, people


def _only(spec: Spec, *, labs: bool) -> Spec:
    """The labs alone, or all the rest, in their own slots. A feature of no group gets no values."""
    features = (
        each if (each.source == "labs") == labs else replace(each, source="") for each in spec.features
    )
    return replace(spec, features=tuple(features))


def _batches(db: DuckDBPyConnection, spec: Spec, cutoffs: list[date], folder: Path) -> list[str]:
    """A query for the results up to the first cutoff, and for those from each to the next, which are split once."""
    wanted = among("measurement_concept_id", {each.concept_id or 0 for each in spec.slots("labs").values()})
    ends = inline("batch INTEGER, last_day VARCHAR", enumerate(map(str, cutoffs)))
    db.execute(
        f"""COPY (
            FROM {cdm_columns("measurement")} JOIN (
                SELECT day::DATE AS measurement_date, batch
                FROM generate_series(DATE '{cutoffs[0]}' + 1, DATE '{cutoffs[-1]}', INTERVAL 1 DAY) AS days(day)
                ASOF JOIN {ends} ON day::DATE <= last_day::DATE
            ) USING (measurement_date)
            WHERE {wanted}
        ) TO {literal(folder)} (FORMAT parquet, PARTITION_BY batch, ROW_GROUP_SIZE 32768)"""
    )
    files = [sorted(folder.glob(f"batch={number}/*")) for number in range(1, len(cutoffs))]
    first = f"FROM {ALL_MEASUREMENTS} WHERE measurement_date <= DATE '{cutoffs[0]}' AND {wanted}"
    return [first, *(scan(each) if each else f"FROM {ALL_MEASUREMENTS} LIMIT 0" for each in files)]


def _carry(
    db: DuckDBPyConnection,
    spec: Spec,
    day: date,
    batch: str,
    inputs: dict[str, pl.DataFrame],
    *,
    combine: bool,
) -> None:
    """Bring the table `carried` up to a date, for the people of every snapshot."""
    members = db.sql(f"SELECT person_id, DATE '{day}' AS index_date FROM indexed WHERE member").pl()
    with measurements_as(db, batch):
        extraction.compute(db, spec, members, inputs)
    fresh = f"SELECT person_id, slot, value, category, latest FROM {VALUES} JOIN given_people USING (place)"
    hows = inline(
        "slot INTEGER, how VARCHAR", ((n, each.aggregate or "") for n, each in spec.slots("labs").items())
    )
    combined = " ".join(f"WHEN '{name}' THEN {value}" for name, value in _COMBINED.items())
    db.execute(
        f"""CREATE TEMP TABLE IF NOT EXISTS carried AS {fresh} LIMIT 0;
        MERGE INTO carried USING (FROM ({fresh}) JOIN {hows} USING (slot)) AS fresh USING (person_id, slot)
        WHEN MATCHED THEN UPDATE
            SET value = {f"CASE how {combined} END" if combine else "fresh.value"},
                category = fresh.category, latest = fresh.latest
        WHEN NOT MATCHED THEN INSERT VALUES (fresh.person_id, fresh.slot, fresh.value, fresh.category, fresh.latest)"""
    )
