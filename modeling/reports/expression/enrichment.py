"""Gene sets: over-representation and GSEA."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from immunolake.genomics.interpretation.tables import DIFFERENTIAL_EXPRESSION, ENRICHMENT, ENRICHMENT_CURVES
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import colour
from immunolake.modeling.reports.figures.labels import fit
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import listing, number, p_value

LEADING, CURVES, FOR_EACH_GENE = 10, 4, 3
LEADING_SETS = "SELECT * FROM results.enrichment WHERE study = ? AND rank <= ? AND overlap > 0"
DIRECTIONS = {"down": "Lowered genes", "up": "Raised genes"}


def section(published: Published) -> Section:
    """Figures for the first contrast, and tables for all."""
    if not published.has(ENRICHMENT):
        asked = "gene_sets" in published.interpretation.asked
        return Section("Gene sets", ["No set could be tested: see Data quality." if asked else ""])
    sets = published.query(LEADING_SETS, published.study, LEADING).with_columns(
        name=pl.col("description").str.strip_prefix("HALLMARK_").str.replace_all("_", " ")
    )
    contrasts = distinct(published.rows(DIFFERENTIAL_EXPRESSION)["contrast"])
    ora = sets.filter(method="ora").sort("rank", "fdr", "gene_set", "contrast", "direction")
    gsea = sets.filter(method="gsea").sort(-pl.col("nes").abs(), "gene_set", "contrast")
    blocks: list[Block] = []
    if ora.filter(pl.col("contrast").is_in(contrasts)).is_empty():
        blocks.append("No gene of any set passed the cut-offs for change, so only GSEA tests the contrasts.")
    for library in distinct(sets["library"]):
        blocks += _ora_chart(ora.filter(library=library, contrast=contrasts[0]).head(LEADING))
        blocks += _gsea_chart(published, gsea.filter(library=library, contrast=contrasts[0]))
    for contrast in distinct(sets["contrast"]):
        if not contrast.endswith(" high vs low"):
            blocks.append(
                _ora_grid(
                    f"Over-representation: {contrast}", ora.filter(contrast=contrast), "library", LEADING
                )
            )
            blocks.append(_gsea_grid(f"GSEA: {contrast}", gsea.filter(contrast=contrast), "library", LEADING))
    split = pl.col("contrast").str.ends_with(" high vs low")
    blocks.append(
        _ora_grid(
            "Over-representation: high against low in each gene", ora.filter(split), "contrast", FOR_EACH_GENE
        )
    )
    blocks.append(
        _gsea_grid("GSEA: high against low in each gene", gsea.filter(split), "contrast", FOR_EACH_GENE)
    )
    return Section("Gene sets", blocks)


def _ora_chart(top: pl.DataFrame) -> Iterator[Chart]:
    if top.is_empty():
        return
    library, contrast = top["library"][0], top["contrast"][0]
    kinds = [DIRECTIONS[way] for way in top["direction"]]
    strength, axis = -top["fdr"].clip(1e-300).log10(), "\N{MINUS SIGN}log10 FDR"
    axes = plots.bars(
        top["name"].to_list(),
        strength,
        axis,
        kinds=kinds,
        order=list(DIRECTIONS.values()),
        cutoff=-np.log10(0.05),
    )
    caption = f"{contrast}, against the {top['background_size'][0]:,} measured genes. The line is FDR 0.05."
    yield Chart(f"over_representation_{library}", f"Over-representation: {library}", caption, axes)


def _gsea_chart(published: Published, ranked: pl.DataFrame) -> Iterator[Chart]:
    if ranked.is_empty():
        return
    library, contrast, genes = ranked["library", "contrast", "background_size"].row(0)
    hits = published.rows(ENRICHMENT_CURVES, library=library, contrast=contrast)
    curves: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for row in ranked.filter(pl.col("gene_set").is_in(distinct(hits["gene_set"]))).head(CURVES).to_dicts():
        position, after = (
            hits.filter(gene_set=row["gene_set"]).sort("position")["position", "running_score"].to_numpy().T
        )
        before = np.r_[0, after[:-1]] - (np.diff(position, prepend=0) - 1) / (genes - len(position))
        name = f"{fit(row['name'], 165)} (NES {number(row['nes'], 1)}, FDR {p_value(row['fdr'])})"
        curves[name + " " * len(curves)] = (
            np.r_[0, position.repeat(2), genes],
            np.r_[0, np.c_[before, after].ravel(), 0],
        )
    axes = plots.lines(curves, guides={"": ([0, genes], [0, 0])})
    low, high = axes.get_ylim()
    band = (high - low) / 20
    for at, (x, _) in enumerate(curves.values()):
        axes.vlines(x[1:-1:2], low - band * at, low - band * (at + 0.7), color=colour(at), linewidth=0.5)
    axes.set(xlabel="Genes, from the most raised to the most lowered", ylabel="Running enrichment score")
    axes.locator_params(axis="x", nbins=6)
    caption = f"{contrast}. Ticks mark each set's genes. The FDR is from permuting subjects within batches."
    yield Chart(f"gsea_{library}", f"GSEA: {library}", caption, axes)


def _ora_grid(title: str, sets: pl.DataFrame, by: str, most: int) -> Grid:
    rows = [
        [
            row[by],
            row["name"],
            row["direction"] or "",
            f"{row['overlap']} of {row['set_size']}",
            p_value(row["p_value"]),
            p_value(row["fdr"]),
            listing(row["genes"].split(), 6),
        ]
        for row in _first(sets, by, most)
    ]
    return Grid(
        title, [by.capitalize(), "Set", "Direction", "Overlap", "p", "FDR", "Genes"], rows, supplementary=True
    )


def _gsea_grid(title: str, sets: pl.DataFrame, by: str, most: int) -> Grid:
    rows = [
        [
            row[by],
            row["name"],
            number(row["nes"]),
            p_value(row["p_value"]),
            p_value(row["fdr"]),
            listing(row["genes"].split(), 6),
        ]
        for row in _first(sets, by, most)
    ]
    return Grid(title, [by.capitalize(), "Set", "NES", "p", "FDR", "Leading edge"], rows, supplementary=True)


def _first(sets: pl.DataFrame, by: str, most: int) -> list[dict[str, Any]]:
    return sets.filter(pl.int_range(pl.len()).over(by) < most).sort(by, maintain_order=True).to_dicts()
