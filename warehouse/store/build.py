"""What a step sees while it runs: the tables above it, and a place to stage its own."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from immunolake.warehouse import sql
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version, create_schema, create_view, create_views, scan
from immunolake.warehouse.tables import Table


class Build:
    """One attempt at a step. Nothing that it writes is seen until the gate passes it."""

    def __init__(
        self,
        store: Store,
        staged: Version,
        *,
        ancestors: list[Version],
        by_table: Collection[str],
        previous: Version | None,
        scratch: Path,
        progress: Callable[[str], None],
    ) -> None:
        self.store = store
        self.root = store.root
        """The project folder, where relative paths start."""
        self.staged = staged
        self.directory = staged.directory
        """Files put here, such as a model, are kept with the version."""
        self.scratch = scratch
        """Files put here are deleted when the step ends."""
        self._ancestors = ancestors
        self._by_table = by_table
        self._reads_all = not by_table
        self._wanted: set[str] = set()
        self.previous = previous
        """The step's last version that passed the gate."""
        self.facts = staged.facts
        """JSON values kept with the version, for the steps below."""
        self.metadata = staged.shown
        """Numbers and text for Dagster's page of the asset. Nothing about a single person belongs here."""
        self.progress = progress
        """Tells the user what is going on."""

    @cached_property
    def db(self) -> duckdb.DuckDBPyConnection:
        """DuckDB, with each table of the steps above, and each one staged so far, under its name."""
        db = sql.connect(self.scratch / "spill")
        create_views(db, [self._visible(version) for version in self._ancestors])
        if self._by_table:
            db.execute("CALL enable_logging('FileSystem', storage = 'memory')")
        return db

    def _visible(self, version: Version) -> Version:
        """Further up, a table that no step in between read could change unnoticed, so it is not shown."""
        children = [each.reads for each in self._ancestors if version.key in each.upstream]
        if version.key in self.staged.upstream or not children or None in children:
            return version
        read = {table for reads in children for table in reads or ()}
        if read.isdisjoint(version.tables):  # they depend on the whole of this one, and by table on another
            return version
        return replace(version, tables={name: t for name, t in version.tables.items() if name in read})

    @property
    def ancestors(self) -> list[Version]:
        """The versions above, upstream first. Asking makes the step depend on all of its parents' tables."""
        self._reads_all = True
        return self._ancestors

    def upstream(self, key: str) -> Version:
        """The version of a step above this one. Asking makes the step depend on all of that one's tables."""
        self._reads_all |= key in self._by_table
        return {version.key: version for version in self._ancestors}[key]

    def parts(self, table: str) -> list[Path]:
        """The files behind a table of `db`."""
        return [part for version in [*self._ancestors, self.staged] for part in version.parts(table)]

    def part_digests(self, table: str) -> dict[Path, str]:
        """A digest of each file behind a table above. Asking counts as reading that table."""
        digests = {
            version.directory / part: version.contents[part][2] if version.contents else version.id + part
            for version in self._ancestors
            for part in version.tables.get(table, {}).get("parts", ())
        }
        self._wanted.add(table)
        return digests

    def rows_above(self) -> int:
        """The rows of all the tables above, as a measure of the work."""
        return sum(table["rows"] for version in self._ancestors for table in version.tables.values())

    def depend_on(self, tables: Iterable[str]) -> None:
        """Follow tables that the step would read if they were there."""
        self._wanted.update(tables)

    def tables_read(self) -> list[str] | None:
        """Those whose files DuckDB has opened, of the parents that are several tables. None stands for all."""
        if self._reads_all:
            return None
        log = self.db.sql("SELECT DISTINCT path FROM duckdb_logs_parsed('FileSystem') WHERE op = 'OPEN'")
        opened = {Path(path) for (path,) in log.fetchall()}
        makers = [version for version in self._ancestors if version.key in self._by_table]
        read = {name for each in makers for name in each.tables if opened.intersection(each.parts(name))}
        return sorted(read | self._wanted)

    def write(self, table: Table, rows: Any) -> int:
        """Stage rows, cast to the declaration, and count them. Writing again adds to the table.

        `rows` is a SELECT over `db`, a Polars, pandas or Arrow table, or a list of dictionaries. Declared
        columns that it lacks are NULL, and its other columns are left out.
        """
        if isinstance(rows, list):
            import polars as pl

            rows = pl.DataFrame(rows, infer_schema_length=None) if rows else "SELECT 1 WHERE false"
        if not isinstance(rows, str):
            self.db.register("staged_rows", rows)
            rows = "SELECT * FROM staged_rows"
        present = {name.casefold() for name in self.db.sql(rows).columns}
        columns = ", ".join(
            f"CAST({sql.identifier(name) if name.casefold() in present else 'NULL'} AS {kind})"
            f" AS {sql.identifier(name)}"
            for name, kind, _ in table.columns
        )
        part = self.new_part(table)
        self.db.execute(f"COPY (SELECT {columns} FROM ({rows})) TO {sql.literal(part)} (FORMAT parquet)")
        self.db.unregister("staged_rows")
        return self.add(table, part)

    def new_part(self, table: Table) -> Path:
        """A path for a Parquet file that the step writes itself, and then passes to `add`."""
        return self.directory / f"{table.name}.{uuid.uuid4().hex[:8]}.parquet"

    def add(self, table: Table, *parts: Path) -> int:
        """Stage Parquet files in `directory` that already have the declared columns, and count their rows."""
        entry = self.staged.tables.setdefault(
            table.name, {"doc": table.doc, "columns": table.columns, "parts": [], "rows": 0}
        )
        rows: int = self.db.sql(f"SELECT count(*) FROM ({scan(parts)})").fetchall()[0][0]
        entry["parts"] += [part.relative_to(self.directory).as_posix() for part in parts]
        entry["rows"] += rows
        create_view(self.db, table.name, [*self._ancestors, self.staged])
        return rows

    def define(self, name: str, statement: str, doc: str) -> None:
        """Publish a view or macro `schema.name` over other tables, made by a CREATE OR REPLACE statement."""
        create_schema(self.db, name)
        self.db.execute(statement)
        self.staged.definitions[name] = {"sql": statement, "doc": doc}

    def add_lineage(
        self, table: str, column: str | None, source_table: str, source_column: str | None
    ) -> None:
        """Record where a column came from, for `meta.lineage` and Dagster."""
        self.staged.lineage.append([table, column, source_table, source_column])

    def notice(self, text: str) -> None:
        """Tell the user of a decision or an oddity, now and in `meta.notices`."""
        self.staged.notices.append(text)
        self.progress(text)

    def close(self) -> None:
        """Release DuckDB's memory."""
        if "db" in vars(self):
            self.db.close()
