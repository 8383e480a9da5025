"""A study's models as one file for other sites, and the models of such a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from immunolake.genomics.expression.tables import STUDY_SAMPLES
from immunolake.genomics.variants.regions import Interval
from immunolake.modeling.travel.contents import About, read_model_file, write_model_file
from immunolake.orchestration.project_files import ProjectFiles, read_project
from immunolake.outputs import require_free
from immunolake.scoring import Location, find_model, is_ehr, model_names
from immunolake.warehouse.store import disk
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version

SUFFIX = ".model"


def load_model(path: Location, model: str | None = None) -> Any:
    """One model of a file that `immunolake export --to model` wrote, by default the first.

    Like those of `Project.model`, it has `score` and `explain`, which take a frame of features.
    """
    file = read_model_file(Path(path).expanduser())
    return file.models[file.name(model)]


def export_models(store: Store, study: str, output: Path | None, names: Sequence[str] = ()) -> Path:
    """Write a study's published models, by default all of them, and return where."""
    versions = {name: find_model(store, study, name) for name in names or model_names(store, study)}
    path = output or store.root / "exports" / f"{study}{SUFFIX}"
    path = path / f"{study}{SUFFIX}" if path.is_dir() else path
    require_free(store, path)
    ehr, project = is_ehr(store, next(iter(versions.values()))), read_project(store.root)
    facts, models, spec = (_risk_models if ehr else _signatures)(store, project, study, versions)
    about = About(
        study=study,
        kind="ehr" if ehr else "expression",
        synthetic=project.settings.synthetic,
        versions={name: version.id for name, version in versions.items()},
        **facts,
    )
    with disk.replacing(path) as draft:
        write_model_file(draft, about, models, spec)
    return path


type _Contents = tuple[dict[str, Any], dict[str, Any], Any]
"""Further fields of `About`, each model's state, and the frozen definitions."""


def _risk_models(store: Store, project: ProjectFiles, study: str, versions: dict[str, Version]) -> _Contents:
    from immunolake.modeling.ehr.model import load
    from immunolake.modeling.travel.definitions import rare_levels, shareable_spec
    from immunolake.modeling.travel.frequencies import shareable_frequencies
    from immunolake.modeling.travel.risk_models import shareable_parts

    models = {name: load(version.directory) for name, version in versions.items()}
    spec, source = next(iter(models.values())).spec, project.settings.sources.genotypes
    regions = source.regions if source and spec.genotypes else ()
    with store.connect(_features(store, study, versions)) as db:
        rare = rare_levels(db, study, spec)
        if spec.genotypes:
            spec = replace(spec, genotypes=shareable_frequencies(db, spec.genotypes))
        if regions and source and source.genes:  # the other site has no such file, so names become intervals
            read = db.sql("SELECT chrom, first_pos, last_pos FROM variants.regions WHERE chrom IS NOT NULL")
            regions = tuple(Interval(*row).text(None) for row in read.fetchall())
    definitions = shareable_spec(spec, rare)
    return (
        {"regions": regions},
        {name: shareable_parts(each, rare) for name, each in models.items()},
        definitions,
    )


def _signatures(store: Store, project: ProjectFiles, study: str, versions: dict[str, Version]) -> _Contents:
    from immunolake.modeling.signatures.model import load
    from immunolake.modeling.travel.signatures import class_words, shareable_signature

    with store.connect(_features(store, study, versions)) as db:
        words = class_words(db.sql(f"FROM {STUDY_SAMPLES.name} WHERE study = ?", params=[study]).pl())
    models = {name: shareable_signature(name, load(version.directory)) for name, version in versions.items()}
    return {"labels": words, "scores": getattr(project.studies.get(study), "scores", {})}, models, None


def _features(store: Store, study: str, versions: dict[str, Version]) -> Version:
    """Those that the models learned from."""
    key = f"features/{study}"
    return store.version(key, next(iter(versions.values())).upstream[key])
