"""The step from OMOP to a feature set's snapshots."""

from dataclasses import dataclass
from pathlib import Path

from immunolake.expectations.gate import Gate
from immunolake.expectations.suites.feature_sets import set_suite
from immunolake.warehouse.cohorts.settings import Concepts
from immunolake.warehouse.feature_sets.settings import Dates, FeatureSet, Members
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.inputs import Files
from immunolake.warehouse.store.step import Step


@dataclass(frozen=True, kw_only=True)
class SetStep(Step):
    """A step whose dates are partitions in Dagster."""

    dates: Dates


def feature_set_step(root: Path, name: str, settings: FeatureSet) -> SetStep:
    """The table features.<name>."""

    def build(build: Build) -> None:
        from immunolake.warehouse.feature_sets.staging import stage_set

        stage_set(build, name, settings)

    features, people = settings.features, settings.people
    paths = [
        root / path
        for path in (*(each.atlas for each in features.concept_sets()), features.covariates)
        if path
    ]
    return SetStep(
        f"features/{name}",
        f"What was known of each person of the feature set {name}, every {settings.dates.every}",
        build,
        stage="features",
        study=name,
        table=f"features.{name}",
        kinds=("duckdb", "parquet"),
        settings=[settings, Concepts(phenotype=people.phenotype) if isinstance(people, Members) else None],
        inputs=(Files(f"feature_sets/{name}", "Concept sets and covariates", lambda: paths),)
        if paths
        else (),
        upstream=("omop",),
        gate=Gate([set_suite(name)]),
        has_patient_rows=True,
        dates=settings.dates,
    )
