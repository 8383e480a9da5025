"""Features as a matrix: numbers as they are, categories as codes over frozen lists, missing as NaN."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.matrix import FeatureMatrix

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
    frame: pl.DataFrame, dictionary: Iterable[Mapping[str, Any]], sequenced: pl.Series
) -> list[Feature]:
    """The frame's features, from their rows of meta.features. Listing a category's levels uses no label.

    A covariate that only the `sequenced` ids have, as with ancestry components, would tell who has a sample.
    So it goes with the genotypes.
    """
    entries = {entry["feature"]: entry for entry in dictionary}
    unsequenced = ~frame["person_id"].is_in(sequenced.implode())
    features = []
    for column in frame:
        if entry := entries.get(column.name):
            source = entry["source"]
            if source == "covariates" and unsequenced.any() and column.filter(unsequenced).is_null().all():
                source = "ancestry" if len(sequenced) else source
            levels = sorted(column.drop_nulls().unique()) if column.dtype == pl.String else None
            features.append(Feature(column.name, source, entry.get("unit"), levels, entry.get("aggregate")))
    return features


def unnamed(columns: int) -> list[Feature]:
    """Features for a plain matrix of numbers."""
    return [Feature(f"x{column}") for column in range(columns)]


def checked(model: BaseEstimator, X: Rows, *, reset: bool = True, **checks: Any) -> FeatureMatrix:
    """`X` as every estimator works on it, after scikit-learn's `validate_data`."""
    ours = isinstance(X, FeatureMatrix)
    options = {"dtype": np.float32, "accept_sparse": "csc"} | checks
    return FeatureMatrix.of(validate_data(model, X, reset=reset, skip_check_array=ours, **options))


def encode(frame: pl.DataFrame, features: list[Feature]) -> np.ndarray:
    """The matrix. A level that training never listed is missing, and so is a column that the frame lacks."""
    matrix = np.full((frame.height, len(features)), np.nan, np.float32, order="F")
    present = set(frame.columns)
    places = [place for place, feature in enumerate(features) if feature.name in present]
    given = frame[[features[place].name for place in places]]
    given.columns = [str(place) for place in places]  # Polars would read a name such as ^a$ as a pattern
    coded = given.select(_codes(pl.col(str(place)), features[place]) for place in places)
    for place, column, original in zip(places, coded, given, strict=True):
        matrix[:, place] = column.to_numpy()
        if column.null_count() > original.null_count():
            if (levels := features[place].levels) is None:
                raise InputError(f"The feature '{features[place].name}' is a number, but was given as text.")
            matrix[:, place] = column.fill_null(_ignoring_case(original, levels)).to_numpy()
    matrix[np.isinf(matrix)] = np.nan
    return matrix


def _ignoring_case(cells: pl.Series, levels: list[str]) -> pl.Series:
    codes = {level.lower(): code for code, level in enumerate(levels)}
    texts = cells.cast(pl.String).str.to_lowercase()
    return texts.replace_strict(codes, default=None, return_dtype=pl.Float32)


def _codes(column: pl.Expr, feature: Feature) -> pl.Expr:
    if feature.levels is not None:
        column = column.cast(pl.String).cast(pl.Enum(feature.levels), strict=False).to_physical()
    return column.cast(pl.Float32, strict=False)
