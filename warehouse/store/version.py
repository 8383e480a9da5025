"""One immutable output of a step, and SQL views over a set of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from immunolake.warehouse.sql import identifier, path_literal, qualified
from immunolake.warehouse.store import disk, fingerprint
from immunolake.warehouse.store.check import Check

MANIFEST = "manifest.json"
CARRIED = "carried."
"""Begins the name of a file that only saves the step's next version some work. It is pruned with the tables."""


@dataclass
class Version:
    """A step's output: Parquet parts and other files in `directory`, described by its manifest."""

    directory: Path
    key: str
    id: str
    recipe: str = ""
    """The digests of the settings, the code and the libraries that made it, joined by slashes."""
    created: str = ""
    seconds: float = 0.0
    held: bool = False
    pruned: bool = False
    """Its tables are deleted. Its other files and its facts stay, for the models that were made from it."""
    upstream: dict[str, str] = field(default_factory=dict)
    """The id of each version that it was built from, by step."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each input file."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of each input as a whole."""
    reads: dict[str, str] | None = None
    """The digest of each table that it read of the parents that are several tables. None stands for all."""
    libraries: dict[str, str] = field(default_factory=dict)
    contents: dict[str, list[Any]] = field(default_factory=dict)
    """The size, time of writing and digest of each file in `directory`. Format 1 has none."""
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By name: `doc`, `columns` (name, type, doc), `parts` and `rows`."""
    definitions: dict[str, dict[str, str]] = field(default_factory=dict)
    """Views and macros by name: `sql` and `doc`."""
    lineage: list[list[str | None]] = field(default_factory=list)
    """Rows of table, column, source table and source column."""
    facts: dict[str, Any] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @classmethod
    def read(cls, directory: Path) -> Version | None:
        """The version stored in `directory`, unless its manifest is missing or damaged."""
        stored = disk.read_json(directory / MANIFEST)
        try:
            stored["checks"] = [Check(**check) for check in stored["checks"]]
            return cls(directory, **stored)
        except KeyError, TypeError:
            return None

    @property
    def code_version(self) -> str:
        """A digest of its code and libraries, and of no setting or data."""
        return fingerprint.digest(self.recipe.partition("/")[2])

    def table_digest(self, table: str) -> str:
        """A digest of the bytes of its rows of `table`."""
        parts = self.tables[table]["parts"]
        return fingerprint.digest([self.contents[part][2] if self.contents else self.id for part in parts])

    def save(self) -> None:
        """Write the manifest."""
        stored = {name: value for name, value in vars(self).items() if name != "directory"}
        stored["checks"] = [vars(check) for check in self.checks]
        with disk.replacing(self.directory / MANIFEST) as draft:
            draft.write_text(json.dumps(stored, default=lambda scalar: scalar.item()))

    def parts(self, table: str) -> list[Path]:
        """The Parquet files that hold this version's rows of `table`."""
        return [self.directory / part for part in self.tables.get(table, {}).get("parts", ())]

    def blocking(self) -> list[Check]:
        """The failed checks that keep it from being published."""
        return [check for check in self.checks if not check.passed and check.severity == "block"]


def scan(parts: Sequence[Path]) -> str:
    """A query for every row of some Parquet files."""
    paths = ", ".join(path_literal(part) for part in parts)
    return f"SELECT * FROM read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"


def create_schema(db: duckdb.DuckDBPyConnection, name: str) -> None:
    """Make the schema of `schema.table`."""
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {identifier(name.split('.')[0])}")


def create_view(db: duckdb.DuckDBPyConnection, table: str, versions: Iterable[Version]) -> None:
    """Show the rows that `versions` hold of `table` under its name."""
    create_schema(db, table)
    parts = [part for version in versions for part in version.parts(table)]
    db.execute(f"CREATE OR REPLACE VIEW {qualified(table)} AS {scan(parts)}")


def create_views(db: duckdb.DuckDBPyConnection, versions: Sequence[Version]) -> None:
    """Show every table and definition of `versions`, which come upstream first."""
    for table in dict.fromkeys(table for version in versions for table in version.tables):
        create_view(db, table, versions)
    for version in versions:
        for name, definition in version.definitions.items():
            create_schema(db, name)
            db.execute(definition["sql"])
