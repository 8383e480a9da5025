"""An EHR study's frozen definitions, less what belongs to the machine or the people that they were made on."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.modeling.travel.risk_models import RareLevels
from immunolake.warehouse.disclosure import is_small
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.load import load_values
from immunolake.warehouse.features.spec import Feature, Spec, to_json

_OWN_TEXTS = ("covariates", "sql")
"""The groups whose categories can be any text. The others' are a vocabulary's names, or alleles."""
_NO_TABLE = [0]
"""Marks that no ancestry table has. The real ones are digests of samples' rows."""


def rare_levels(db: DuckDBPyConnection, study: str, spec: Spec) -> RareLevels:
    """From the study's stored features."""
    names = [each.name for each in spec.features if each.source in _OWN_TEXTS and each.kind == "category"]
    if not names:
        return {}
    values, rare = load_values(db, study), {}
    for feature in (each for each in spec.features if each.name in names):
        held = pl.DataFrame({"person": values.entries["person_id"], "level": values[feature.name]}).unique()
        people = dict(held["level"].drop_nulls().value_counts().rows())
        listed = {*people, *feature.levels.values()}
        rare[feature.name] = {level for level in listed if is_small(people.get(level, 1))}
    return rare


def shareable_spec(spec: Spec, rare: RareLevels) -> dict[str, Any]:
    """As JSON values. Of each path, only the file's name is left."""

    def common(feature: Feature) -> Feature:
        gone = rare.get(feature.name, ())
        return replace(
            feature, levels={key: text for key, text in feature.levels.items() if text not in gone}
        )

    genotypes = spec.genotypes
    if genotypes and genotypes["components"]:
        if "ancestry" not in genotypes:
            raise ConfigError(
                "The study's models were stored by an earlier Immunolake, and can read ancestry only from this "
                "project's own table. Train them again with `immunolake run`, and then export them."
            )
        if "marks" in genotypes["ancestry"]:
            genotypes = genotypes | {"ancestry": genotypes["ancestry"] | {"marks": _NO_TABLE}}
    settings = spec.settings
    named = [each.atlas for each in (*spec.cohort.rules.events().values(), *settings.concept_sets())]
    named += [settings.covariates, *(each.score for each in settings.genotypes)]
    paths = sorted({path for path in named if path}, key=len, reverse=True)
    bare = replace(spec, features=tuple(map(common, spec.features)), genotypes=None)
    return _without_places(to_json(bare), paths) | {"genotypes": genotypes}


def _without_places(value: Any, paths: list[str]) -> Any:
    if isinstance(value, dict):
        own = {"entries": ""} if "lookalikes" in value else {}  # a concept set's table in the project
        return {key: _without_places(item, paths) for key, item in value.items()} | own
    if isinstance(value, list):
        return [_without_places(item, paths) for item in value]
    for path in paths if isinstance(value, str) else ():
        value = value.replace(path, PurePath(path).name)
    return value
