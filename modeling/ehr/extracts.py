"""A study's definition frozen on the project's extract and genotypes, and applied to any others."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.genomics.variants import features as genetic
from immunolake.genomics.variants.site_quality import site_quality
from immunolake.genomics.variants.tables import SITE_QUALITY
from immunolake.modeling.ehr.settings import Scoring, Validation
from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features import extraction
from immunolake.warehouse.features.demographics import races
from immunolake.warehouse.features.refresh import Refresh
from immunolake.warehouse.features.settings import Features
from immunolake.warehouse.features.spec import Spec, SpecFacts
from immunolake.warehouse.features.staging import stage_features
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.sql import qualified
from immunolake.warehouse.store.build import Build


def freeze_features(build: Build, study: str, settings: Features) -> None:
    """Decide a study's columns, and stage them for its cohort."""
    people = build.db.sql(f"FROM {qualified(f'cohorts.{study}')} ORDER BY person_id, index_date").pl()
    spec = replace(SpecFacts.of(build.upstream(f"cohorts/{study}")).spec, settings=settings)
    resolver = Resolver(build.db, build.root, build.notice)
    spec, inputs = extraction.freeze(resolver, spec, people, Refresh.of(build))
    others = people.select("person_id")
    entries: list[dict[str, Any]] = []
    if settings.genotypes:
        frozen = genetic.freeze_genotypes(build.db, settings.genotypes)
        once = people.group_by("person_id").agg(pl.max("label"))
        build.write(SITE_QUALITY, site_quality(build.db, frozen, study, once))
        spec, entries = replace(spec, genotypes=frozen), genetic.genotype_dictionary(frozen)
        others = genetic.genotype_features(build.db, frozen, people["person_id"])
    for entry in entries:
        if entry["source"] == "genotypes":
            build.add_lineage(f"features.{study}", entry["feature"], "variants.genotypes", "genotype")
    stage_features(build, study, spec, inputs, people, others=others, other_entries=entries)


def with_covariates(spec: Spec, entry: Validation | Scoring, name: str) -> Spec:
    """A frozen study that reads an entry's own covariates. Ids mean nothing across extracts."""
    if not spec.settings.covariates or not (entry.omop or entry.covariates):
        return spec
    if not entry.covariates:
        raise ConfigError(
            f"The study has `features.covariates`, and `{name}` is another extract. Give it `covariates` too."
        )
    return replace(spec, settings=spec.settings.model_copy(update={"covariates": entry.covariates}))


def frozen_features(
    db: DuckDBPyConnection, spec: Spec, people: pl.DataFrame, root: Path, notify: Callable[[str], None]
) -> FeatureValues:
    """A study's features for any people, less the genotypes where `db` has none."""
    sites = spec.genotypes if _has_genotypes(db) else None
    for text in genetic.genotype_notices(db, sites) if sites else ():
        notify(text)
    features = extraction.values_at(db, spec, people, root)
    if sites:
        calls = genetic.genotype_features(db, sites, features.entries["person_id"])
        features = features.beside(FeatureValues.of_frame(calls))
    for text in extraction.date_notices(db) + extraction.unit_notices(db, spec):
        notify(text)
    return features


def with_subgroups(db: DuckDBPyConnection, cohort: pl.DataFrame) -> pl.DataFrame:
    """A cohort with `race`, `ancestry` and `sequenced`."""
    nobody = pl.DataFrame(schema={"person_id": pl.Int64, "ancestry": pl.String})
    samples = (genetic.sequenced_people(db) if _has_genotypes(db) else nobody).with_columns(sequenced=True)
    joined = cohort.join(races(db), "person_id", "left").join(samples, "person_id", "left")
    return joined.with_columns(pl.col("sequenced").fill_null(False))


def _has_genotypes(db: DuckDBPyConnection) -> bool:
    return bool(db.sql("SELECT 1 FROM information_schema.tables WHERE table_schema = 'variants'").fetchall())
