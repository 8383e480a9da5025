"""The report of an expression study's models at another site. It names no sample, subject, batch or label."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from immunolake.modeling.reports import wording
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, Terms
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import styled
from immunolake.modeling.result_rows import Row
from immunolake.modeling.travel.contents import ModelFile
from immunolake.modeling.travel.page import as_frame, estimate, write_report
from immunolake.modeling.travel.signature_validation import FOLDS, LEAST_SUBJECTS, OF_CALLS, Tested
from immunolake.warehouse.disclosure import safe_count

MOST_FEATURES = 20
_NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "pooled_auc": "AUC across batches",
    "batch_auc": "AUC of the batch alone",
    "brier": "Brier score",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
}


def write_signature_report(
    folder: Path,
    file: ModelFile,
    samples: pl.DataFrame,
    tested: Sequence[Tested],
    metrics: Mapping[str, Sequence[Row]],
    notices: Sequence[str],
) -> None:
    """`samples` has rows as in geo.study_samples, and `metrics` those of each model and published score."""
    with styled():
        sections = [
            _summary(samples, tested),
            _samples(samples, tested[0].model.classes),
            _performance({**metrics, **{each.name: each.metrics + each.calibration() for each in tested}}),
            Section("Drift", [block for each in tested for block in _drift(each)]),
            _recalibration(tested),
        ]
        write_report(folder, file, sections, notices)


def _summary(samples: pl.DataFrame, tested: Sequence[Tested]) -> Section:
    used, classes = samples.filter(pl.col("left_out").is_null()), tested[0].model.classes
    terms = {
        "Question": f"Does the signature tell {wording.listing(classes)} apart in this site's samples?",
        "Samples": f"{safe_count(len(used))} samples, of {safe_count(used['subject_group'].n_unique())} people.",
        "Findings": list(map(_finding, tested)),
    }
    return Section("Summary", [Terms("", terms), wording.glossary("auc", "balanced_accuracy", "interval")])


def _finding(each: Tested) -> str:
    metrics = as_frame(each.metrics)
    text = f"{each.name} has no AUC, as no batch holds two classes."
    if metrics.filter(metric="auc").height:
        text = f"{each.name} orders them {wording.how_well(metrics, 'auc')}: AUC {wording.estimate(metrics, 'auc')}."
    if not each.scored.calls:
        return f"{text} Its threshold does not hold here, so it makes no calls."
    called = next((name for name in OF_CALLS if metrics.filter(metric=name).height), None)
    return (
        f"{text} Its calls have a {_NAMES[called].lower()} of {wording.estimate(metrics, called)}."
        if called
        else text
    )


def _samples(samples: pl.DataFrame, classes: Sequence[str]) -> Section:
    used = samples.filter(pl.col("left_out").is_null())
    rows = [
        [name, safe_count(len(own := used.filter(label=name))), safe_count(own["subject_group"].n_unique())]
        for name in classes
    ]
    reasons = samples["left_out"].drop_nulls().value_counts().sort("left_out").rows()
    rows += [[f"Left out: {reason}", safe_count(count), ""] for reason, count in reasons]
    batches = used["batch"].n_unique()
    note = "Intervals resample people, not samples." + (
        f" Samples are compared within their {batches} batches." if batches > 1 else ""
    )
    return Section("Samples", [Grid("The samples at this site", ["Class", "Samples", "People"], rows, note)])


def _performance(metrics: Mapping[str, Sequence[Row]]) -> Section:
    present = {row["metric"] for rows in metrics.values() for row in rows}
    rows = [
        [name, *(estimate(own, metric) for own in metrics.values())]
        for metric, name in _NAMES.items()
        if metric in present
    ]
    note = (
        "With 95% intervals. Well calibrated scores have a slope of 1 and an intercept of 0, and there is no slope "
        "where the classes do not overlap. A signature's scores "
        "are for equally common classes, so its intercept also reflects this site's share of cases."
    )
    grid = Grid("Performance at this site", ["Measure", *metrics], rows, note)
    return Section("Performance and calibration", [grid])


def _drift(each: Tested) -> list[Block]:
    model, means = each.model, each.class_means()
    if not model.axes or not means:
        return [
            f"The drift of {each.name} needs {LEAST_SUBJECTS} people of a class, and its classes' training means."
        ]
    rows, reference = [], model.classes[0]
    for code, name in enumerate(model.classes):
        axis = model.axes[max(code - 1, 0)]
        if name in means:
            here = (means[name] - axis.origin) @ axis.direction
            rows.append([name, wording.number(axis.means[code]), wording.number(here)])
    note = (
        f"Each class's mean, on the line from the training mean of {reference}, at 0, to that of a case class, at 1. "
        "A threshold holds while the classes stay near their places."
    )
    blocks: list[Block] = [
        Grid(f"Where the classes lie for {each.name}", ["Class", "In training", "Here"], rows, note)
    ]
    if reference in means:
        shift = (means[reference] - model.axes[0].origin) / np.sqrt(model.covariance.diagonal().clip(1e-12))
        measured = np.flatnonzero(~np.isnan(each.samples.values[:, model.columns]).all(axis=0))
        largest = measured[np.argsort(-np.abs(shift[measured]), kind="stable")][:MOST_FEATURES]
        names, title = [model.signature[at] for at in largest], "Shift, in training standard deviations"
        axes = plots.signed_bars(names, shift[largest].round(1), title, ("Lower here", "Higher here"))
        caption = f"The mean of {reference} samples here, against that in training, for the features that moved most."
        blocks.append(Chart(f"drift_{each.name}", f"Drift of the features of {each.name}", caption, axes))
    return blocks


def _recalibration(tested: Sequence[Tested]) -> Section:
    rows = [
        [each.name, _NAMES[metric], *(estimate(own, metric) for own in (each.metrics, *local))]
        for each in tested
        if (local := each.recalibration())
        for metric in OF_CALLS
    ]
    if not rows:
        return Section(
            "Recalibration", [f"It needs {LEAST_SUBJECTS} people of each class, whose scores differ."]
        )
    note = (
        f"The people were divided into {FOLDS} folds, and each fold was called by a threshold from the others. A "
        "frozen threshold is kept unless the local one is clearly better."
    )
    text = "Recalibration moves the threshold for this site's platform and tissue, as scoring with --recalibrate does."
    header = ["Model", "Measure", "Frozen", "Recalibrated", "Gain"]
    return Section("Recalibration", [text, Grid("What recalibration would gain", header, rows, note)])
