"""Features as a matrix: numbers as they are, categories as codes over frozen lists, missing as NaN."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.matrix import FeatureMatrix, compressed
from immunolake.warehouse.features.values import FeatureValues

type Rows = FeatureMatrix | np.ndarray
"""What an estimator takes as `X`. A data frame or a SciPy matrix will do too."""

GENETIC_SOURCES = ("genotypes", "ancestry")


class Feature(NamedTuple):
    """A column of the matrix. A category's code is its place in `levels`."""

    name: str
    source: str = ""
    unit: str | None = None
    levels: list[str] | None = None
    aggregate: str | None = None

    @property
    def calls(self) -> list[str] | None:
        """For a site, the genotype that each of its values stands for."""
        if self.source != "genotypes":
            return None
        return ["0/0", "0/1", "1/1"] if self.aggregate == "dosage" else self.levels

    @property
    def genetic(self) -> bool:
        """Only sequenced people have it."""
        return self.source in GENETIC_SOURCES


def describe(
    values: FeatureValues, dictionary: Iterable[Mapping[str, Any]], sequenced: pl.Series
) -> list[Feature]:
    """The features of `values`, from their rows of meta.features. Listing a category's levels uses no label.

    A covariate that only the `sequenced` ids have, as with ancestry components, would tell who has a sample.
    So it goes with the genotypes.
    """
    entries = {entry["feature"]: entry for entry in dictionary}
    unsequenced = ~values.entries["person_id"].is_in(sequenced.implode())
    partly = len(sequenced) and unsequenced.any()
    features = []
    for name in filter(entries.__contains__, values.names):
        entry, source = entries[name], entries[name]["source"]
        if source == "covariates" and partly and values[name].filter(unsequenced).is_null().all():
            source = "ancestry"
        features.append(
            Feature(name, source, entry.get("unit"), values.levels.get(name), entry.get("aggregate"))
        )
    return features


def unnamed(columns: int) -> list[Feature]:
    """Features for a plain matrix of numbers."""
    return [Feature(f"x{column}") for column in range(columns)]


def checked(model: BaseEstimator, X: Rows, *, reset: bool = True, **checks: Any) -> FeatureMatrix:
    """`X` as every estimator works on it, after scikit-learn's `validate_data`."""
    ours = isinstance(X, FeatureMatrix)
    options = {"dtype": np.float32, "accept_sparse": "csc"} | checks
    return FeatureMatrix.of(validate_data(model, X, reset=reset, skip_check_array=ours, **options))


def values_of(table: Any, features: Sequence[Feature]) -> FeatureValues:
    """Those of `features` that a Polars, pandas or Arrow table has, with any person_id and index_date."""
    if isinstance(table, FeatureValues):
        return table
    if not isinstance(table, pd.DataFrame):
        table = pl.DataFrame(table)
    present = set(table.columns)

    def column(name: str, *, text: bool = False) -> pl.Series:
        cells = table[name]
        if isinstance(cells, pd.Series):
            cells = pl.from_pandas(cells.sparse.to_dense() if hasattr(cells, "sparse") else cells)
        return cells.cast(pl.String) if text else cells

    entries = pl.DataFrame([column(key) for key in ENTRY if key in present] or None, height=len(table))
    columns = (column(each.name, text=each.levels is not None) for each in features if each.name in present)
    return FeatureValues.of_columns(entries, columns)


def encode(table: Any, features: Sequence[Feature]) -> FeatureMatrix:
    """The matrix. A level that training never listed is missing, and so is a feature that `table` lacks."""
    values = values_of(table, features)
    present = np.array([each.name in values for each in features], bool)
    given = values.X[:, np.array([values.places[each.name] for each in compress(features, present)], int)]
    entries, absent = np.zeros(len(features), int), np.full(len(features), np.nan, np.float32)
    entries[present], absent[present] = given.entries, given.absent
    with np.errstate(over="ignore"):
        stored = compressed(given.stored.data.astype(np.float32), given.stored.indices, entries, len(values))
    for place, feature in enumerate(features):
        if (texts := values.levels.get(feature.name)) and texts != feature.levels:
            codes = np.append(_codes(texts, feature), np.nan)
            for cells in (stored.data[slice(*stored.indptr[place : place + 2])], absent[place : place + 1]):
                cells[:] = codes[np.nan_to_num(cells, nan=-1).astype(int)]
    for cells in (stored.data, absent):
        cells[np.isinf(cells)] = np.nan
    return FeatureMatrix(stored, absent).pruned()


def _codes(texts: list[str], feature: Feature) -> np.ndarray:
    """What each text stands for: a level's code, failing that in another letter case, or a number."""
    if feature.levels is None:
        numbers = pl.Series(texts).cast(pl.Float32, strict=False)
        if numbers.has_nulls():
            raise InputError(f"The feature '{feature.name}' is a number, but was given as text.")
        return numbers.to_numpy()
    exact = {level: code for code, level in enumerate(feature.levels)}
    lowered = {level.lower(): code for level, code in exact.items()}
    return np.array(
        [exact.get(text, lowered.get(text.lower(), exact.get(sealed(text), np.nan))) for text in texts]
    )


def sealed(level: str) -> str:
    """What a model file has in place of a rare level. It is so short that countless ids would give the same."""
    return "#" + blake2b(level.lower().encode(), digest_size=3).hexdigest()
