"""A max-logistic model: its formulas, its coefficients in each cohort, and the subtypes that it finds."""

from collections.abc import Iterator

import polars as pl

from immunolake.modeling.reports.blocks import Block, Chart, Grid
from immunolake.modeling.reports.expression.selection import best_fit
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.diagrams import CIRCLES, venn
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import listing, number
from immunolake.modeling.signatures.tables import FACTOR_COEFFICIENTS, RULES, SUBTYPES

INTERCEPT = "(intercept)"
MOST_RULES = 20


def blocks(published: Published, model: str) -> Iterator[Block]:
    """Nothing, for another kind of model."""
    coefficients, whose = best_fit(published.rows(FACTOR_COEFFICIENTS, model=model))
    if coefficients.is_empty():
        return
    factors = coefficients.group_by("cohort", "factor", maintain_order=True)
    rows = [[cohort, factor, _formula(terms)] for (cohort, factor), terms in factors]
    slopes = coefficients.filter(pl.col("term") != INTERCEPT)
    note = (
        f"{whose} The log odds are the largest factor, and a sample is called a case where that is above 0."
    )
    if flipped := distinct(slopes.filter(same_sign=False)["term"]):
        note += f" The sign of {listing(flipped)} differs between cohorts."
    yield Grid("Max-logistic formulas", ["Cohort", "Factor", "Log odds"], rows, note)
    subtypes = best_fit(published.rows(SUBTYPES, model=model))[0]
    cases = subtypes.filter(pl.col("label") != published.design.classes[0])
    if len(cases):
        counts = dict(
            cases["subtype"].value_counts().sort("count", "subtype", descending=[True, False]).rows()
        )
        members = slopes.sort("factor", maintain_order=True).group_by("factor", maintain_order=True)
        names = [f"Factor {factor}: {', '.join(distinct(terms['term']))}" for (factor,), terms in members]
        axes = (
            venn(names, counts)
            if len(names) in CIRCLES
            else plots.bars(list(counts), list(counts.values()), "Cases")
        )
        yield Chart(f"subtypes_{model}", "Subtypes", "Training cases, by the factors that detect them.", axes)
    rules = best_fit(published.rows(RULES, model=model))[0].sort("rule")
    listed = rules["rule", "formula", "errors"].head(MOST_RULES).rows()
    note = (
        f"The search met {len(rules):,} that fit the training samples equally well. The model uses the first."
    )
    yield Grid("Equally good rules", ["Rule", "Factors", "Training errors"], listed, note, supplementary=True)


def _formula(terms: pl.DataFrame) -> str:
    intercept = number(float(terms.filter(term=INTERCEPT)["coefficient"].sum()), 3)
    slopes = terms.filter(pl.col("term") != INTERCEPT)["term", "coefficient"].rows()
    signs = {True: "+", False: "\N{MINUS SIGN}"}
    return intercept + "".join(
        f" {signs[b >= 0]} {abs(b):.3f} \N{MULTIPLICATION SIGN} {term}" for term, b in slopes
    )
