"""A project's YAML files, read and checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from immunolake.orchestration.schema import STUDY_KINDS, EhrStudy, ProjectFile, Sources, Study, valid_name
from immunolake.warehouse import resources
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.feature_sets.merging import with_sets
from immunolake.warehouse.feature_sets.settings import FeatureSet
from immunolake.warehouse.yaml_file import YamlFile


@dataclass(frozen=True)
class ProjectFiles:
    """`project.yaml`, the studies and the feature sets."""

    root: Path
    settings: ProjectFile
    studies: dict[str, Study]
    sets: dict[str, FeatureSet]

    def study(self, name: str) -> Study:
        """A study, by the name of its file."""
        if name in self.sets:
            raise ConfigError(
                f"{name} is a feature set, and this needs a study. {choices(name, self.studies)}"
            )
        if name not in self.studies:
            raise ConfigError(
                f"There is no study '{name}' in {self.root / 'studies'}. {choices(name, [*self.studies, *self.sets])}"
            )
        return self.studies[name]


def yaml_paths(folder: Path) -> list[Path]:
    """The files of `studies/` or `features/`. Editors' hidden copies are left out."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))


def named_files(folder: Path) -> dict[str, Path]:
    """The same, by name."""
    files: dict[str, Path] = {}
    for path in yaml_paths(folder):
        try:
            valid_name(path.stem)
        except ValueError as error:
            raise ConfigError(f"{path}: {error}. Rename the file.") from None
        if path.stem.casefold() in map(str.casefold, files):
            raise ConfigError(f"{path}: another file has this name, ignoring case. Rename one of them.")
        files[path.stem] = path
    return files


def read_settings(root: Path) -> ProjectFile:
    """Read `project.yaml` alone."""
    return YamlFile(root / "project.yaml").validate(ProjectFile)


def apply_memory(root: Path) -> None:
    """Give work outside a run, such as an export, the memory that `project.yaml` names."""
    given = read_settings(root).resources
    if "memory_gb" in given.model_fields_set:
        resources.limit_memory(int(given.memory_gb * 1024))


def read_project(root: Path) -> ProjectFiles:
    """Read a project folder."""
    settings = read_settings(root)
    study_files, sets = named_files(root / "studies"), {}
    for name, path in named_files(root / "features").items():
        if name.casefold() in map(str.casefold, study_files):
            raise ConfigError(
                f"{path}: a study has this name, and so the table features.{name}. Rename one of them."
            )
        if settings.sources.omop is None:
            raise ConfigError(f"{path}: a feature set needs `sources: {{omop: ...}}` in project.yaml.")
        sets[name] = YamlFile(path).validate(FeatureSet)
    studies = {
        name: _read_study(YamlFile(path), settings.sources, sets) for name, path in study_files.items()
    }
    return ProjectFiles(root, settings, studies, sets)


def _read_study(file: YamlFile, sources: Sources, sets: Mapping[str, FeatureSet]) -> Study:
    kind = file.values["kind"] = str(file.values.get("kind") or "").lower()
    if not kind:
        fields = [each for model in STUDY_KINDS.values() for each in model.model_fields.items()]
        keys = dict.fromkeys(field.alias or key for key, field in fields)
        for key in file.values.keys() - keys:
            raise ConfigError(file.error((key,), f"unknown key '{key}'. {choices(key, keys)}"))
    if kind not in STUDY_KINDS:
        problem = f"'{kind}' is not a kind of study" if kind else "the key 'kind' is required"
        raise ConfigError(file.error(("kind",), f"{problem}. {choices(kind, STUDY_KINDS)}"))
    study: Study = file.validate(STUDY_KINDS[kind])
    if isinstance(study, EhrStudy):
        if sources.omop is None:
            raise ConfigError(file.error((), "an EHR study needs `sources: {omop: ...}` in project.yaml."))
        if study.features.genotypes and sources.genotypes is None:
            problem = "project.yaml has no `sources: {genotypes: ...}`. Add it, or delete this key."
            raise ConfigError(file.error(("features", "genotypes"), problem))
        try:
            return study.model_copy(update={"features": with_sets(study.features, sets)})
        except ValueError as error:
            raise ConfigError(file.error(("features", "use"), str(error))) from None
    for section, uses in (("train", study.train), ("validate", study.validations)):
        for name, use in uses.items():
            if (series := use.series or name) not in sources.series:
                problem = f"project.yaml has no series '{series}'. {choices(series, sources.series)}"
                raise ConfigError(file.error((section, name), problem))
    return study
