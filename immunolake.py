"""Immunolake for notebooks: `Project`, and each learning step as a scikit-learn estimator.

    import immunolake

    project = immunolake.Project("demo")
    project.features("axspa")

A name is imported when it is first used, since the libraries behind them take seconds to load.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Project": "orchestration.api",
    "BlockedError": "warehouse.errors",
    "ConfigError": "warehouse.errors",
    "ImmunolakeError": "warehouse.errors",
    "InputError": "warehouse.errors",
    "ComBat": "genomics.expression.combat",
    "LimmaFilter": "genomics.expression.limma",
    "limma": "genomics.expression.limma",
    "QuantileNormalizer": "genomics.expression.quantile",
    "SiteFilter": "genomics.variants.site_filter",
    "CoxRisk": "modeling.ehr.cox",
    "FeatureFilter": "modeling.ehr.filters",
    "LogisticRisk": "modeling.ehr.logistic",
    "follow_up": "modeling.ehr.survival",
    "BoostedRisk": "modeling.ehr.trees",
    "Boruta": "modeling.signatures.boruta",
    "ForestRFE": "modeling.signatures.elimination",
    "ImportanceCut": "modeling.signatures.elimination",
    "RandomForest": "modeling.signatures.forest",
    "TunedForest": "modeling.signatures.forest",
    "IncrementalSelector": "modeling.signatures.ifs",
    "LassoSelector": "modeling.signatures.lasso",
    "MaxLogistic": "modeling.signatures.max_logistic",
    "MonteCarloSelector": "modeling.signatures.mcfs",
    "SupportVectorClassifier": "modeling.signatures.svm",
    "PortableForest": "modeling.signatures.transfer",
    "WithinSampleScale": "modeling.signatures.transfer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'immunolake' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
