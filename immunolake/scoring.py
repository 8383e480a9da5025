"""Finding a study's stored model, and scoring new people or samples with it."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import polars as pl

from immunolake.assets.ehr_sources import OMOP, Sources, same_ancestry, same_regions
from immunolake.assets.series import series_step
from immunolake.expectations import worker
from immunolake.genomics.series.settings import Scale, SeriesSource
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.orchestration.project_files import apply_memory, read_settings
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version

Location = str | os.PathLike[str]
type FileScale = Scale | Literal["ct"] | None
NEW_SERIES = "(new)"
"""No project may name a series so, and so a scored file never gets a training batch's correction."""


def find_model(store: Store, study: str, model: str | None = None, version: str | None = None) -> Version:
    """A stored model: by default the study's first, as it is published."""
    found = _named_model(store, study, model, version)
    store.require_whole([found])
    return found


def _named_model(store: Store, study: str, model: str | None, version: str | None) -> Version:
    if version:
        stored = store.stored(f"models/{study}/{model or '*'}")
        matches = [candidate for candidate in stored if candidate.id.startswith(version)]
        if len(matches) != 1:
            raise ConfigError(
                f"{study} has no single model version '{version}'. See `immunolake history {study}`."
            )
        return matches[0]
    names = model_names(store, study)
    if model is not None and model not in names:
        raise ConfigError(f"{study} has no model '{model}'. {choices(model, names)}")
    return store.published()[f"models/{study}/{model or names[0]}"]


def model_names(store: Store, study: str) -> list[str]:
    """A study's published models, in the order of its file."""
    published = store.published()
    trained = [key.split("/")[1] for key in published if key.startswith("results/")]
    if study not in trained:
        raise ConfigError(
            f"No study '{study}' has a trained model; `immunolake run` trains them. {choices(study, trained)}"
        )
    store.require_whole([published[f"results/{study}"]])
    return [key.split("/")[2] for key in published[f"results/{study}"].upstream if key.startswith("models/")]


def is_ehr(store: Store, version: Version) -> bool:
    """Whether a study's version derives from health records."""
    return any(above.key == "omop" for above in store.ancestors(version))


def _located(store: Store, path: Location) -> str:
    """A path as the user typed it: from the current folder if it is there, and else from the project's."""
    typed = Path(path).expanduser()
    there = typed.exists() or (not typed.is_absolute() and any(Path().glob(str(typed))))
    return str(typed.absolute() if there else store.root / typed)


def score(
    store: Store,
    study: str,
    source: Location | None = None,
    *,
    omop: Location | None = None,
    genotypes: Location | None = None,
    people: Location | pl.DataFrame | None = None,
    series: Location | None = None,
    platform: Location | None = None,
    scale: FileScale = None,
    recalibrate: Location | Mapping[str, str] | None = None,
    model: str | None = None,
    version: str | None = None,
) -> pl.DataFrame:
    """One row for each person or sample. `source` stands for `omop` or `series`, whichever the study takes."""
    apply_memory(store.root)
    stored = find_model(store, study, model, version)
    if is_ehr(store, stored):
        if series or platform or scale or recalibrate:
            raise ConfigError(f"{study} is an EHR study. It takes --omop, --genotypes and --people.")
        if (omop := omop or source) or genotypes:
            worker.prepare()
        theirs = GenotypeSource(path=_located(store, genotypes)) if genotypes else None
        extract = OmopSource(path=_located(store, omop)) if omop else None
        own = read_settings(store.root).sources
        at_home = own.omop and own.omop.path and (store.root / own.omop.path).resolve()
        own_people = not omop or Path(_located(store, omop)).resolve() == at_home
        theirs = same_ancestry(store.root, theirs, own.genotypes, own_people=own_people)
        return score_people(
            store,
            stored,
            omop=extract,
            genotypes=same_regions(theirs, own.genotypes),
            people=None if people is None else people_table(store, people),
        )
    if omop or genotypes or people is not None or not (series := series or source):
        raise ConfigError(
            f"{study} is an expression study. Name a series or a file to score, as --series FILE."
        )
    local = Path(_located(store, recalibrate)) if isinstance(recalibrate, str | os.PathLike) else recalibrate
    return score_samples(store, stored, _series_source(store, str(series), platform, scale), local)


def score_people(
    store: Store,
    model: Version,
    *,
    omop: OmopSource | None = None,
    genotypes: GenotypeSource | None = None,
    people: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Risks from an EHR model. A source that is not given is the project's."""
    from immunolake.modeling.ehr.model import load
    from immunolake.modeling.ehr.scoring import score_extract

    published = store.published()
    if omop is None and OMOP not in published:
        raise ConfigError("The project has no published OMOP source. Name an extract with --omop.")
    opened = partial(Sources(store.root, omop, genotypes).opened, store, published.values(), store.notify)
    loaded = load(model.directory)
    if omop and (covariates := loaded.spec.settings.covariates):
        store.notify(
            f"Covariates are joined by person_id from {covariates}, which must be of this extract's people."
        )
    return score_extract(store, loaded, model.id, opened, people)


def people_table(store: Store, people: Location | pl.DataFrame) -> pl.DataFrame:
    """`person_id` and `index_date`, from a file or a data frame."""
    from immunolake.warehouse.features.people_file import read_people

    return read_people(Path(_located(store, people)) if isinstance(people, str | os.PathLike) else people)


def _series_source(
    store: Store, series: str, platform: Location | None, scale: FileScale
) -> str | SeriesSource:
    if series in read_settings(store.root).sources.series and not platform and not scale:
        return series
    worker.prepare()
    annotation = _located(store, platform) if platform else None
    if re.fullmatch(r"GSE\d+(-GPL\d+)?", series, re.IGNORECASE):
        return SeriesSource(accession=series.upper(), platform=annotation, scale=scale)
    return SeriesSource(path=_located(store, series), platform=annotation, scale=scale)


def score_samples(
    store: Store, model: Version, series: str | SeriesSource, local: Path | Mapping[str, str] | None = None
) -> pl.DataFrame:
    """A row for each sample of one of the project's series, or of a file read through the same step."""
    from immunolake.modeling.signatures.scoring import score_series

    if isinstance(series, SeriesSource):
        with store.scratch() as temporary:
            (read,) = run_steps(
                temporary, [series_step(store.root, NEW_SERIES, series)], store.notify
            ).values()
            return score_series(
                store, model, read, series.path or series.accession or NEW_SERIES, own=False, local=local
            )
    if (published := store.published().get(f"geo/{series}")) is None:
        raise ConfigError(f"The series {series} has not been read yet. Run `immunolake run --until sources`.")
    return score_series(store, model, published, series, own=True, local=local)
