"""Turns values by place and slot into a column for each feature. DuckDB's PIVOT is too slow for 900 labs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from immunolake.warehouse import resources

_CELLS_AT_ONCE = 16_000_000


class Shape(NamedTuple):
    """What a column holds."""

    name: str
    category: bool
    zero_when_absent: bool


def cells_at_once() -> int:
    """How many may be dense at a time: as doubles, a thirty-second of the memory limit."""
    return min(_CELLS_AT_ONCE, resources.memory_mib() << 12)


def blocks(
    db: DuckDBPyConnection, values: str, shapes: Sequence[Shape], people: int, beside: int
) -> Iterator[pa.Table]:
    """Consecutive places from 0, in tables small enough to get `beside` more columns.

    `values` has place, slot, value and category.
    """
    step = max(1, cells_at_once() // (len(shapes) + beside))
    for first in range(0, max(people, 1), step):
        yield _block(db, values, shapes, first, min(step, people - first))


def _block(db: DuckDBPyConnection, values: str, shapes: Sequence[Shape], first: int, size: int) -> pa.Table:
    within = f"FROM {values} WHERE place >= {first} AND place < {first + size}"
    cell = f"slot::BIGINT * {size} + place - {first} AS cell"
    numbers = db.sql(f"SELECT {cell}, value {within} AND value IS NOT NULL").fetchnumpy()
    texts = db.sql(f"SELECT {cell}, category {within} AND category IS NOT NULL").to_arrow_table()

    # Arrow's pool reuses pages from block to block, and cells that are NULL need no clearing.
    grid = np.frombuffer(pa.allocate_buffer(len(shapes) * size * 8)).reshape(len(shapes), size)
    grid[[shape.zero_when_absent or shape.category for shape in shapes]] = 0
    present = np.zeros(grid.shape, bool)
    for cells, content in (
        (numbers["cell"], numbers["value"]),
        (texts["cell"].to_numpy(), np.arange(len(texts))),
    ):
        grid.reshape(-1)[cells] = content
        present.reshape(-1)[cells] = True
    validity = np.packbits(present, axis=1, bitorder="little")

    columns = {}
    for slot, shape in enumerate(shapes):
        bitmap = None if shape.zero_when_absent else pa.py_buffer(validity[slot])
        column = pa.Array.from_buffers(pa.float64(), size, [bitmap, pa.py_buffer(grid[slot])])
        columns[shape.name] = texts["category"].take(column.cast(pa.int64())) if shape.category else column
    return pa.table(columns)
