"""The named features of some entries, held sparse, and the frames that they can be shown as."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection
from scipy import sparse

from immunolake.warehouse import resources
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.feature_tables import WIDE_LIMIT
from immunolake.warehouse.features.matrix import FeatureMatrix, compressed
from immunolake.warehouse.features.pivot import Shape

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 500_000
_MOST_DENSE_CELLS = 100_000_000
_BYTES_TO_READ = 40  # for each value: its row, column and number, twice, beside DuckDB's own
_BYTES_TO_JOIN = 24
_TEXT = (pl.String, pl.Enum, pl.Categorical)


@dataclass(frozen=True, eq=False)
class FeatureValues:
    """`X` has a row for each of `entries`, and a column for each of `names`, in double precision.

    A category's value is its place in that feature's `levels`, which are sorted.
    """

    entries: pl.DataFrame
    names: list[str]
    levels: dict[str, list[str]]
    X: FeatureMatrix

    @classmethod
    def of_frame(cls, frame: pl.DataFrame) -> FeatureValues:
        """From a column for each feature, beside any of person_id and index_date."""
        entries = pl.DataFrame([frame[key] for key in ENTRY if key in frame] or None, height=frame.height)
        return cls.of_columns(entries, (column for column in frame if column.name not in ENTRY))

    @classmethod
    def of_columns(cls, entries: pl.DataFrame, columns: Iterable[pl.Series]) -> FeatureValues:
        """Columns of text are categories. Each is made sparse before the next is asked for."""
        names, levels, absent, held = [], {}, [], 0
        places, numbers = [np.empty(0, np.int32)], [np.empty(0)]
        for column in columns:
            names.append(column.name)
            if isinstance(column.dtype, _TEXT):
                levels[column.name], cells = _coded(column)
            else:
                cells = column.cast(pl.Float64, strict=False).to_numpy()
            absent.append(np.nan if 2 * column.null_count() > len(column) else 0.0)
            kept = np.flatnonzero(~np.isnan(cells) if absent[-1] else cells != 0)
            places.append(kept.astype(np.int32))
            numbers.append(cells[kept])
            held += len(places[-1])
            resources.require(held * _BYTES_TO_JOIN, f"Reading just {len(names):,} of the features")
        counts = np.array([len(each) for each in places[1:]], int)
        stored = compressed(np.concatenate(numbers), np.concatenate(places), counts, len(entries))
        return cls(entries, names, levels, FeatureMatrix(stored, np.array(absent)))

    @classmethod
    def of_rows(
        cls, db: DuckDBPyConnection, rows: str, entries: pl.DataFrame, shapes: Sequence[Shape]
    ) -> FeatureValues:
        """From a query for place (a row of `entries`), slot (one of `shapes`), and value or category."""
        found = db.sql(f"SELECT slot, category, count(*) AS n FROM ({rows}) GROUP BY ALL ORDER BY ALL").pl()
        count = int(found["n"].sum())
        resources.require(count * _BYTES_TO_READ, f"Reading {count:,} values of {len(shapes):,} features")
        texts = found.drop_nulls("category").with_columns(code=pl.int_range(pl.len()).over("slot"))
        levels: dict[str, list[str]] = {shape.name: [] for shape in shapes if shape.category}
        for slot, text in texts["slot", "category"].iter_rows():
            levels[shapes[slot].name].append(text)
        db.register("level_codes", texts.to_arrow())
        coded = f"""SELECT place, slot, coalesce(code, value, 'nan'::DOUBLE)
            FROM ({rows}) LEFT JOIN level_codes USING (slot, category)"""
        places, slots, numbers = cells = [np.empty(count, kind) for kind in (np.int32, np.int32, float)]
        first = 0
        for batch in db.sql(coded).to_arrow_reader():
            for array, column in zip(cells, batch.columns, strict=True):
                array[first : first + len(batch)] = column.to_numpy()
            first += len(batch)
        db.unregister("level_codes")
        stored = sparse.csc_array((numbers, (places, slots)), shape=(len(entries), len(shapes)))
        absent = np.where([shape.zero_when_absent for shape in shapes], 0, np.nan)
        return cls(entries, [shape.name for shape in shapes], levels, FeatureMatrix(stored, absent).pruned())

    @cached_property
    def places(self) -> dict[str, int]:
        """Each feature's column of `X`."""
        return {name: place for place, name in enumerate(self.names)}

    @property
    def is_vast(self) -> bool:
        """Whether a table of doubles would be nearly all waste, and too large to hand to anyone."""
        return len(self.names) > WIDE_LIMIT and len(self) * len(self.names) > _MOST_DENSE_CELLS

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: str) -> bool:
        return name in self.places

    def __getitem__(self, name: str) -> pl.Series:
        values = pl.Series(name, self.X[:, self.places[name]], nan_to_null=True)
        if name in self.levels:
            return pl.Series(name, self.levels[name], pl.String).gather(values.cast(pl.UInt32))
        return values

    def take(self, rows: np.ndarray | slice) -> FeatureValues:
        """The rows at some positions."""
        return replace(self, entries=self.entries[rows], X=self.X[rows])

    def at(self, entries: pl.DataFrame) -> FeatureValues:
        """The row of each person_id and index_date in a frame, which all have one."""
        own = self.entries.select(ENTRY).with_row_index()
        return self.take(entries.select(ENTRY).join(own, ENTRY, maintain_order="left")["index"].to_numpy())

    def beside(self, other: FeatureValues) -> FeatureValues:
        """With further features of the same entries."""
        X = FeatureMatrix.beside([self.X, other.X])
        return FeatureValues(self.entries, self.names + other.names, self.levels | other.levels, X)

    def frame(self, packed: Collection[str] = ()) -> pl.DataFrame:
        """`entries` and a column for each feature. The flags that are `packed` are Boolean, at a bit a cell."""
        needed = len(self) * (8 * (len(self.names) + len(self.levels) - len(packed)) + len(packed) / 4)
        remedy = 'ask Project.features for form="sparse"'
        resources.require(needed, f"A frame of {len(self.names):,} features", remedy)
        return self._labelled(
            self[name].cast(pl.Boolean) if name in packed else self[name] for name in self.names
        )

    def frames(self) -> Iterator[pl.DataFrame]:
        """`frame`, in consecutive parts that each take an eighth of the memory limit."""
        step = max(1, (resources.memory_mib() << 14) // len(self.names))
        return (self.take(slice(first, first + step)).frame() for first in range(0, len(self) or 1, step))

    def sparse_frame(self) -> pd.DataFrame:
        """`frame` for pandas, where a number's column is sparse: over 0 for a flag, and over NaN for a lab."""
        import pandas as pd

        columns = self.entries.to_pandas().to_dict("series")
        for place, name in enumerate(self.names):
            columns[self._heading(name)] = (
                self[name].to_pandas().astype("category")
                if name in self.levels
                else pd.arrays.SparseArray(self.X[:, place], fill_value=self.X.absent[place])
            )
        return pd.DataFrame(columns, copy=False)

    def long_frames(self, zero_when_absent: Collection[str]) -> Iterator[pl.DataFrame]:
        """In parts, a row for each value that is known, other than the zeros of some features."""
        names, absent = (
            pl.Series(self.names),
            np.where([each in zero_when_absent for each in self.names], 0, np.nan),
        )
        X = self.X.with_absent(absent)
        texts = pl.Series(
            [text for name in self.names for text in self.levels.get(name, ())], dtype=pl.String
        )
        sizes = np.array([len(self.levels.get(name, ())) for name in self.names])
        by_row, step = X.stored.tocsr(), max(1, len(self) * _ROWS_AT_ONCE // max(X.stored.nnz, 1))
        for first in range(0, len(self) or 1, step):
            cells = by_row[first : first + step].tocoo()
            is_text, starts = sizes[cells.col] > 0, (sizes.cumsum() - sizes)[cells.col]
            codes = pl.Series(np.where(is_text, starts + cells.data, np.nan), nan_to_null=True)
            yield self.entries[cells.row + first].with_columns(
                feature=names.gather(cells.col),
                value=pl.Series(np.where(is_text, np.nan, cells.data), nan_to_null=True),
                category=texts.gather(codes.cast(pl.UInt32)),
                if_absent=pl.Series(absent[cells.col], nan_to_null=True),
            )

    def _heading(self, name: str) -> str:
        """`entries` may bring a cohort's columns, such as `weight`, and a feature may be called the same."""
        return f"{name}_feature" if name in self.entries else name

    def _labelled(self, columns: Iterable[pl.Series]) -> pl.DataFrame:
        return pl.DataFrame([*self.entries, *(each.alias(self._heading(each.name)) for each in columns)])


def _coded(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The sorted texts, and each cell's place among them. Polars would plan a query for each step of this."""
    encoded = column.cast(pl.String).to_arrow().dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    codes = np.append(np.argsort(sorted(range(len(texts)), key=texts.__getitem__)), np.nan)
    return sorted(texts), codes[encoded.indices.fill_null(-1).to_numpy()]
