"""Every gene of each signature with its direction, and the leading ones across groups."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from immunolake.genomics.interpretation.tables import DIFFERENTIAL_EXPRESSION
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, text_first
from immunolake.modeling.reports.expression.evaluations import models_and_scores
from immunolake.modeling.reports.expression.genes import change_name, correlation_blocks, group_blocks
from immunolake.modeling.reports.expression.samples import described_samples, value_name
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import NOTHING, capital, listing, number, p_value, signed
from immunolake.modeling.signatures.tables import STABILITY
from immunolake.modeling.tables import SIGNATURES

MOST_BARS = 16
CHOSEN = (
    " They were chosen on the same samples. So each p-value over more than one class is multiplied by the "
    "number of genes measured for each one shown, and the differences between classes are somewhat overstated."
)


def changes(published: Published, model: str, other: str) -> pl.DataFrame:
    """A signature by rank, with each feature's `log_fc` and `fdr` in one class against the reference."""
    tests = published.rows(DIFFERENTIAL_EXPRESSION, contrast=f"{other} vs {published.design.classes[0]}")
    ranked = published.rows(SIGNATURES, model=model).sort("rank")
    return ranked.join(tests, left_on="feature", right_on="gene", how="left", maintain_order="left")


def section(published: Published) -> Section:
    """The whole signatures, and then the genes that were followed one by one."""
    whole = [block for model in models_and_scores(published)[0] for block in _whole(published, model)]
    followed: list[Block] = [
        *group_blocks(published, "gene", value_name(published)),
        *correlation_blocks(published, "gene", "Correlation among the genes"),
        *correlation_blocks(published, "field", "Correlation with sample fields"),
    ]
    if followed:
        facts = published.interpretation
        which = (
            "the leading genes, whose number top_genes sets" if facts.chosen else "the genes that were named"
        )
        opening = f"The figures below follow only {which}: {listing(facts.genes, most=30)}."
        followed.append(opening + (CHOSEN if facts.chosen else ""))
    return Section(f"Signature {published.measured}s", [*whole, *text_first(followed)])


def _whole(published: Published, model: str) -> Iterator[Block]:
    (reference, *others), unit = published.design.classes, published.measured
    tests = {other: changes(published, model, other) for other in others}
    first, change = tests[others[0]], change_name(published)
    shares = dict(published.rows(STABILITY, model=model)["feature", "share"].rows())
    columns = {capital(unit): first["feature"].to_list()}
    note = f"The most important come first. Directions are against {reference}, for each {unit} alone, "
    note += f"in {described_samples(published)}."
    if len(others) == 1:
        columns[f"In {others[0]}"] = [_direction(each) for each in first["log_fc"]]
        columns[change] = [signed(each) for each in first["log_fc"]]
        columns["FDR"] = [p_value(each) for each in first["fdr"]]
    else:
        fdr = published.interpretation.fdr
        note += f" In brackets: {change}. A direction is unclear where its FDR is {fdr:g} or more."
        for other, rows in tests.items():
            columns[f"In {other}"] = [
                f"{_direction(each) if own is not None and own < fdr else 'Unclear'} ({signed(each)})"
                for each, own in rows["log_fc", "fdr"].rows()
            ]
    columns["Importance"] = [number(each) for each in first["importance"]]
    columns["Folds that chose it"] = [
        f"{shares.get(feature, 0):.0%}" if shares else NOTHING for feature in first["feature"]
    ]
    title = f"All {len(first):,} {unit}s of {model}" if len(first) > 1 else f"The one {unit} of {model}"
    yield Grid(title, list(columns), list(zip(*columns.values(), strict=True)), note)
    if first["log_fc"].count():
        which = f"The first {MOST_BARS} of {len(first):,}" if len(first) > MOST_BARS else "All of them"
        caption = f"{which}, the most important first, against {reference}."
        yield Chart(f"signature_{model}", f"The {unit}s of {model}", caption, _drawn(tests, change))


def _drawn(tests: dict[str, pl.DataFrame], change: str) -> Axes:
    """Bars for one class, and a column of colours for each of several."""
    (other, first), *more = tests.items()
    features = first["feature"][:MOST_BARS].to_list()
    values = np.column_stack([rows["log_fc"][:MOST_BARS].to_numpy() for rows in tests.values()])
    if not more:
        sides = (f"Lower in {other}", f"Higher in {other}")
        return plots.signed_bars(features, np.nan_to_num(values[:, 0]), change, sides)
    reach = np.abs(np.nan_to_num(values)).max() or 1
    return plots.matrix(features, list(tests), values, (change, -reach, reach))


def _direction(change: float | None) -> str:
    return NOTHING if not change else "Higher" if change > 0 else "Lower"
