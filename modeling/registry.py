"""Every model that a study can name, and the keys of a study file that choose among them."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, create_model

from immunolake.modeling.kinds import ModelKind, StudyKind
from immunolake.warehouse.errors import choices
from immunolake.warehouse.settings import Settings

_MODULES = (
    "ehr.methods.xgboost",
    "ehr.methods.coxph",
    "ehr.methods.lasso",
    "signatures.methods.lasso_forest",
    "signatures.methods.boruta_svm",
    "signatures.methods.max_logistic",
)
KINDS: dict[str, ModelKind] = {
    kind.name: kind for kind in (import_module(f"immunolake.modeling.{name}").KIND for name in _MODULES)
}


def model_keys(study: StudyKind, *, default: tuple[str, ...]) -> type[Settings]:
    """A base class with the key `models`, and each model's options under its name."""
    known = [name for name, kind in KINDS.items() if kind.study == study]

    def listed(given: object) -> tuple[str, ...]:
        names = [given] if isinstance(given, str) else given or []
        if not isinstance(names, list | tuple):
            raise ValueError(f"give a list of names, such as [{', '.join(default)}]")
        for name in map(str, names):
            if name.casefold() not in known:
                raise ValueError(f"unknown model '{name}'. {choices(name, known)}")
        return tuple(dict.fromkeys(name.casefold() for name in names))

    any_of = Field(default, description=f"Any of {', '.join(f'`{name}`' for name in known)}.")
    fields: dict[str, Any] = {"models": (Annotated[tuple[str, ...], BeforeValidator(listed)], any_of)}
    for name in known:
        options = KINDS[name].options
        fields[name] = options, Field(default_factory=options, description=f"Options of `{name}`.")
    return create_model("ModelKeys", __base__=Settings, **fields)
