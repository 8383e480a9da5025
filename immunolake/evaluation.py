"""A user's own estimator, measured as a study's models are."""

from typing import Any

import polars as pl
from sklearn.base import BaseEstimator, is_classifier

from immunolake.export import find_features
from immunolake.modeling.result_rows import Row
from immunolake.modeling.tables import ESTIMATE, EVALUATION
from immunolake.orchestration.project_files import apply_memory, read_project
from immunolake.orchestration.schema import EhrStudy
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version


def evaluate(store: Store, study: str, estimator: Any) -> pl.DataFrame:
    """The columns of results.metrics, from the published features and the study file's folds and seed."""
    if not (isinstance(estimator, BaseEstimator) and is_classifier(estimator)):
        raise ConfigError(
            f"`evaluate` takes a scikit-learn classifier, such as LogisticRegression(), and not {estimator!r:.80}."
        )
    apply_memory(store.root)
    version, settings = find_features(store, study), read_project(store.root).study(study)
    rows = (_ehr if isinstance(settings, EhrStudy) else _expression)(store, version, settings, estimator)
    columns = [column.name for column in (EVALUATION, *ESTIMATE)]
    metrics = pl.DataFrame(rows, infer_schema_length=None).select(columns).fill_nan(None)
    return metrics.select(
        pl.lit(study).alias("study"), pl.lit(type(estimator).__name__).alias("model"), pl.all()
    )


def _ehr(store: Store, features: Version, settings: Any, estimator: Any) -> list[Row]:
    from immunolake.modeling.ehr.assembly import assemble_study
    from immunolake.modeling.ehr.own_estimator import evaluate_own
    from immunolake.modeling.ehr.settings import EhrModels

    models = settings.section(EhrModels)
    read = store.listed(store.state().heads)
    sites = [each for each in read if each.upstream.get(features.key) == features.id]
    with store.connect(features) as db:
        return evaluate_own(assemble_study(db, features, sites, models, store.notify), estimator)


def _expression(store: Store, features: Version, settings: Any, estimator: Any) -> list[Row]:
    from immunolake.genomics.expression.data import load_study
    from immunolake.modeling.signatures.own_estimator import evaluate_own

    store.require_whole([features])
    return evaluate_own(load_study(features), settings.evaluation, estimator)
