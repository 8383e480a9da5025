"""The tests of each site: what they allow for, a regional plot, a QQ plot, and the leading sites."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy import stats

from immunolake.genomics.population.facts import AssociationFacts
from immunolake.genomics.population.tables import ASSOCIATIONS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import GREY, PALE, colour, new_axes
from immunolake.modeling.reports.figures.labels import fit
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import direction, listing, number, p_value
from immunolake.warehouse.disclosure import SMALL
from immunolake.warehouse.feature_tables import FEATURES

LEADING, MOST_REGIONS, FDR = 10, 2, 0.05
_WIDEST_GAP, _LONGEST_REGION, _FEWEST_IN_A_REGION = 500_000, 10_000_000, 5
_SITES_FOR_INFLATION = 100
_HEIGHT = "\N{MINUS SIGN}log\N{SUBSCRIPT ONE}\N{SUBSCRIPT ZERO} p"
_DOT: dict[str, Any] = {"markersize": 3, "markeredgewidth": 0}
_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}


def section(published: Published) -> Section:
    """For a study with genotypes."""
    if not published.has(ASSOCIATIONS):
        return Section("Genetic associations")
    facts = AssociationFacts.of(published.version("associations"))
    return Section("Genetic associations", [facts.ancestry, facts.relatives, *_blocks(published, facts)])


def findings(published: Published) -> Iterator[str]:
    """The leading site of each chromosome that has an association, for the summary."""
    sites = _with_ratios(_shareable(_tested(published)), "")
    leading = sites.filter(pl.col("q_value") < FDR).unique("chrom", maintain_order=True)[:MOST_REGIONS]
    told = [
        f"each {fit(site['allele'], 60)} allele at {site['name']} {_direction(site, '').lower()} "
        f"(odds ratio {number(site['odds_ratio'])}, 95% CI {number(site['ci_low'])} to {number(site['ci_high'])})"
        for site in leading.to_dicts()
    ]
    if told:
        yield f"Of single sites, {listing(told)}."


def _tested(published: Published) -> pl.DataFrame:
    """Each with a name: that of its feature, which tells its gene, or else its id or its place."""
    place = pl.format("{}:{}", "chrom", "pos")
    features = published.rows(FEATURES, aggregate="genotype").select(
        pl.col("feature").str.replace_all("_", " "), place=pl.col("description").str.extract(r"at (\S+:\d+)")
    )
    sites = published.rows(ASSOCIATIONS).drop_nulls("p_value").with_columns(place=place)
    named = sites.join(features.unique("place", keep="first"), on="place", how="left", maintain_order="left")
    return named.with_columns(name=pl.coalesce("feature", "variant_id", "place")).drop("feature", "place")


def _shareable(tested: pl.DataFrame) -> pl.DataFrame:
    """The p-value of a rare allele would tell its few carriers' outcomes."""
    return tested.filter(
        pl.col("carriers") > SMALL, pl.min_horizontal("cases", pl.col("n") - pl.col("cases")) > SMALL
    )


def _with_ratios(sites: pl.DataFrame, prefix: str) -> pl.DataFrame:
    """Those whose odds ratio may be shown too, the clearest first."""
    cases, others = pl.col("case_carriers"), pl.col("carriers") - pl.col("case_carriers")
    shown = sites.filter(cases > SMALL, others > SMALL).drop_nulls(f"{prefix}p_value")
    return shown.sort(f"{prefix}p_value", "pos")


def _direction(site: dict[str, Any], prefix: str) -> str:
    clear = site[f"{prefix}q_value"] < FDR
    return direction(site[f"{prefix}odds_ratio"], clear=clear, of="the odds ratio" if prefix else "the risk")


def _blocks(published: Published, facts: AssociationFacts) -> Iterator[Block]:
    tested = _tested(published)
    shown = _shareable(tested)
    if shown.is_empty():
        yield f"No site was tested{' in enough people to share its result' if len(tested) else ''}."
        return
    tests = {"": "Association"} | ({"interaction_": "Interaction"} if facts.interaction else {})
    found = {prefix: f"{(tested[f'{prefix}q_value'] < FDR).sum():,}" for prefix in tests}
    depend = (
        f", and at {found['interaction_']} the effect depends on {facts.interaction}"
        if facts.interaction
        else ""
    )
    yield (
        f"Of {len(tested):,} sites tested, {found['']} are associated with the outcome at a false discovery rate "
        f"of {FDR:.0%}{depend}. Linked sites repeat one signal. Sites with {SMALL} carriers or fewer are not shown."
    )
    gap = (pl.col("pos").diff().abs() > _WIDEST_GAP) | (pl.col("chrom") != pl.col("chrom").shift())
    shown = shown.with_columns(
        region=gap.fill_null(False).cum_sum(), least=pl.min_horizontal(f"{t}p_value" for t in tests)
    )
    bonferroni = -np.log10(FDR / len(tested))
    caption = "The dashed line is Bonferroni's threshold for all the sites tested."
    regions = [rows for rows in shown.partition_by("region") if len(rows) >= _FEWEST_IN_A_REGION]
    wide = (
        len(regions) > MOST_REGIONS
        or not regions
        or any(np.ptp(rows["pos"].to_numpy()) > _LONGEST_REGION for rows in regions)
    )
    if wide:
        yield Chart("associations", "Associations: every site", caption, _overview(shown, bonferroni))
        lead = shown.sort("least").row(0, named=True)
        near = shown.filter((pl.col("pos") - lead["pos"]).abs() <= _WIDEST_GAP, chrom=lead["chrom"])
        regions = [near]
    for place, rows in enumerate(regions, 1):
        title = f"Regional plot: chromosome {rows['chrom'][0].removeprefix('chr')}"
        yield Chart(f"regional_{place}", title, caption, _regional(rows, tests, bonferroni))
    yield _qq_chart(shown, tests)
    for prefix, name in tests.items():
        yield _leading(shown, prefix, name)


def _heights(sites: pl.DataFrame, prefix: str = "") -> np.ndarray:
    return -np.log10(sites[f"{prefix}p_value"].to_numpy().clip(1e-300))


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """Points that would hide each other are drawn once, which keeps a genome's figure small."""
    points = np.column_stack([x, y])[~np.isnan(y)]
    if len(points):
        cells = (points / np.maximum(np.ptp(points, axis=0), 1e-9) * 200).round()
        axes.plot(*points[np.unique(cells, axis=0, return_index=True)[1]].T, **(style | _DOT))


def _key(tests: dict[str, str]) -> list[tuple[str, dict[str, object]]]:
    return [(name, plots.dot_style(at)) for at, name in enumerate(tests.values()) if len(tests) > 1]


def _regional(sites: pl.DataFrame, tests: dict[str, str], threshold: float) -> Axes:
    axes, megabases = new_axes(170, _key(tests)), sites["pos"].to_numpy() / 1e6
    for at, prefix in enumerate(tests):
        _dots(axes, megabases, _heights(sites, prefix), **plots.dot_style(at))
    axes.axhline(threshold, **_LINE)
    lead = sites.sort("least").row(0, named=True)
    top, margin = -np.log10(max(lead["least"], 1e-300)), max(np.ptp(megabases), 0.01) * 0.04
    axes.set(xlabel="Position (Mb)", xlim=(megabases.min() - margin, megabases.max() + margin))
    axes.set(ylabel=_HEIGHT, ylim=(0, max(top, threshold) * 1.12))
    axes.locator_params(axis="x", nbins=5)
    side = "left" if lead["pos"] / 1e6 < np.mean(axes.get_xlim()) else "right"
    axes.annotate(
        fit(lead["name"], 140), (lead["pos"] / 1e6, top), (0, 5), textcoords="offset points", ha=side
    )
    return axes


def _overview(sites: pl.DataFrame, threshold: float) -> Axes:
    """Each contig is as wide as its share of the sites."""
    axes, ticks, start = new_axes(170), dict[float, str](), 0
    shade = (pl.col("chrom").rle_id() % 2).alias("shade")
    sites = sites.with_columns(shade).with_row_index("place")
    for (odd,), rows in sites.group_by("shade", maintain_order=True):
        _dots(
            axes,
            rows["place"].to_numpy(),
            _heights(rows),
            **plots.dot_style(0) | {"color": GREY if odd else colour(0)},
        )
    for (chrom,), rows in sites.group_by("chrom", maintain_order=True):
        if (middle := start + len(rows) / 2) - max(ticks, default=-np.inf) > len(sites) / 16:
            ticks[middle] = fit(str(chrom).removeprefix("chr"), 30)
        start += len(rows)
    axes.axhline(threshold, **_LINE)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="Chromosome", xlim=(-0.5 - len(sites) / 100, len(sites) * 1.01))
    axes.set(ylabel=_HEIGHT, ylim=(0, max(_heights(sites).max(), threshold) * 1.08))
    return axes


def _qq_chart(sites: pl.DataFrame, tests: dict[str, str]) -> Chart:
    axes, count = new_axes(200, _key(tests)), len(sites)
    ranks = np.unique(np.geomspace(1, count, 60).round())
    expected = -np.log10(ranks / (count + 1))
    low, high = (-np.log10(stats.beta.ppf(share, ranks, count + 1 - ranks)) for share in (0.975, 0.025))
    axes.fill_between(expected, low, high, color=PALE, alpha=0.6, linewidth=0)
    axes.plot([0, expected[0]], [0, expected[0]], **plots.GUIDE)
    for at, prefix in enumerate(tests):
        seen = np.sort(_heights(sites.drop_nulls(f"{prefix}p_value"), prefix))[::-1]
        _dots(axes, -np.log10(np.arange(1, len(seen) + 1) / (len(seen) + 1)), seen, **plots.dot_style(at))
    axes.set(xlabel=f"Expected {_HEIGHT}", xlim=(0, expected[0] * 1.04))
    axes.set(ylabel=f"Observed {_HEIGHT}", ylim=(0, None))
    caption = "Unlinked sites with no effect would each lie in the grey band 95% of the time."
    if sites.select("chrom", pl.col("pos") // 1_000_000).n_unique() >= _SITES_FOR_INFLATION:
        inflation = stats.chi2.isf(np.median(sites["p_value"]), 1) / stats.chi2.median(1)
        caption += f" Genomic inflation is {number(inflation)}. Well above 1, it suggests confounding."
    else:
        caption += " These sites lie close together, so one signal can lift many of them."
    return Chart("qq", "QQ plot of the sites", caption, axes)


def _leading(sites: pl.DataFrame, prefix: str, test: str) -> Grid:
    rows = [
        [
            site["name"],
            fit(site["allele"], 60),
            _direction(site, prefix),
            "{:.2f} ({:.2f}\N{EN DASH}{:.2f})".format(
                *(site[prefix + end] for end in ("odds_ratio", "ci_low", "ci_high"))
            ),
            *(p_value(site[prefix + figure]) for figure in ("p_value", "q_value")),
        ]
        for site in _with_ratios(sites, prefix).head(LEADING).to_dicts()
    ]
    ratio = "Ratio of odds ratios" if prefix else "Odds ratio"
    note = "For each copy of the allele. Sites with few carriers among the cases are only in results.associations."
    return Grid(
        f"{test}: the leading sites",
        ["Site", "Allele", "Direction", f"{ratio} (95% CI)", "p", "FDR"],
        rows,
        note,
    )
