"""Scoring a series with a stored signature model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from immunolake.genomics.expression.data import Samples, load_series, with_batches
from immunolake.genomics.expression.facts import StudyFacts
from immunolake.genomics.expression.labels import folded, is_unknown
from immunolake.genomics.series.facts import SeriesFacts
from immunolake.genomics.series.formats.plain_tables import read_sample_table
from immunolake.modeling.signatures.model import SignatureModel, load
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.source import Source, as_text
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import Version


def score_series(
    store: Store,
    version: Version,
    series: Version,
    name: str,
    *,
    own: bool,
    local: Path | Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """A row for each sample. A series that is the project's `own` keeps the batches that the study gave it.

    `local` gives the classes of a few of its samples, on which the threshold is moved first.
    """
    model = load(version.directory)
    samples, trained = load_series(series, model.genes, model.level, summed=model.sums_rows), 0
    if own:
        (key,) = (key for key in version.upstream if key.startswith("features/"))
        study = StudyFacts.of(store.version(key, version.upstream[key]))
        samples = with_batches(samples, study.batches)
        trained = sum(theirs == name for theirs, _ in study.trained)
    if trained:
        store.notify(
            f"{trained} samples of {name} are the study's training samples, so their scores are optimistic. "
            "results.predictions has their held-out scores."
        )
    model.check_scale(SeriesFacts.of(series).scale, name)
    return scores_of(model, version.id, samples, name, store.notify, local)


def scores_of(
    model: SignatureModel,
    version: str,
    samples: Samples,
    name: str,
    notify: Callable[[str], None],
    local: Path | Mapping[str, str] | None,
) -> pl.DataFrame:
    """The same for samples that are read already, by a model of that `version`."""
    for notice in model.check(samples.values, name):
        notify(notice)
    if local is not None:
        labelled = _labelled(
            samples, _read_labels(local, model.classes) if isinstance(local, Path) else local, model.classes
        )
        model = model.recalibrated_on(labelled)
    scores = model.score_samples(samples, lambda text: notify(f"{name}: {text}"))
    if local is not None:
        scores = scores.with_columns(recalibrated_on=np.isin(samples.sample_id, labelled.sample_id))
    return scores.with_columns(model_version=pl.lit(version))


def _read_labels(path: Path, classes: Sequence[str]) -> dict[str, str]:
    """From the one column of a sample table that holds the classes."""
    fields, names = read_sample_table(as_text(Source.of_path(path))).fields, set(map(folded, classes))
    columns = [rows for _, rows in fields.group_by("field") if names <= set(map(folded, rows["value"]))]
    if len(columns) != 1:
        raise InputError(
            f"{path.name} needs the sample ids, and just one column that holds each of {', '.join(classes)}."
        )
    return dict(columns[0]["sample_id", "value"].rows())


def _labelled(samples: Samples, labels: Mapping[str, str], classes: Sequence[str]) -> Samples:
    spelling = {folded(name): name for name in classes}
    texts = {str(key): str(text) for key, text in labels.items() if text is not None}
    given = {key: spelling.get(folded(text), text) for key, text in texts.items() if not is_unknown(text)}
    if absent := given.keys() - set(samples.sample_id):
        raise InputError(f"{len(absent)} samples for recalibration are not in the series. Check their ids.")
    own = samples.take(np.isin(samples.sample_id, list(given)))
    return replace(own, label=np.array([given[key] for key in own.sample_id]))
