"""What each feature means and where it comes from, for meta.features and meta.lineage."""

from collections.abc import Mapping
from typing import Any

from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.feature_tables import FEATURES
from immunolake.warehouse.features import tables
from immunolake.warehouse.features.settings import FLAG_GROUPS
from immunolake.warehouse.features.spec import Feature, Spec
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.tables import Column

_ORIGINS = {
    "age": ("omop.person", "year_of_birth"),
    "sex": ("omop.person", "gender_concept_id"),
    "race": ("omop.person", "race_concept_id"),
    "ethnicity": ("omop.person", "ethnicity_concept_id"),
    "labs": ("omop.measurement", "value_as_number"),
    "surveys": ("omop.observation", "value_source_concept_id"),
    "covariates": (tables.COVARIATES.name, "value"),
    **{group: (DOMAINS[name].table, DOMAINS[name].concept) for group, name in FLAG_GROUPS.items()},
}


def dictionary(spec: Spec) -> list[dict[str, Any]]:
    """The rows of meta.features, but for the study's name."""
    return [
        {"feature": each.name} | {name: getattr(each, name) for name, _, _ in FEATURES.columns[2:]}
        for each in spec.features
    ]


def column_of(entry: Mapping[str, Any]) -> Column:
    """The column of a row of the dictionary."""
    unit = f" ({entry['unit']})" if entry.get("unit") else ""
    return Column(
        entry["feature"], "VARCHAR" if entry["kind"] == "category" else "DOUBLE", entry["description"] + unit
    )


def origin_of(feature: Feature) -> tuple[str, str | None] | None:
    """The table and column that a feature comes from."""
    return feature.origin or _ORIGINS.get(
        feature.name if feature.source == "demographics" else feature.source
    )


def add_origins(build: Build, table: str, spec: Spec) -> None:
    """Record the lineage of a table's features."""
    for feature in spec.features:
        if origin := origin_of(feature):
            build.add_lineage(table, feature.name, *origin)
