"""Stored models: JSON and plain arrays, and only listed classes, so that loading runs no code from the file."""

import json
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from immunolake.modeling.registry import KINDS
from immunolake.warehouse.errors import InputError

FORMAT = 1
STATE = "model.json"
ARRAYS = "model.npz"
SHARED_CLASSES = {
    "Preparation": "immunolake.modeling.signatures.preparation:Preparation",
    "References": "immunolake.modeling.signatures.references:References",
    "ClassAxis": "immunolake.modeling.signatures.cohorts:ClassAxis",
    "WithinSampleScale": "immunolake.modeling.estimators.forest.portable:WithinSampleScale",
    "QuantileNormalizer": "immunolake.genomics.expression.normalisation.quantile:QuantileNormalizer",
    "ComBat": "immunolake.genomics.expression.normalisation.combat:ComBat",
    "Curve": "immunolake.modeling.estimators.base:Curve",
    "Calibration": "immunolake.modeling.estimators.risk.classifier:Calibration",
    "Term": "immunolake.modeling.estimators.risk.terms:Term",
    "HorizonRisk": "immunolake.modeling.travel.horizon_risk:HorizonRisk",
    "Feature": "immunolake.modeling.estimators.risk.codebook:Feature",
}
"""Each stored name, and where its class is now. The names, and those of the attributes, are the format."""
CLASSES = SHARED_CLASSES | {name: path for kind in KINDS.values() for name, path in kind.classes.items()}


def save_model(directory: Path, kind: str, state: Mapping[str, Any]) -> None:
    """Store a model's state, which may hold what `packed` takes."""
    text, arrays = packed({"format": FORMAT, "kind": kind, "state": state})
    directory.mkdir(parents=True, exist_ok=True)
    np.savez(directory / ARRAYS, allow_pickle=False, **arrays)
    (directory / STATE).write_text(text, encoding="utf-8")


def packed(state: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Nested JSON values, NumPy arrays, bytes and CLASSES, as JSON and arrays. Plain tuples come back as lists."""
    arrays: dict[str, Any] = {}
    names = {resolve_name(path): name for name, path in CLASSES.items() if path.split(":")[0] in sys.modules}

    def plain(value: Any) -> Any:
        if type(value) in names:
            attributes = value._asdict() if hasattr(value, "_asdict") else vars(value)
            return {"class": names[type(value)], "attributes": plain(attributes)}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = f"a{len(arrays)}"
        if isinstance(value, bytes | bytearray):
            arrays[name] = np.frombuffer(value, np.uint8)
            return {"$bytes": name}
        if isinstance(value, np.ndarray):
            is_text = value.dtype == object and all(isinstance(item, str) for item in value.flat)
            arrays[name] = value.astype(str) if is_text else value
            return {"$array": name}
        raise TypeError(f"A model cannot store a {type(value).__name__}")

    return json.dumps(plain(state), default=set_aside), arrays


def load_state(directory: Path) -> tuple[str, dict[str, Any]]:
    """The kind and the state that `save_model` was given."""
    try:
        stored = json.loads((directory / STATE).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(
                f"{directory / STATE} is a model in format {stored['format']}, and this Immunolake reads "
                f"formats up to {FORMAT}. Upgrade Immunolake."
            )
        with (directory / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return stored["kind"], restored(stored["state"], arrays)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{directory} holds no readable model ({error}). Restore it from a backup, or train it again."
        ) from error


def restored(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `packed`, from its parsed JSON."""
    if isinstance(value, list):
        return [restored(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$array"}:
        return arrays[value["$array"]]
    if value.keys() == {"$bytes"}:
        return arrays[value["$bytes"]].tobytes()
    if value.keys() == {"class", "attributes"}:
        kind, attributes = resolve_name(CLASSES[value["class"]]), restored(value["attributes"], arrays)
        if issubclass(kind, tuple):
            return kind(**attributes)
        instance = kind()
        vars(instance).update(attributes)
        return instance
    return {key: restored(item, arrays) for key, item in value.items()}
