"""Reads a study's stored features."""

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.feature_tables import WIDE_LIMIT
from immunolake.warehouse.features.pivot import Shape, blocks, check_fits
from immunolake.warehouse.features.spec import ZERO_WHEN_ABSENT, inline
from immunolake.warehouse.sql import qualified


def load_features(db: DuckDBPyConnection, study: str) -> pl.DataFrame:
    """person_id, index_date and a column for each feature, in that order, whether stored wide or long."""
    table = qualified(f"features.{study}")
    dictionary = db.execute(
        "SELECT feature, kind, aggregate FROM meta.features WHERE study = ?", [study]
    ).fetchall()
    entries = f"SELECT person_id, index_date FROM {qualified(f'cohorts.{study}')}"
    ids = db.sql(f"{entries} ORDER BY ALL").pl()
    # A store of format 1 has one entry for each person, and no index_date beside its features.
    keys = [key for key in ENTRY if key in db.sql(f"FROM {table}").columns]
    check_fits(len(ids), len(dictionary))
    if len(dictionary) <= WIDE_LIMIT:
        stored = db.sql(f"FROM {table}").pl()
        ordered = stored if stored[keys].equals(ids[keys]) else stored.sort(keys)
        return ids.hstack(ordered.drop(keys))
    shapes = [Shape(name, kind == "category", how in ZERO_WHEN_ABSENT) for name, kind, how in dictionary]
    slots = inline("slot INTEGER, feature VARCHAR", enumerate(shape.name for shape in shapes))
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE stored_values AS
        SELECT place, slot, value, category FROM {table} JOIN {slots} USING (feature)
        JOIN (SELECT *, row_number() OVER (ORDER BY person_id, index_date) - 1 AS place FROM ({entries}))
            USING ({", ".join(keys)})"""
    )
    wide = pl.DataFrame(pa.concat_tables(blocks(db, "stored_values", shapes, len(ids))))
    db.execute("DROP TABLE stored_values")
    return ids.hstack(wide)
