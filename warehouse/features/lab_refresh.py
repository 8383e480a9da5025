"""Lab values after a delivery: those that it can have changed are computed, and the rest are copied.

A value rests on one person's results of one lab, on the entry's cutoff, and on how that lab is read. So it is
stale if the person has a new result of that lab before a cutoff, or a new entry, or if the lab is read differently.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.features import labs, refresh, tables
from immunolake.warehouse.features.extraction import store_frame
from immunolake.warehouse.features.lab_results import frozen_results
from immunolake.warehouse.features.spec import Feature, Query, Spec, inline
from immunolake.warehouse.store.version import scan

_CELLS_AT_ONCE = 8_000_000
_CONVERSION = ("concept_id", "unit_concept_id", "unit_source_value", "factor", "lowest", "highest")


def lab_queries(
    since: refresh.Refresh, table: str, spec: Spec, people: pl.DataFrame, inputs: dict[str, pl.DataFrame]
) -> list[Query] | None:
    """Queries for the same values as `labs.queries`, given the last version's `table`. None if it is of no use."""
    if not (features := spec.slots("labs")):
        return None
    db, last, readings = since.build.db, since.build.previous, _readings(spec, inputs["lab_units"])
    same = since.unchanged(readings)
    parts = last.parts(table) if last else []
    if not same or not parts or not all(part.exists() for part in parts):
        return None
    entries = people.select(ENTRY).with_row_index("place")
    stored = pl.scan_parquet(parts, glob=False).select(ENTRY).unique(maintain_order=True).collect()
    newcomers = entries.join(stored, ENTRY, "anti").select("person_id").unique()
    if max(len(newcomers) / len(entries), 1 - len(same) / len(readings)) > refresh.MOST_NEW:
        return None

    kept = {slot: each for slot, each in features.items() if str(each.concept_id) in same}
    store_frame(db, "stale_people", newcomers)
    store_frame(db, "kept_entries", staying := entries.join(newcomers, "person_id", "anti"))
    _find_stale(db, spec, kept, f"{since.added}")
    if db.sql(scan(parts)).columns == [column.name for column in tables.LONG.columns]:
        return [*labs.queries(db, spec, "FROM stale_results"), _from_long(parts, kept)]
    places = stored.join(staying, ENTRY, "left", maintain_order="left")["place"]
    return [*labs.queries(db, spec, "FROM stale_results"), lambda _: _from_wide(db, parts, kept, places)]


def _readings(spec: Spec, units: pl.DataFrame) -> dict[str, object]:
    """For each lab, all that its queries are told of it."""
    told = defaultdict[int, list[object]](list)
    for feature in spec.slots("labs").values():
        told[feature.concept_id or 0].append(feature)
    for row in units.select(_CONVERSION).rows():
        if row[0] in told:
            told[row[0]].append(row)
    return {
        str(lab): (each, spec.labs.get(lab), spec.settings.gap_days, spec.edition)
        for lab, each in told.items()
    }


def _find_stale(db: DuckDBPyConnection, spec: Spec, kept: dict[int, Feature], added: str) -> None:
    """Make `stale_results`, with every result behind a stale value, and `stale_cells`, which are not copied."""
    slots = inline("slot INTEGER, lab BIGINT", ((slot, each.concept_id or 0) for slot, each in kept.items()))
    changed = {each.concept_id or 0 for slot, each in spec.slots("labs").items() if slot not in kept}
    stale = f"""{refresh.MEASUREMENTS} WHERE (person_id, measurement_concept_id) IN (FROM touched)
        OR person_id IN (FROM stale_people)
        OR measurement_concept_id IN {inline("lab BIGINT", ((lab,) for lab in changed))}"""
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE touched AS SELECT DISTINCT person_id, measurement_concept_id AS lab
        FROM (SELECT person_id, measurement_concept_id, measurement_date FROM ({added}))
        JOIN kept_entries USING (person_id) WHERE measurement_date <= index_date - {spec.settings.gap_days};

        CREATE OR REPLACE TEMP TABLE stale_cells AS SELECT place, slot
        FROM touched JOIN kept_entries USING (person_id) JOIN {slots} USING (lab);

        CREATE OR REPLACE TEMP TABLE stale_results AS {frozen_results(spec, stale)}"""
    )


def _from_long(parts: list[Path], kept: dict[int, Feature]) -> str:
    slots = inline("slot INTEGER, feature VARCHAR", ((slot, each.name) for slot, each in kept.items()))
    return f"""SELECT place, slot, value, category FROM ({scan(parts)}) JOIN {slots} USING (feature)
        JOIN kept_entries USING (person_id, index_date) ANTI JOIN stale_cells USING (place, slot)"""


def _from_wide(
    db: DuckDBPyConnection, parts: list[Path], kept: dict[int, Feature], places: pl.Series
) -> Iterator[str]:
    """`places` has the new place of each stored row that is kept. DuckDB's UNPIVOT would visit every NULL."""
    for some in batched(kept.items(), max(1, _CELLS_AT_ONCE // len(places)), strict=False):
        block = pl.read_parquet(parts, columns=[each.name for _, each in some], glob=False)
        cells = []
        for (slot, feature), column in zip(some, block, strict=True):
            known = column != 0 if feature.zero_when_absent else column.is_not_null()
            content = column.alias("category" if feature.kind == "category" else "value")
            cells.append(pl.DataFrame([places, content]).filter(known).with_columns(slot=slot))
        db.register("copied", pl.concat(cells, how="diagonal").to_arrow())
        stale = f"FROM stale_cells WHERE slot BETWEEN {some[0][0]} AND {some[-1][0]}"
        yield f"FROM copied ANTI JOIN ({stale}) USING (place, slot) WHERE place IS NOT NULL"
    db.unregister("copied")
