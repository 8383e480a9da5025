"""PostgreSQL's rows travel as one text each, which Arrow's CSV reader takes apart.

The driver takes as long over any field, even a NULL, as over a whole row's text, and half of a CDM table is NULL.
Each cell is then also what an export would hold, whatever its type.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from immunolake.warehouse.omop import fields
from immunolake.warehouse.sql import identifier

_NUMBERS = dict.fromkeys(("int2", "int4", "int8"), pa.int64()) | dict.fromkeys(
    ("float4", "float8"), pa.float64()
)
_MOMENTS = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us")}


class Column(NamedTuple):
    """As the server's catalogue has it."""

    name: str
    type: str
    number: int
    is_text: bool
    is_stored: bool
    """Only a write changes its value. An enum's label, for one, can be renamed."""

    @property
    def parsed(self) -> pa.DataType:
        """Dates stay text, since `infinity` is none, and so does a NUMERIC that may be an id or a code."""
        real = self.type == "numeric" and fields.column(self.name.lower()).type == "DOUBLE"
        return pa.float64() if real else _NUMBERS.get(self.type, pa.string())


def schema(columns: Sequence[Column]) -> pa.Schema:
    """The types that columns keep if the CDM does not have them."""
    return pa.schema((column.name, _MOMENTS.get(column.type, column.parsed)) for column in columns)


def selected(columns: Sequence[Column]) -> str:
    """A row as `(,1,"a b",)`. The empty fields at its ends take the brackets."""
    cells = (identifier(each.name) + "::timestamp" * (each.type == "timestamptz") for each in columns)
    return f"ROW(NULL, {', '.join([*cells, 'NULL'])})::text"


def parse(columns: Sequence[Column], rows: pa.Table) -> pa.Table:
    """What `selected` gave, as columns."""
    if not len(rows):
        return rows
    lines = rows[0].combine_chunks()
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
    kinds = {str(place): column.parsed for place, column in enumerate(columns)}
    block = (1 << 19) + pc.max(pc.binary_length(lines)).as_py()
    table = arrow_csv.read_csv(
        text,
        arrow_csv.ReadOptions(use_threads=False, block_size=block, column_names=["(", *kinds, ")"]),
        arrow_csv.ParseOptions(escape_char="\\", newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=kinds, include_columns=list(kinds), null_values=[""], strings_can_be_null=True
        ),
    )
    return table.rename_columns([column.name for column in columns])
