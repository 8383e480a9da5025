"""A study's scores in the `variants` tables, and their weights as a model keeps them."""

import base64
import hashlib
import io
from collections.abc import Sequence
from typing import Any

import duckdb
import polars as pl

from immunolake.genomics.variants.loci import shown_contig
from immunolake.genomics.variants.reading import open_source
from immunolake.genomics.variants.records import UNKNOWN_BASE, ModelSite
from immunolake.genomics.variants.regions import bare_contigs
from immunolake.genomics.variants.scores.matching import placed
from immunolake.genomics.variants.scores.scoring_file import read_scoring_file
from immunolake.genomics.variants.scores.summing import IS_USED, Score, compute_score
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.genomics.variants.tables import SCORE_SITES, SCORES
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.genotype_settings import GenotypeFeature
from immunolake.warehouse.store.build import Build

type Frozen = dict[str, Any]
"""A score's `name`, `digest`, number of `variants`, `build`, and `weights` as Parquet in base 64."""

_FEW_SITES = 100
_DEFINING = ("chrom", "pos", "effect_allele", "other_allele", "weight")


def stage_scores(
    build: Build, study: str, source: GenotypeSource, entries: Sequence[GenotypeFeature]
) -> None:
    """Match each scoring file to the source, and score all its samples."""
    reading = open_source(build.root, source)
    for entry in entries:
        file = read_scoring_file(build.root / (entry.score or ""))
        score = compute_score(reading, placed(file, reading), file.name, build.scratch)
        digest = hashlib.sha256(
            score.sites.filter(IS_USED).select(_DEFINING).write_csv().encode()
        ).hexdigest()[:16]
        labels = {"study": pl.lit(study), "score": pl.lit(entry.score_name), "digest": pl.lit(digest)}
        shown = {
            chrom: shown_contig(chrom, reading.build) for chrom in score.sites["chrom"].drop_nulls().unique()
        }
        build.write(SCORE_SITES, score.sites.with_columns(pl.col("chrom").replace(shown), **labels))
        _write_values(build, score, labels)


def stage_frozen_scores(build: Build, source: GenotypeSource, scores: Sequence[Frozen]) -> None:
    """Score another source's samples with a model's weights."""
    reading = open_source(build.root, source)
    for frozen in scores:
        if frozen["build"] and reading.build and frozen["build"] != reading.build:
            raise InputError(
                f"The model's score is on {frozen['build']}, and these genotypes are on {reading.build}.\n"
                f"Lift the file over to {frozen['build']} first."
            )
        score = compute_score(reading, thawed(frozen), frozen["name"], build.scratch)
        _write_values(build, score, {"score": pl.lit(frozen["name"]), "digest": pl.lit(frozen["digest"])})


def freeze_score(db: duckdb.DuckDBPyConnection, name: str, build: str | None) -> Frozen:
    """The variants that were matched, as the source spells them."""
    sites = db.sql(f"FROM {SCORE_SITES.name} WHERE score = ?", params=[name]).pl().filter(IS_USED)
    bare_contigs(sites).select(*_DEFINING, "ref", "mean_copies").write_parquet(packed := io.BytesIO())
    weights = base64.b64encode(packed.getvalue()).decode()
    return {
        "name": name,
        "digest": sites["digest"][0],
        "variants": len(sites),
        "build": build,
        "weights": weights,
    }


def thawed(frozen: Frozen) -> pl.DataFrame:
    """A frozen score's weights."""
    return pl.read_parquet(io.BytesIO(base64.b64decode(frozen["weights"])))


def some_sites(scores: Sequence[Frozen]) -> list[ModelSite]:
    """A few of each score's sites. Calls there show that a sample is genotyped, even if its file has no other."""
    sites = [
        thawed(frozen).select("chrom", "pos", pl.col("ref").fill_null(UNKNOWN_BASE)) for frozen in scores
    ]
    return [
        ModelSite(*row) for each in sites for row in each.gather_every(len(each) // _FEW_SITES + 1).rows()
    ]


def score_values(db: duckdb.DuckDBPyConnection, frozen: Frozen, samples: pl.DataFrame) -> pl.Series:
    """The score of each of `samples`."""
    query = f"SELECT sample_id, min(value) AS value FROM {SCORES.name} WHERE digest = ? GROUP BY 1"
    is_staged = db.sql(
        "FROM information_schema.tables WHERE table_schema = 'variants' AND table_name = 'scores'"
    )
    if not is_staged.fetchall() or (values := db.sql(query, params=[frozen["digest"]]).pl()).is_empty():
        raise InputError(
            f"The score {frozen['name']} has changed since the model was trained.\n"
            "Train it again with `immunolake run`, or name the genotypes with --genotypes."
        )
    joined = samples.select("sample_id").join(values, on="sample_id", how="left", maintain_order="left")
    return joined["value"].alias(frozen["name"])


def _write_values(build: Build, score: Score, labels: dict[str, pl.Expr]) -> None:
    build.notice(score.summary)
    build.write(SCORES, score.values.with_columns(**labels))
