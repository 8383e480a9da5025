"""The user's own `expectations.yaml`: a list of expectations under each table's name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from expectations import data_docs, frames
from warehouse import resources, sql
from warehouse.errors import ConfigError, choices
from warehouse.store.step import Check
from warehouse.yaml_file import YamlFile

if TYPE_CHECKING:
    import pandas as pd

    from warehouse.store.build import Build

USER_FILE = "expectations.yaml"
GATED_SCHEMAS = ("omop", "geo", "variants", "cohorts", "features")
BATCH_ROWS = 1 << 20
BYTES_PER_CELL = 64
"""What a cell costs while pandas and Great Expectations work on it."""
_ACROSS_ROWS = ("unique", "increasing", "decreasing", "z_scores", "_type")


def read_entries(path: Path) -> dict[str, list[dict[str, Any]]]:
    """The file's expectations, by table name in lower case."""
    entries: dict[str, list[dict[str, Any]]] = {}
    for table, given in YamlFile(path).values.items():
        schema, dot, _ = str(table).lower().partition(".")
        if schema not in GATED_SCHEMAS or not dot:
            schemas = choices(schema, GATED_SCHEMAS)
            raise ConfigError(f"{path.name}: '{table}' is not schema.table in a gated schema. {schemas}")
        listed = [given] if isinstance(given, dict) else given or []
        if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
            raise ConfigError(f"{path.name}, {table}: give a list of entries that start with '- expect:'.")
        entries.setdefault(str(table).lower(), []).extend(listed)
    return entries


def user_checks(build: Build, path: Path, tables: Collection[str]) -> list[Check]:
    """Run what the user's file, if there is one, expects of some staged tables."""
    return data_docs.record(build, check_tables(build.db, path, tables)) if path.is_file() else []


def check_tables(db: duckdb.DuckDBPyConnection, path: Path, tables: Collection[str]) -> list[Check]:
    """The verdicts on those of the file's tables that are among `tables`."""
    entries, checks = read_entries(path), []
    for table in tables:
        seen: Counter[str] = Counter()
        for number, entry in enumerate(entries.get(table.lower(), ()), 1):
            try:
                check = _check(db, table, entry)
            except ConfigError as error:
                raise ConfigError(f"{path.name}, {table}, entry {number}: {error}") from error
            seen[check.name] += 1
            suffix = f"_{seen[check.name]}" if seen[check.name] > 1 else ""
            detail = check.detail and f"{check.detail} (entry {number} under {table} in {path.name})"
            checks.append(replace(check, name=f"user_{check.name}{suffix}", detail=detail))
    return checks


def _check(db: duckdb.DuckDBPyConnection, table: str, entry: dict[str, Any]) -> Check:
    rows = db.sql(f"FROM {sql.qualified(table)}")
    rows = _filtered(rows, entry.get("where") or {})
    arguments = {key: value for key, value in entry.items() if key != "where"}
    if "column" in entry and isinstance(entry.get("value_set"), list):
        is_text = rows.select(_column(rows, str(entry["column"]))).types[0] == "VARCHAR"
        arguments["value_set"] = [str(value) if is_text else _typed(value) for value in entry["value_set"]]
    arguments |= {key: _typed(entry[key]) for key in ("min_value", "max_value", "mostly") if key in entry}
    expectation = frames.expectation_from(arguments)
    with closing(_batches(rows, expectation)) as batches:
        return frames.check_frames(table, batches, expectation)


def _typed(value: Any) -> Any:
    """`0.50`, `1e6` and `2020-01-31` come from the file as text."""
    for read in (int, float, datetime.fromisoformat) if isinstance(value, str) else ():
        with suppress(ValueError):
            return read(value)
    return value


def _column(rows: duckdb.DuckDBPyRelation, name: str) -> str:
    if name.casefold() not in map(str.casefold, rows.columns):
        raise ConfigError(f"there is no column '{name}'. {choices(name, rows.columns)}")
    return sql.identifier(name)


def _filtered(rows: duckdb.DuckDBPyRelation, where: Any) -> duckdb.DuckDBPyRelation:
    if not isinstance(where, dict):
        raise ConfigError("'where' gives columns their values, such as {measurement_concept_id: [3000963]}.")
    for name, wanted in where.items():
        column = _column(rows, str(name))
        kind = rows.select(column).types[0]
        values = [sql.literal(str(value)) for value in (wanted if isinstance(wanted, list) else [wanted])]
        rows = rows.filter(f"{column} IN ({', '.join(f'TRY_CAST({v} AS {kind})' for v in values) or 'NULL'})")
    return rows


def _batches(rows: duckdb.DuckDBPyRelation, expectation: frames.Expectation) -> Generator[pd.DataFrame]:
    """Only what the expectation reads: in pieces if it judges each row alone, else whole."""
    import pandas as pd

    kind, names = expectation.kind, expectation.columns
    count = rows.aggregate("count(*)").fetchall()[0][0]
    if not names or kind == "expect_column_to_exist":
        yield pd.DataFrame(index=pd.RangeIndex(count)) if "row_count" in kind else rows.limit(0).df()
        return
    rows = rows.select(", ".join(f"{_column(rows, name)} AS {sql.identifier(name)}" for name in names))
    if expectation.mostly is not None and not any(word in kind for word in _ACROSS_ROWS):
        with rows.to_arrow_reader(BATCH_ROWS) as reader:
            for batch in reader:
                yield batch.to_pandas(date_as_object=False, integer_object_nulls=True)
        return
    limit = (resources.memory_mib() << 20) // BYTES_PER_CELL
    if count * len(names) > limit:
        raise ConfigError(
            f"{kind} needs its columns in memory, and the limit is {limit:,} cells."
            " Narrow it with 'where', or raise resources.memory_gb in project.yaml."
        )
    yield rows.df()
