"""Another site's labelled samples, with their subjects and batches told as a study tells them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.genomics.expression.data import Samples, load_series
from immunolake.genomics.expression.grouping import Remarks
from immunolake.genomics.expression.labels import SampleFields, folded, listing
from immunolake.genomics.expression.settings import ExpressionDesign, SampleSelection
from immunolake.genomics.expression.study_samples import study_samples
from immunolake.genomics.series.stored_series import StoredSeries
from immunolake.modeling.signatures.model import SignatureModel
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.store.version import Version

_REMEDY = "Say what they mean with --map VALUE=CLASS."


def sample_rows(
    db: DuckDBPyConnection,
    version: Version,
    classes: Sequence[str],
    words: Mapping[str, str],
    given: Mapping[str, Any],
    notify: Callable[[str], None],
) -> pl.DataFrame:
    """Rows as in geo.study_samples. `given` has keys of an entry under `validate`, and `words` extends its `map`."""
    series = StoredSeries(version)
    series.require_values()
    fields, named = SampleFields(db, series.name, series.samples), {folded(name): name for name in classes}
    own = {folded(str(text)): target for text, target in (given.get("map") or {}).items()}
    for target in (each for each in own.values() if each is not None and folded(each) not in named):
        raise ConfigError(f"The model has no class '{target}'. {choices(target, classes)}")
    meaning = {text: name for text, name in words.items() if folded(name) in named} | named | own
    label = given.get("label") or _label_field(fields, meaning, classes)
    selection = SampleSelection.model_validate(
        {"unmapped": "drop"} | dict(given) | {"label": label, "map": meaning, "series": None}
    )
    design = ExpressionDesign.model_construct(
        classes=tuple(classes), train={}, validations={series.name: selection}
    )
    remarks = Remarks()
    try:
        rows = study_samples(db, design, {series.name: series}, {series.name: fields}, [], remarks)
    except ConfigError as error:
        raise ConfigError(
            f"{error}\nWith no project, such keys go in a YAML file, given as --label."
        ) from None
    unmapped = rows.filter(left_out="unmapped label")["label_text"]
    strays = [text for text in unmapped if folded(text or "") not in meaning]
    used = rows.filter(pl.col("left_out").is_null())
    if used.is_empty() or (strays and used["label"].n_unique() < 2):
        raise ConfigError(
            f"These values of '{selection.label.field}' map to no class ({', '.join(classes)}): "
            f"{listing(strays or rows['label_text'].fill_null(''))}. {_REMEDY}"
        )
    read = (
        f"{name}: {listing(each['label_text'])}"
        for (name,), each in used.sort("label").group_by("label", maintain_order=True)
    )
    notify(f"Classes were read from '{selection.label.field}'. {'; '.join(read)}.")
    if strays:
        notify(f"Samples are left out, as their labels map to no class: {listing(strays)}. {_REMEDY}")
    for text in dict.fromkeys(remarks.choices + remarks.cautions):
        notify(text)
    return rows


def _label_field(fields: SampleFields, meaning: Mapping[str, str | None], classes: Sequence[str]) -> str:
    """The field that gives the most samples a class, if no other contradicts it."""
    read = {
        name: {
            sample: label
            for sample, text in fields.values(name).items()
            if (label := meaning.get(folded(text)))
        }
        for name in fields.names()
    }
    best = max(read, key=lambda name: len(read[name]))
    if not read[best] or any(not each.items() <= read[best].items() for each in read.values()):
        raise ConfigError(
            f"Name the sample field that tells the class ({', '.join(classes)}) with --label, and any table of "
            f"fields with --samples. The fields are: {', '.join(fields.names()[:100])}."
        )
    return best


def labelled_samples(version: Version, rows: pl.DataFrame, model: SignatureModel) -> Samples:
    """Those of `sample_rows` that are not left out, over a model's genes."""
    used = rows.filter(pl.col("left_out").is_null()).sort("sample_id")
    samples = load_series(version, model.genes, model.level, summed=model.sums_rows)
    place = {name: at for at, name in enumerate(samples.sample_id)}
    texts: dict[str, Any] = {
        name: np.array(used[name].to_list()) for name in ("label", "label_text", "batch")
    }
    chosen = samples.take(np.array([place[name] for name in used["sample_id"]]))
    return replace(chosen, group=used["subject_group"].to_numpy(), **texts)
