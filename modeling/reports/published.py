"""A study's published tables and facts: all that its report is drawn from."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import duckdb
import polars as pl

from immunolake.genomics.expression.facts import StudyFacts
from immunolake.genomics.interpretation.facts import InterpretationFacts
from immunolake.modeling.tables import PREDICTIONS
from immunolake.warehouse.cohorts.settings import Cohort
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.features.load import load_values
from immunolake.warehouse.features.spec import Spec, SpecFacts
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.sql import identifier, qualified
from immunolake.warehouse.store.version import Version
from immunolake.warehouse.tables import Table


class Published:
    """`db` shows the tables of `versions`, which come upstream first."""

    def __init__(self, db: duckdb.DuckDBPyConnection, study: str, versions: Sequence[Version]) -> None:
        self.db = db
        self.study = study
        self.versions = versions
        self._read: dict[str, pl.DataFrame] = {}

    @cached_property
    def features(self) -> FeatureValues:
        """An EHR study's, in the order of `cohort`. Ask for few columns: each is dense."""
        return load_values(self.db, self.study)

    @cached_property
    def cohort(self) -> pl.DataFrame:
        """An EHR study's entries."""
        return self.query(f"FROM {qualified(f'cohorts.{self.study}')} ORDER BY person_id, index_date")

    @cached_property
    def entry(self) -> list[str]:
        """The columns that name an entry in the results. Those of format 1 have no index_date."""
        return [key for key in ENTRY if key in self.rows(PREDICTIONS).columns]

    @cached_property
    def unit(self) -> str:
        """What the rows of that cohort are: `people`, or `entries` where someone has several."""
        return "people" if self.cohort["person_id"].is_unique().all() else "entries"

    @cached_property
    def spec(self) -> Spec:
        """An EHR study's frozen definition."""
        return SpecFacts.of(self.version("features")).spec

    @property
    def cohort_rules(self) -> Cohort:
        """Its cohort's settings."""
        return self.spec.cohort.rules

    def has(self, table: Table) -> bool:
        """Whether any step wrote the table."""
        return any(table.name in version.tables for version in self.versions)

    def rows(self, table: Table, **equal: Any) -> pl.DataFrame:
        """The study's rows, in the order written, that have the given values. There may be none."""
        if table.name not in self._read:
            nothing = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind, _ in table.columns)
            source = qualified(table.name) if self.has(table) else f"(SELECT {nothing})"
            self._read[table.name] = self.query(f"SELECT * FROM {source} WHERE study = ?", self.study)
        return self._read[table.name].filter(**equal) if equal else self._read[table.name]

    def query(self, statement: str, *parameters: Any) -> pl.DataFrame:
        """For a table too large to read whole."""
        return self.db.sql(statement, params=parameters).pl()

    def version(self, step: str) -> Version:
        """That of the study's step of one kind, such as `cohorts`."""
        return next(version for version in self.versions if version.key == f"{step}/{self.study}")

    @cached_property
    def design(self) -> StudyFacts:
        """An expression study's classes, scale and validations."""
        return StudyFacts.of(self.version("features"))

    @property
    def measured(self) -> str:
        """What one feature of an expression study is."""
        return "site" if self.design.scale == "beta" else self.design.level.removesuffix("s")

    @cached_property
    def interpretation(self) -> InterpretationFacts:
        """What an expression study's analyses recorded."""
        return InterpretationFacts.of(self.version("interpretation"))


def distinct(column: pl.Series) -> list[Any]:
    """Its values but NULL, in the order in which they first come."""
    return column.drop_nulls().unique(maintain_order=True).to_list()
