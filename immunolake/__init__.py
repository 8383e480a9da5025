"""Immunolake for notebooks: `Project`, and each learning step as a scikit-learn estimator.

    import immunolake

    project = immunolake.Project("demo")
    project.features("axspa")

A name is imported when it is first used, since the libraries behind them take seconds to load.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Project": "immunolake.project",
    "load_model": "immunolake.model_files",
    "validate": "immunolake.validation",
    "definitions": "immunolake.orchestration.definitions",
    "Warehouse": "immunolake.assets.warehouse_resource",
    "BlockedError": "immunolake.warehouse.errors",
    "ConfigError": "immunolake.warehouse.errors",
    "ImmunolakeError": "immunolake.warehouse.errors",
    "InputError": "immunolake.warehouse.errors",
    "ComBat": "immunolake.genomics.expression.normalisation.combat",
    "LimmaFilter": "immunolake.genomics.expression.limma",
    "limma": "immunolake.genomics.expression.limma",
    "QuantileNormalizer": "immunolake.genomics.expression.normalisation.quantile",
    "SiteFilter": "immunolake.genomics.variants.site_filter",
    "CoxRisk": "immunolake.modeling.estimators.risk.cox",
    "FeatureFilter": "immunolake.modeling.estimators.risk.filters",
    "LassoRisk": "immunolake.modeling.estimators.risk.lasso",
    "LogisticRisk": "immunolake.modeling.estimators.risk.logistic",
    "follow_up": "immunolake.modeling.validation.survival",
    "BoostedRisk": "immunolake.modeling.estimators.risk.boosted",
    "Boruta": "immunolake.modeling.estimators.boruta",
    "ForestRFE": "immunolake.modeling.estimators.forest.elimination",
    "ImportanceCut": "immunolake.modeling.estimators.forest.elimination",
    "RandomForest": "immunolake.modeling.estimators.forest.random_forest",
    "TunedForest": "immunolake.modeling.estimators.forest.random_forest",
    "IncrementalSelector": "immunolake.modeling.estimators.svm.incremental",
    "LassoSelector": "immunolake.modeling.estimators.lasso.selector",
    "MaxLogistic": "immunolake.modeling.estimators.max_logistic.classifier",
    "MonteCarloSelector": "immunolake.modeling.estimators.mcfs",
    "SupportVectorClassifier": "immunolake.modeling.estimators.svm.classifier",
    "PortableForest": "immunolake.modeling.estimators.forest.portable",
    "WithinSampleScale": "immunolake.modeling.estimators.forest.portable",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'immunolake' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
