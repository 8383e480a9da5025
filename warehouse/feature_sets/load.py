"""Reads a feature set's stored snapshots."""

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from immunolake.warehouse import resources
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.feature_tables import WIDE_LIMIT
from immunolake.warehouse.features.pivot import Shape, blocks
from immunolake.warehouse.features.spec import ZERO_WHEN_ABSENT, inline
from immunolake.warehouse.sql import qualified


def load_set(db: DuckDBPyConnection, name: str, rows: int) -> pl.DataFrame:
    """person_id, index_date and a column for each feature, by date and person, however they are stored."""
    table = qualified(f"features.{name}")
    listed = db.execute(
        "SELECT feature, kind, aggregate FROM meta.features WHERE study = ?", [name]
    ).fetchall()
    if (needed := rows * len(listed) * 8 >> 20) > resources.memory_mib():
        raise InputError(
            f"The snapshots of {name} need {needed // 1024 + 1} GiB as one frame. Select some dates or features"
            f" from {table} with SQL, or raise the memory in project.yaml."
        )
    if len(listed) <= WIDE_LIMIT:
        return db.sql(f"FROM {table}").pl()
    shapes = [Shape(feature, kind == "category", how in ZERO_WHEN_ABSENT) for feature, kind, how in listed]
    slots = inline("slot INTEGER, feature VARCHAR", enumerate(shape.name for shape in shapes))
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE stored_values AS
        SELECT *, dense_rank() OVER (ORDER BY index_date, person_id) - 1 AS place
        FROM {table} JOIN {slots} USING (feature)"""
    )
    keys = db.sql("SELECT DISTINCT person_id, index_date FROM stored_values ORDER BY 2, 1").pl()
    return keys.hstack(pl.DataFrame(pa.concat_tables(blocks(db, "stored_values", shapes, len(keys)))))
