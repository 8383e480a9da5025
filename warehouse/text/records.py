"""Cutting a text table into blocks of whole records, and a block into columns of text."""

import codecs
import csv
import functools
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from warehouse.errors import InputError
from warehouse.text.layout import Layout, is_filler, split
from warehouse.text.source import Source, encoding_of

BLOCK_BYTES = 32 << 20
MAX_RECORD_BYTES = 64 << 20
MAX_RECORD_LINES = 10_000
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")


class Ragged(NamedTuple):
    """A row with the wrong number of fields."""

    line: int
    fields: list[str]


@dataclass
class Records:
    """A block's rows. Lines are counted from 0 at the block's start."""

    table: pa.Table
    """A column for each field, named by its position. Empty cells are NULL."""
    line_count: int
    lines: np.ndarray | None = None
    """Where each row starts. None when row n is line n."""
    ragged: list[Ragged] = field(default_factory=list)

    def line_of(self, rows: np.ndarray) -> np.ndarray:
        """The lines of some rows."""
        return rows if self.lines is None else self.lines[rows]


def blocks(source: Source, layout: Layout, size: int | None = None) -> Iterator[bytes]:
    """The lines below the header, in pieces that end where a record ends."""
    pending, above = b"", layout.skip + 1
    for chunk in _narrow_chunks(source, layout, size or BLOCK_BYTES):
        pending += chunk
        while above and (end := _line_end(pending)) < len(pending):
            pending, above = pending[end:], above - 1
        if not above and (cut := _last_record_end(pending, layout)):
            yield pending[:cut]
            pending = pending[cut:]
        if len(pending) > MAX_RECORD_BYTES:
            raise InputError(f"{source.name} has a line of over {MAX_RECORD_BYTES >> 20} MiB, the limit.")
    if pending and not above:
        yield pending


def _narrow_chunks(source: Source, layout: Layout, size: int) -> Iterator[bytes]:
    """Bytes in which separators and line ends are single bytes."""
    if not layout.encoding.startswith(("utf_16", "utf_32")):
        return source.chunks(size)
    return (text.encode() for text in codecs.iterdecode(source.chunks(size), layout.encoding, "replace"))


def _line_end(data: bytes) -> int:
    match = _LINE.match(data)
    return match.end() if match else len(data)


def _last_record_end(data: bytes, layout: Layout) -> int:
    """After the last line end outside quotes, or the very last if a stray quote leaves none near."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = data.rfind(newline, 0, len(data) - (newline == b"\r")) + 1
    if not layout.quote or b'"' not in data:
        return last
    cut, quotes = last, _count(data, b'"') - data.count(b'"', last)
    for _ in range(MAX_RECORD_LINES):
        if quotes % 2 == 0:
            return cut
        before = data.rfind(newline, 0, cut - 1) + 1
        cut, quotes = before, quotes - data.count(b'"', before, cut)
    return last


def _count(data: bytes, byte: bytes) -> int:
    """As `bytes.count`, but several times faster and without holding the GIL."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[at : at + step] == byte[0])) for at in range(0, len(codes), step))


def parse(block: bytes, layout: Layout) -> Records:
    """A block's rows as text, with the ragged ones set apart."""
    if regular := parse_regular(block, layout):
        return regular
    text = block.decode(encoding_of(block), errors="replace")
    return parse_regular(text.encode(), layout) or _parse_irregular(text, layout)


def parse_regular(
    block: bytes, layout: Layout, types: dict[int, pa.DataType] | None = None
) -> Records | None:
    """The rows of a UTF-8 block that has one whole record on each line, else None.

    Fields given a type must hold nothing but its plain form: Arrow neither rounds nor guesses.
    """
    if layout.separator == " " or (layout.quote and _has_space_before_quote(block, layout)):
        return None
    names = [str(place) for place in range(len(layout.columns))]
    quoted = bool(layout.quote) and b'"' in block
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_piece_bytes(layout)),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, quote_char=quoted and layout.quote, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types={name: (types or {}).get(int(name), pa.string()) for name in names},
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted:  # a stray quote joins lines without any error
        newline = b"\n" if b"\n" in block else b"\r"
        if table.num_rows != _count(block, newline) + (not block.endswith(newline)):
            return None
    return Records(table, table.num_rows)


def _piece_bytes(layout: Layout) -> int:
    """Arrow is fastest on pieces that stay in the cache, but a piece must hold many rows."""
    return max(1 << 19, len(layout.columns) << 12)


def _has_space_before_quote(block: bytes, layout: Layout) -> bool:
    return b'"' in block[: 1 << 16] and f'{layout.separator} "'.encode() in block[: 1 << 16]


def _parse_irregular(text: str, layout: Layout) -> Records:
    lines = io.StringIO(text, newline="").readlines()
    width, named = len(layout.columns), layout.named
    rows, starts, ragged, place = [], [], [], 0
    while place < len(lines):
        fields, span = _record(lines, place, layout)
        if len(fields) in (width, named):
            rows.append(fields + [""] * (width - len(fields)))
            starts.append(place)
        elif not is_filler(fields):
            ragged.append(Ragged(place, fields))
        place += span
    columns = list(zip(*rows, strict=True)) or [()] * width
    arrays = [pa.array([cell or None for cell in column], pa.string()) for column in columns]
    table = pa.table(arrays, names=[str(place) for place in range(width)])
    return Records(table, len(lines), np.array(starts, dtype=np.int64), ragged)


def _record(lines: list[str], start: int, layout: Layout) -> tuple[list[str], int]:
    """The fields of the record that starts at a line, and the lines that it takes."""
    line, separator, widths = (
        lines[start].rstrip("\r\n"),
        layout.separator,
        (len(layout.columns), layout.named),
    )
    plain = split(line.strip(" "), separator, "")
    if '"' not in line or (not layout.quote and len(plain) in widths):
        return plain, 1
    ahead = (lines[place] for place in range(start, min(len(lines), start + MAX_RECORD_LINES)))
    reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        fields, span = [cell.strip() for cell in next(reader)], reader.line_num
    except csv.Error:
        lenient = split(line, separator)
        return (lenient if len(lenient) in widths and line.count('"') % 2 == 0 else plain), 1
    taken = lines[start : start + span]
    rows_in_their_own_right = all(other.count(separator) + 1 in widths for other in (taken[0], taken[-1]))
    if span > 1 and (rows_in_their_own_right or len(fields) not in widths):
        return plain, 1
    return fields, span


def stripped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces around it, and NULL where nothing is left."""
    if cells.null_count == len(cells):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def blank_rows(table: pa.Table) -> pa.ChunkedArray | None:
    """Which rows are NULL throughout, or None if no row is."""
    if not all(column.null_count for column in table.columns):
        return None
    return functools.reduce(pc.and_, (column.is_null() for column in table.columns))
