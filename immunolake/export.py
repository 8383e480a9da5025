"""A study's published features as one wide table, and as files for other tools."""

from pathlib import Path

import duckdb
import polars as pl

from immunolake.outputs import require_free
from immunolake.scoring import is_ehr
from immunolake.warehouse import sql
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.feature_sets.tables import SetFacts
from immunolake.warehouse.output import write_frame
from immunolake.warehouse.store import disk
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version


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


def stored_features(db: duckdb.DuckDBPyConnection, name: str, version: Version, *, ehr: bool) -> pl.DataFrame:
    """A study's features with their labels, or all the snapshots of a feature set."""
    if not is_set(version):
        return labelled_features(db, name, ehr=ehr)
    from immunolake.warehouse.feature_sets.load import load_set

    return load_set(db, name, sum(each.people for each in SetFacts.of(version).snapshots.values()))


def labelled_features(db: duckdb.DuckDBPyConnection, study: str, *, ehr: bool) -> pl.DataFrame:
    """A row for each entry or sample: ids, the cohort's columns or the class, then a column for each feature."""
    if not ehr:
        from immunolake.genomics.expression.export import study_frame

        return study_frame(db, study)
    from immunolake.warehouse.features.load import load_features

    cohort = db.sql(f"FROM {sql.qualified(f'cohorts.{study}')} ORDER BY person_id, index_date").pl()
    return cohort.join(load_features(db, study), ENTRY, maintain_order="left", suffix="_feature")


def export_study(store: Store, study: str, form: str, output: Path | None) -> Path:
    """Write a study as parquet, csv, meds or anndata, and return where."""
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
            if form == "anndata":
                from immunolake.genomics.expression.export import export_anndata

                export_anndata(db, study, draft)
            else:
                write_frame(stored_features(db, study, version, ehr=ehr), form, draft)
    return path
