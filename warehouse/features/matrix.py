"""People by features, holding only the values that are not their column's usual one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from immunolake.warehouse import resources

_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A cell with no entry in `stored` has its column's `absent`: 0 for a flag, and NaN for a lab.

    An entry may be 0 or NaN, and is never its column's `absent`. How a column is stored never changes a result.
    `X[rows]` and `X[:, columns]` are matrices, while `X[:, column]` and `np.asarray(X)` are arrays.
    """

    stored: sparse.csc_array
    absent: np.ndarray

    @classmethod
    def of(cls, X: Any, absent: np.ndarray | None = None, kind: Any = np.float32) -> FeatureMatrix:
        """From an array, in which NaN is missing, or a SciPy matrix, in which no entry is 0."""
        if isinstance(X, FeatureMatrix):
            return X
        if sparse.issparse(X):
            stored = sparse.csc_array(X, dtype=kind, copy=True)
            stored.sum_duplicates()
            return cls(stored, np.zeros(X.shape[1], kind)).pruned()
        columns = np.ascontiguousarray(np.asarray(X, kind).T)
        if absent is None:
            gaps = np.isnan(columns).sum(axis=1) > (columns == 0).sum(axis=1)
            absent = np.where(gaps, np.nan, 0).astype(kind)
        kept = _differ(columns, absent[:, None])
        rows = np.broadcast_to(np.arange(len(X), dtype=np.int32), kept.shape)[kept]
        return cls(compressed(columns[kept], rows, kept.sum(axis=1), len(X)), absent)

    @classmethod
    def beside(cls, parts: Sequence[FeatureMatrix]) -> FeatureMatrix:
        """The columns of several matrices of the same rows."""
        if len(parts) == 1:
            return parts[0]
        stored = sparse.hstack([part.stored for part in parts], format="csc")
        return cls(stored, np.concatenate([part.absent for part in parts]))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.stored.shape

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.stored.data.nbytes + self.stored.indices.nbytes + self.stored.indptr.nbytes

    @property
    def entries(self) -> np.ndarray:
        """How many each column has."""
        return np.diff(self.stored.indptr)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(columns, int | np.integer):
            values = np.full(len(self), self.absent[columns])
            within = slice(*self.stored.indptr[columns : columns + 2])
            values[self.stored.indices[within]] = self.stored.data[within]
            return values[rows]
        stored = self.stored
        if (columns := _positions(columns, self.shape[1])) is not None:
            stored = stored[:, columns]
        if (rows := _positions(rows, len(self))) is not None:
            stored = stored[rows]
            stored.sort_indices()
        return FeatureMatrix(stored, self.absent if columns is None else self.absent[columns])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        resources.require(4 * len(self) * self.shape[1], f"A dense table of {self.shape[1]:,} features")
        columns = np.empty(self.shape[::-1], dtype or self.absent.dtype)
        columns[:] = self.absent[:, None]
        columns[self.spread(np.arange(self.shape[1], dtype=np.int32)), self.stored.indices] = self.stored.data
        return columns.T

    def column_blocks(self) -> Iterator[FeatureMatrix]:
        """Its columns in order, so few at a time that each block can be made dense."""
        step = max(1, _CELLS_AT_ONCE // max(len(self), 1))
        return (self[:, first : first + step] for first in range(0, self.shape[1], step))

    def spread(self, of_columns: np.ndarray) -> np.ndarray:
        """A value of each column, for each of its entries."""
        return np.repeat(of_columns, self.entries)

    def reduce(self, how: np.ufunc, of_entries: np.ndarray, empty: float = 0.0) -> np.ndarray:
        """A value of each entry, reduced within each column, as by `np.add`."""
        found, filled = np.full(self.shape[1], empty, float), self.entries > 0
        kind = np.int32 if of_entries.dtype == bool else None
        found[filled] = how.reduceat(of_entries, self.stored.indptr[:-1][filled], dtype=kind)
        return found

    def count(self, value: float) -> np.ndarray:
        """How often each column has a value."""
        unstored = ~_differ(self.absent, value) * (len(self) - self.entries)
        return self.reduce(np.add, ~_differ(self.stored.data, value)).astype(int) + unstored

    def missing(self) -> np.ndarray:
        """How many of each column's values are."""
        return self.count(np.nan)

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's least and greatest value, or NaN where all are missing."""
        usual = np.where(self.entries < len(self), self.absent, np.nan)
        low, high = (how(self.reduce(how, self.stored.data, np.nan), usual) for how in (np.fmin, np.fmax))
        return low, high

    def filled(self, fill: np.ndarray) -> FeatureMatrix:
        """With each column's `fill` wherever it is missing."""
        stored = self.stored.copy()
        np.copyto(stored.data, self.spread(fill), where=np.isnan(stored.data))
        absent = np.where(np.isnan(self.absent), fill, self.absent).astype(self.absent.dtype)
        return FeatureMatrix(stored, absent).pruned()

    def pruned(self) -> FeatureMatrix:
        """Without any entries that only repeat `absent`."""
        stored = self.stored
        if (kept := _differ(stored.data, self.spread(self.absent))).all():
            return self
        entries = self.reduce(np.add, kept).astype(int)
        return FeatureMatrix(
            compressed(stored.data[kept], stored.indices[kept], entries, len(self)), self.absent
        )

    def with_absent(self, absent: np.ndarray) -> FeatureMatrix:
        """The same values, stored against another `absent`. With NaN, every known value is an entry."""
        absent = np.asarray(absent, self.absent.dtype)
        changed = _differ(absent, self.absent)
        if not changed.any():
            return self
        parts, waiting = [self[:, ~changed]], absent[changed]
        for block in self[:, changed].column_blocks():
            own, waiting = np.split(waiting, [block.shape[1]])
            parts.append(FeatureMatrix.of(np.asarray(block), own, absent.dtype))
        return FeatureMatrix.beside(parts)[:, np.argsort(np.argsort(changed, kind="stable"))]


def compressed(values: np.ndarray, rows: np.ndarray, entries: np.ndarray, height: int) -> sparse.csc_array:
    """From values and their rows in the order of the columns, and the number of `entries` in each."""
    starts = np.zeros(len(entries) + 1, np.int32 if len(values) < 2**31 else np.int64)
    np.cumsum(entries, out=starts[1:])
    return sparse.csc_array((values, rows, starts), shape=(height, len(entries)))


def _differ(values: np.ndarray, others: np.ndarray | float) -> np.ndarray:
    return (values != others) & ~(np.isnan(values) & np.isnan(others))


def _positions(key: Any, size: int) -> np.ndarray | None:
    """Those that a slice, a mask or a list names, or None if that is all of them in order."""
    everything = np.arange(size, dtype=np.int32)
    named = everything[key]
    return None if np.array_equal(named, everything) else named
