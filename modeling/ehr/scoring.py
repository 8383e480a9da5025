"""Scoring new people with a stored EHR model: on request, and in a step that records their drift."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.expectations.suites.models import describe_drift
from immunolake.modeling.ehr import tables
from immunolake.modeling.ehr.extracts import frozen_features, with_covariates
from immunolake.modeling.ehr.model import EhrModel, load
from immunolake.modeling.ehr.settings import Scoring
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.extraction import index_dates
from immunolake.warehouse.features.spec import Spec
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.store import Store

type Opener = Callable[[Spec], AbstractContextManager[DuckDBPyConnection]]
"""Reads the sources that hold some people, as a frozen study needs them."""


def score_extract(
    store: Store, model: EhrModel, version: str, opened: Opener, people: pl.DataFrame | None
) -> pl.DataFrame:
    """A risk for each of `people` (person_id, index_date), or for everyone with the study's index event."""
    with opened(model.spec) as db:
        if people is None:
            people = index_dates(db, model.spec)
            if people.is_empty():
                raise InputError(
                    "Nobody in the extract has the study's index event. List people with --people."
                )
        values = frozen_features(db, model.spec, people, store.root, store.notify)
    if moved := describe_drift(model.drift(values)):
        store.notify(moved)
    return _scores(model, values, version, store.notify)


def stage_scores(build: Build, study: str, name: str, key: str, scoring: Scoring, opened: Opener) -> None:
    """Stage the scores and the drift of an entry under `score`, by the model of the step `key`."""
    version = build.store.version(key, scoring.version) if scoring.version else build.upstream(key)
    model = load(version.directory)
    spec = with_covariates(model.spec, scoring, name)
    with opened(spec) as db:
        people = index_dates(db, spec)
        people = people.filter(pl.col("index_date") >= scoring.since) if scoring.since else people
        values = frozen_features(db, spec, people, build.root, build.notice)
    names = {"study": pl.lit(study), "scoring": pl.lit(name)}
    build.write(tables.SCORES, _scores(model, values, version.id, build.notice).with_columns(**names))
    build.write(tables.DRIFT, [row | {"study": study, "scoring": name} for row in model.drift(values)])
    build.add_lineage(tables.SCORES.name, "score", tables.MODELS.name, "model")
    build.metadata["model version"] = version.id


def _scores(
    model: EhrModel, values: FeatureValues, version: str, notify: Callable[[str], None]
) -> pl.DataFrame:
    scores = model.score(values).with_columns(model_version=pl.lit(version))
    if others := scores.filter(pl.col("model") != model.headline.name)["person_id"].n_unique():
        notify(
            f"{safe_count(others)} people have no genotypes, and were scored by {model.parts['ehr'].name}. "
            "Another extract needs its own genotypes: it is never joined to the project's."
        )
    return scores
