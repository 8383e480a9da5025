"""Reads stored features, whether their table is wide or long."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.features.extraction import store_frame
from immunolake.warehouse.features.pivot import Shape, cells_at_once
from immunolake.warehouse.features.spec import ZERO_WHEN_ABSENT
from immunolake.warehouse.features.tables import FEATURE_VALUE
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.sql import identifier, qualified


def load_values(db: DuckDBPyConnection, study: str) -> FeatureValues:
    """A study's features, in the order of person_id and index_date."""
    entries = db.sql(f"SELECT person_id, index_date FROM {qualified(f'cohorts.{study}')} ORDER BY ALL").pl()
    return read_features(db, qualified(f"features.{study}"), entries, shapes_of(db, study))


def shapes_of(db: DuckDBPyConnection, study: str) -> list[Shape]:
    """What each of a study's features holds."""
    query = "SELECT feature, kind, aggregate FROM meta.features WHERE study = ?"
    dictionary = db.execute(query, [study]).fetchall()
    return [Shape(name, kind == "category", how in ZERO_WHEN_ABSENT) for name, kind, how in dictionary]


def read_features(
    db: DuckDBPyConnection, table: str, entries: pl.DataFrame, shapes: Sequence[Shape]
) -> FeatureValues:
    """From a table that is laid out as features.<study>, and whose `entries` are given in any order."""
    columns = db.sql(f"FROM {table}").columns
    # A store of format 1 has one entry for each person, and no index_date beside its features.
    keys = [key for key in ENTRY if key in columns]
    if columns != [*keys, *(each.name for each in FEATURE_VALUE)]:
        names = columns[len(keys) :]
        return FeatureValues.of_columns(entries, _wide_columns(db, table, entries[keys], names))
    slots = pl.DataFrame({"feature": [each.name for each in shapes]})
    store_frame(db, "entry_places", entries.with_row_index("place"))
    store_frame(db, "feature_slots", slots.with_row_index("slot"))
    rows = f"FROM {table} JOIN feature_slots USING (feature) JOIN entry_places USING ({', '.join(keys)})"
    return FeatureValues.of_rows(db, rows, entries, shapes)


def _wide_columns(
    db: DuckDBPyConnection, table: str, keys: pl.DataFrame, names: Collection[str]
) -> Iterator[pl.Series]:
    for some in batched(names, max(1, cells_at_once() // max(len(keys), 1)), strict=False):
        block = db.sql(f"SELECT {', '.join(map(identifier, [*keys.columns, *some]))} FROM {table}").pl()
        ordered = (
            block
            if block[keys.columns].equals(keys)
            else keys.join(block, keys.columns, maintain_order="left")
        )
        yield from ordered.get_columns()[keys.width :]
