"""The cell fractions of a study's training samples."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from immunolake.genomics.expression.data import ExpressionData, load_series
from immunolake.genomics.interpretation.deconvolution import LOG_CEILING, deconvolve, read_signature
from immunolake.genomics.interpretation.sample_overview import sample_columns
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.store.build import Build


class Fractions(NamedTuple):
    """A column for each cell type, the rows of results.cell_fractions, and how they came or why there are none."""

    by_sample: pl.DataFrame
    rows: list[pl.DataFrame]
    methods: str = ""
    refusal: str = ""


def study_fractions(build: Build, data: ExpressionData, path: Path) -> Fractions:
    """By the signature matrix in `path`."""
    signature, beta = read_signature(path), data.scale == "beta"
    if not beta and signature.values.max() < LOG_CEILING:
        raise InputError(
            f"{path.name} has no value above {LOG_CEILING}, so it is on a log scale, where cell types "
            "do not add up. Give the signature matrix on a linear scale."
        )
    values = _series_values(build, data, signature.genes)
    try:
        mixtures = deconvolve(signature, signature.genes, values if beta else np.exp2(values))
    except InputError as error:
        build.notice(refusal := f"Cell fractions were not estimated. {error}")
        return Fractions(pl.DataFrame(), [], refusal=refusal)
    if mixtures.genes_used < len(signature.genes) / 2:
        build.notice(
            f"The samples measure only {mixtures.genes_used} of the {len(signature.genes)} genes of "
            f"{path.name}, so the cell fractions are rough."
        )
    fractions = pl.DataFrame(mixtures.fractions, schema=signature.cell_types, orient="row").fill_nan(None)
    fits = sample_columns(data.train).with_columns(correlation=mixtures.correlation, rmse=mixtures.rmse)
    rows = [
        fits.with_columns(cell_type=pl.lit(each.name), fraction=each).fill_nan(None) for each in fractions
    ]
    methods = (
        f"The fractions of {fractions.width} cell types were estimated in each sample alone from "
        f"{mixtures.genes_used:,} genes of {path.name}, by linear nu-SVR (nu of 0.25, 0.5 or 0.75, "
        "whichever fitted best), with negative weights set to zero and the rest scaled to sum to one."
    )
    return Fractions(fractions, rows, methods)


def _series_values(build: Build, data: ExpressionData, genes: list[str]) -> np.ndarray:
    """The series themselves are read, since the study may keep only some genes, or probes."""
    train, level = data.train, data.level if data.scale == "beta" else "genes"
    values = np.empty((len(train), len(genes)))
    for name in np.unique(train.series):
        series = load_series(build.upstream(f"geo/{name}"), genes, level, summed=True)
        row, own = {sample: at for at, sample in enumerate(series.sample_id)}, train.series == name
        values[own] = series.values[[row[each] for each in train.sample_id[own]]]
    return values
