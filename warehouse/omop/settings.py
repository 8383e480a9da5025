"""The `omop` entry of a project's sources."""

import re
from typing import Self

from pydantic import Field, model_validator

from immunolake.warehouse.read.settings import Csv
from immunolake.warehouse.settings import Settings


class SourceCohort(Settings):
    """The people whose rows are fetched from a database. A bare string is the table."""

    table: str | None = Field(default=None, min_length=1)
    """A table or view with `person_id` or `subject_id`, such as `results.cohort`."""
    id: int | None = None
    """Only its rows with this `cohort_definition_id`."""
    query: str | None = Field(default=None, min_length=1)
    """One SELECT in the database's own SQL, in place of `table`."""

    shorthand = "table"

    @model_validator(mode="after")
    def _names_people(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if re.match(r"(?i)\s*(select|with)\s", self.table or ""):
            raise ValueError("write a query as `cohort: {query: SELECT ...}`")
        return self


class OmopSource(Settings):
    """An OMOP CDM 5.3 or 5.4 extract, in files or in a database. A bare string is its path."""

    path: str | None = Field(default=None, min_length=1)
    """A folder or zip of CSV, TSV or Parquet tables, or a DuckDB file."""
    database: str | None = None
    """In place of `path`, the name of an environment variable that holds a database's address."""
    schema_: str | None = Field(default=None, alias="schema", min_length=1)
    """The database's schema that holds the tables."""
    vocabulary_schema: str | None = Field(default=None, min_length=1)
    """The one that holds the vocabulary, if that is another."""
    cohort: SourceCohort | None = None
    """Fetch only these people from the database."""
    vocabulary: str | None = None
    """An Athena download kept elsewhere, as a folder or zip. Its tables replace the extract's vocabulary."""
    max_row_fall: float = Field(default=0.2, ge=0, le=1)
    """The share of its published rows that a table may lose before the gate blocks. 1 allows any fall."""
    csv: Csv = Csv()
    """How the extract's text files are written, where a message says that they are ambiguous."""

    shorthand = "path"

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if re.match(r"(jdbc:)?(postgres|bigquery)[\w+]*://", self.path or "") or (
            self.database is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.database)
        ):
            raise ValueError(
                "put the address in an environment variable, and give that variable's bare name,"
                " as in `{database: CDM_URL, schema: cdm}`"
            )
        if (self.path is None) == (self.database is None):
            raise ValueError("give either `path` or `database`")
        if self.database and not self.schema_:
            raise ValueError("`database` needs `schema`, which holds the tables")
        if self.path and (self.schema_ or self.vocabulary_schema or self.cohort):
            raise ValueError("`schema`, `vocabulary_schema` and `cohort` need `database`")
        if self.vocabulary and self.vocabulary_schema:
            raise ValueError("give either `vocabulary` or `vocabulary_schema`")
        return self

    def cohort_table(self) -> tuple[str, str]:
        """The schema and name of the cohort's table."""
        schema, _, name = ((self.cohort and self.cohort.table) or "").rpartition(".")
        return schema or self.schema_ or "", name
