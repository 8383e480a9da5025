"""The tables that explain boosted trees: SHAP values, importances, elimination and thresholds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from immunolake.modeling.ehr import tables
from immunolake.modeling.ehr.elimination import METHODS, Stage, eliminate, sign_metrics, sizes
from immunolake.modeling.ehr.evaluation import NESTED, record_signature
from immunolake.modeling.ehr.nested import Nested, Scored
from immunolake.modeling.estimators.risk import boosting
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.result_rows import PART_ROWS, ResultRows
from immunolake.modeling.validation.bootstrap import Row, Statistics, bootstrap
from immunolake.modeling.validation.metrics import auc, ranking
from immunolake.modeling.validation.parallel import blocks, fit_all

_CURVE_REPLICATES = 200
_EXPLAINED_AT_ONCE = 2000
_FEWEST_EXPLAINED = 10_000
_MOST_SHAP_ROWS = 2_000_000


def record_shap(results: ResultRows, name: str, nested: Nested[BoostedRisk]) -> None:
    """The final model's SHAP values on its own people, or a sample of them, their summaries, and gain."""
    model, taught = nested.final, nested.weight > 0
    gain = boosting.gains(model.booster_)
    used = np.flatnonzero(gain)
    if not len(used):
        return

    share = max(_FEWEST_EXPLAINED, _MOST_SHAP_ROWS / len(used)) / taught.sum()
    case, drawn = nested.people.label == 1, np.random.default_rng(0).random(len(taught))
    # The summaries also take in further cases, of whom a plain sample may have few.
    chance = np.clip(np.where(case, _FEWEST_EXPLAINED / 2 / (case & taught).sum(), 0), min(share, 1), 1)
    explained = taught & (drawn < chance)
    people, weight = nested.people.where(explained), (nested.weight / chance)[explained]
    listed = drawn[explained] < share

    def explain(rows: slice) -> tuple[np.ndarray, float]:
        values, base = model.contributions(people.X[rows])
        return values[:, used], base

    found = fit_all(explain, blocks(len(people), _EXPLAINED_AT_ONCE), matrix_bytes=0)
    values, base = np.concatenate([values for values, _ in found]), found[0][1]
    columns = model.columns_[used]
    names = [people.features[column].name for column in columns]
    step = max(1, PART_ROWS // len(people))
    for first in range(0, len(used), step):
        parts = []
        for column, shap in zip(columns[first : first + step], values.T[first : first + step], strict=True):
            feature, own = people.features[column], pl.Series(people.X[:, column], nan_to_null=True)
            part = people.entries.with_columns(feature=pl.lit(feature.name), shap=shap)
            if feature.levels is None:  # by way of text, so that 13.2 is not 13.199999809
                part = part.with_columns(value=own.cast(pl.String).cast(pl.Float64))
            else:
                part = part.with_columns(level=pl.Series(feature.levels).gather(own.cast(pl.UInt32)))
            parts.append(part.filter(listed))
        results.add(tables.SHAP, pl.concat(parts, how="diagonal"), model=name, base_value=base)
    size = np.average(np.abs(values), axis=0, weights=weight)
    summary = {"feature": names, "mean_abs_shap": size, "gain": gain[used] / gain.sum()}
    results.add(
        tables.IMPORTANCES,
        summary | sign_metrics(values, case[explained], weight),
        model=name,
    )
    record_signature(results, name, names, size)


def record_elimination(results: ResultRows, name: str, nested: Nested[BoostedRisk]) -> None:
    """Eliminate within each outer fold's training people, and measure on those that it held out."""
    people = nested.people
    X, y, weight = people.X, people["label"] == 1, people["label_weight"]
    counts = sizes(max(len(model.columns_) for _, model in nested.folds))

    def run(fold: int) -> dict[str, list[Stage]]:
        own = nested.fold_weights[fold]
        return eliminate(nested.folds[fold][1], X[own > 0], y[own > 0], own[own > 0], X, counts)

    paths = fit_all(run, range(len(nested.folds)), matrix_bytes=people.nbytes)

    def curve(margins: Iterable[np.ndarray]) -> Statistics:
        areas = dict(zip(counts, (ranking(y, margin, auprc=False) for margin in margins), strict=True))
        return lambda resamples: {str(count): area(resamples)["auc"] for count, area in areas.items()}

    def measure(method: str) -> list[Row]:
        by_fold = [[stage.margin for stage in path[method]] for path in paths]
        rows = bootstrap(
            curve(map(nested.held_out, zip(*by_fold, strict=True))),
            len(y),
            weight=weight,
            subjects=people["group"],
            replicates=_CURVE_REPLICATES,
            refits=list(map(curve, by_fold)),
        )
        return [row | {"method": method, "features": int(row["metric"]), "metric": "auc"} for row in rows]

    curves = fit_all(measure, METHODS, matrix_bytes=0)
    results.add(tables.ELIMINATION, [row for rows in curves for row in rows], model=name)
    kept = Counter(
        (method, count, people.features[column].name)
        for method in METHODS
        for path in paths
        for count, stage in zip(counts, path[method], strict=True)
        for column in stage.columns.tolist()
    )
    rows = [(*key, times / len(paths)) for key, times in kept.items()]
    columns = ("method", "features", "feature", "share_of_folds")
    results.add(tables.SURVIVORS, dict(zip(columns, zip(*rows, strict=True), strict=True)), model=name)


def record_thresholds(
    results: ResultRows, name: str, nested: Nested[BoostedRisk], thresholds: Sequence[float]
) -> None:
    """Held-out performance had the search been made to take each completeness."""
    people = nested.people
    X, y, weight = people.X, people["label"] == 1, people["label_weight"]
    is_lab = np.array([feature.source == "labs" for feature in people.features])
    shares = list(nested.final.trials_)

    def run(fold: int) -> list[np.ndarray]:
        (out, model), own = nested.folds[fold], nested.fold_weights[fold]
        by_size = {len(model.trials_[share].columns): share for share in shares}
        training, unseen = model.training(X[own > 0], y[own > 0], own[own > 0]), X[out]
        risks = {
            size: model.at(share, training, own[own > 0]).risk(unseen) for size, share in by_size.items()
        }
        return [risks[len(model.trials_[share].columns)] for share in shares]

    by_fold = fit_all(run, range(len(nested.folds)), matrix_bytes=people.nbytes)
    for place, share in enumerate(shares):
        risk = np.empty(len(y))
        for (out, _), risks in zip(nested.folds, by_fold, strict=True):
            risk[out] = risks[place]
        labs = int(np.median([is_lab[model.trials_[share].columns].sum() for _, model in nested.folds]))
        rows = list(threshold_rows(Scored(people, y.astype(float), weight, risk, 0.5), thresholds))
        results.add(tables.THRESHOLDS, rows, model=name, evaluation=NESTED, completeness=share, labs=labs)


def threshold_rows(scored: Scored, thresholds: Sequence[float]) -> Iterator[Row]:
    """One row of results.thresholds for each decision threshold."""
    case, area = scored.label == 1, auc(scored.label, scored.risk, scored.weight)
    names = ("sensitivity", "specificity", "ppv", "npv", "net_benefit")
    for threshold in sorted(set(thresholds)):
        tn, fp, fn, tp = np.bincount(
            (2 * case + (scored.risk >= threshold))[scored.weight > 0], minlength=4
        ).tolist()
        found = scored._replace(threshold=threshold).metrics(names=names, replicates=0)
        row = {"threshold": threshold, "auc": area, "tp": tp, "fp": fp, "fn": fn, "tn": tn}
        yield row | {each["metric"]: each["value"] for each in found}
