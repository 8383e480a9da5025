"""Trains a model of an EHR study, and stages the model with its tables."""

from collections.abc import Callable
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.modeling.ehr.ancestry import with_descent
from immunolake.modeling.ehr.assembly import assemble_study
from immunolake.modeling.ehr.extracts import frozen_features, with_covariates, with_subgroups
from immunolake.modeling.ehr.scoring import Opener
from immunolake.modeling.ehr.settings import EhrModels, Validation
from immunolake.modeling.ehr.tables import EHR_TABLES
from immunolake.modeling.kinds import ModelFacts, ModelKind
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.stored import save_model
from immunolake.modeling.tables import PREDICTIONS
from immunolake.warehouse.features.extraction import cohort_of
from immunolake.warehouse.features.spec import Spec, SpecFacts, to_json
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.output import write_frames
from immunolake.warehouse.store.build import Build


def site_rows(
    db: DuckDBPyConnection, spec: Spec, root: Path, notify: Callable[[str], None]
) -> tuple[pl.DataFrame, FeatureValues]:
    """A frozen study's cohort and features in another extract."""
    cohort = with_descent(db, with_subgroups(db, cohort_of(db, spec)))
    return cohort, frozen_features(db, spec, cohort, root, notify)


def stage_validation(build: Build, study: str, name: str, validation: Validation, opened: Opener) -> None:
    """Keep the cohort and the frozen features of another extract, for the models to be tested on."""
    spec = with_covariates(SpecFacts.of(build.upstream(f"features/{study}")).spec, validation, name)
    with opened(spec) as db:
        cohort, values = site_rows(db, spec, build.root, build.notice)
    cohort.write_parquet(build.directory / "cohort.parquet")
    rows = values.long_frames({each.name for each in spec.features if each.zero_when_absent})
    write_frames((part.drop("if_absent") for part in rows), "parquet", build.directory / "features.parquet")


def stage_model(build: Build, study: str, kind: ModelKind, models: EhrModels) -> None:
    """Train a model, and stage it with its tables."""
    features = build.upstream(f"features/{study}")
    given = assemble_study(build.db, features, build.ancestors, models, build.notice, build.progress)
    results = ResultRows(build.write, study=study, trained_by=kind.name, model_version=build.staged.id)
    trained = kind.train(given, getattr(models, kind.name), results)
    results.close(EHR_TABLES)
    save_model(
        build.directory, kind.name, {"parts": trained.state, "spec": to_json(SpecFacts.of(features).spec)}
    )
    trained.facts.add_to(build.staged)
    ModelFacts(seed=models.seed).add_to(build.staged)
    read = (
        "SELECT DISTINCT feature FROM results.signatures SEMI JOIN meta.features USING (feature) ORDER BY 1"
    )
    for (feature,) in build.db.sql(read).fetchall():
        build.add_lineage(PREDICTIONS.name, "score", f"features.{study}", feature)
    build.add_lineage(PREDICTIONS.name, "label", f"cohorts.{study}", kind.outcome)
    query = "SELECT model, evaluation, metric, value FROM results.metrics WHERE metric IN ('auc', ?)"
    for model, evaluation, metric, value in build.db.execute(query, [kind.headline]).fetchall():
        build.metadata[f"{model} {evaluation} {metric}"] = round(value, 2)
