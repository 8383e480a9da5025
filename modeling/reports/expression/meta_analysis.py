"""Each gene's effect series by series, as forest plots."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from immunolake.genomics.interpretation.tables import META_ANALYSIS, SERIES_EFFECTS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import INK
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import number, p_value

FORESTS, LISTED = 4, 20
ESTIMATE = ("effect", "ci_low", "ci_high")
EFFECTS = (
    "Each effect is Hedges' g, the difference between two classes in standard deviations, with its 95% interval. "
    "The genes shown were picked on the training series, which overstates their effects there. A validation's is fair."
)
POOLED = (
    "The pooled effect is the mean over series like the training ones, with random effects. Few series say little "
    "about others, so its interval is wide. The common FDR asks only whether a gene differs in these very series."
)


def section(published: Published) -> Section:
    """Forest plots for the first contrast, and a table for each."""
    effects, pooled = (
        published.rows(SERIES_EFFECTS),
        published.rows(META_ANALYSIS).sort("common_p_value", "gene"),
    )
    contrasts = distinct(effects["contrast"])
    blocks: list[Block] = []
    if contrasts:
        effects, first = effects.filter(contrast=contrasts[0]), pooled.filter(contrast=contrasts[0])
        repeated = set(effects.filter(pl.len().over("gene") > 1)["gene"])
        genes = dict.fromkeys([*published.interpretation.genes, *first["gene"][:FORESTS]])
        shown = [gene for gene in genes if gene in repeated][:FORESTS]
        blocks += [_chart(effects.filter(gene=gene), first.filter(gene=gene)) for gene in shown]
    blocks += [_grid(name, pooled.filter(contrast=name)) for name in contrasts if name in pooled["contrast"]]
    return Section("Meta-analysis", [EFFECTS, POOLED if len(pooled) else "", *blocks] if blocks else [])


def _chart(effects: pl.DataFrame, pooled: pl.DataFrame) -> Chart:
    gene, contrast = effects["gene", "contrast"].row(0)
    named = effects.with_columns(name=pl.format("{} ({} vs {})", "series", "n_class", "n_reference"))
    rows = pl.concat(
        part.select("name", *ESTIMATE)
        for part in (
            named.filter(role="train"),
            pooled.with_columns(name=pl.lit("Pooled")),
            named.filter(role="validate").with_columns(name="Validation: " + pl.col("name")),
        )
    )
    estimates = rows[ESTIMATE].to_numpy()
    axes = plots.forest(
        rows["name"].to_list(), estimates, [_written(*row) for row in estimates], "Hedges' g", 0
    )
    caption = f"{contrast} (subjects)."
    for row in pooled.to_dicts():
        _diamond(axes, len(named.filter(role="train")), *(row[name] for name in ESTIMATE))
        caption += f" FDR {p_value(row['fdr'])}, common FDR {p_value(row['common_fdr'])}, I² {row['i2']:.0%}."
    return Chart(f"forest_{gene}", f"{gene} in each series", caption, axes)


def _diamond(axes: Axes, row: int, effect: float, low: float, high: float) -> None:
    axes.fill([low, effect, high, effect], row + np.array([0, -0.3, 0, 0.3]), color=INK, zorder=3)


def _grid(contrast: str, pooled: pl.DataFrame) -> Grid:
    rows = [
        [
            row["gene"],
            str(row["series_count"]),
            _written(*(row[name] for name in ESTIMATE)),
            p_value(row["fdr"]),
            f"{row['i2']:.0%}",
            p_value(row["common_fdr"]),
        ]
        for row in pooled.head(LISTED).to_dicts()
    ]
    header = ["Gene", "Series", "Pooled g", "FDR", "I²", "Common FDR"]
    return Grid(
        f"The clearest effects: {contrast}",
        header,
        rows,
        "results.meta_analysis has every gene.",
        supplementary=True,
    )


def _written(effect: float, low: float, high: float) -> str:
    return f"{number(effect, 1)} ({number(low, 1)} to {number(high, 1)})"
