"""The keys of `project.yaml` and of the study files, composed from the packages' own settings."""

import re
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, field_validator

from immunolake.genomics.expression.settings import ExpressionDesign
from immunolake.genomics.interpretation.settings import Interpretation
from immunolake.genomics.series.settings import SeriesSource
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.modeling.ehr.settings import EhrModels
from immunolake.modeling.signatures.settings import SignatureModels
from immunolake.warehouse import resources
from immunolake.warehouse.errors import choices
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.phenotypes.settings import Phenotype
from immunolake.warehouse.settings import Settings
from immunolake.warehouse.spark.settings import Spark, use_cluster


def valid_name(name: str) -> str:
    """A study's or series' name, which is also that of a table, a folder and an asset."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}", name):
        raise ValueError(f"the name '{name}' may hold only letters, digits, _ and -, and at most 80 of them")
    return name


class Sources(Settings):
    """The files that the project reads."""

    omop: OmopSource | None = None
    """An OMOP extract."""
    genotypes: GenotypeSource | None = None
    """Genotype calls."""
    series: dict[Annotated[str, AfterValidator(valid_name)], SeriesSource] = Field(default_factory=dict)
    """Expression or methylation series, by name."""

    @field_validator("series", mode="before")
    @classmethod
    def _listed_accessions(cls, given: object) -> object:
        return {str(name): {} for name in given} if isinstance(given, list) else given or {}

    @field_validator("series")
    @classmethod
    def _distinct_names(cls, series: dict[str, SeriesSource]) -> dict[str, SeriesSource]:
        taken = {"duplicates"}
        for name in series:
            if name.casefold() in taken:
                raise ValueError(f"the name '{name}' is taken, ignoring case. Choose another")
            taken.add(name.casefold())
        return series


class Resources(Settings):
    """What a run may use, shared equally among the steps that run at once."""

    threads: PositiveInt | None = None
    """The default is every core."""
    memory_gb: PositiveFloat = resources.DEFAULT_MEMORY_MIB / 1024
    """DuckDB spills to disk to stay within it, Spark's heap is set from it, and a larger job is refused."""
    parallel_steps: PositiveInt = 1
    """Above 1, each step runs in a process of its own."""
    spark: Spark | None = None
    """A cluster for cohorts, features and Hail. By default all runs on this machine."""

    def apply(self) -> None:
        """Hold this process and its children to one step's share."""
        use_cluster(self.spark)
        resources.limit(
            threads=max(1, (self.threads or resources.cores()) // self.parallel_steps),
            memory_mib=int(self.memory_gb * 1024 / self.parallel_steps),
        )


class ProjectFile(Settings):
    """`project.yaml`."""

    sources: Sources = Field(default_factory=Sources)
    """Every source is optional."""
    phenotypes: dict[Annotated[str, AfterValidator(valid_name)], Phenotype] = Field(default_factory=dict)
    """Who has what, and when, by name. Studies use one as `{phenotype: name}`."""
    schedule: str | None = None
    """A cron expression. While `immunolake ui` runs, each tick rebuilds what is out of date."""
    timezone: str | None = None
    """The schedule's time zone, such as Europe/Oslo. The default is the machine's."""
    settle_seconds: PositiveInt | None = 30
    """Changed input files start a run once they have been still for this long. null turns that off."""
    fresh_days: dict[str, PositiveFloat] = Field(default_factory=dict)
    """For `omop`, `genotypes` or a series: the days without a new delivery after which Dagster calls it overdue."""
    resources: Resources = Field(default_factory=Resources)
    """Limits on threads and memory."""
    synthetic: bool = False
    """Marks the data as synthetic in every report."""

    @field_validator("phenotypes", mode="before")
    @classmethod
    def _distinct_phenotypes(cls, given: object) -> object:
        if isinstance(given, dict) and len({str(name).casefold() for name in given}) < len(given):
            raise ValueError("two phenotypes have one name, ignoring case. Rename one of them")
        return given or {}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in available_timezones():
            raise ValueError(
                f"unknown time zone '{zone}'. {choices(zone, sorted(available_timezones()), most=3)}"
            )
        return zone


class EhrStudy(EhrModels, EhrDesign):
    """A study file with `kind: ehr`."""

    kind: Literal["ehr"]
    """Predicts an outcome from health records and genotypes."""


class ExpressionStudy(Interpretation, SignatureModels, ExpressionDesign):
    """A study file with `kind: expression`."""

    kind: Literal["expression"]
    """Classifies samples by gene expression or methylation."""


Study = EhrStudy | ExpressionStudy
STUDY_KINDS: dict[str, type[EhrStudy] | type[ExpressionStudy]] = {
    "ehr": EhrStudy,
    "expression": ExpressionStudy,
}
