"""Raw columns as their declared types. Arrow's strict cast serves plain cells; others are read once each."""

import functools
import threading
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from immunolake.warehouse.omop.readers import Reader
from immunolake.warehouse.read import values
from immunolake.warehouse.read.records import cast, stripped
from immunolake.warehouse.read.settings import Mark

TYPES = {
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "VARCHAR": pa.string(),
}
type Cells = pa.ChunkedArray


class Typed(NamedTuple):
    """A column's values, the cells that could not be read, and whether Arrow could have read it unaided."""

    values: Cells
    unread: Cells | None = None
    plain: bool = False


@functools.lru_cache(maxsize=8)
def nulls(count: int, kind: pa.DataType) -> Cells:
    """A column with no values. Half of a CDM table's columns usually are, so they share their memory."""
    return pa.chunked_array([pa.nulls(count, kind)])


def as_strings(cells: Cells) -> Cells:
    """Cells of any type as text."""
    if (text := cast(cells, pa.string())) is None:
        return pa.chunked_array(
            [[cell if cell is None else str(cell) for cell in cells.to_pylist()]], pa.string()
        )
    return text


def _without_nan(cells: Cells) -> Cells:
    has_nan = pa.types.is_floating(cells.type) and pc.any(pc.is_nan(cells)).as_py()
    return pc.if_else(pc.is_nan(cells), None, cells) if has_nan else cells


def _without_point(text: Cells) -> Cells | None:
    """The numbers, if they read alike under either decimal mark."""
    numbers = None if pc.any(pc.match_substring(text, ".")).as_py() else cast(text, pa.float64())
    return None if numbers is None else _without_nan(numbers)


def _text(table: pa.Table, places: Collection[int]) -> pl.Series:
    texts = [table[at].unique() for at in places if table[at].type in (pa.string(), pa.large_string())]
    return pl.concat([pl.Series(dtype=pl.String), *map(pl.Series, texts)]).str.strip_chars()


class Spelling:
    """Types one file's columns. The file settles its decimal mark, and each column its order of day and month."""

    def __init__(self, reader: Reader, real: Collection[int], whole: Collection[int]) -> None:
        self.reader, self.numeric, self.lock = reader, (tuple(real), tuple(whole)), threading.Lock()
        self.known: dict[object, Any] = {}

    def _first[T](self, shown_by: Callable[[pl.Series], T | None], *groups: tuple[int, ...]) -> T | None:
        """What some columns first show, looked up once from the file's start, whichever thread asks."""
        with self.lock:
            if groups not in self.known:
                tables = (piece({}).table for piece in self.reader.pieces())
                parts = (part for table in tables for part in (table[:10_000], table[10_000:]))
                shown = (shown_by(_text(part, group)) for part in parts for group in groups)
                self.known[groups] = next(filter(None, shown), None)
            return self.known[groups]

    @property
    def mark(self) -> Mark | None:
        """The decimal mark, or None if no number in the file shows one."""
        return self.reader.csv.decimal or self._first(values.decimal_mark, *self.numeric)

    def typed(self, cells: Cells, kind: pa.DataType, place: int) -> Typed:
        """Some cells of the column at `place`, exactly or not at all."""
        if cells.null_count == len(cells):
            return Typed(nulls(len(cells), kind), plain=kind != pa.float64())
        cells = _without_nan(
            cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
        )
        own, dated = cells.type, pa.types.is_temporal(kind)
        if own == kind:
            return Typed(cells, plain=True)
        if dated and (pa.types.is_timestamp(own) or pa.types.is_date(own)):
            return Typed(
                (pc.local_timestamp(cells) if getattr(own, "tz", None) else cells).cast(kind, safe=False)
            )
        if pa.types.is_floating(own) and kind == pa.int64():
            limit = float(2**24 if own == pa.float32() else values.EXACT_FLOAT)
            whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), limit))
            return Typed(pc.if_else(whole, cells, None).cast(kind), pc.invert(whole).fill_null(False))
        if (
            not dated
            and (pa.types.is_integer(own) or kind == pa.int64())
            and (exact := cast(cells, kind)) is not None
        ):
            return Typed(exact, plain=True)
        text = as_strings(cells)  # a DECIMAL or a FLOAT then gives the same double as its digits in a CSV
        spelled = kind == pa.float64() and not (pa.types.is_floating(own) or pa.types.is_decimal(own))
        if spelled and (whole := _without_point(text)) is not None:  # finding no mark takes the whole file
            return Typed(whole)
        if not spelled or self.mark != ",":
            if (exact := cast(text, kind)) is not None:
                return Typed(_without_nan(exact), plain=True)
            text = stripped(text, ["NA", "NULL", *values.NULLS])
            bare = pc.ascii_rtrim(text, " UTCZ") if dated else text
            if (exact := cast(bare, TYPES["TIMESTAMP"] if dated else kind)) is not None:
                return Typed(_without_nan(exact.cast(kind, safe=False)))
        encoded = text.combine_chunks().dictionary_encode()
        distinct = values.cleaned(pl.Series(encoded.dictionary))
        unread = distinct.is_not_null() & (read := self._read(distinct, kind, place)).is_null()
        found, failed = (pa.chunked_array([each.to_arrow().take(encoded.indices)]) for each in (read, unread))
        return Typed(found.cast(kind, safe=False), failed.fill_null(False) if unread.any() else None)

    def _read(self, text: pl.Series, kind: pa.DataType, place: int) -> pl.Series:
        where = f"{self.reader.name}, column '{self.reader.columns[place]}'"
        if pa.types.is_temporal(kind):
            shown = None if self.reader.csv.dates else values.orders_shown(text)
            if shown is not None:
                shown |= self._first(values.orders_shown, (place,)) or set()
            return values.timestamps(text, self.reader.csv.dates or values.settled_order(shown, where))
        mark = self.mark if text.str.contains("[.,]").any() else "."
        if kind == pa.int64():
            return values.integers(text, mark or ".")
        read, other = (
            values.numbers(text, values.settled_mark(text, where, mark)),
            "." if mark == "," else ",",
        )
        mixed = values.decimal_mark(text.filter(read.is_null())) == other  # so 1,234 may be either
        return read.set(text.str.contains(other, literal=True).fill_null(False), None) if mixed else read
