"""The `features` section of an EHR study file, and the design that it forms with `cohort`."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_serializer, field_validator, model_validator

from immunolake.warehouse.cohorts.settings import (
    ANY_CASE,
    ONE_OR_MORE,
    Cohort,
    ConceptId,
    ConceptIds,
    Concepts,
    Days,
)
from immunolake.warehouse.features.genotype_settings import GenotypeFeature
from immunolake.warehouse.features.history_settings import History, RecordDomain, Window
from immunolake.warehouse.features.presets import PRESETS
from immunolake.warehouse.read.settings import Csv
from immunolake.warehouse.settings import Settings

Aggregate = Annotated[Literal["mean", "last", "min", "max", "count", "trend"], ANY_CASE]
Specimen = Annotated[Literal["blood", "urine"], ANY_CASE]
Demographic = Annotated[Literal["race", "ethnicity", "index_year", "index_month"], ANY_CASE]
Comorbidity = Annotated[Literal["charlson", "chads2", "chads2vasc"], ANY_CASE]

FLAG_GROUPS = {"conditions": "condition", "drugs": "drug", "procedures": "procedure"}
"""The groups of yes-or-no features, and the domain of each."""
RESERVED = ("person_id", "index_date", "label", "event", "duration_days", "weight", "entry_days", "died")
"""The cohort's columns, which users join to the features."""


class Labs(Settings):
    """Features from the measurement table."""

    aggregates: Annotated[tuple[Aggregate, ...], ONE_OR_MORE, Field(min_length=1)] = ("mean",)
    """Any of mean, last, min, max, count and trend (the least-squares slope a year)."""
    windows: Annotated[tuple[Window | None, ...], ONE_OR_MORE, Field(min_length=1)] = (None,)
    """Look-back windows, in days that end with the cutoff. Null is all history."""
    concepts: ConceptIds = ()
    """Only these labs and their descendants. The default is every lab."""
    specimens: Annotated[tuple[Specimen, ...], ONE_OR_MORE] = ()
    """Only labs of blood, of urine, or of either."""
    units: dict[ConceptId, str] = Field(default_factory=dict)
    """The unit to convert a lab to, by concept id, such as `{3016723: umol/L}`."""


class Question(Settings):
    """A survey question. A bare list stands for `questions`."""

    questions: Annotated[ConceptIds, Field(min_length=1)]
    """The concept ids of the question's versions."""
    answers: ConceptIds = ()
    """Makes the feature a flag: 1 for any of these answers, and 0 for only others."""
    non_answers: Annotated[tuple[int, ...], ONE_OR_MORE] = ()
    """Numbers that stand for no answer, besides those that are recognised."""

    shorthand = "questions"


class Features(Settings):
    """What is known of a person at the cutoff. Age and sex are always there."""

    gap_days: Days = 0
    """A record counts when its date is at most the index date less this many days: the cutoff."""
    use: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """Feature sets in `features/`, whose definitions are added to these."""
    preset: Annotated[Literal["ohdsi"], ANY_CASE] | None = None
    """`ohdsi` adds the default covariates of OHDSI's FeatureExtraction."""
    demographics: Annotated[tuple[Demographic, ...], ONE_OR_MORE] = ()
    """Adds any of race, ethnicity, index_year and index_month."""
    labs: Labs | None = None
    """Lab results, each in one unit."""
    conditions: Literal["all"] | dict[str, Concepts] = Field(default_factory=dict)
    """A flag for each named set of conditions, or `all` for one for each recorded concept."""
    drugs: Literal["all"] | dict[str, Concepts] = Field(default_factory=dict)
    """The same, for drugs."""
    procedures: Literal["all"] | dict[str, Concepts] = Field(default_factory=dict)
    """The same, for procedures."""
    history: dict[str, History] = Field(default_factory=dict)
    """Flags, counts and recency of any domain's records, in look-back windows. A key starts its columns' names."""
    comorbidity: Annotated[tuple[Comorbidity, ...], ONE_OR_MORE] = ()
    """Any of the indices charlson, chads2 and chads2vasc."""
    surveys: dict[str, Question] = Field(default_factory=dict)
    """The latest answer to each named question."""
    sql: dict[str, str] = Field(default_factory=dict)
    """For each name, one SELECT that gives `entry` and `value` from the OMOP tables as they stood at the cutoff."""
    covariates: str | None = None
    """Your own table: `person_id`, optionally `date`, and a column for each feature."""
    csv: Csv = Csv()
    """How the covariate table is written, where a message says that it is ambiguous."""
    genotypes: Annotated[tuple[GenotypeFeature, ...], ONE_OR_MORE] = ()
    """Genes, tags or intervals of the project's genotypes."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, given: Any) -> Any:
        """Spelled out, so that a model stores what the preset meant. The study's own entries win."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        for key, added in PRESETS.get(str(given.get("preset")).strip().lower(), {}).items():
            own = given.get(key) or type(added)()
            if isinstance(added, dict):
                given[key] = added | own if isinstance(own, dict) else own
            else:
                own = own if isinstance(own, list | tuple) else [own]
                given[key] = (*added, *(each for each in own if each not in added))
        return given

    @field_validator("history", mode="before")
    @classmethod
    def _domains_from_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given or {}
        entries = dict(given)
        for key, entry in given.items():
            domain = str(key).lower().removesuffix("s")
            if domain in get_args(RecordDomain) and isinstance(entry, dict | None):
                entries[key] = {"domain": domain} | (entry or {})
        return entries

    @field_validator("labs", mode="before")
    @classmethod
    def _default_labs(cls, given: Any) -> Any:
        if given is False:
            return None
        return {} if given in (None, True, "all") else given

    @field_serializer("labs", mode="wrap")
    def _no_labs_is_false(self, labs: Labs | None, dump: Any) -> Any:
        return False if labs is None else dump(labs)  # a null would be read back as the default labs

    @field_validator(*FLAG_GROUPS, "surveys", mode="before")
    @classmethod
    def _all_or_named(cls, given: Any) -> Any:
        if isinstance(given, list) and given:
            raise ValueError("name each feature, as in {uveitis: [4028363]}")
        return given.strip().lower() if isinstance(given, str) else given or {}

    @model_validator(mode="after")
    def _unique_names(self) -> Self:
        taken = {*RESERVED, "age", "sex", *self.demographics, *self.comorbidity}
        for group in (*FLAG_GROUPS, "surveys", "sql"):
            for name in self.named(group):
                if not name.strip() or name.casefold() in taken:
                    raise ValueError(f"the name '{name}' under {group} is taken, ignoring case. Rename it.")
                taken.add(name.casefold())
        return self

    def concept_sets(self) -> list[Concepts]:
        """All that the features name."""
        flags = [each for group in FLAG_GROUPS for each in self.named(group).values()]
        return flags + [each.concepts for each in self.history.values() if each.concepts]

    def named(self, group: str) -> dict[str, Any]:
        """The features that the user named in a group."""
        given = getattr(self, group)
        return given if isinstance(given, dict) else {}


class EhrDesign(Settings):
    """The people of an EHR study, and what is known of them."""

    cohort: Cohort
    """Who enters, when, and what counts as the outcome."""
    features: Features = Field(default_factory=Features)
    """What is known of each person before the index date."""
