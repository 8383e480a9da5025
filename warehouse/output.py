"""Query results as files for other tools."""

from pathlib import Path

import duckdb

from warehouse.sql import identifier, literal


def _copy(db: duckdb.DuckDBPyConnection, columns: list[str], query: str, path: Path, options: str) -> None:
    db.execute(f"COPY (SELECT {', '.join(columns)} FROM (\n{query}\n)) TO {literal(path)} ({options})")


def _typed_columns(db: duckdb.DuckDBPyConnection, query: str) -> list[tuple[str, str]]:
    return [row[:2] for row in db.execute(f"DESCRIBE SELECT * FROM (\n{query}\n)").fetchall()]


def write_csv(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left alone."""
    columns = []
    for name, kind in _typed_columns(db, query):
        value = identifier(name)
        if kind == "VARCHAR":
            formula = f"regexp_matches({value}, '^\\s*[=+@-].') AND TRY_CAST({value} AS DOUBLE) IS NULL"
            value = f"CASE WHEN {formula} THEN '''' || {value} ELSE {value} END"
        header = "'" + name if name.lstrip().startswith(tuple("=+@-")) else name
        columns.append(f"{value} AS {identifier(header)}")
    _copy(db, columns, query, path, "FORMAT csv, HEADER")


def write_json(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    """One array of row objects. JSON has no NaN or infinity, so those are null."""
    columns = []
    for name, kind in _typed_columns(db, query):
        value = identifier(name)
        finite = f"CASE WHEN isfinite({value}) THEN {value} END AS {value}"
        columns.append(finite if kind in ("DOUBLE", "FLOAT") else value)
    _copy(db, columns, query, path, "FORMAT json, ARRAY true")


def write_parquet(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    """Types and values as they are."""
    _copy(db, ["*"], query, path, "FORMAT parquet")


WRITERS = {"csv": write_csv, "json": write_json, "parquet": write_parquet}
