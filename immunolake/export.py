"""A study's published features as one table, and as files for other tools."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import polars as pl

from immunolake.orchestration.project_files import apply_memory
from immunolake.outputs import require_free
from immunolake.scoring import is_ehr
from immunolake.warehouse import sql
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.feature_sets.tables import SetFacts
from immunolake.warehouse.output import write_frames
from immunolake.warehouse.store import disk
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version

if TYPE_CHECKING:
    from immunolake.warehouse.features.values import FeatureValues


def find_features(store: Store, study: str) -> Version:
    """The published version of a study's features."""
    built = {
        key.split("/")[1]: version
        for key, version in store.published().items()
        if key.startswith("features/")
    }
    if study not in built:
        raise ConfigError(
            f"No study or feature set '{study}' has features yet; `immunolake run` builds them. {choices(study, built)}"
        )
    return built[study]


def is_set(version: Version) -> bool:
    """Whether features are a feature set's, and not a study's."""
    return bool(SetFacts.of(version).snapshots)


def stored_values(db: duckdb.DuckDBPyConnection, name: str, version: Version) -> FeatureValues:
    """All the snapshots of a feature set, or an EHR study's features with its cohort's columns as `entries`."""
    from immunolake.warehouse.feature_sets.load import load_set
    from immunolake.warehouse.features.load import load_values

    if is_set(version):
        return load_set(db, name)
    cohort = db.sql(f"FROM {sql.qualified(f'cohorts.{name}')} ORDER BY person_id, index_date").pl()
    return replace(load_values(db, name), entries=cohort)


def _parts(
    store: Store, db: duckdb.DuckDBPyConnection, name: str, version: Version
) -> Iterator[pl.DataFrame]:
    """A column for each feature or, where that would be vast, a row for each value."""
    from immunolake.warehouse.features.load import shapes_of

    values = stored_values(db, name, version)
    if not values.is_vast:
        return values.frames()
    store.notify(
        f"{name} has {len(values.names):,} features, so the file has a row for each entry and feature with a "
        "value. Where there is no row, a feature has its `if_absent`: 0, or missing."
    )
    return values.long_frames({shape.name for shape in shapes_of(db, name) if shape.zero_when_absent})


def export_study(store: Store, study: str, form: str, output: Path | None) -> Path:
    """Write a study as parquet, csv, meds or anndata, and return where."""
    apply_memory(store.root)
    version = find_features(store, study)
    ehr = is_ehr(store, version)
    if is_set(version) and form not in ("parquet", "csv"):
        raise ConfigError(f"The feature set {study} cannot be exported to {form}. Choose parquet or csv.")
    if form == ("anndata" if ehr else "meds"):
        raise ConfigError(
            f"{study} cannot be exported to {form}. Choose parquet, csv or {'meds' if ehr else 'anndata'}."
        )
    name = {"meds": f"{study}_meds", "anndata": f"{study}.h5ad"}.get(form, f"{study}.{form}")
    path = output or store.root / "exports" / name
    if form != "meds" and path.is_dir():
        path = path / name
    require_free(store, path)
    with store.connect(version) as db:
        if form == "meds":
            from immunolake.warehouse.features.meds import export_meds

            export_meds(db, study, path)
            return path
        with disk.replacing(path) as draft:
            if ehr:
                write_frames(_parts(store, db, study, version), form, draft)
            else:
                from immunolake.genomics.expression.export import export_anndata, study_frame

                if form == "anndata":
                    export_anndata(db, study, draft)
                else:
                    write_frames([study_frame(db, study)], form, draft)
    return path
