"""What a model file holds, for each kind of study."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from immunolake.modeling.signatures.settings import Score
from immunolake.modeling.travel import archive
from immunolake.warehouse.errors import ConfigError, InputError, choices
from immunolake.warehouse.settings import Settings


class About(Settings):
    """All but the fitted models and an EHR study's frozen definitions."""

    study: str
    kind: Literal["ehr", "expression"]
    synthetic: bool = False
    versions: dict[str, str] = Field(min_length=1)
    """Each model's version at home, the study's first model first."""
    regions: tuple[str, ...] = ()
    """Those in which genotypes are read."""
    labels: dict[str, str] = Field(default_factory=dict)
    """The class that each of some words stood for at home."""
    scores: dict[str, Score] = Field(default_factory=dict)


@dataclass(frozen=True)
class ModelFile:
    """A file that has been read and checked."""

    about: About
    models: dict[str, Any]
    """An `EhrModel` or a `SignatureModel` by name."""
    digest: str
    """The start of the file's SHA-256, by which a report names it."""

    def name(self, model: str | None) -> str:
        """One of its models, by default the first."""
        if model is not None and model not in self.models:
            raise ConfigError(f"The model file has no model '{model}'. {choices(model, self.models)}")
        return model or next(iter(self.models))


def write_model_file(path: Path, about: About, models: Mapping[str, Any], spec: Any = None) -> None:
    """`models` are states that hold no person."""
    archive.write(path, {"about": about.model_dump(mode="json"), "spec": spec, "models": dict(models)})


def read_model_file(path: Path) -> ModelFile:
    """It runs no code from the file, and reads no other."""
    from immunolake.modeling.travel.checks import checked_risk_models, checked_signature

    state = archive.read(path)
    try:
        about = About.model_validate(state["about"])
        states = {name: state["models"][name] for name in about.versions}
        if about.kind == "ehr":
            models: dict[str, Any] = checked_risk_models(states, state["spec"])
        else:
            models = {name: checked_signature(each) for name, each in states.items()}
    except (*archive.MALFORMED, ConfigError, InputError) as error:
        raise archive.damaged(path) from error
    with path.open("rb") as file:
        return ModelFile(about, models, hashlib.file_digest(file, "sha256").hexdigest()[:12])
