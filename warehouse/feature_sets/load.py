"""Reads a feature set's stored snapshots."""

from duckdb import DuckDBPyConnection

from immunolake.warehouse.features.load import read_features, shapes_of
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.sql import qualified


def load_set(db: DuckDBPyConnection, name: str) -> FeatureValues:
    """The features of every snapshot, by date and person."""
    table = qualified(f"features.{name}")
    entries = db.sql(f"SELECT DISTINCT person_id, index_date FROM {table} ORDER BY 2, 1").pl()
    return read_features(db, table, entries, shapes_of(db, name))
