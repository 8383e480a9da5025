"""The `cohort` section of an EHR study file."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from immunolake.warehouse.settings import Settings


def _as_list(given: Any) -> Any:
    if given is None:
        return ()
    return given if isinstance(given, list | tuple) else (given,)


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


ONE_OR_MORE = BeforeValidator(_as_list)
"""Lets one value stand for a list of one, and nothing for an empty list."""
ANY_CASE = BeforeValidator(_lower)

Days = Annotated[int, Field(ge=0, le=100_000)]
Offset = Annotated[int, Field(ge=-100_000, le=100_000)]
ConceptId = Annotated[int, Field(gt=0, lt=2**63)]
ConceptIds = Annotated[tuple[ConceptId, ...], ONE_OR_MORE]
_Domain = Literal["condition", "drug", "procedure", "measurement", "observation", "device", "visit"]
DomainName = Annotated[_Domain, ANY_CASE]


def _check_order(name: str, ends: tuple[Any, Any]) -> None:
    if None not in ends and ends[0] > ends[1]:
        raise ValueError(f"{name} runs from {ends[0]} back to {ends[1]}. Put the lower end first.")


class Concepts(Settings):
    """A set of concepts. A bare list stands for `concepts`."""

    concepts: ConceptIds = ()
    """Concept ids, matched against a record's standard and source concepts."""
    descendants: bool = True
    """Whether `concepts` and `exclude` include their descendants."""
    exclude: ConceptIds = ()
    """Concept ids to leave out."""
    codes: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """Prefixes of source codes, with or without dots, such as `M45`, `720.0` or `Read:N100`."""
    atlas: str | None = None
    """A JSON file from ATLAS: a concept set expression, or a cohort definition with all of its logic."""
    atlas_set: str | None = None
    """Takes only the concept set of this name from a cohort definition."""
    phenotype: str | None = None
    """In place of the other keys: the entries into one of the project's phenotypes."""

    shorthand = "concepts"

    @field_validator("codes", mode="before")
    @classmethod
    def _code_prefixes(cls, given: Any) -> Any:
        for code in _as_list(given):
            if not re.fullmatch(r"([A-Za-z][\w -]*: ?)?[A-Za-z0-9][A-Za-z0-9.]*[*%]?", str(code).strip()):
                raise ValueError(f"'{code}' is not the start of a code. List each prefix, such as M45.")
        return given

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        self._check_given()
        return self

    def _check_given(self) -> None:
        if not (self.concepts or self.codes or self.atlas or self.phenotype):
            raise ValueError("give at least one of concepts, codes and atlas, or a phenotype")
        if self.phenotype and (self.concepts or self.codes or self.atlas or self.exclude):
            raise ValueError("a phenotype stands alone. Delete concepts, codes, atlas and exclude.")


class Events(Concepts):
    """Records of one clinical domain."""

    domain: DomainName = "condition"
    """The table to look in: condition, drug, procedure, measurement, observation, device or visit."""


class Index(Events):
    """The event that gives the index date."""

    at: Annotated[Literal["start", "end"], ANY_CASE] = "start"
    """With `end`, the index date is the day on which it ends, such as that of discharge."""


class Outcome(Events):
    """The outcome, dated by its first code."""

    domain: Annotated[Literal[_Domain, "death"], ANY_CASE] = "condition"  # type: ignore[assignment]
    """The table to look in, or `death`, which takes no other key."""
    min_count: Annotated[int, Field(ge=1, le=100)] = 1
    """Codes needed to confirm it. The same code twice on one day counts once."""
    min_days_apart: Days = 0
    """Days needed between each of those codes and the next."""

    def _check_given(self) -> None:
        if self.domain != "death":
            super()._check_given()
        elif (
            self.concepts or self.codes or self.atlas or self.phenotype or self.exclude or self.min_count > 1
        ):
            raise ValueError("death takes no other key. For a cause of death, define a phenotype.")


class Exclusion(Events):
    """Records that keep a person out of the cohort."""

    days: tuple[Offset | None, Offset] = (None, 0)
    """When they count, in days from the index date, both ends inclusive. A null start is any time before."""

    @model_validator(mode="after")
    def _in_the_past(self) -> Self:
        _check_order("days", self.days)
        if self.days[1] > 0:
            raise ValueError("an exclusion cannot look past the index date. End days at 0 or below.")
        return self


class Controls(Settings):
    """Keeps every case and a random sample of the others, whose weights restore the population."""

    count: Annotated[int, Field(ge=1)] | None = None
    """How many of the others to keep."""
    per_case: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Or how many to keep for each case."""
    seed: int = 0
    """Decides the sample."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.count is None) == (self.per_case is None):
            raise ValueError("give either count or per_case")
        return self


class Cohort(Settings):
    """Who enters the study, when, and what counts as the outcome."""

    index: Index
    """The event that gives the index date."""
    outcome: Outcome
    """What is predicted."""
    entries: Annotated[Literal["first", "all"], ANY_CASE] = "first"
    """Whether only a person's first index date is a row of the cohort, or each of them."""
    prior_outcome_days: Days | None = None
    """An outcome in this many days ending on the index date excludes. By default, any earlier one does."""
    periods: Annotated[Literal["stated", "derived"], ANY_CASE] = "stated"
    """Whether observation is what `observation_period` states, if it has rows, or is derived from the records."""
    washout_days: Days = 365
    """Observed days required before the index date."""
    risk_days: tuple[Days, Days | None] = (1, 1825)
    """Days after the index date in which an outcome counts, inclusive. A null end is that of observation."""
    min_follow_up_days: Days | None = None
    """Observed days after the index date that a label of 0 needs. The default is the whole risk window."""
    age: tuple[Annotated[int, Field(ge=0)] | None, Annotated[int, Field(ge=0)] | None] = (None, None)
    """The least and greatest age on the index date, in completed years. Either may be null."""
    dates: tuple[date | None, date | None] = (None, None)
    """The first and last index date. Either may be null."""
    exclude: Annotated[dict[str, Exclusion], BeforeValidator(lambda given: given or {})] = Field(
        default_factory=dict
    )
    """Exclusion criteria, by name."""
    require: Annotated[tuple[Annotated[Literal["labs", "surveys"], ANY_CASE], ...], ONE_OR_MORE] = ()
    """Data that a person needs before the gap: a lab result, or a survey record."""
    enrolment: Annotated[Literal["surveys"] | Events | None, ANY_CASE] = None
    """What dates a biobank's enrolment: the first survey record, or the first of some events."""
    index_at: Annotated[Literal["later", "event"], ANY_CASE] = "later"
    """With `enrolment`: the later of the event and enrolment plus the gap, or the event with delayed entry."""
    controls: Controls | None = None
    """Samples the entries that are not cases."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name in ("risk_days", "age", "dates"):
            _check_order(name, getattr(self, name))
        return self

    @model_validator(mode="after")
    def _outcome_follows(self) -> Self:
        if self.recurs and self.prior_outcome_days == 0 and self.risk_days[0] == 0:
            raise ValueError(
                "an outcome on the index date cannot be predicted: it may be the index event itself, and the"
                " features may see it. Start risk_days at 1, or leave such entries out with prior_outcome_days: 1."
            )
        return self

    @property
    def recurs(self) -> bool:
        """Whether someone who has had the outcome can be at risk of it again."""
        return self.prior_outcome_days is not None and self.outcome.domain != "death"

    @property
    def follow_up_days(self) -> int:
        """Observed days after the index date that a label of 0 needs."""
        start, end = self.risk_days
        if self.min_follow_up_days is not None:
            return self.min_follow_up_days
        return start if end is None else end

    def events(self) -> dict[str, Events]:
        """Each set of events, by its place in the study file."""
        named: dict[str, Events] = {"index": self.index}
        if self.outcome.domain != "death":
            named["outcome"] = self.outcome
        if isinstance(self.enrolment, Events):
            named["enrolment"] = self.enrolment
        return named | {f"exclude.{name}": events for name, events in self.exclude.items()}
