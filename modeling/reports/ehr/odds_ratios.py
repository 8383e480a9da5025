"""The terms of a lasso model, each with its odds ratio and direction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr.tables import MODELS, ODDS_RATIOS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, text_first
from immunolake.modeling.reports.ehr.explanation import SIDES
from immunolake.modeling.reports.ehr.names import nameable, with_names
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import log_x, row_axes
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import number, significant
from immunolake.modeling.tables import SIGNATURES
from immunolake.warehouse.disclosure import is_small

DRAWN, LISTED = 20, 100
SHRUNK = (
    "The penalty shrinks each ratio towards 1, so there are no intervals, and of correlated predictors it may keep "
    "any one. These are not causal effects. SD is standard deviation."
)


def section(published: Published) -> Section:
    """For each model that has odds ratios."""
    models = published.rows(MODELS).filter(
        pl.col("model").is_in(distinct(published.rows(ODDS_RATIOS)["model"]))
    )
    blocks = [block for about in models.to_dicts() for block in _blocks(published, about)]
    return Section("The terms of the lasso", text_first(blocks))


def raising(published: Published) -> list[str]:
    """The terms of a headline model that raise the risk, the weightiest first."""
    return [
        term["raised"]
        for about in published.rows(MODELS, role="headline").to_dicts()
        for term in _terms(published, about, DRAWN)
        if term["ratio"] > 1 and not term["term"].endswith("(missing)")
    ]


def _terms(published: Published, about: dict[str, Any], most: int) -> list[dict[str, Any]]:
    """Those of the leading features that may be shared."""
    fitted = published.rows(ODDS_RATIOS, model=about["model"])
    if fitted.is_empty() or is_small(about["cases"]) or is_small(about["n"] - about["cases"]):
        return []
    ranked = published.rows(SIGNATURES, model=about["model"]).sort("rank")["feature"]
    features = nameable(published, [name for name in ranked if name in published.features], most)
    leading = pl.DataFrame({"feature": features}, {"feature": pl.String})
    rows = leading.join(fitted, on="feature", maintain_order="left_right").to_dicts()
    terms = with_names(published, [row for row in rows if _shareable(published, row)])
    for row in terms:
        row["ratio"] = significant(np.exp(row["coefficient"] * (row["sd"] or 1)), 3)
    return terms


def _shareable(published: Published, term: dict[str, Any]) -> bool:
    """As for a hazard ratio: neither the people who have it, nor the cases among them, nor the others are few."""
    values, rest = published.features[term["feature"]], term["term"].removeprefix(term["feature"])
    if term["sd"]:
        sides = [values.is_not_null()]
    else:
        has = values == rest[1:] if rest.startswith("=") else values.is_null() if rest else values > 0
        sides = [has.fill_null(False), ~has.fill_null(False)]
    groups = [published.cohort.filter(side) for side in sides]
    return not any(
        is_small(rows["person_id"].n_unique()) for group in groups for rows in (group, group.filter(label=1))
    )


def _blocks(published: Published, about: dict[str, Any]) -> Iterator[Block]:
    model, terms = about["model"], _terms(published, about, LISTED)
    count = len(published.rows(ODDS_RATIOS, model=model))
    shown = f"The leading ones that rest on enough people to be shared are here: {len(terms):,}."
    yield f"The penalty left {model} with {count:,} terms. {shown if len(terms) < count else ''}".strip()
    if not terms:
        return
    drawn = sorted(terms[:DRAWN], key=lambda row: -row["ratio"])
    axes, ratios = row_axes([row["label"] for row in drawn]), [row["ratio"] for row in drawn]
    axes.axvline(1, **plots.GUIDE)
    axes.hlines(range(len(drawn)), 1, ratios, **plots.GUIDE)
    axes.plot(ratios, range(len(drawn)), **plots.dot_style(0))
    log_x(axes, 5)
    axes.set_xlabel("Odds ratio")
    keys = [about["trained_by"]] if about["role"] == "headline" else []
    caption = f"The {len(drawn)} weightiest. Above 1, a term raises the risk. {SHRUNK}"
    yield Chart(f"odds_ratios_{model}", f"Odds ratios in {model}", caption, axes, keys)
    rows = [[row["name"], SIDES[row["coefficient"] > 0], number(row["ratio"])] for row in terms]
    note = f"{SHRUNK} results.odds_ratios has every term."
    yield Grid(f"The terms of {model}", ["Term", "Direction", "Odds ratio"], rows, note, supplementary=True)
