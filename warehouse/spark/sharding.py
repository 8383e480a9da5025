"""Splits a step's tables by person, so that Spark runs the step's own SQL on each share."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from immunolake.warehouse import shards
from immunolake.warehouse.spark.settings import project_cluster
from immunolake.warehouse.sql import identifier, literal, qualified
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.version import scan

if TYPE_CHECKING:
    from pyspark import SparkContext

_ROWS_PER_SHARD = 8_000_000
_FEWEST_SHARDS = 4
_ROWS_PER_SPLIT = 4_000_000


@contextmanager
def on_cluster(build: Build) -> Iterator[None]:
    """Where the project has a cluster, the queries that a step marks `by_person` run there."""
    if not (spark := project_cluster()):
        yield
        return
    from immunolake.warehouse.spark.tasks import connected

    build.progress(f"running on {spark.master}")
    with connected(spark) as context, shards.running_on(build.db, Shards(context, build).rows):
        yield


class Shards:
    """A table is split when a query first names it. The shards go with the step's scratch folder."""

    def __init__(self, context: SparkContext, build: Build) -> None:
        self._context, self._build, self._folder = context, build, build.scratch / "shards"
        self._folder.mkdir()
        self._count = max(math.ceil(build.rows_above() / _ROWS_PER_SHARD), _FEWEST_SHARDS)
        self._split: dict[str, list[list[Path]]] = {}
        self._copies = 0

    @property
    def _db(self) -> DuckDBPyConnection:
        return self._build.db

    def rows(self, query: str) -> str:
        """A `shards.Runner`."""
        from immunolake.warehouse.spark.tasks import Task, run_tasks

        stored, temporary = self._named_in(query)
        self._split_stored([table for table in stored if table not in self._split])
        made = [self._stored(table) for table in stored] + [self._temporary(name) for name in temporary]
        tasks = [Task(query, [each[shard] for each in made]) for shard in range(self._count)]
        return scan(run_tasks(self._context, tasks, self._folder, "shards"))

    def _named_in(self, query: str) -> tuple[list[str], list[str]]:
        """The stored tables and the temporary ones that a query reads."""
        listed = self._db.sql("SELECT table_catalog, table_schema, table_name FROM information_schema.tables")
        stored, temporary, text = list[str](), list[str](), query.replace('"', "")
        for catalog, schema, name in listed.fetchall():
            spelled = name if catalog == "temp" else f"{schema}.{name}"
            if re.search(rf"(?<![\w.]){re.escape(spelled)}(?!\w)", text):
                (temporary if catalog == "temp" else stored).append(spelled)
        return stored, temporary

    def _shard_of(self, table: str) -> str | None:
        """The expression for a row's shard, or None for a table that every shard needs whole."""
        by_person = "person_id" in self._db.sql(f"FROM {table}").columns
        return f"hash(person_id::BIGINT) % {self._count}" if by_person else None

    def _split_stored(self, tables: Sequence[str]) -> None:
        """Each task takes some of a table's parts, and writes a file for each shard."""
        from immunolake.warehouse.spark.tasks import SHARD, Task, run_tasks

        tasks: list[tuple[str, Task]] = []
        for table in tables:
            if not (shard := self._shard_of(qualified(table))):
                self._split[table] = [self._build.parts(table)] * self._count
                continue
            columns = self._copy(f"FROM {qualified(table)} LIMIT 0")  # a shard may lack some, or any row
            self._split[table] = [[columns] for _ in range(self._count)]
            parts = self._build.parts(table)
            [(rows,)] = self._db.sql(f"SELECT count(*) FROM {qualified(table)}").fetchall()
            groups = (
                batched(parts, math.ceil(len(parts) * _ROWS_PER_SPLIT / rows), strict=False) if rows else ()
            )
            for some in groups:
                tasks.append((table, Task(f"SELECT *, {shard} AS {SHARD} FROM ({scan(some)})", split=True)))
        if tasks:
            folders = run_tasks(
                self._context, [task for _, task in tasks], self._folder, "splitting by person"
            )
            for (table, _), folder in zip(tasks, folders, strict=True):
                for file in folder.glob("*/*.parquet"):
                    self._split[table][int(file.parent.name.partition("=")[2])].append(file)

    def _stored(self, table: str) -> list[str]:
        """The statement that shows each shard its rows."""
        schema = f"CREATE SCHEMA IF NOT EXISTS {identifier(table.partition('.')[0])}"
        return [f"{schema}; CREATE VIEW {qualified(table)} AS {scan(files)}" for files in self._split[table]]

    def _temporary(self, name: str) -> list[str]:
        """The same for a table that the step made. It is small, and joins go better with its size known."""
        table = identifier(name)
        if not (shard := self._shard_of(table)):
            return [f"CREATE TABLE {table} AS {scan([self._copy(f'FROM {table}')])}"] * self._count
        rows = scan([self._copy(f"SELECT *, {shard} AS its_shard FROM {table} ORDER BY its_shard")])
        return [
            f"CREATE TABLE {table} AS SELECT * EXCLUDE (its_shard) FROM ({rows}) WHERE its_shard = {number}"
            for number in range(self._count)
        ]

    def _copy(self, query: str) -> Path:
        self._copies += 1
        path = self._folder / f"{self._copies}.parquet"
        self._db.execute(f"COPY ({query}) TO {literal(path)} (FORMAT parquet)")
        return path
