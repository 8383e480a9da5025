"""How a model chose its features: the Lasso path, RFE and IFS curves, importances and stability."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from immunolake.modeling.reports.blocks import Block, Chart, Grid
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import COLOURS, PALE, colour, log_x
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import listing
from immunolake.modeling.signatures.tables import (
    LASSO_PATHS,
    SELECTION_CURVES,
    SELECTION_SCORES,
    SELECTION_STEPS,
    STABILITY,
)
from immunolake.modeling.tables import SIGNATURES

LEADING, RIVALS = 15, 4
CURVES = {
    "lasso": ("Lasso cross-validation", "Penalty (lambda)"),
    "rfe": ("Recursive feature elimination", "Features"),
    "ifs": ("Incremental feature selection", "Features"),
}
SCORES = {"importance": ("Forest importance", "0 to 100"), "mcfs": ("MCFS importance", "relative")}


def best_fit(rows: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The stored model's rows where it has any, else those of the paper's procedure; and which they are."""
    if "final" in rows["fit"]:
        return rows.filter(fit="final"), "The stored model."
    return rows, "The paper's procedure, on all training samples."


def blocks(published: Published, model: str) -> Iterator[Block]:
    """A figure for each step that ran."""
    paths, whose = best_fit(published.rows(LASSO_PATHS, model=model))
    if paths["lambda"].n_unique() > 1:
        yield _lasso_path(model, paths, whose)
    for step in CURVES:
        curve, whose = best_fit(published.rows(SELECTION_CURVES, model=model, step=step))
        if curve["x"].n_unique() > 1:
            yield _curve(model, step, curve.filter(metric=curve["metric"][0]).sort("x"), whose)
    for step, (title, scale) in SCORES.items():
        scores, whose = best_fit(published.rows(SELECTION_SCORES, model=model, step=step))
        if len(scores):
            top = scores.sort("score", "feature", descending=[True, False]).head(LEADING)
            kinds = ["Kept" if kept else "Dropped" for kept in top["kept"]]
            axis, cutoff = f"{title} ({scale})", top["cutoff"][0]
            axes = plots.bars(
                top["feature"].to_list(),
                top["score"],
                axis,
                kinds=kinds,
                order=("Kept", "Dropped"),
                cutoff=cutoff,
            )
            caption = f"{whose} The first {len(top)} of {len(scores):,} features." + (
                " The line is the cutoff." if cutoff else ""
            )
            yield Chart(f"{step}_{model}", title, caption, axes)
    yield from _stability(published, model)
    steps = published.rows(SELECTION_STEPS, model=model).sort("fit", "position")
    rows = [
        [
            "Stored model" if fit == "final" else "Paper's procedure",
            step,
            f"{offered:,}",
            f"{kept:,}",
            note or "",
        ]
        for fit, step, offered, kept, note in steps["fit", "step", "offered", "kept", "note"].rows()
    ]
    cut = published.rows(SELECTION_SCORES, model=model, fit="paper_protocol", step="importance", kept=True)
    kept = cut.sort("score", "feature", descending=[True, False])["feature"].to_list()
    note = f"The paper's procedure ended with {listing(kept)}." if kept else ""
    yield Grid("Selection steps", ["Fit", "Step", "Offered", "Kept", "Note"], rows, note, supplementary=True)


def _lasso_path(model: str, paths: pl.DataFrame, whose: str) -> Chart:
    name = pl.col("feature") if paths["class"].n_unique() == 1 else pl.format("{} ({})", "feature", "class")
    paths = paths.with_columns(name=name).sort("name", "lambda")
    entered = paths.filter(pl.col("coefficient") != 0).group_by("name").agg(pl.col("lambda").max())
    first = entered.sort("lambda", "name", descending=[True, False])["name"][: len(COLOURS) - 1]
    lines = {
        each: (rows["lambda"].to_numpy(), rows["coefficient"].to_numpy())
        for (each,), rows in paths.group_by("name", maintain_order=True)
    }
    axes = plots.lines({each: lines.pop(each) for each in first})
    if lines:
        x, y = (np.concatenate([np.r_[line[axis], np.nan] for line in lines.values()]) for axis in (0, 1))
        axes.plot(x, y, color=PALE, linewidth=0.7, zorder=1)
    log_x(axes)
    axes.set(xlabel=CURVES["lasso"][1], ylabel="Coefficient")
    return Chart(f"lasso_path_{model}", "Lasso path", f"{whose} The first features to enter are named.", axes)


def _curve(model: str, step: str, curve: pl.DataFrame, whose: str) -> Chart:
    title, axis = CURVES[step]
    x = curve["x"].to_numpy()
    value, error = curve["value"].to_numpy(), curve["standard_error"].fill_null(0).to_numpy()
    axes = plots.lines({"": (x, value)}, marked=len(x) < 30)
    axes.fill_between(x, value - error, value + error, color=colour(0), alpha=0.15, linewidth=0)
    chosen = curve["chosen"].to_numpy()
    axes.plot(x[chosen], value[chosen], **plots.RING)
    if step == "lasso":
        log_x(axes)
    else:
        axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=axis, ylabel=curve["metric"][0].replace("_", " ").capitalize())
    choice = "".join(f" It chose {at:.3g} (ring)." for at in curve.filter("chosen")["x"][:1])
    band = " The band is one standard error." if error.any() else ""
    caption = f"{whose}{choice}{band} The choice was made on this curve, so its best value is optimistic."
    return Chart(f"{step}_{model}", title, caption, axes)


def _stability(published: Published, model: str) -> Iterator[Block]:
    stability = published.rows(STABILITY, model=model)
    signature = published.rows(SIGNATURES, model=model).sort("rank")
    if len(stability):
        used = signature.select("feature").join(stability, on="feature", how="left", maintain_order="left")
        rivals = stability.filter(~pl.col("in_signature")).sort("share", "feature", descending=[True, False])
        top = pl.concat([used.head(LEADING - min(len(rivals), RIVALS)), rivals], how="diagonal").head(LEADING)
        top = top.with_columns(pl.col("share").fill_null(0), pl.col("in_signature").fill_null(True))
        order = ("In the stored model", "Not in it")
        kinds = [order[not inside] for inside in top["in_signature"]]
        axes = plots.bars(
            top["feature"].to_list(), top["share"], "Share of outer folds", kinds=kinds, order=order
        )
        caption = "How often the outer folds chose the model's leading features, and their commonest rivals."
        yield Chart(f"stability_{model}", "Stability", caption, axes)
