"""Imputed HLA alleles in a score. They share positions and letters, so only their names tell them apart."""

import polars as pl

from immunolake.genomics.variants import hla
from immunolake.genomics.variants.listing import named_regions
from immunolake.genomics.variants.reading import Reading


def with_named_alleles(rows: pl.DataFrame, first: str, second: str) -> pl.DataFrame:
    """Where `id` is a marker's, two columns of letters become its `named_alleles`."""
    marked = rows.with_row_index("place").filter(pl.col("id").str.contains(hla.POSSIBLE_ID))
    letters = marked.select("place", "id", pl.col(first, second).fill_null("."))
    found = [
        (place, *named[1]) for place, id, *pair in letters.rows() if (named := hla.named_alleles(id, pair))
    ]
    if not found:
        return rows
    places, firsts, seconds = zip(*found, strict=True)
    return rows.with_columns(rows[first].scatter(places, firsts), rows[second].scatter(places, seconds))


def marker_names(weights: pl.DataFrame) -> pl.Series:
    """The marker whose presence or absence each row counts, or NULL."""
    absent = pl.col("effect_allele", "other_allele").str.extract(f"^{hla.ABSENT}(.+)")
    return weights.select(pl.coalesce(absent)).to_series()


def at_own_positions(weights: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """`weights` with each marker where the source's reference panel has it."""
    names = marker_names(weights)
    found = named_regions(reading.headers, names.drop_nulls().unique().to_list())
    if not found:
        return weights
    chroms = names.replace_strict({name: at[0].chrom for name, at in found.items()}, default=weights["chrom"])
    positions = names.replace_strict(
        {name: at[0].first for name, at in found.items()}, default=weights["pos"]
    )
    return weights.with_columns(chrom=chroms, pos=positions)
