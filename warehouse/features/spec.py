"""The frozen definition of a study's features, for the same columns and units on any extract."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from immunolake.warehouse.cohorts.concept_sets import ConceptSet
from immunolake.warehouse.cohorts.selection import Definition
from immunolake.warehouse.features.settings import Features
from immunolake.warehouse.features.units import Substance
from immunolake.warehouse.sql import literal
from immunolake.warehouse.store.facts import Facts

EDITION = 3
"""Of the rules that tell a value from a placeholder, a non-answer or a unit's spelling. A model keeps the
edition that it was trained under, since other rules would change its scores."""
ZERO_WHEN_ABSENT = ("any", "count")
"""With these aggregates no record means 0. With the others it means missing."""


@dataclass(frozen=True)
class FamilyHistory:
    """What else bears on a question of who in the family has had a condition."""

    ticks: tuple[int, ...]
    """The answers to a screen that say that someone has."""
    older: tuple[int, ...]
    """The older survey's questions, each of which asks what one relative has had."""
    relatives: tuple[int, ...]
    """Their answers that name this condition. There are none if that survey did not offer it."""


@dataclass(frozen=True)
class Feature:
    """One column."""

    name: str
    source: str
    kind: Literal["number", "flag", "category"]
    description: str
    concept_id: int | None = None
    aggregate: str | None = None
    unit: str | None = None
    window: int | None = None
    """Days that it looks back from the cutoff; None for all history."""
    records: ConceptSet | None = None
    """What feeds a named flag."""
    levels: dict[int, str] = field(default_factory=dict)
    """The text of each category that is recorded as a concept, or a covariate's spellings in order."""
    screens: tuple[int, ...] = ()
    """The survey questions that lead on to a flag's own. To answer only these is a 0."""
    family: FamilyHistory | None = None
    refusals: tuple[int, ...] = ()
    """The numbers that stand for no answer to a survey question."""
    origin: tuple[str, str | None] | None = None
    """The table and column that it comes from, for lineage."""
    key: str = ""
    """The entry of its group's settings that it comes from, where an entry makes many."""
    below: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For each concept that it rolls up to, the descendants that were recorded in the training extract."""

    @property
    def zero_when_absent(self) -> bool:
        """Whether someone with no record has the value 0."""
        return self.aggregate in ZERO_WHEN_ABSENT


@dataclass(frozen=True)
class LabScale:
    """The unit of a lab's features, and how results are brought to it."""

    unit: str | None
    substance: Substance
    assumed: str | None = None
    """The unit that a result with none is taken to be in."""
    plausible: tuple[float, float] | None = None
    """The range in which such a result must lie."""
    signed: bool = True
    """Whether a result can be below zero."""
    counted: bool = False
    """Whether it counts cells, so that G/L is giga a litre."""


@dataclass(frozen=True)
class Spec:
    """A study's cohort and features. A feature's slot is its place in `features`."""

    cohort: Definition
    settings: Features
    features: tuple[Feature, ...] = ()
    labs: dict[int, LabScale] = field(default_factory=dict)
    genotypes: dict[str, Any] | None = None
    edition: int = 1
    site_concepts: dict[int, str] = field(default_factory=dict)
    """What each of the training site's own concept ids meant there."""

    def slots(self, source: str) -> dict[int, Feature]:
        """The features of one group."""
        return {slot: feature for slot, feature in enumerate(self.features) if feature.source == source}


class SpecFacts(Facts):
    """Of an EHR study's cohort and of its features."""

    spec: Spec


class Summary(NamedTuple):
    """A query in two parts, so that the second can take some places at a time."""

    rows: str
    """Gives very many rows, each with its place."""
    summary: str
    """Reads them as `many`."""


type Procedure = Callable[[str], Iterator[str]]
"""For values that take several statements. Given a query for `asked`, it yields queries to be run at once."""

type Query = str | Summary | Procedure

_JSON = TypeAdapter(Spec)


def to_json(spec: Spec) -> dict[str, Any]:
    """The spec as JSON values."""
    return _JSON.dump_python(spec, mode="json")


def from_json(stored: dict[str, Any]) -> Spec:
    """The inverse of `to_json`."""
    return _JSON.validate_python(stored)


def slug(name: str) -> str:
    """A concept's name as part of a column name."""
    return "_".join(re.findall("[a-z0-9]+", re.sub(r"\[.*?\]", "", name.lower())))[:48].rstrip("_")


def inline(columns: str, rows: Iterable[Sequence[int | str]]) -> str:
    """A query for some constant rows, given `name TYPE, ...`. Lists bind far faster than VALUES."""
    listed = list(rows)
    selected = []
    for place, column in enumerate(columns.split(", ")):
        name, kind = column.split()
        cells = ", ".join(
            literal(str(row[place])) if kind == "VARCHAR" else str(row[place]) for row in listed
        )
        selected.append(f"unnest([{cells}]::{kind}[]) AS {name}")
    return f"(SELECT {', '.join(selected)})"


def levels_sql(features: dict[int, Feature]) -> str:
    """slot, answer and label of the features' concept levels."""
    rows = ((slot, *level) for slot, feature in features.items() for level in feature.levels.items())
    return inline("slot INTEGER, answer BIGINT, label VARCHAR", rows)
