"""A file in `features/`."""

import re
from calendar import monthrange
from datetime import date, timedelta
from itertools import count, islice, takewhile
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from immunolake.warehouse.cohorts.settings import ANY_CASE
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.settings import Features
from immunolake.warehouse.settings import Settings

MOST_SNAPSHOTS = 5000
_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def _day(given: Any) -> Any:
    """Pydantic would take a number, such as 2020, for seconds since 1970."""
    if isinstance(given, date):
        return given
    found = re.fullmatch(
        r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))([T ][0:.]+Z?)?", str(given).strip()
    )
    try:
        return date(*map(int, filter(None, found.groups()[:5]))) if found else date.fromisoformat("")
    except ValueError:
        raise ValueError(f"{given} is not a date. Write the year, month and day, as in 2020-01-31.") from None


Day = Annotated[date, BeforeValidator(_day), Field(ge=date(1900, 1, 1), lt=date(2999, 1, 1))]


class Dates(Settings):
    """The dates of a feature set's snapshots."""

    every: Annotated[Literal["day", "week", "month", "quarter", "year"], ANY_CASE]
    """One of day, week, month, quarter and year."""
    first: Day = Field(alias="from")
    """The first date. If it is the last day of its month, monthly, quarterly and yearly dates are too."""
    until: Day | None = None
    """No snapshot is later than this. The default is the end of the data."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.until and self.until < self.first:
            raise ValueError(
                f"they run from {self.first} back to {self.until}. Put the earlier date in `from`."
            )
        return self

    def nth(self, number: int) -> date:
        """A date, from 0. A month that is too short for it gives its last day."""
        if self.every in _DAYS:
            return self.first + timedelta(number * _DAYS[self.every])
        year, month = divmod(self.first.year * 12 + self.first.month - 1 + number * _MONTHS[self.every], 12)
        at_end = (self.first + timedelta(1)).day == 1
        return date(year, month + 1, min(31 if at_end else self.first.day, monthrange(year, month + 1)[1]))

    def through(self, last: date) -> list[date]:
        """The dates on or before `last`."""
        days = list(islice(takewhile(lambda day: day <= last, map(self.nth, count())), MOST_SNAPSHOTS + 1))
        if len(days) > MOST_SNAPSHOTS:
            raise ConfigError(
                f"dates: every {self.every} from {self.first} until {last} is over the limit of"
                f" {MOST_SNAPSHOTS:,} snapshots. Take fewer dates."
            )
        return days


class Members(Settings):
    """The people of a feature set."""

    phenotype: str
    """Those who have entered this phenotype, from the day on which that could be known."""


class FeatureSet(Settings):
    """`features/<name>.yaml`."""

    people: Annotated[Literal["everyone"] | Members, ANY_CASE] = "everyone"
    """`everyone`, or `{phenotype: name}`. A snapshot has those of them who are under observation on its date."""
    dates: Dates
    """When the snapshots are taken."""
    features: Features = Field(default_factory=Features)
    """As in an EHR study, but for `genotypes` and `use`."""

    @field_validator("people", mode="before")
    @classmethod
    def _everyone_or_phenotype(cls, given: Any) -> Any:
        if isinstance(given, str) and given.strip().lower() != "everyone":
            raise ValueError(f"write everyone, or {{phenotype: {given}}} for a phenotype of project.yaml.")
        return "everyone" if given is None else given

    @field_validator("features")
    @classmethod
    def _dated_groups(cls, features: Features) -> Features:
        if features.genotypes:
            raise ValueError(
                "a feature set cannot have 'genotypes', which have no date. List them in the study that uses it."
            )
        if features.use:
            raise ValueError("a feature set cannot 'use' another. A study can use several.")
        return features
