"""Query results as files for other tools."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from immunolake.warehouse.sql import identifier, literal

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^\s*[=+@-]."


def _copy(db: duckdb.DuckDBPyConnection, columns: list[str], query: str, path: Path, options: str) -> None:
    db.execute(f"COPY (SELECT {', '.join(columns)} FROM (\n{query}\n)) TO {literal(path)} ({options})")


def _typed_columns(db: duckdb.DuckDBPyConnection, query: str) -> list[tuple[str, str]]:
    return [row[:2] for row in db.execute(f"DESCRIBE SELECT * FROM (\n{query}\n)").fetchall()]


def as_text(name: str) -> str:
    """With a leading apostrophe, where a spreadsheet would run it as a formula."""
    return "'" + name if re.match(_FORMULA, name) else name


def write_csv(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left alone."""
    columns = []
    for name, kind in _typed_columns(db, query):
        value = identifier(name)
        if kind == "VARCHAR":
            formula = f"regexp_matches({value}, {literal(_FORMULA)}) AND TRY_CAST({value} AS DOUBLE) IS NULL"
            value = f"CASE WHEN {formula} THEN '''' || {value} ELSE {value} END"
        columns.append(f"{value} AS {identifier(as_text(name))}")
    _copy(db, columns, query, path, "FORMAT csv, HEADER")


def write_json(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    """One array of row objects. JSON has no NaN or infinity, so those are null."""
    columns = []
    for name, kind in _typed_columns(db, query):
        value = identifier(name)
        finite = f"CASE WHEN isfinite({value}) THEN {value} END AS {value}"
        columns.append(finite if kind in ("DOUBLE", "FLOAT") else value)
    _copy(db, columns, query, path, "FORMAT json, ARRAY true")


WRITERS = {"csv": write_csv, "json": write_json}


def write_frame(frame: pl.DataFrame, form: str, path: Path) -> None:
    """The same, and Parquet, for a frame. DuckDB takes minutes over one with a column for every gene."""
    if form == "json":
        frame.write_json(path)
    else:
        write_frames([frame], form, path)


def write_frames(parts: Iterable[pl.DataFrame], form: str, path: Path) -> None:
    """One table as CSV or Parquet, from at least one part. Only one is held at a time."""
    import polars as pl
    import pyarrow.parquet as pq

    text = pl.col(pl.String)
    formula = text.str.contains(_FORMULA) & text.cast(pl.Float64, strict=False).is_null()
    with ExitStack() as stack:
        file, writer = stack.enter_context(path.open("wb")), None
        for number, part in enumerate(parts):
            if form == "csv":
                safe = part.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep())
                safe.rename(as_text).write_csv(file, include_header=not number)
            else:
                rows = part.to_arrow()
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(file, rows.schema, compression="zstd")
                )
                writer.write_table(rows)
