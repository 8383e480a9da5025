"""Fitted estimators as plain values. Only the classes listed here can come back, so loading runs no code."""

from typing import Any

from genomics.expression.combat import ComBat
from genomics.expression.quantile import QuantileNormalizer
from modeling.signatures.estimator import Curve
from modeling.signatures.forest import TunedForest
from modeling.signatures.lasso import LassoPath
from modeling.signatures.max_logistic import MaxLogistic
from modeling.signatures.preparation import Preparation
from modeling.signatures.svm import SupportVectorClassifier
from modeling.signatures.transfer import PortableForest, WithinSampleScale
from modeling.signatures.trees import Trees

_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Preparation,
        WithinSampleScale,
        QuantileNormalizer,
        ComBat,
        PortableForest,
        TunedForest,
        SupportVectorClassifier,
        MaxLogistic,
        Trees,
        LassoPath,
        Curve,
    )
}


def to_state(value: Any) -> Any:
    """An estimator's attributes, nested, with the name of its class."""
    if type(value) not in _CLASSES.values():
        return value
    attributes = value._asdict() if hasattr(value, "_asdict") else vars(value)
    return {"class": type(value).__name__, "attributes": {k: to_state(v) for k, v in attributes.items()}}


def from_state(state: Any) -> Any:
    """What `to_state` was given."""
    if not isinstance(state, dict):
        return state
    kind, attributes = _CLASSES[state["class"]], {k: from_state(v) for k, v in state["attributes"].items()}
    if issubclass(kind, tuple):
        return kind(**attributes)
    restored = kind()
    vars(restored).update(attributes)
    return restored
