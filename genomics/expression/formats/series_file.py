"""A series as its file gives it, whatever the format."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from warehouse import resources
from warehouse.errors import InputError

FIELD_SCHEMA = {"sample_id": pl.String, "field": pl.String, "value": pl.String}


@dataclass
class Sheet:
    """Samples and their fields."""

    samples: list[str] = field(default_factory=list)
    fields: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=FIELD_SCHEMA))
    """sample_id, field and value."""
    from_geo: bool = False

    def values(self, name: str) -> list[str]:
        """The distinct values of a field."""
        return self.fields.filter(field=name)["value"].unique(maintain_order=True).to_list()


@dataclass
class SeriesFile:
    """Values as written, before any transform."""

    name: str
    format: str
    sheet: Sheet = field(default_factory=Sheet)
    ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    samples: list[str] = field(default_factory=list)
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """A row for each of `ids`, and a column for each of `samples`."""
    id_header: str = ""
    names: pl.Series | None = None
    """The gene symbols that the table itself gives its rows."""
    annotation: pl.DataFrame | None = None
    """Each probe's gene, where the platform names any."""
    holds_platform: bool = False
    """The platform's table is in this very file."""
    set_aside: list[str] = field(default_factory=list)
    """Columns that are not samples."""
    supplements: list[str] = field(default_factory=list)
    """The addresses of the series' supplementary files."""


def check_size(name: str, cells: int) -> None:
    """Refuse a matrix that would not leave room to work on it."""
    limit = (resources.memory_mib() << 20) // 16
    if cells > limit:
        raise InputError(
            f"{name} has over {limit:,} values, which is the limit: 8 bytes each in half the project's memory. "
            "Raise resources.memory_gb in project.yaml."
        )


def stack_rows(name: str, blocks: Iterable[np.ndarray], columns: int) -> np.ndarray:
    """Blocks of rows as one matrix, which grows in place so that it is never held twice."""
    matrix = np.empty((0, columns))
    for block in blocks:
        start = len(matrix)
        check_size(name, matrix.size + block.size)
        matrix.resize((start + len(block), columns), refcheck=False)
        matrix[start:] = block
    return matrix
