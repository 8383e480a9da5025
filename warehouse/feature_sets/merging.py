"""A study's own features, together with those of the feature sets that it uses."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from immunolake.warehouse.errors import choices
from immunolake.warehouse.feature_sets.settings import FeatureSet
from immunolake.warehouse.features.settings import Features, Labs

_WHICH_LABS = ("concepts", "specimens")
"""Left empty, these mean every lab, so their union would not hold both definitions."""


def with_sets(own: Features, sets: Mapping[str, FeatureSet]) -> Features:
    """Spelled out, so that a model stores the definitions. A ValueError names what cannot be merged."""
    if not own.use:
        return own
    merged = _stated(own)
    for place, name in enumerate(own.use):
        if name not in sets:
            raise ValueError(f"there is no feature set '{name}' in features/. {choices(name, sets)}")
        others = " or ".join(["the study", *own.use[:place]])
        for key, value in _stated(sets[name].features).items():
            try:
                merged[key] = _both(key, value, merged[key]) if key in merged else value
            except KeyError as conflict:
                raise ValueError(
                    f"the feature set {name} has another `{conflict.args[0]}` than {others}."
                    " Make them the same, or remove one."
                ) from None
    try:
        return Features.model_validate(merged)
    except ValidationError as invalid:  # two groups have one name
        raise invalid.errors()[0]["ctx"]["error"] from None


def _stated(features: Features) -> dict[str, Any]:
    """`gap_days: 0` says something, and an empty group does not."""
    given = {key: value for key, value in features if key in features.model_fields_set}
    return {key: value for key, value in given.items() if value or key == "gap_days"}


def _both(place: str, first: Any, second: Any) -> Any:
    """Lists and named entries add up. Anything else must agree, or is a KeyError."""
    match first, second:
        case _ if first == second:
            return first
        case tuple(), tuple() if place.removeprefix("labs.") not in _WHICH_LABS:
            return tuple(dict.fromkeys(first + second))
        case tuple(), tuple() if set(first) == set(second):
            return first
        case Labs(), Labs():
            return Labs(**_both(place, dict(first), dict(second)))
        case dict(), dict():
            shared = {key: _both(f"{place}.{key}", first[key], second[key]) for key in first if key in second}
            return first | second | shared
    raise KeyError(place)
