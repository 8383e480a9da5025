"""The allele frequencies that a polygenic score and ancestry loadings carry, less those that tell a small count."""

import base64
import io
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.genomics.population import tables
from immunolake.genomics.population.stored import stored_rows
from immunolake.warehouse.disclosure import SMALL, STEP

_LEAST_CALL_RATE = 0.9


def shareable_frequencies(db: DuckDBPyConnection, genotypes: dict[str, Any]) -> dict[str, Any]:
    """A study's frozen genotypes, in which every allele that may have been seen few times has one frequency."""
    [(samples,)] = db.sql("SELECT count(*) FROM variants.samples WHERE call_rate > 0").fetchall()
    families = stored_rows(db, tables.FAMILIES)["family"]
    unrelated = samples - len(families) + families.n_unique()
    limit = min(SMALL / (2 * _LEAST_CALL_RATE * max(unrelated // STEP, 1) * STEP), 0.5)
    shared = dict(genotypes)
    if scores := genotypes.get("scores"):
        shared["scores"] = [
            each | {"weights": _blurred(each["weights"], "mean_copies", 2, limit)} for each in scores
        ]
    if "loadings" in (ancestry := genotypes.get("ancestry", {})):
        shared["ancestry"] = ancestry | {"loadings": _blurred(ancestry["loadings"], "frequency", 1, limit)}
    return shared


def _blurred(packed: str, column: str, whole: float, limit: float) -> str:
    """`packed` is Parquet in base 64. A share of `whole` within `limit` of either end goes to half of that."""
    table, share = pl.read_parquet(base64.b64decode(packed)), pl.col(column) / whole
    shown = (
        pl.when(share.is_between(0, limit, "right"))
        .then(whole * limit / 2)
        .when(share.is_between(1 - limit, 1, "left"))
        .then(whole * (1 - limit / 2))
        .otherwise(column)
    )
    table.with_columns(shown.cast(table.schema[column]).alias(column)).write_parquet(written := io.BytesIO())
    return base64.b64encode(written.getvalue()).decode()
