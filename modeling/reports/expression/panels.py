"""What a signature reaches by its size, what a laboratory must measure, and what it adds to published scores."""

from collections.abc import Iterator

import polars as pl

from immunolake.modeling.ehr.tables import COMPARISONS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.expression.evaluations import title
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import ROW_ROOM, colour, log_x
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import NESTED, estimate, number
from immunolake.modeling.signatures.tables import PANEL_SIZES, REFERENCE_GENES

HEADLINES = {"auc": "AUC", "balanced_accuracy": "Balanced accuracy"}
_DIFFERENCES = HEADLINES | {"any_case_auc": "AUC of any case"}
MOST_DRAWN = 18


def blocks(published: Published, model: str) -> Iterator[Block]:
    """The curve by size, and the reference genes."""
    sizes = published.rows(PANEL_SIZES, model=model).sort("genes", "max_genes", nulls_last=True)
    if sizes["genes"].n_unique() > 1:
        yield _size_chart(model, sizes)
        rows = [
            [most or "None", number(own["genes"][0], 1), *(estimate(own, metric) for metric in HEADLINES)]
            for (most,), own in sizes.group_by("max_genes", maintain_order=True)
        ]
        yield Grid(
            "Performance by size",
            ["Most genes allowed", "Genes", *HEADLINES.values()],
            rows,
            supplementary=True,
        )
    references = published.rows(REFERENCE_GENES, model=model)["feature", "level", "spread"].rows()
    yield Grid(
        "Reference genes",
        ["Gene", "Mean (log2)", "Standard deviation"],
        [[gene, number(level, 1), number(spread)] for gene, level, spread in references],
        "With these beside the signature, a file needs no other gene, as from qPCR or NanoString.",
    )


def _size_chart(model: str, sizes: pl.DataFrame) -> Chart:
    curves = {name: sizes.filter(metric=metric) for metric, name in HEADLINES.items()}
    axes = plots.lines({name: (own["genes"], own["value"]) for name, own in curves.items()}, marked=True)
    for at, own in enumerate(curves.values()):
        x, low, high = own["genes", "ci_low", "ci_high"].to_numpy().T
        axes.fill_between(x, low, high, color=colour(at), alpha=0.12, linewidth=0)
        axes.plot(*own.filter("stored")["genes", "value"].to_numpy().T, **plots.RING)
    log_x(axes, 8)
    axes.set(xlabel="Genes", ylabel="Nested cross-validation")
    caption = (
        "Each fold chose its own genes. Bands are 95% intervals, and rings mark the stored model. "
        "On another platform, few genes lose more than many do."
    )
    return Chart(f"sizes_{model}", "Performance by size", caption, axes)


def comparison_section(published: Published) -> Section:
    """Paired differences between all models and scores."""
    table = published.rows(COMPARISONS)
    rows = [
        [f"{model} less {reference}", title(published, name), _DIFFERENCES[metric], estimate(pair, metric, 3)]
        for (model, reference, name, metric), pair in table.group_by(
            "model", "reference", "evaluation", "metric", maintain_order=True
        )
    ]
    note = (
        "On the same samples, within batches. A published score has no threshold, so only its AUC is compared. "
        "The intervals are not corrected for the number of comparisons."
    )
    header = ["Models", "Evaluation", "Metric", "Difference (95% CI)"]
    grid = Grid("Paired differences", header, rows, note, supplementary=len(rows) > MOST_DRAWN)
    areas = table.filter(
        pl.col("metric") != "balanced_accuracy", ~pl.col("evaluation").str.ends_with("_recalibrated")
    )
    return Section("Models and scores compared", [*_difference_chart(published, areas), grid])


def _difference_chart(published: Published, areas: pl.DataFrame) -> Iterator[Chart]:
    rows = areas.sort(pl.col("evaluation") != NESTED, maintain_order=True).head(MOST_DRAWN)
    if rows.is_empty():
        return
    pairs = [f"{model} less {reference}" for model, reference in rows["model", "reference"].rows()]
    where = [title(published, name) for name in rows["evaluation"]]
    alike = len(set(pairs)) == 1
    labels = where if alike else [f"{pair}, {name}" for pair, name in zip(pairs, where, strict=True)]
    texts = [number(value, 3) for value in rows["value"]]
    estimates = rows["value", "ci_low", "ci_high"].to_numpy()
    axes = plots.forest(labels, estimates, texts, "Difference in AUC", 0, room=ROW_ROOM)
    caption = "With 95% intervals. Right of the line, the first named is better."
    caption += f" These are the first {len(rows)} of {len(areas)}." if len(rows) < len(areas) else ""
    yield Chart("differences", f"Differences in AUC{f': {pairs[0]}' if alike else ''}", caption, axes)
