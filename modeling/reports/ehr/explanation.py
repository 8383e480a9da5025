"""What the trees rely on: SHAP summaries over groups of people, and the elimination curves."""

import numpy as np
import polars as pl

from immunolake.modeling.ehr.tables import ELIMINATION, IMPORTANCES, MODELS
from immunolake.modeling.reports.drawing import plots
from immunolake.modeling.reports.drawing.panel import PALE, colour, row_panel
from immunolake.modeling.reports.ehr.cohort import feature_names, rare_flags
from immunolake.modeling.reports.page import Block, Chart, Grid, Section
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import number, significant
from immunolake.warehouse.disclosure import SMALL, is_small

LEADING = 15
METHODS = {"shap_auc": "SHAP-AUC", "shap_recall": "SHAP-Recall", "gain": "Gain"}
SIDES = ("Lower, or no", "Higher, or yes", "No value", "Commonest category", "Other categories")
GROUP_MEANS = """
    -- The weighted mean SHAP value of each feature's groups of people, for the groups large enough to show.
    WITH chosen AS (
        SELECT person_id, feature, shap, value, level, weight
        FROM results.shap JOIN results.weights USING (study, model, person_id, index_date)
        WHERE study = $1 AND model = $2 AND evaluation = 'nested_cv' AND list_contains($3, feature)
    ), commonest AS (
        SELECT feature, first(level ORDER BY people DESC, level) AS usual
        FROM (SELECT feature, level, count(*) AS people FROM chosen WHERE level IS NOT NULL GROUP BY ALL)
        GROUP BY feature
    ), middle AS (SELECT feature, weighted_avg(value, weight) AS mean FROM chosen GROUP BY feature)
    SELECT
        feature,
        CASE WHEN value <= mean THEN 0 WHEN value > mean THEN 1
             WHEN level IS NULL THEN 2 WHEN level = usual THEN 3 ELSE 4 END AS side,
        round(weighted_avg(shap, weight), 2) AS shap
    FROM chosen JOIN middle USING (feature) LEFT JOIN commonest USING (feature)
    GROUP BY ALL HAVING count(DISTINCT person_id) > $4 ORDER BY ALL
"""


def section(published: Published) -> Section:
    """For the headline trees, and for those of genotypes alone."""
    blocks: list[Block] = []
    for about in published.rows(MODELS).to_dicts():
        few = is_small(about["cases"]) or is_small(about["n"] - about["cases"])
        if few or not (about["role"] == "headline" or about["inputs"] == "genotypes"):
            continue
        model = about["model"]
        ranked = published.rows(IMPORTANCES, model=model).filter(
            pl.col("mean_abs_shap") > 0, ~pl.col("feature").is_in(rare_flags(published))
        )
        ranked = ranked.sort("mean_abs_shap", "feature", descending=[True, False]).head(LEADING)
        if len(ranked):
            labels = ranked["feature"].replace(feature_names(published)).to_list()
            blocks += [_shap_chart(published, about, ranked, labels), _importance_grid(model, ranked, labels)]
        curves = published.rows(ELIMINATION, model=model, metric="auc").sort("features")
        if curves["features"].n_unique() > 1:
            blocks.append(_elimination_chart(model, curves))
    return Section("What the trees rely on", sorted(blocks, key=lambda block: isinstance(block, Grid)))


def _shap_chart(
    published: Published, about: dict[str, str], ranked: pl.DataFrame, labels: list[str]
) -> Chart:
    model, features = about["model"], ranked["feature"].to_list()
    means = published.query(GROUP_MEANS, published.study, model, features, SMALL)
    sides = sorted(set(means["side"]))
    key = [
        ("Mean size", plots.bar_style(0) | {"color": PALE}),
        *((SIDES[at], plots.dot_style(at)) for at in sides),
    ]
    panel, rows = row_panel(labels, key=key), np.arange(len(labels))
    sizes = [significant(size) for size in ranked["mean_abs_shap"]]
    plots.blocks(panel, (0, sizes), (rows - 0.35, rows + 0.35), PALE)
    panel.axes.axvline(0, **plots.GUIDE)
    for side in sides:
        group = means.filter(side=side)
        panel.axes.plot(
            group["shap"], [features.index(name) for name in group["feature"]], **plots.dot_style(side)
        )
    panel.x_axis("SHAP value (log odds)")
    caption = (
        "Bars are the final model's mean absolute SHAP values, weighted to the whole cohort. Each point is the "
        "mean of a group of people, divided at the feature's mean; points to the right raise the risk. Small "
        "groups are left out."
    )
    keys = [about["trained_by"]] if about["role"] == "headline" else []
    return Chart(f"shap_{model}", f"SHAP summary: {model}", caption, panel, keys)


def _importance_grid(model: str, ranked: pl.DataFrame, labels: list[str]) -> Grid:
    """SHAP-Recall and SHAP-AUC are left to the warehouse: for a rare flag, they give its count back."""
    figures = ranked.select("mean_abs_shap", "gain").iter_rows()
    rows = [
        [label, number(size, 3), number(gain, 3)] for label, (size, gain) in zip(labels, figures, strict=True)
    ]
    return Grid(
        f"Importances: {model}", ["Feature", "Mean absolute SHAP", "Share of gain"], rows, folded=True
    )


def _elimination_chart(model: str, curves: pl.DataFrame) -> Chart:
    methods = {
        name: curves.filter(method=method) for method, name in METHODS.items() if method in curves["method"]
    }
    points = {name: (rows["features"].log10(), rows["value"].round(3)) for name, rows in methods.items()}
    panel = plots.lines(points, marked=True)
    for at, rows in enumerate(methods.values()):
        low, high = (rows[end].round(3).to_numpy() for end in ("ci_low", "ci_high"))
        panel.axes.fill_between(rows["features"].log10(), low, high, color=colour(at), alpha=0.1, linewidth=0)
    plots.log_axis(panel, "Features left")
    panel.y_axis("Held-out AUC")
    caption = "The worst features by each ranking are dropped in turn. AUC is on folds that no ranking saw."
    return Chart(f"elimination_{model}", f"Feature elimination: {model}", caption, panel)
