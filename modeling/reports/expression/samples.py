"""The samples of an expression study: who is in it, their quality, and the batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from immunolake.genomics.expression.tables import STUDY_SAMPLES
from immunolake.genomics.interpretation.tables import SAMPLE_QUALITY
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Points, Section
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import COLOURS, GREY, MARKERS, colour, new_axes
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import capital, number
from immunolake.modeling.tables import PREDICTIONS

STAGES = {"before": "Before batch correction", "after": "After batch correction"}
ROLES = {"train": "Training", "holdout": "Held out", "validate": "Validation"}
LEAST_ALIKE = 5


def value_name(published: Published) -> str:
    """What the study's values are."""
    names = {"log": "log2 expression", "counts": "log2 counts per million", "beta": "Methylation beta"}
    return names[published.design.scale]


def by_role(published: Published) -> pl.DataFrame:
    """The study's samples. Those that were set aside before training have the role `holdout`."""
    keys = ["series", "sample_id"]
    aside = published.rows(PREDICTIONS, evaluation="holdout").select(*keys, aside=True).unique()
    samples = published.rows(STUDY_SAMPLES).join(aside, on=keys, how="left", maintain_order="left")
    held = pl.col("aside") & (pl.col("role") == "train") & pl.col("left_out").is_null()
    return samples.with_columns(role=pl.when(held).then(pl.lit("holdout")).otherwise("role"))


def used(published: Published, **equal: str) -> pl.DataFrame:
    """Those of them that are not left out."""
    return by_role(published).filter(pl.col("left_out").is_null(), **equal)


def described_samples(published: Published) -> str:
    """Which samples the tests and figures of single genes rest on."""
    return (
        "the training and held-out samples"
        if len(used(published, role="holdout"))
        else "the training samples"
    )


def section(published: Published) -> Section:
    """Counts, spreads and principal components."""
    blocks: list[Block] = [_counts(published)]
    if published.design.choices:
        blocks.append(Points("Subjects, batches and covariates", list(published.design.choices)))
    quality = published.rows(SAMPLE_QUALITY).sort("batch", "label", "sample_id")
    stages = {stage: quality.filter(stage=stage) for stage in STAGES if stage in quality["stage"]}
    for stage, rows in stages.items():
        title = f"PCA {STAGES[stage].lower()}" if len(stages) > 1 else "Principal components"
        caption = (
            f"{capital(described_samples(published))}, along the two directions in which they differ most."
        )
        caption += "" if stage == "before" else " After ComBat, which was not told the classes."
        blocks.append(Chart(f"pca_{stage}", title, caption, _components(rows, published.design.classes)))
    if stages:
        caption = f"The median and quartiles of each of {described_samples(published)}, in order of batch."
        blocks.append(
            Chart("sample_quality", "Sample quality", caption, _spreads(stages, value_name(published)))
        )
        odd = stages["before"].drop_nulls("correlation").sort("correlation", "sample_id").head(LEAST_ALIKE)
        listed = [
            [*row[:-1], number(row[-1], 3)]
            for row in odd["series", "sample_id", "label", "correlation"].rows()
        ]
        header = ["Series", "Sample", "Class", "Correlation with the mean sample"]
        blocks.append(Grid("The least typical samples", header, listed, "They are kept.", supplementary=True))
    return Section("Who was studied", blocks)


def _counts(published: Published) -> Grid:
    classes, rows = published.design.classes, []
    samples = by_role(published).sort(pl.col("role").cast(pl.Enum(list(ROLES))), maintain_order=True)
    for (role, entry), group in samples.group_by("role", "entry", maintain_order=True):
        kept = group.filter(pl.col("left_out").is_null())
        reasons = group["left_out"].drop_nulls().value_counts().sort("left_out").rows()
        counts = [(kept["label"] == name).sum() for name in classes]
        totals = [kept["subject_group"].n_unique(), kept["batch"].n_unique()]
        rows.append(
            [entry, ROLES[role], *counts, *totals, "; ".join(f"{n}: {why}" for why, n in reasons) or 0]
        )
    return Grid("Samples by class", ["Cohort", "Role", *classes, "Subjects", "Batches", "Left out"], rows)


def _components(rows: pl.DataFrame, classes: Sequence[str]) -> Axes:
    # With more batches than colours, the series is the batch that matters most.
    batch = "batch" if rows["batch"].n_unique() <= len(COLOURS) else "series"
    batches = distinct(rows[batch])
    shapes: list[dict[str, Any]] = [
        {
            "marker": MARKERS[at % len(MARKERS)],
            "linestyle": "",
            "markersize": 4,
            "fillstyle": "full" if at else "none",
        }
        for at in range(len(classes))
    ]
    single = len(batches) == 1
    key = [(name, shapes[at] | {"color": colour(at) if single else GREY}) for at, name in enumerate(classes)]
    key += [] if single else [(name, plots.bar_style(at)) for at, name in enumerate(batches)]
    axes = new_axes(200, key)
    for (name, label), group in rows.group_by(batch, "label", maintain_order=True):
        shade = colour(classes.index(label) if single else batches.index(name))
        axes.plot(group["pc1"], group["pc2"], color=shade, alpha=0.8, **shapes[classes.index(label)])
    axes.set_xlabel(f"PC1 ({rows['pc1_share'][0]:.0%} of variance)")
    axes.set_ylabel(f"PC2 ({rows['pc2_share'][0]:.0%})")
    return axes


def _spreads(stages: dict[str, pl.DataFrame], title: str) -> Axes:
    places = np.arange(len(stages["before"])) + 1
    names = [STAGES[stage] if len(stages) > 1 else "" for stage in stages]
    axes = plots.lines(
        {name: (places, rows["median"]) for name, rows in zip(names, stages.values(), strict=True)}
    )
    for at, rows in enumerate(stages.values()):
        for quartile in ("q1", "q3"):
            axes.plot(places, rows[quartile], color=colour(at), linewidth=0.6)
    axes.set_xlabel("Sample")
    axes.set_ylabel(title)
    return axes
