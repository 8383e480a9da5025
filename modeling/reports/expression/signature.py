"""Every gene of each signature with its direction, and the leading ones across groups."""

from collections.abc import Iterator

import polars as pl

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
            "leading genes only, as many as top_genes asks for"
            if facts.chosen
            else "genes that the study names"
        )
        opening = f"The figures below follow the {which}: {listing(facts.genes, most=30)}."
        followed.append(opening + (CHOSEN if facts.chosen else ""))
    return Section(f"Signature {published.measured}s", [*whole, *text_first(followed)])


def _whole(published: Published, model: str) -> Iterator[Block]:
    (reference, *others), unit = published.design.classes, published.measured
    tests = {other: changes(published, model, other) for other in others}
    first, change = tests[others[0]], change_name(published)
    shares = dict(published.rows(STABILITY, model=model)["feature", "share"].rows())
    columns: dict[str, list[object]] = {
        "Rank": first["rank"].to_list(),
        capital(unit): first["feature"].to_list(),
    }
    for other, rows in tests.items():
        columns[f"In {other}"] = [_direction(each) for each in rows["log_fc"]]
        columns[f"{other}: {change}" if others[1:] else change] = [signed(each) for each in rows["log_fc"]]
    if not others[1:]:
        columns["FDR"] = [p_value(each) for each in first["fdr"]]
    columns["Importance"] = [number(each) for each in first["importance"]]
    columns["Folds that chose it"] = [
        f"{shares.get(feature, 0):.0%}" if shares else NOTHING for feature in first["feature"]
    ]
    note = (
        f"Directions are against {reference}, for each {unit} alone, in {described_samples(published)}. "
        "Importance is on the model's own scale."
    )
    title = f"All {len(first):,} {unit}s of {model}" if len(first) > 1 else f"The one {unit} of {model}"
    yield Grid(title, list(columns), list(zip(*columns.values(), strict=True)), note)
    drawn = first.drop_nulls("log_fc").head(MOST_BARS)
    if len(drawn):
        sides = (f"Lower in {others[0]}", f"Higher in {others[0]}")
        axes = plots.signed_bars(drawn["feature"].to_list(), drawn["log_fc"], change, sides)
        which = f"The first {len(drawn)} of {len(first):,}" if len(drawn) < len(first) else "All of them"
        caption = f"{which}, the most important first, in {others[0]} against {reference}."
        yield Chart(f"signature_{model}", f"The {unit}s of {model}", caption, axes)


def _direction(change: float | None) -> str:
    return NOTHING if not change else "Higher" if change > 0 else "Lower"
