"""Another site's data, read for a model file where there is no project."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection
from pydantic import ValidationError

from immunolake.assets.ehr_sources import Sources
from immunolake.assets.series import series_step
from immunolake.expectations import worker
from immunolake.genomics.series.facts import SeriesFacts
from immunolake.genomics.series.settings import SeriesSource
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.modeling.travel.contents import ModelFile, read_model_file
from immunolake.scoring import FileScale, Location, people_table
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.spec import Spec, to_json
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.settings import Settings
from immunolake.warehouse.sql import literal
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version
from immunolake.warehouse.yaml_file import YamlFile

type Given = Location | Mapping[str, Any]
"""A source's path, or its keys as in project.yaml: as a dictionary, or in a YAML file."""
SERIES = "series"


@contextmanager
def passing_store(notify: Callable[[str], None]) -> Iterator[Store]:
    """One whose paths start at the current folder, and of which nothing is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="immunolake-") as home:
        yield Store(Path(), home=Path(home).resolve(), cache=Path(home) / "cache", notify=notify)


def is_yaml(given: object) -> bool:
    """Whether it names a file of keys."""
    return str(given).lower().endswith((".yaml", ".yml"))


def settings_of[S: Settings](kind: type[S], given: Given, **more: Location | None) -> S:
    """The settings that were given, with those of `more` that are."""
    if isinstance(given, Mapping):
        keys = dict(given)
    elif is_yaml(given):
        keys = YamlFile(Path(given).expanduser()).validate(kind).model_dump(exclude_unset=True, by_alias=True)
    else:
        keys = {"path": str(Path(given).expanduser())}
    try:
        return kind.model_validate(
            keys | {key: str(Path(text).expanduser()) for key, text in more.items() if text}
        )
    except ValidationError as error:
        raise ConfigError(
            "; ".join(f"{' '.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        ) from None


def require_none(file: ModelFile, **options: object) -> None:
    """Refuse the options of the other kind of study."""
    if given := [f"--{name}" for name, value in options.items() if value is not None]:
        kind = "an EHR study" if file.about.kind == "ehr" else "an expression study"
        raise ConfigError(f"The model file is of {kind}, which takes no {' or '.join(given)}.")


def site_spec(spec: Spec, covariates: Location | None) -> Spec:
    """The study's definitions, reading this site's covariates and never the file that they name."""
    wanted = [feature.name for feature in spec.slots("covariates").values()]
    if wanted and not covariates:
        raise ConfigError(f"The model reads {', '.join(wanted)}. Give a table of those as --covariates.")
    if covariates and not wanted:
        raise ConfigError("The model reads no covariates. Leave out --covariates.")
    path = str(Path(covariates).expanduser()) if covariates else None
    return replace(spec, settings=spec.settings.model_copy(update={"covariates": path}))


@contextmanager
def opened_extract(
    store: Store, file: ModelFile, omop: Given, genotypes: Given | None, spec: Spec
) -> Iterator[DuckDBPyConnection]:
    """DuckDB over what the gates passed. Whatever the file's definitions come to, it can reach nothing else."""
    if genotypes and not spec.genotypes:
        raise ConfigError("The model reads no genotypes. Leave out --genotypes.")
    calls = settings_of(GenotypeSource, genotypes) if genotypes else None
    if calls and not calls.regions:
        calls = calls.model_copy(update={"regions": file.about.regions})
    sources = Sources(store.root, settings_of(OmopSource, omop), calls)
    worker.prepare()
    with sources.opened(store, [], store.notify, spec) as db:
        db.execute(f"SET allowed_directories = [{literal(store.home)}]; SET enable_external_access = false")
        yield db


def read_series(store: Store, source: Given, **more: Location | None) -> Version:
    """A series through its step and gate. A GEO accession is downloaded."""
    if re.fullmatch(r"GSE\d+(-GPL\d+)?", str(source), re.IGNORECASE) and not Path(str(source)).exists():
        source = {"accession": str(source).upper()}
    worker.prepare()
    step = series_step(store.root, SERIES, settings_of(SeriesSource, source, **more))
    return run_steps(store, [step], store.notify)[step.key]


def score_file(
    store: Store,
    path: Location,
    source: Given | None = None,
    *,
    omop: Given | None = None,
    genotypes: Given | None = None,
    covariates: Location | None = None,
    people: Location | pl.DataFrame | None = None,
    series: Given | None = None,
    platform: Location | None = None,
    scale: FileScale = None,
    recalibrate: Location | None = None,
    model: str | None = None,
    version: str | None = None,
) -> pl.DataFrame:
    """What `scoring.score` gives, from a model file."""
    file = read_model_file(Path(path).expanduser())
    name = file.name(model)
    chosen, stored = file.models[name], file.about.versions[name]
    if version and not stored.startswith(version):
        raise ConfigError(f"The model file holds only version {stored} of {name}.")
    if not (source := source or omop or series):
        raise ConfigError("Name the extract or the series to score, after the model file.")
    if file.about.kind == "ehr":
        from immunolake.modeling.ehr.scoring import score_extract

        require_none(file, series=series, platform=platform, scale=scale, recalibrate=recalibrate)
        chosen = replace(chosen, stored_spec=to_json(site_spec(chosen.spec, covariates)))
        dated = None if people is None else people_table(store, people)
        return score_extract(
            store, chosen, stored, lambda spec: opened_extract(store, file, source, genotypes, spec), dated
        )
    from immunolake.genomics.expression.data import load_series
    from immunolake.modeling.signatures.scoring import scores_of

    require_none(file, omop=omop, genotypes=genotypes, covariates=covariates, people=people)
    read = read_series(store, source, platform=platform, scale=scale)
    chosen.check_scale(SeriesFacts.of(read).scale, "The series")
    samples = load_series(read, chosen.genes, chosen.level, summed=chosen.sums_rows)
    local = Path(recalibrate).expanduser() if recalibrate else None
    return scores_of(chosen, stored, samples, "The series", store.notify, local)
