"""The tables of a feature set, and what its versions remember."""

from datetime import date

from pydantic import BaseModel

from immunolake.warehouse.cohorts.tables import PERSON
from immunolake.warehouse.features.tables import FEATURE_VALUE
from immunolake.warehouse.store.facts import Facts
from immunolake.warehouse.tables import Column, Table

_KEY = (PERSON, Column("index_date", "DATE", "The snapshot's date"))

WIDE = Table(
    "features.<feature set>",
    "What was known of each person under observation on each date, with a column for each feature",
    _KEY,
)
LONG = Table(
    "features.<large feature set>",
    "The same for a set with over 2,000 features. A flag or count with no row is 0; any other is missing",
    (*_KEY, *FEATURE_VALUE),
)


class Snapshot(BaseModel, defer_build=True):
    """The rows of one date, which are one Parquet file."""

    digest: str
    """Of all that decides its values."""
    people: int
    values: int
    late: int
    """Values that a record after the cutoff fed."""
    infinite: int


class SetFacts(Facts):
    """Of a feature set."""

    snapshots: dict[date, Snapshot] = {}  # noqa: RUF012  # Pydantic copies it
    numeric_labs: tuple[int, ...] = ()
