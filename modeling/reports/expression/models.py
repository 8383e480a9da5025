"""A section for each signature model: how well it does, and how it came to its features."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from immunolake.genomics.expression.tables import STUDY_SAMPLES
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, text_first
from immunolake.modeling.reports.expression import factors, panels, selection
from immunolake.modeling.reports.expression.evaluations import (
    evaluations_of,
    models_and_scores,
    of_paper,
    title,
)
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import (
    NESTED,
    estimate,
    figure,
    number,
    p_value,
)
from immunolake.modeling.signatures.tables import CLASS_PROBABILITIES, CONFUSION, PERMUTATIONS
from immunolake.modeling.tables import BREAKDOWNS, METRICS, PREDICTIONS
from immunolake.modeling.validation.metrics import curve


def sections(published: Published) -> list[Section]:
    """Text first, then figures, then tables."""
    found = []
    for model in models_and_scores(published)[0]:
        blocks = [
            _permutation_test(published, model),
            *_roc_charts(published, model),
            *_confusion(published, model),
            *panels.blocks(published, model),
            *selection.blocks(published, model),
            *factors.blocks(published, model),
            _breakdowns(published, model),
        ]
        found.append(Section(f"Model: {model}", text_first(blocks)))
    return [*found, panels.comparison_section(published)]


def roc_within(case: np.ndarray, score: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The batches' ROC curves, averaged by their pairs of samples, so that its area is the AUC within batches."""
    own = [at for at in (batch == each for each in np.unique(batch)) if 0 < case[at].sum() < at.sum()]
    if not own:
        return np.empty(0), np.empty(0)
    points = [curve(case[at], score[at]) for at in own]
    curves = [(np.r_[0, 1 - each["specificity"]], np.r_[0, each["sensitivity"]]) for each in points]
    corners = np.unique(np.concatenate([x for x, _ in curves]))
    x = (corners[:, None] + [-1e-9, 1e-9]).ravel()  # both sides of a step
    pairs = [case[at].sum() * (~case[at]).sum() for at in own]
    return x.clip(0, 1), np.average([np.interp(x, *each) for each in curves], axis=0, weights=pairs)


def _roc_curves(
    sets: Iterable[tuple[str, pl.Series, pl.DataFrame]],
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """From each curve's name, its cases, and rows with a score and a batch."""
    found = {
        name: roc_within(case.to_numpy(), rows["score"].to_numpy(), rows["batch"].to_numpy())
        for name, case, rows in sets
    }
    return {f"{name}, AUC {number(np.trapezoid(y, x))}": (x, y) for name, (x, y) in found.items() if len(x)}


def _roc_charts(published: Published, model: str) -> Iterator[Chart]:
    classes, keys = published.design.classes, ["series", "sample_id"]
    batches = published.rows(STUDY_SAMPLES).filter(pl.col("left_out").is_null()).unique(keys, keep="first")
    predictions = published.rows(PREDICTIONS, model=model).join(batches.select(*keys, "batch"), on=keys)
    names = [name for name in evaluations_of(published, model) if not name.endswith("_recalibrated")]
    cases = classes[1] if len(classes) == 2 else "Any other class"
    caption = (
        f"{cases} against {classes[0]}: the share of cases found, against the share of false alarms. "
        "Samples are compared within batches, in each cohort that has both."
    )
    for paper in (False, True):
        shown = {
            name: predictions.filter(evaluation=name) for name in names if of_paper(published, name) == paper
        }
        curves = _roc_curves(
            (title(published, name), rows["label"] != classes[0], rows) for name, rows in shown.items()
        )
        if curves and paper:
            yield Chart(
                f"roc_paper_{model}", f"ROC curves of the paper's {model}", caption, plots.roc(curves)
            )
        elif curves:
            yield Chart(f"roc_{model}", f"ROC curves of {model}", caption, plots.roc(curves), [model])
    if len(classes) > 2:
        labels = predictions.filter(evaluation=NESTED).select(*keys, "label", "batch")
        scored = published.rows(CLASS_PROBABILITIES, model=model, evaluation=NESTED).join(labels, on=keys)
        shown = {
            name: scored.filter(pl.col("class") == name).rename({"probability": "score"}) for name in classes
        }
        if curves := _roc_curves((name, rows["label"] == name, rows) for name, rows in shown.items()):
            caption = "Nested cross-validation, within batches."
            yield Chart(f"roc_by_class_{model}", "Each class against the rest", caption, plots.roc(curves))


def _confusion(published: Published, model: str) -> Iterator[Block]:
    classes, table = published.design.classes, published.rows(CONFUSION, model=model)
    rows: list[list[object]] = []
    for name in evaluations_of(published, model):
        cells = {
            (a, b): n for a, b, n in table.filter(evaluation=name)["label", "predicted", "samples"].rows()
        }
        counts = np.array([[cells.get((label, called), 0) for called in classes] for label in classes])
        rows += [
            [title(published, name), label, *row]
            for label, row in zip(classes, counts, strict=True)
            if row.any()
        ]
        if name == NESTED:
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            texts = [[f"{count:,}" for count in row] for row in counts]
            pitch = max(22, 150 / len(classes))
            axes = plots.matrix(
                classes, classes, shares, ("Share of the true class", 0, 1), texts=texts, pitch=pitch
            )
            caption = "Nested cross-validation. Rows are the true classes, and columns the classes called."
            yield Chart(f"confusion_{model}", f"Confusion matrix of {model}", caption, axes, [model])
    header = ["Evaluation", "True class", *(f"Called {name}" for name in classes)]
    yield Grid("Calls in each evaluation", header, rows, supplementary=True)


def _permutation_test(published: Published, model: str) -> str:
    shuffled = published.rows(PERMUTATIONS, model=model)["auc"].drop_nulls().to_numpy()
    if not len(shuffled):
        return ""
    p = figure(published.rows(METRICS, model=model, evaluation=NESTED), "permutation_p")
    return (
        f"With the labels shuffled {len(shuffled):,} times, the whole procedure's AUC averaged "
        f"{number(shuffled.mean())} and was at most {number(shuffled.max())} (p = {p_value(p)})."
    )


def _breakdowns(published: Published, model: str) -> Grid:
    table = published.rows(BREAKDOWNS, model=model)
    wanted = [name for name in ("auc", "sensitivity", "specificity", "accuracy") if name in table["metric"]]
    groups = table.group_by("evaluation", "factor", "level", maintain_order=True)
    rows = [
        [
            title(published, name),
            f"{factor}: {level}",
            group["n"][0],
            *(estimate(group, metric) for metric in wanted),
        ]
        for (name, factor, level), group in groups
    ]
    header = [
        "Evaluation",
        "Group",
        "Samples",
        *("AUC" if name == "auc" else name.capitalize() for name in wanted),
    ]
    return Grid("By class, batch and series", header, rows, supplementary=True)
