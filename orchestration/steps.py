"""The steps that a project's files describe."""

from collections.abc import Sequence
from pathlib import Path

from immunolake.assets.associations import association_step
from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.ehr_models import ehr_model_steps
from immunolake.assets.ehr_scoring import ehr_scoring_steps
from immunolake.assets.expression_features import expression_feature_step
from immunolake.assets.expression_models import expression_model_steps
from immunolake.assets.feature_sets import feature_set_step
from immunolake.assets.genotypes import genotype_step
from immunolake.assets.interpretation import interpretation_step
from immunolake.assets.omop import omop_step
from immunolake.assets.phenotypes import with_phenotypes
from immunolake.assets.reports import report_step
from immunolake.assets.results import results_step
from immunolake.assets.series import duplicates_step, series_step
from immunolake.genomics.expression.settings import ExpressionDesign
from immunolake.genomics.interpretation.settings import Interpretation
from immunolake.modeling.ehr.settings import EhrModels
from immunolake.modeling.signatures.settings import SignatureModels
from immunolake.orchestration.project_files import ProjectFiles
from immunolake.orchestration.schema import EhrStudy, ExpressionStudy, Sources
from immunolake.orchestration.user_expectations import require_known_tables, with_expectations
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.store import Store

STAGES = {"sources": ("sources",), "features": ("sources", "features")}
"""The stages that `run --until` reaches."""


def project_plan(project: ProjectFiles, store: Store) -> Plan:
    """Every step of a project."""
    steps = source_steps(project.root, project.settings.sources)
    steps += [feature_set_step(project.root, name, each) for name, each in project.sets.items()]
    for name, study in project.studies.items():
        if isinstance(study, EhrStudy):
            steps += _ehr_steps(project, name, study)
        else:
            steps += _expression_steps(project, name, study)
    steps = with_phenotypes(project.root, project.settings.phenotypes, steps)
    require_known_tables(project.root, steps)
    return Plan(store, with_expectations(project.root, steps))


def select(plan: Plan, studies: Sequence[str], until: str | None) -> list[str]:
    """The steps that some studies need, or all of them, up to a stage."""
    keys = list(plan.steps)
    if studies:
        keys = plan.above(key for key, step in plan.steps.items() if step.study in studies)
    return [key for key in keys if until is None or plan.steps[key].stage in STAGES[until]]


def source_steps(root: Path, sources: Sources) -> list[Step]:
    """The steps that read the sources."""
    steps = [series_step(root, name, source) for name, source in sources.series.items()]
    if sources.series:
        steps.append(duplicates_step(list(sources.series)))
    if sources.omop:
        steps.append(omop_step(root, sources.omop))
    if sources.genotypes:
        steps.append(genotype_step(root, sources.genotypes))
    return steps


def _published(project: ProjectFiles, name: str, held: list[Step]) -> list[Step]:
    kind = project.studies[name].kind
    results = results_step(name, held, ["omop"] if kind == "ehr" else [])
    return [*held, results, report_step(name, kind, project.settings.synthetic)]


def _ehr_steps(project: ProjectFiles, name: str, study: EhrStudy) -> list[Step]:
    root, design, models = project.root, study.section(EhrDesign), study.section(EhrModels)
    genotypes = project.settings.sources.genotypes if study.features.genotypes else None
    steps = list(ehr_feature_steps(root, name, design, genotypes))
    held = ehr_model_steps(root, name, models, genotypes)
    if genotypes and models.associations:
        held.append(association_step(name, models.associations, with_models=bool(models.models)))
    if models.models:
        held = _published(project, name, held) + ehr_scoring_steps(root, name, models, genotypes)
    return steps + held


def _expression_steps(project: ProjectFiles, name: str, study: ExpressionStudy) -> list[Step]:
    root, design = project.root, study.section(ExpressionDesign)
    steps = [expression_feature_step(root, name, design)]
    if held := expression_model_steps(name, design, study.section(SignatureModels)):
        keys = [step.key for step in held if step.key.startswith("models/")]
        held = [*held, interpretation_step(root, name, design, study.section(Interpretation), keys)]
        steps += _published(project, name, held)
    return steps
