"""Changed genes, and the figures that compare genes or cell types across groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

from immunolake.genomics.interpretation.tables import (
    COMPARISONS,
    CORRELATIONS,
    DIFFERENTIAL_EXPRESSION,
    GROUP_SUMMARIES,
    HEAT_MAP,
)
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.expression.samples import described_samples
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import PALE, Style, colour, lay_out, new_axes
from immunolake.modeling.reports.figures.labels import LINE, fit, measure
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import number, p_value

MOST_VOLCANOES, NAMED, LISTED, MOST_ROWS = 6, 15, 20, 25
QUARTILES = ("low", "q1", "median", "q3", "high")


def change_name(published: Published) -> str:
    """What a `log_fc` is."""
    return "Difference in beta" if published.design.scale == "beta" else "log2 fold change"


def changed_section(published: Published) -> Section:
    """A volcano and a table for each contrast, and the heat map."""
    facts = published.interpretation
    charts: list[Block] = []
    grids: list[Block] = []
    for contrast in distinct(published.rows(DIFFERENTIAL_EXPRESSION)["contrast"]):
        tests = (
            published.rows(DIFFERENTIAL_EXPRESSION, contrast=contrast)
            .drop_nulls("p_value")
            .sort("p_value", "gene")
        )
        change = change_name(published)
        if len(tests) and len(charts) < MOST_VOLCANOES:
            caption = f"Changed: FDR below {facts.fdr:g}, and a difference above {facts.min_change:g}."
            charts.append(
                Chart(
                    f"volcano_{contrast}",
                    f"Volcano: {contrast}",
                    caption,
                    _volcano(tests, change, facts.min_change),
                )
            )
        rows = [
            [gene, number(log_fc, 3), p_value(p), p_value(fdr)]
            for gene, log_fc, p, fdr in tests["gene", "log_fc", "p_value", "fdr"].head(LISTED).rows()
        ]
        note = "results.differential_expression has every gene."
        grids.append(
            Grid(
                f"The clearest changes: {contrast}",
                ["Gene", change, "p", "FDR"],
                rows,
                note,
                supplementary=True,
            )
        )
    return Section("Differential expression", [*charts, *_heat_map(published), *grids])


def group_blocks(published: Published, kind: str, axis: str) -> Iterator[Block]:
    """Box plots and rank tests of genes or cell types, for each factor."""
    for factor in distinct(published.rows(GROUP_SUMMARIES, kind=kind)["factor"]):
        summaries = published.rows(GROUP_SUMMARIES, kind=kind, factor=factor)
        tests = published.rows(COMPARISONS, kind=kind, factor=factor).sort(
            "p_value", "feature", nulls_last=True, maintain_order=True
        )
        levels = published.design.classes if factor == "class" else distinct(summaries["level"])
        features = distinct(summaries["feature"])[:MOST_ROWS]
        spreads = {}
        for level in levels:
            rows = summaries.filter(level=level)
            aligned = pl.DataFrame({"feature": features}).join(
                rows, on="feature", how="left", maintain_order="left"
            )
            spreads[f"{level} ({max(rows['n'], default=0)})"] = aligned[QUARTILES].to_numpy()
        clear = set(tests.filter(pl.col("fdr") < 0.05)["feature"])
        axes = plots.boxes([f"{name} *" if name in clear else name for name in features], spreads, axis)
        title = f"{'Genes' if kind == 'gene' else 'Cell fractions'} by {factor}"
        caption = "Median, quartiles and range (number of subjects). * Two groups differ at FDR below 0.05."
        yield Chart(f"{kind}_by_{factor}", title, caption, axes)
        listed = [
            [
                row["feature"],
                f"{row['level_a']}: {number(row['median_a'], 3)}",
                f"{row['level_b']}: {number(row['median_b'], 3)}",
                p_value(row["p_value"]),
                p_value(row["fdr"]),
            ]
            for row in tests.head(2 * MOST_ROWS).to_dicts()
        ]
        note = "The least p-values of results.group_comparisons."
        yield Grid(
            f"{title}: rank tests",
            ["Gene" if kind == "gene" else "Cell type", "One median", "The other", "p", "FDR"],
            listed,
            note,
            supplementary=True,
        )


def correlation_blocks(published: Published, kind: str, title: str) -> Iterator[Block]:
    """Spearman's rho of the followed genes with one kind of thing, over all classes."""
    pairs = published.rows(CORRELATIONS, kind=kind).filter(pl.col("label").is_null())
    if pairs.is_empty():
        return
    genes, others = distinct(pairs["gene"])[:12], distinct(pairs["other"])[:MOST_ROWS]
    found = {
        (other, gene): (rho, fdr) for gene, other, rho, fdr in pairs["gene", "other", "rho", "fdr"].rows()
    }
    cells = np.array([[found.get((other, gene), (np.nan, 1)) for gene in genes] for other in others])
    roomy = len(genes) <= 5
    marks = [
        [
            (number(rho) if roomy and not np.isnan(rho) else "") + ("*" if fdr < 0.05 else "")
            for rho, fdr in row
        ]
        for row in cells
    ]
    axes = plots.matrix(others, genes, cells[..., 0], ("Spearman's rho", -1, 1), texts=marks, pitch=18)
    caption = "All classes together, within batches; results.correlations has each class alone too. * FDR below 0.05."
    yield Chart(f"correlation_{kind}", title, caption, axes)


def _volcano(tests: pl.DataFrame, change: str, least: float) -> Axes:
    tests = tests.with_columns(height=-pl.col("p_value").clip(1e-300).log10())
    styles: dict[str | None, dict[str, Any]] = {
        way: plots.dot_style(at) | {"marker": marker, "markersize": 3}
        for at, (way, marker) in enumerate((("down", "v"), ("up", "^")))
    }
    key = [
        (f"{str(way).capitalize()} ({len(tests.filter(direction=way)):,})", style)
        for way, style in styles.items()
    ]
    axes = new_axes(220, key)
    reach = 1.25 * max(tests["log_fc"].abs().to_numpy().max(), least, 1e-3)
    top = 1.08 * max(tests["height"].to_numpy().max(), 1)
    # Of the points that would be drawn on top of each other, one is enough.
    apart = tests.filter(
        pl.struct(
            (pl.col("log_fc") / reach * 90).round(), (pl.col("height") / top * 140).round(), "direction"
        ).is_first_distinct()
    )
    for way, style in {
        None: {"color": PALE, "marker": "s", "markersize": 1.5, "linestyle": ""},
        **styles,
    }.items():
        points = apart.filter(pl.col("direction").eq_missing(way))
        axes.plot(points["log_fc"], points["height"], **style)
    axes.vlines([-least, least], 0, top, **plots.GUIDE)
    axes.set(xlabel=change, xlim=(-reach, reach), ylabel="\N{MINUS SIGN}log10 p", ylim=(0, top))
    _name_points(axes, tests.head(NAMED)["gene", "log_fc", "height"].rows(), apart)
    return axes


def _name_points(axes: Axes, points: list[tuple[str, float, float]], drawn: pl.DataFrame) -> None:
    """Each name goes beside its point, unless it would cover another name or point, or leave the axes."""
    in_points = axes.transData + Affine2D().scale(72 / lay_out(axes).dpi)
    across, up = in_points.transform(drawn["log_fc", "height"].to_numpy()).T
    first, last = in_points.transform([(end, 0) for end in axes.get_xlim()])[:, 0]
    taken: list[tuple[float, float, float]] = []
    for name, *point in points:
        text, (x, y) = fit(name, 90), in_points.transform(point)
        for left in (x + 4, x - 4 - measure(text)):
            right = left + measure(text)
            free = all(
                right < start or left > end or abs(y - level) > LINE * 0.8 for start, end, level in taken
            )
            covers = (across > left - 1) & (across < right + 1) & (np.abs(up - y) < 4.5)
            if free and not covers.any() and first < left and right < last:
                taken.append((left, right, y))
                style: Style = {"textcoords": "offset points", "va": "center", "size": 8, "in_layout": False}
                axes.annotate(text, (point[0], point[1]), (left - x, 0), **style)
                break


def _heat_map(published: Published) -> Iterator[Chart]:
    rows, classes = published.rows(HEAT_MAP), published.design.classes
    if rows.is_empty():
        return
    genes = distinct(rows["gene"])
    values = rows["z"].to_numpy().reshape(len(genes), -1)
    label = rows["label"][: values.shape[1]].replace_strict(classes, range(len(classes))).to_numpy()
    known = np.nan_to_num(values)
    pattern = np.array([known[:, label == at].mean(axis=1) for at in range(len(classes))])
    gene_order = np.lexsort((-pattern.max(axis=0), pattern.argmax(axis=0)))
    sample_order = np.lexsort(((pattern[-1] - pattern[0]) @ known, label))
    key = [(name, plots.bar_style(at)) for at, name in enumerate(classes)]
    scale = ("Standard deviations from the gene's mean", -2.5, 2.5)
    axes = plots.matrix(
        [genes[at] for at in gene_order], [], values[gene_order][:, sample_order], scale, pitch=10, key=key
    )
    edges = np.r_[0, np.bincount(label).cumsum()] - 0.5
    axes.hlines(
        [len(genes)] * len(classes), edges[:-1], edges[1:], list(map(colour, range(len(classes)))), lw=6
    )
    axes.set_ylim(len(genes) + 0.5, -0.5)
    caption = (
        f"The leading signature genes and the clearest changes, in {described_samples(published)}, by class."
    )
    yield Chart("heat_map", "Heat map", caption, axes)
