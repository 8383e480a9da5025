"""What raises and lowers a model's risks: SHAP values of named groups of people, and elimination curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from immunolake.modeling.ehr.tables import ELIMINATION, IMPORTANCES, MODELS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, text_first
from immunolake.modeling.reports.ehr.names import answer, feature_names, nameable
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import ROW_ROOM, colour, log_x
from immunolake.modeling.reports.figures.labels import fit
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import number, signed
from immunolake.warehouse.disclosure import SMALL, is_small

LEADING, MOST_BARS = 15, 24
METHODS = {"shap_auc": "SHAP-AUC", "shap_recall": "SHAP-Recall", "gain": "Gain"}
SIDES = ("Lowers the risk", "Raises the risk")
GROUP_MEANS = """
    -- The weighted mean SHAP value of each feature's groups of people, for the groups large enough to show.
    WITH chosen AS (
        SELECT person_id, feature, shap, value, level, weight
        FROM results.shap JOIN results.weights USING (study, model, {entry})
        WHERE study = $1 AND model = $2 AND evaluation = 'nested_cv' AND feature IN (SELECT unnest($3))
    ), middle AS (
        SELECT feature, weighted_avg(value, weight) AS mean,
            feature IN (SELECT feature FROM meta.features WHERE study = $1 AND kind = 'flag') AS flag
        FROM chosen GROUP BY feature
    )
    SELECT
        feature,
        CASE WHEN level IS NOT NULL THEN level WHEN value IS NULL THEN 'not recorded'
             WHEN flag THEN if(value > 0, 'yes', 'no')
             ELSE if(value > mean, 'above average', 'below average') END AS side,
        level IS NULL AND value IS NULL AS missing,
        round(weighted_avg(shap, weight), 2) AS shap
    FROM chosen JOIN middle USING (feature)
    GROUP BY ALL HAVING count(DISTINCT person_id) > $4
"""
MEANING = (
    "A SHAP value is what one predictor adds to a person's predicted risk, in log odds. Each group's mean is "
    "given, weighted to the whole cohort. Small groups are left out."
)


class Effects(NamedTuple):
    """A model's row of results.ehr_models, and the groups of its leading features, the weightiest first."""

    about: dict[str, Any]
    groups: pl.DataFrame

    def raising(self) -> list[str]:
        """For each feature, the recorded value that raises the risk most."""
        raised = self.groups.filter(pl.col("shap") > 0, ~pl.col("missing")).unique(
            "name", maintain_order=True
        )
        return [name if side == "yes" else f"{name} ({side})" for name, side in raised["name", "side"].rows()]


def effects(published: Published) -> list[Effects]:
    """Of each headline model, and of the model beside it that says most about genotypes."""
    models = published.rows(MODELS)
    genetic = models.filter(pl.col("inputs").is_in(["genotypes", "both"]), role="comparison")
    beside = genetic.sort("inputs", descending=True, maintain_order=True).unique(
        "trained_by", maintain_order=True
    )
    return [
        Effects(about, groups)
        for about in pl.concat([models.filter(role="headline"), beside]).to_dicts()
        if not (is_small(about["cases"]) or is_small(about["n"] - about["cases"]))
        and len(groups := _groups(published, about["model"]))
    ]


def section(published: Published, explained: list[Effects]) -> Section:
    """For the models that have SHAP values."""
    blocks = [block for each in explained for block in (*_blocks(each), *_elimination(published, each))]
    return Section("What raises and lowers the risk", text_first([MEANING, *blocks]) if blocks else [])


def _groups(published: Published, model: str) -> pl.DataFrame:
    """SHAP-Recall and SHAP-AUC are left to the warehouse: for a rare flag, they give its count back."""
    ranked = published.rows(IMPORTANCES, model=model).filter(pl.col("mean_abs_shap") > 0)
    ranked = ranked.sort("mean_abs_shap", "feature", descending=[True, False])
    features = nameable(published, ranked["feature"].to_list(), LEADING)
    if not features:
        return pl.DataFrame()
    return (
        published.query(
            GROUP_MEANS.format(entry=", ".join(published.entry)), published.study, model, features, SMALL
        )
        .join(ranked.select("feature", "mean_abs_shap"), on="feature")
        .sort("mean_abs_shap", "feature", "shap", "side", descending=[True, False, True, False])
        .with_columns(
            pl.col("side").map_elements(answer, pl.String),
            name=pl.col("feature").replace(feature_names(published, features)),
        )
    )


def _blocks(effects: Effects) -> Iterator[Block]:
    about, groups = effects
    model, what = about["model"], f"{about['description']}."
    # A feature's groups are drawn together or not at all.
    last = pl.int_range(pl.len())
    drawn = groups.with_columns(last=last).filter(
        (pl.col("last").max().over("feature") < MOST_BARS) | (pl.col("feature") == groups["feature"][0])
    )[: 2 * MOST_BARS]
    labels = [f"{fit(name, 1.2 * ROW_ROOM)}: {side}" for name, side in drawn["name", "side"].rows()]
    axes = plots.signed_bars(labels, drawn["shap"], "Mean SHAP value (log odds)", SIDES)
    keys = [about["trained_by"]] if about["role"] == "headline" else []
    caption = f"{what} The {drawn['feature'].n_unique()} weightiest predictors, from the top down."
    yield Chart(f"shap_{model}", f"What moves the risk in {model}", caption, axes, keys)
    rows = [
        [name, side, SIDES[shap > 0] if shap else "Neither", signed(shap), number(size)]
        for name, side, shap, size in groups["name", "side", "shap", "mean_abs_shap"].rows()
    ]
    header = ["Predictor", "Value", "Direction", "Mean SHAP value", "Predictor's mean size"]
    note = f"{what} Its leading predictors; results.importances has them all."
    yield Grid(f"Direction of each predictor in {model}", header, rows, note, supplementary=True)


def _elimination(published: Published, effects: Effects) -> Iterator[Chart]:
    model = effects.about["model"]
    curves = published.rows(ELIMINATION, model=model, metric="auc").sort("features")
    if curves["features"].n_unique() < 2:
        return
    methods = {
        name: curves.filter(method=method) for method, name in METHODS.items() if method in curves["method"]
    }
    points = {name: (rows["features"], rows["value"].round(3)) for name, rows in methods.items()}
    axes = plots.lines(points, marked=True)
    for at, rows in enumerate(methods.values()):
        low, high = (rows[end].round(3).to_numpy() for end in ("ci_low", "ci_high"))
        axes.fill_between(rows["features"], low, high, color=colour(at), alpha=0.1, linewidth=0)
    log_x(axes, 8)
    axes.set(xlabel="Predictors left", ylabel="Held-out AUC")
    caption = "The worst predictors by each ranking are dropped in turn. AUC is on folds that no ranking saw."
    yield Chart(f"elimination_{model}", f"How few predictors {model} needs", caption, axes)
