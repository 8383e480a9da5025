"""A model file tested on another site's extract or series, with a report that is safe to send back."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from immunolake.modeling.result_rows import Row
from immunolake.modeling.travel.contents import ModelFile, read_model_file
from immunolake.outputs import METRICS, publish_report, require_report_folder
from immunolake.scoring import Location
from immunolake.sites import (
    Given,
    is_yaml,
    opened_extract,
    passing_store,
    read_series,
    require_none,
    settings_of,
    site_spec,
)
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.output import write_frame
from immunolake.warehouse.store.store import Store

_COLUMNS = {"model": pl.String, "metric": pl.String} | dict.fromkeys(
    ("value", "ci_low", "ci_high"), pl.Float64
)


def _tell(text: str) -> None:
    print(text, file=sys.stderr)


def validate(
    path: Location,
    source: Given,
    output: Location,
    *,
    genotypes: Given | None = None,
    covariates: Location | None = None,
    samples: Location | None = None,
    platform: Location | None = None,
    label: Given | None = None,
    classes: Mapping[str, str | None] | None = None,
    notify: Callable[[str], None] = _tell,
) -> pl.DataFrame:
    """Write report.html and metrics.csv into the folder `output`, and return the metrics.

    `source` is an OMOP extract or a series. `label` is the sample field that tells the class, and `classes` says
    which class each of its values means. `source`, `genotypes` and `label` may also be dictionaries, or YAML
    files, with the keys that they have in a project.
    """
    file, folder = read_model_file(Path(path).expanduser()), Path(output).expanduser()
    require_report_folder(
        folder, [each for each in (source, genotypes) if each and not isinstance(each, Mapping)]
    )
    with passing_store(notify) as store:
        draft = store.home / "output"
        if file.about.kind == "ehr":
            require_none(file, samples=samples, platform=platform, label=label, map=classes)
            rows = _validate_extract(store, file, draft, source, genotypes, covariates)
        else:
            require_none(file, genotypes=genotypes, covariates=covariates)
            keys = _selection(label, classes or {})
            rows = _validate_series(store, file, draft, source, keys, samples=samples, platform=platform)
        metrics = pl.DataFrame(rows, schema=_COLUMNS)
        write_frame(metrics, "csv", draft / METRICS)
        publish_report(draft, folder)
    return metrics


def _validate_extract(
    store: Store,
    file: ModelFile,
    draft: Path,
    omop: Given,
    genotypes: Given | None,
    covariates: Location | None,
) -> list[Row]:
    from immunolake.modeling.ehr.people import Window, assemble
    from immunolake.modeling.ehr.staging import site_rows
    from immunolake.modeling.travel.risk_report import question, write_risk_report
    from immunolake.modeling.travel.risk_validation import tested

    first, notices = file.models[file.name(None)], list[str]()
    spec = site_spec(first.spec, covariates)
    with opened_extract(store, file, omop, genotypes, spec) as db:
        cohort, values = site_rows(db, spec, store.root, notices.append)
        asked = question(db, spec.cohort.rules)
    if cohort.is_empty():
        raise InputError(f"Nobody in the extract enters the study's cohort. {asked}")
    # The widest model has the study's features, by which people are weighted for their loss to follow-up.
    parts = [part for model in file.models.values() for part in model.parts.values()]
    window = Window(*spec.cohort.rules.risk_days, spec.cohort.rules.follow_up_days)
    people = assemble(cohort, values, max((part.features for part in parts), key=len), window)
    found = list(tested(file.models, people))
    if untested := [part.name for part in parts if all(part is not each.part for each in found)]:
        cause = "Nobody in the cohort has genotypes" if genotypes else "No genotypes were given"
        notices.append(f"{cause}, so these models were not tested: {', '.join(untested)}.")
    for each in found:
        if withheld := [row["metric"] for row in each.metrics if row not in each.shareable]:
            notices.append(
                f"Of {each.part.name}, these are left out of {METRICS}, as they would tell of 20 people or fewer: "
                f"{', '.join(withheld)}."
            )
    for text in notices:
        store.notify(text)
    write_risk_report(draft, file, asked, people, found, notices)
    return [row | {"model": each.part.name} for each in found for row in each.shareable]


def _selection(label: Given | None, classes: Mapping[str, str | None]) -> dict[str, Any]:
    """The keys of an entry under `validate`."""
    from immunolake.genomics.expression.settings import SampleSelection

    if label is not None and (isinstance(label, Mapping) or is_yaml(label)):
        keys = settings_of(SampleSelection, label).model_dump(exclude_unset=True)
    else:
        keys = {"label": label}
    return keys | {"map": keys.get("map", {}) | dict(classes)}


def _validate_series(
    store: Store, file: ModelFile, draft: Path, source: Given, keys: dict[str, Any], **more: Location | None
) -> list[Row]:
    from immunolake.genomics.expression.data import ExpressionData
    from immunolake.genomics.series.facts import SeriesFacts
    from immunolake.modeling.signatures.comparison import evaluate_score
    from immunolake.modeling.tables import METRICS as TABLE
    from immunolake.modeling.travel.signature_report import write_signature_report
    from immunolake.modeling.travel.signature_validation import Tested
    from immunolake.modeling.travel.site_samples import labelled_samples, sample_rows

    first, series = file.models[file.name(None)], read_series(store, source, **more)
    first.check_scale(SeriesFacts.of(series).scale, "The series")
    with store.connect(series) as db:
        rows = sample_rows(db, series, first.classes, file.about.labels, keys, store.notify)
    samples = labelled_samples(series, rows, first)
    found, notices = list[Tested](), list[str]()
    for name, model in file.models.items():
        try:
            found.append(Tested.of(name, model, samples))
            notices += [f"{name}: {text}" for text in found[-1].notes]
        except InputError as refusal:
            notices.append(f"{name} was not scored. {refusal}")
    if not found:
        raise InputError("\n".join(notices))
    metrics = {each.name: each.metrics for each in found}
    data = ExpressionData(first.classes, samples.genes, first.scale, first.level, samples, {})
    for name, score in file.about.scores.items():
        scored, results = evaluate_score(score, samples, data)
        metrics |= {name: results.rows[TABLE]} if scored else {}
    for text in notices:
        store.notify(text)
    write_signature_report(draft, file, rows, found, metrics, notices)
    return [row | {"model": name} for name, each in metrics.items() for row in each]
