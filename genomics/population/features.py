"""Ancestry components as features: frozen with a model, and given to any people in the same terms."""

import base64
import io
from typing import Any

import duckdb
import numpy as np
import polars as pl

from immunolake.genomics.population import tables
from immunolake.genomics.population.stored import stored_rows
from immunolake.genomics.variants.blocks import allele_blocks
from immunolake.genomics.variants.regions import bare_contigs
from immunolake.warehouse.errors import ConfigError

type Spec = dict[str, Any]
"""A study's frozen genotypes. `components` counts them, and `ancestry` has their `typical` values, with the
`marks` of the user's table or else the `loadings`. Format 1 has the count alone."""

MOST_UNASKED = 20
_FEWEST_SHARED_MARKS = 3


def freeze_components(db: duckdb.DuckDBPyConnection, *, asked: bool) -> Spec:
    """The keys `components` and `ancestry`. A study that `asked` for them must have some, and gets all."""
    values = _listed_components(db)
    origin: dict[str, Any] = {"marks": stored_rows(db, tables.TABLE_MARKS)["mark"].to_list()}
    if len(loadings := stored_rows(db, tables.LOADINGS)):
        loadings.write_parquet(packed := io.BytesIO())
        values, origin = (
            stored_rows(db, tables.COMPONENTS),
            {"loadings": base64.b64encode(packed.getvalue()).decode()},
        )
    _require(count := _count(values), int(asked))
    count = count if asked else min(count, MOST_UNASKED)
    typical = [values["components"].list.get(place).median() for place in range(count)]
    return {"components": count} | ({"ancestry": origin | {"typical": typical}} if count else {})


def component_features(db: duckdb.DuckDBPyConnection, spec: Spec, samples: pl.DataFrame) -> list[pl.Series]:
    """`ancestry_pc1`... for the rows of `samples_of`. A sample that cannot be placed is of typical ancestry."""
    if not (count := spec["components"]):
        return []
    if not (frozen := spec.get("ancestry")):
        _require(_count(_listed_components(db)), count)
        values = _listed(samples, count)
    else:
        values = np.full((len(samples), count), np.nan)
        if len(loadings := frozen_loadings(spec)):
            values = _projected(db, loadings, samples)
        elif _is_same_table(db, frozen["marks"]):
            values = _listed(samples, count)
        unplaced = np.isnan(values) & samples["sample_index"].is_not_null().to_numpy()[:, None]
        values = np.where(unplaced, np.array(frozen["typical"], float), values)
    return [pl.Series(f"ancestry_pc{n}", column, nan_to_null=True) for n, column in enumerate(values.T, 1)]


def component_notices(db: duckdb.DuckDBPyConnection, spec: Spec) -> list[str]:
    """Why a file that is being scored has no components of its own."""
    from immunolake.genomics.population.components import FEWEST_CALLS

    if not (frozen := spec.get("ancestry")):
        return []
    instead = "scored as of the training samples' median ancestry."
    if len(loadings := frozen_loadings(spec)):
        samples = db.sql("SELECT sample_index FROM variants.samples WHERE call_rate > 0").pl()
        if (unplaced := np.isnan(_projected(db, loadings, samples)).any(axis=1)).any():
            who, they = (
                ("No sample has", "Everyone is") if unplaced.all() else ("Some samples lack", "They are")
            )
            return [
                f"{who} calls, with the reference calls that a VCF of variants alone omits, at {FEWEST_CALLS:,} of "
                f"the model's {len(loadings):,} ancestry sites. {they} {instead}"
            ]
    elif not _is_same_table(db, frozen["marks"]):
        return [
            "The model's ancestry components come from a table that these genotypes do not have, and another "
            f"table's would mean something else. Everyone is {instead}"
        ]
    return []


def frozen_loadings(spec: Spec) -> pl.DataFrame:
    """A model's rows of variants.loadings. There are none where its components are a table's."""
    if packed := spec.get("ancestry", {}).get("loadings"):
        return pl.read_parquet(base64.b64decode(packed))
    return pl.DataFrame(schema=[column.name for column in tables.LOADINGS.columns])


def _listed_components(db: duckdb.DuckDBPyConnection) -> pl.DataFrame:
    return db.sql("SELECT components FROM variants.samples WHERE components IS NOT NULL").pl()


def _count(samples: pl.DataFrame) -> int:
    return max(samples["components"].list.len(), default=0)


def _require(count: int, least: int) -> None:
    if count < least:
        raise ConfigError(
            f"The study uses ancestry components up to PC{least}, and the genotype source has {count}.\n"
            "Name a table with columns PC1, PC2... under sources.genotypes.ancestry in project.yaml."
        )


def _projected(db: duckdb.DuckDBPyConnection, loadings: pl.DataFrame, samples: pl.DataFrame) -> np.ndarray:
    from immunolake.genomics.population.components import project

    # PLINK may have had the alleles the other way round from this file.
    query = "SELECT DISTINCT chrom, pos, ref AS allele, -1 AS sign FROM variants.packed_calls"
    stored = bare_contigs(db.sql(query).pl())
    sites = loadings.join(stored, ["chrom", "pos", "allele"], "left", maintain_order="left")
    sign, is_swapped = sites["sign"].fill_null(1).to_numpy(), pl.col("sign").is_not_null()
    sites = sites.with_columns(
        allele=pl.when(is_swapped).then("other").otherwise("allele"),
        other=pl.when(is_swapped).then("allele").otherwise("other"),
    )
    frequency = (sign < 0) + sign * sites["frequency"].to_numpy().astype(float)
    weights = sign[:, None] * np.array(sites["loadings"].to_list())
    return project(allele_blocks(db, sites, samples), frequency, weights, len(samples))


def _listed(samples: pl.DataFrame, count: int) -> np.ndarray:
    columns = [samples["components"].list.get(place, null_on_oob=True) for place in range(count)]
    return np.column_stack([column.to_numpy() for column in columns])


def _is_same_table(db: duckdb.DuckDBPyConnection, frozen: list[int]) -> bool:
    """A table that has gained or lost rows is the same one. One that was computed again is not."""
    marks = stored_rows(db, tables.TABLE_MARKS)["mark"].to_list()
    if not (marks and frozen):
        return marks == frozen
    reach = min(max(marks), max(frozen))
    fewer = min(sum(mark <= reach for mark in each) for each in (marks, frozen))
    return len(set(marks) & set(frozen)) >= max(fewer / 2, min(_FEWEST_SHARED_MARKS, len(marks), len(frozen)))
