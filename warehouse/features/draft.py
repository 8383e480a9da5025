"""What the feature groups see while a study's columns are being decided."""

from dataclasses import dataclass, field

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.features.refresh import Refresh
from immunolake.warehouse.features.settings import Features
from immunolake.warehouse.features.spec import LabScale

MOST_LEVELS = 50
"""Text with more distinct values than this is free text, which may name people, and is no category."""


@dataclass
class Draft:
    """A study whose features are not frozen yet.

    `db` has `indexed` (person_id, cutoff, member): each index date, of which a person may have several, and
    whether it is in the cohort. Only records up to a cutoff may decide anything. What decides a value, such as
    a unit, rests on `deciding.marked`, and not on members alone, because later records decide who is one.
    """

    db: DuckDBPyConnection
    settings: Features
    resolver: Resolver
    spread_days: int = 0
    """How long before its cutoff in `indexed` a member's first snapshot lies, which windows also reach back from."""
    labs: dict[int, LabScale] = field(default_factory=dict)
    inputs: dict[str, pl.DataFrame] = field(default_factory=dict)
    """The small tables that the groups' queries read, by name."""
    refresh: Refresh | None = None
