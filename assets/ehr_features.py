"""The steps from OMOP to an EHR study's cohort and features."""

from pathlib import Path

from immunolake.assets.polygenic_scores import score_steps
from immunolake.expectations.gate import Gate
from immunolake.expectations.suites.features import cohort_suite, feature_suite
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.settings import EhrDesign, Features, Labs
from immunolake.warehouse.spark.sharding import on_cluster
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.inputs import Files
from immunolake.warehouse.store.step import Step


def ehr_feature_steps(
    root: Path, study: str, design: EhrDesign, genotypes: GenotypeSource | None
) -> list[Step]:
    """The cohort, which is published together with the features, and the features."""
    features = design.features
    if features.genotypes and genotypes is None:
        raise ConfigError(f"The study {study} uses genotypes. Add sources.genotypes to project.yaml.")
    entry = _bearing_on_entry(design)
    cohort_files = [events.atlas for events in design.cohort.events().values()]
    feature_files = [each.atlas for each in features.concept_sets()]

    def build_cohort(build: Build) -> None:
        from immunolake.warehouse.features.staging import freeze_cohort

        with on_cluster(build):
            freeze_cohort(build, study, entry)

    def build_features(build: Build) -> None:
        from immunolake.modeling.ehr.extracts import freeze_features

        with on_cluster(build):
            freeze_features(build, study, features)

    scores = score_steps(root, study, genotypes, features.genotypes)
    return [
        *scores,
        Step(
            f"cohorts/{study}",
            f"Who is in the study {study}, from when, and whether the outcome followed",
            build_cohort,
            stage="features",
            study=study,
            table=f"cohorts.{study}",
            kinds=("duckdb",),
            settings=entry,
            inputs=_named(root, f"studies/{study}/cohort", "Concept sets", cohort_files),
            upstream=("omop",),
            gate=Gate([cohort_suite(study)]),
            published_with_child=True,
            has_patient_rows=True,
        ),
        Step(
            f"features/{study}",
            f"What was known of each person of {study} before their index date",
            build_features,
            stage="features",
            study=study,
            table=f"features.{study}",
            kinds=("duckdb", "parquet"),
            settings=features,
            inputs=_named(
                root,
                f"studies/{study}/features",
                "Concept sets and covariates",
                [*feature_files, features.covariates],
            ),
            upstream=(
                "omop",
                f"cohorts/{study}",
                *(["variants/genotypes"] if features.genotypes else []),
                *(step.key for step in scores),
            ),
            gate=Gate([feature_suite(study)]),
            has_patient_rows=True,
        ),
    ]


def _named(root: Path, name: str, description: str, paths: list[str | None]) -> tuple[Files, ...]:
    return (Files(name, description, lambda: [root / path for path in paths if path]),) if any(paths) else ()


def _bearing_on_entry(design: EhrDesign) -> EhrDesign:
    """Only the settings that decide the cohort, so that adding a feature does not rebuild it."""
    features = design.features
    labs = Labs(specimens=features.labs.specimens if features.labs else ())
    uses_gap = design.cohort.require or design.cohort.enrolment
    bearing = Features(gap_days=features.gap_days, labs=labs) if uses_gap else Features()
    return EhrDesign(cohort=design.cohort, features=bearing)
