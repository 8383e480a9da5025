"""How well the EHR models do on people they never saw: curves, thresholds and subgroups."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from immunolake.modeling.ehr.tables import COMPARISONS, THRESHOLDS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.ehr.binned import Bins, safe_rate
from immunolake.modeling.reports.ehr.evaluations import Evaluation
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import colour
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import (
    NESTED,
    PAPER,
    capital,
    estimate,
    evaluation_name,
    in_reading_order,
    number,
    significant,
)
from immunolake.modeling.tables import BREAKDOWNS
from immunolake.warehouse.cohorts.names import span
from immunolake.warehouse.disclosure import SMALL, STEP, WITHHELD, is_small, safe_count

CURVE_POINTS, TABLE_ROWS, CALIBRATION_BINS = 40, 8, 10
TOO_FEW = "There are too few cases or controls to draw curves that could be shared."


def sections(published: Published, evaluated: Sequence[Evaluation]) -> list[Section]:
    """One for each evaluation on unseen people, and one that compares the models of sequenced people."""
    main = [each for each in evaluated if each.about["role"] != "comparison" and each.name != PAPER]
    found = []
    for name in in_reading_order(each.name for each in main):
        models = [each for each in main if each.name == name]
        more = [_subgroup_grid(published, models), _completeness_grid(published, name)]
        title = "Performance in cross-validation" if name == NESTED else f"Validation: {name}"
        found.append(Section(title, [*blocks(models), *more]))
    return [*found, _comparison_section(published, evaluated)]


def blocks(models: Sequence[Evaluation]) -> list[Block]:
    """The metrics and curves of some models on the same people, and the first one's thresholds."""
    return [*_metric_grids(models), *_charts(models), _threshold_grid(models[0])]


def _where(each: Evaluation) -> str:
    return "in cross-validation" if each.name == NESTED else f"in {each.name}"


def _metric_grids(models: Sequence[Evaluation]) -> list[Block]:
    scores = {"auc": "AUC", "auprc": "AUPRC", "brier": "Brier score"}
    scores |= {"calibration_slope": "Calibration slope", "calibration_intercept": "Calibration intercept"}
    rates = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV"}
    rows = [["What it is", *(each.about["description"] for each in models)]]
    rows += [[name, *(each.estimate(metric) for each in models)] for metric, name in scores.items()]
    rows.append(["Risk threshold", *(_risk(each.about["threshold"]) for each in models)])
    rows += [[name, *(each.rate(metric) for each in models)] for metric, name in rates.items()]
    note = (
        "With 95% intervals. AUPRC is the area under the precision-recall curve. The Brier score is the mean "
        "squared error of the risks. Well calibrated risks have a slope of 1 and an intercept of 0. From the "
        "threshold up, someone is called a case: sensitivity is the share of cases who are called, specificity "
        "the share of the others who are not, and PPV the share of those called who are cases."
    )
    note += (
        " The threshold is the final model's; each fold tuned its own." if models[0].name == NESTED else ""
    )
    return [
        Grid(f"Performance {_where(models[0])}", ["Measure", *(each.model for each in models)], rows, note)
    ]


def _charts(models: Sequence[Evaluation]) -> list[Block]:
    drawn = [(each, bins) for each in models if (bins := each.bins(CURVE_POINTS))]
    if not drawn:
        return [TOO_FEW]
    name, curves = models[0].name, {each.model: bins for each, bins in drawn}
    keys = [
        each.about["trained_by"] for each in models if each.about["role"] == "headline" and name == NESTED
    ]
    wide = {each.model: each.bins(CALIBRATION_BINS, min(3 * STEP, each.cases // 5)) for each, _ in drawn}
    coarse = {model: wide[model] or bins for model, bins in curves.items()}
    where = _where(models[0])
    trade = "The share of cases found, against the share of false alarms among the others."
    binning = "Each point adds a group of people, never a single person."
    calibration = (
        "Groups by predicted risk, with 95% intervals. Observed shares allow for censoring, and count the dead "
        "as non-cases. On the dotted line, risks are right."
    )
    benefit = "A model is of use at the thresholds where it lies above both acting on everyone and on no one."
    return [
        Chart(f"roc_{name}", f"ROC curve {where}", f"{trade} {binning}", _roc(drawn), keys),
        Chart(f"calibration_{name}", f"Calibration {where}", calibration, _calibration(coarse), keys),
        Chart(f"decision_curve_{name}", f"Decision curve {where}", benefit, _decision_curve(curves)),
        Chart(
            f"precision_recall_{name}", f"Precision and recall {where}", binning, _precision_recall(curves)
        ),
    ]


def _roc(drawn: Sequence[tuple[Evaluation, Bins]]) -> Axes:
    return plots.roc(
        {f"{each.model}, AUC {each.estimate('auc')}": bins.rates() for each, bins in drawn}, marked=True
    )


def _precision_recall(curves: dict[str, Bins]) -> Axes:
    points = {model: (bins.rates()[1][1:], bins.precision()) for model, bins in curves.items()}
    chance = next(iter(curves.values())).precision()[-1]
    axes = plots.lines(points, marked=True, guides={"By chance": ([0, 1], [chance] * 2)}, height=240)
    top = min(1.02, 1.15 * max(precision.max() for _, precision in points.values()))
    axes.set(xlabel="Recall (sensitivity)", xlim=plots.UNIT, ylabel="Precision (PPV)", ylim=(0, top))
    return axes


def _calibration(curves: dict[str, Bins]) -> Axes:
    points = {model: (bins.mean_risk, bins.observed()[0]) for model, bins in curves.items()}
    axes = plots.lines(points, marked=True, guides={"": ([0, 1], [0, 1])}, height=240)
    top = 0.0
    for at, bins in enumerate(curves.values()):
        _, low, high = bins.observed()
        axes.vlines(bins.mean_risk, low, high, color=colour(at), linewidth=0.7)
        top = max(top, 1.05 * high.max(), 1.05 * bins.mean_risk.max())
    ends = (0, min(top, 1.02))
    axes.set(xlabel="Predicted risk", xlim=ends, ylabel="Observed share with the outcome", ylim=ends)
    return axes


def _decision_curve(curves: dict[str, Bins]) -> Axes:
    prevalence = next(iter(curves.values())).precision()[-1]
    points = {model: (bins.thresholds[1:-1], bins.net_benefit()) for model, bins in curves.items()}
    risks = np.linspace(0, min(0.995, 1.1 * max(x.max() for x, _ in points.values())), 60)
    everyone = prevalence - (1 - prevalence) * risks / (1 - risks)
    guides = {"Act on no one": (risks, 0 * risks), "Act on everyone": (risks, everyone)}
    axes = plots.lines(points, marked=True, guides=guides, height=240)
    top = 1.1 * max(prevalence, *(y.max() for _, y in points.values()))
    axes.set(
        xlabel="Risk threshold", xlim=(0, risks[-1]), ylabel="Net benefit", ylim=(-0.2 * prevalence, top)
    )
    return axes


def _threshold_grid(each: Evaluation) -> Grid:
    bins, rows = each.bins(TABLE_ROWS), []
    for threshold, benefit in zip(bins.thresholds[1:-1], bins.net_benefit(), strict=True) if bins else ():
        called = each.risk >= threshold
        cells = (each.case & called, each.case & ~called, ~each.case & ~called, ~each.case & called)
        if any(map(each.hides_few, cells)):
            continue
        tp, fn, tn, fp = ((int(cell.sum()), each.weight[cell].sum()) for cell in cells)
        pairs = ((tp, fn), (tn, fp), (tp, fp), (tn, fn))
        rates = [safe_rate(hit[1] / (hit[1] + miss[1]), hit[0], miss[0]) for hit, miss in pairs]
        rows.append([_risk(threshold), safe_count(tp[0] + fp[0]), *rates, number(benefit, 3)])
    header = [
        "Risk of at least",
        f"{capital(each.unit)} called",
        "Sensitivity",
        "Specificity",
        "PPV",
        "NPV",
        "Net benefit",
    ]
    note = "PPV and NPV are the shares of those called, and of those not called, for whom the call is right."
    return Grid(f"Decision thresholds for {each.model} {_where(each)}", header, rows[::-1], note)


def _completeness_grid(published: Published, evaluation: str) -> Grid:
    table = published.rows(THRESHOLDS, evaluation=evaluation)
    rows = [
        [
            row["model"],
            f"{row['completeness']:.0%}",
            number(row["auc"]),
            _risk(row["threshold"]),
            safe_rate(row["sensitivity"], row["tp"], row["fn"]),
            safe_rate(row["specificity"], row["tn"], row["fp"]),
            safe_rate(row["ppv"], row["tp"], row["fp"]),
        ]
        for row in table.sort("model", "completeness", "threshold").to_dicts()
        if row["labs"]
        and published.unit == "people"  # its counts of entries do not tell how few people they stand for
        and not is_small(row["tp"] + row["fn"])
        and not is_small(row["tn"] + row["fp"])
    ]
    header = [
        "Model",
        "Labs measured in at least",
        "AUC",
        "Risk of at least",
        "Sensitivity",
        "Specificity",
        "PPV",
    ]
    return Grid("Completeness thresholds against decision thresholds", header, rows, supplementary=True)


def _subgroup_grid(published: Published, models: Sequence[Evaluation]) -> Grid:
    table = published.rows(BREAKDOWNS, evaluation=models[0].name)
    names = [each.model for each in models]
    groups = table.filter(
        pl.col("model").is_in(names), pl.col("metric").str.ends_with("auc"), pl.col("n") > SMALL
    )
    rows = []
    for (factor, level), group in groups.group_by("factor", "level", maintain_order=True):
        cells = [_subgroup_auc(group.filter(model=name)) for name in names]
        first = group.sort(pl.col("model").replace_strict(names, range(len(names)))).row(0, named=True)
        counts = [safe_count(first["n"]), safe_count(first["cases"] or 0)]
        rows.append([_group_name(factor, level), *counts, *cells])
    header = ["Group", "People", "Cases", *(f"AUC of {name}" for name in names)]
    return Grid(
        f"AUC by subgroup and horizon {_where(models[0])}",
        header,
        rows,
        "Groups too small to name are left out.",
    )


def _group_name(factor: str, level: str) -> str:
    return (
        f"By {span(int(level))}"
        if factor == "horizon_days"
        else f"{capital(factor.replace('_', ' '))}: {level}"
    )


def _subgroup_auc(rows: pl.DataFrame) -> str:
    for n, cases, metric in rows.select("n", pl.col("cases").fill_null(0), "metric").iter_rows():
        return WITHHELD if is_small(cases) or is_small(n - cases) else estimate(rows, metric)
    return estimate(rows, "auc")


def _comparison_section(published: Published, evaluated: Sequence[Evaluation]) -> Section:
    sequenced = [each for each in evaluated if each.about["role"] == "comparison"]
    rows = [
        [
            each.model,
            each.about["description"],
            evaluation_name(each.name),
            *each.counts(),
            each.estimate("auc"),
        ]
        for each in sequenced
    ]
    hidden = {(each.model, each.name) for each in evaluated if each.too_few}
    pairs = published.rows(COMPARISONS).group_by(
        "model", "reference", "evaluation", "metric", maintain_order=True
    )
    differences = [
        [
            f"{model} less {reference}",
            evaluation_name(name),
            metric.replace("auc", "AUC").replace("c_index", "C-index"),
            estimate(pair, metric, 3),
        ]
        for (model, reference, name, metric), pair in pairs
        if (model, name) not in hidden
    ]
    header = ["Model", "What it is", "Evaluation", capital(published.unit), "Cases", "AUC (95% CI)"]
    note = "Only sequenced people count, so that having been sequenced predicts nothing."
    return Section(
        "Models compared",
        [
            Grid("Models with and without genotypes", header, rows, note),
            Grid(
                "Differences between models, on the same people and folds",
                ["Models", "Evaluation", "Metric", "Difference (95% CI)"],
                differences,
            ),
        ],
    )


def _risk(threshold: float | None) -> str:
    return number(None) if threshold is None else f"{significant(100 * threshold):g}%"
