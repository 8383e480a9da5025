"""Immune cells: estimated fractions, and the signature genes in single cells."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from immunolake.genomics.interpretation.tables import (
    CELL_FRACTIONS,
    CELL_TYPE_EXPRESSION,
    SINGLE_CELL_EXPRESSION,
    SINGLE_CELLS,
)
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, text_first
from immunolake.modeling.reports.expression.genes import correlation_blocks, group_blocks
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import GREY, PALE, WIDTH, colour, new_figure
from immunolake.modeling.reports.figures.labels import fit
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import number

POOR_FIT = 0.3
DRAWN_CELLS, DRAWN_GENES, MOST_TYPES = 8000, 6, 30
SAMPLED_CELLS = """
    SELECT cell, cell_type, x, y FROM results.single_cells
    WHERE study = ? AND isfinite(x) AND isfinite(y) ORDER BY hash(cell), cell LIMIT ?
"""


def fractions_section(published: Published) -> Section:
    """Cell fractions by group, and with the signature genes."""
    fits = (
        published.rows(CELL_FRACTIONS).unique(["series", "sample_id"])["correlation"].fill_null(0).to_numpy()
    )
    if not len(fits):
        return Section("Cell fractions", [published.interpretation.no_fractions])
    opening = (
        "Fractions are shares of the signature matrix's cell types, estimated from bulk expression. The "
        f"fitted mixtures have a median correlation of {number(float(np.median(fits)))} with the samples."
    )
    if poor := int((fits < POOR_FIT).sum()):
        opening += (
            f" In {poor:,} of {len(fits):,} samples it is below {POOR_FIT}, so their fractions mean little."
        )
    blocks = [
        *group_blocks(published, "cell_type", "Fraction"),
        *correlation_blocks(published, "cell_type", "Signature genes and cell fractions"),
    ]
    return Section("Cell fractions", text_first([opening, *blocks]))


def single_cell_section(published: Published) -> Section:
    """The embedding by cell type and by gene, and each gene in each type."""
    if not published.has(SINGLE_CELLS):
        return Section("Single cells")
    by_type = published.rows(CELL_TYPE_EXPRESSION)
    genes = [gene for gene in published.interpretation.genes if gene in by_type["gene"]]
    cells = published.query(SAMPLED_CELLS, published.study, DRAWN_CELLS)
    blocks: list[Block] = [] if genes else ["The single cells measure none of the signature genes."]
    if len(cells):
        cells = cells.with_columns(
            (
                (pl.col("x", "y") - pl.col("x", "y").min())
                / (pl.col("x", "y").max() - pl.col("x", "y").min())
            ).fill_nan(0.5)
        )
        caption = f"The authors' embedding and cell types; {len(cells):,} cells are drawn."
        blocks.append(Chart("single_cell_types", "Cell types", caption, _types(cells)))
        blocks += _genes(published, cells, genes[:DRAWN_GENES])
    if genes:
        blocks += _by_type(by_type, genes[:12])
    return Section("Single cells", blocks)


def _dots(cells: int, room: float) -> dict[str, Any]:
    """Thousands of points are one image in the SVG, which keeps the page small."""
    size = min(3.0, max(0.8, room / math.sqrt(cells) / 2.5))
    return {"marker": "o", "markersize": size, "markeredgewidth": 0, "linestyle": "", "rasterized": True}


def _types(cells: pl.DataFrame) -> Axes:
    """Numbers on the clusters tell the types apart, where there are more than there are safe colours."""
    types = (
        cells["cell_type"].value_counts().sort("count", "cell_type", descending=[True, False])["cell_type"]
    )
    named = types[:MOST_TYPES]
    key = [(f"{at + 1} {name}", plots.dot_style(at % 6) | {"marker": "o"}) for at, name in enumerate(named)]
    axes = new_figure(250, key).add_subplot(aspect="equal")
    axes.set_axis_off()
    for at, name in enumerate(types):
        x, y = cells.filter(cell_type=name)["x", "y"].to_numpy().T
        axes.plot(x, y, color=colour(at % 6) if at < len(named) else PALE, **_dots(len(cells), 250))
        if at < len(named):
            plate = {"boxstyle": "circle,pad=0.35", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.5}
            axes.text(np.median(x), np.median(y), str(at + 1), ha="center", va="center", bbox=plate)
    return axes


def _genes(published: Published, cells: pl.DataFrame, genes: list[str]) -> Iterator[Chart]:
    if not genes:
        return
    values = published.rows(SINGLE_CELL_EXPRESSION).filter(pl.col("gene").is_in(genes)).join(cells, on="cell")
    across = min(3, len(genes)) if len(genes) != 4 else 2
    down, side = math.ceil(len(genes) / across), min(200, WIDTH / across)
    top = max(1.0, math.ceil(values["value"].to_numpy().max(initial=0)))
    figure, dots = new_figure(side * down + 50), _dots(len(cells), side)
    places = figure.add_gridspec(down + 1, across, height_ratios=[*[side] * down, plots.BAR_HEIGHT])
    grid = [figure.add_subplot(places[at]) for at in range(len(genes))]
    for axes, gene in zip(grid, genes, strict=True):
        x, y, value = values.filter(gene=gene).sort("value", "x", "y")["x", "y", "value"].to_numpy().T
        axes.plot(cells["x"], cells["y"], color=PALE, zorder=0, **dots)
        lit = axes.scatter(
            x, y, dots["markersize"] ** 2, value, cmap="viridis_r", vmin=0, vmax=top, lw=0, rasterized=True
        )
        axes.set_title(fit(gene, side - 14))
        axes.set_axis_off()
    plots.colour_bar(lit, figure.add_subplot(places[-1, :]), "log1p of counts per 10,000")
    yield Chart("single_cell_genes", "Signature genes on the embedding", "Grey cells have no count.", grid[0])


def _by_type(by_type: pl.DataFrame, genes: list[str]) -> Iterator[Block]:
    rows = by_type.with_columns(
        name=pl.concat_str("cell_type", "cell_group", separator=": ", ignore_nulls=True)
    )
    names = sorted(distinct(rows.sort("cells", "name", descending=[True, False])["name"])[:MOST_TYPES])
    means = {(name, gene): mean for name, gene, mean in rows["name", "gene", "mean"].rows()}
    values = np.array([[means.get((name, gene), np.nan) for gene in genes] for name in names])
    scale = ("Mean log1p of counts per 10,000", 0, max(0.1, math.ceil(10 * np.nanmax(values)) / 10))
    caption = "Cells are not independent samples, so no test is made."
    yield Chart(
        "single_cell_means",
        "Signature genes by cell type",
        caption,
        plots.matrix(names, genes, values, scale, pitch=18),
    )
    listed = [
        [gene, name, f"{cells:,}", number(mean), f"{share:.0%}"]
        for gene, name, cells, mean, share in rows["gene", "name", "cells", "mean", "share_expressing"].rows()
    ]
    yield Grid(
        "Each gene in each cell type",
        ["Gene", "Cell type", "Cells", "Mean", "With any count"],
        listed,
        supplementary=True,
    )
