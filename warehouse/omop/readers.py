"""Every kind of input as one: named raw columns, in pieces."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.database.remote import counted
from immunolake.warehouse.omop.discovery import Entry, attach
from immunolake.warehouse.read.layout import sniff
from immunolake.warehouse.read.records import Piece, Records, pieces
from immunolake.warehouse.read.settings import Csv
from immunolake.warehouse.read.source import Source, as_text

BATCH_ROWS = 1 << 19
type Stream = Callable[[int], Iterable[pa.RecordBatch | pa.Table]]
"""Batches of about so many rows, from the start each time."""
type Reached = Callable[[float], object]
"""Is told how many of an input's bytes are read."""


@dataclass(frozen=True)
class Reader:
    """One input of a table. It has `types` where the format does."""

    name: str
    columns: tuple[str, ...]
    read: Callable[[Reached], Iterator[Piece]]
    size: int
    csv: Csv
    types: tuple[pa.DataType, ...] = ()

    def pieces(self) -> Iterator[Piece]:
        """Its rows, from the start."""
        return self.read(lambda _: None)

    def told_to(self, advance: Callable[[float], object]) -> Iterator[Piece]:
        """The same, while amounts that add up to `size` go to `advance`."""
        done = 0.0

        def reached(place: float) -> None:
            nonlocal done
            advance(-done + (done := min(place, self.size)))

        yield from self.read(reached)
        reached(self.size)

    @classmethod
    def of_batches(cls, name: str, schema: pa.Schema, stream: Stream, rows: int, entry: Entry) -> Reader:
        """Anything that gives Arrow batches. Its rows are numbered from 1."""
        size = entry.size()

        def numbered(reached: Reached) -> Iterator[Piece]:
            line, notes = 1, "note_text" in map(str.lower, schema.names)  # a hundred times any other row
            for batch in stream(BATCH_ROWS >> 7 * notes):
                records = Records(pa.table(batch), np.arange(line, line := line + len(batch)), {})
                reached(size * line / (rows + 1))
                yield lambda _, records=records: records  # type: ignore[misc]

        return cls(name, tuple(schema.names), numbered, size, entry.csv, tuple(schema.types))


def open_entry(entry: Entry, known: Collection[str], scratch: Path) -> Reader:
    """A reader for an entry, by what it holds and not by its name."""
    if remote := entry.remote:
        if remote.problem:
            raise InputError(remote.problem)
        return Reader.of_batches(entry.name, remote.schema, lambda _: counted(remote), remote.rows, entry)
    if entry.relation:
        name = f"{entry.path.name}/{entry.name}"
        (empty,) = _relation(name, entry, 0)
        return Reader.of_batches(name, empty.schema, partial(_relation, name, entry), entry.rows, entry)
    path, member = entry.path, entry.member
    source = Source.of_member(path, member, entry.name) if member else Source.of_path(path, entry.name)
    if source.head(4) != b"PAR1":
        layout = sniff(source := as_text(replace(source, csv=entry.csv)), known)

        def read(reached: Reached) -> Iterator[Piece]:
            return pieces(replace(source, reached=reached), layout)

        return Reader(entry.name, layout.columns, read, entry.size(), source.csv)
    with source.opener() as raw:
        if member or raw.read(4) != b"PAR1":
            with (path := scratch / f"{uuid4().hex}.parquet").open("wb") as file:
                file.writelines(source.chunks())
    (empty,) = _parquet(entry.name, path, 0)
    rows = pq.read_metadata(path).num_rows
    return Reader.of_batches(entry.name, empty.schema, partial(_parquet, entry.name, path), rows, entry)


def _parquet(name: str, path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(
            path, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=1 << 20
        ) as file:
            yield from (
                file.iter_batches(rows, use_threads=False) if rows else [file.schema_arrow.empty_table()]
            )
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{name} is an incomplete or damaged Parquet file. Copy it again.") from error


def _relation(name: str, entry: Entry, rows: int) -> Iterator[pa.RecordBatch]:
    try:
        with attach(entry.path) as db:
            table = db.sql(f"SET TimeZone = 'UTC'; FROM {entry.relation}")
            yield from table.to_arrow_reader(rows) if rows else [table.limit(0).to_arrow_table()]
    except duckdb.Error as error:
        raise InputError(f"{name} cannot be read ({type(error).__name__}). Try it in DuckDB.") from error
