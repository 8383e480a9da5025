"""What the EHR models recover of a synthetic truth of the paper's size. `--scale` multiplies the seeds."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks._ehr_study import study_steps, write_sources
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.codebook import describe, encode
from immunolake.modeling.validation.folds import assign_folds, held_out
from immunolake.modeling.validation.metrics import auc
from immunolake.simulate.ehr import EhrTruth
from immunolake.warehouse.features.load import load_values
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store

SEEDS = 3
Figures = dict[str, float]


def _run(root: Path) -> dict[str, pl.DataFrame]:
    store = Store(root)
    run_steps(store, study_steps(root, {}))
    names = ("metrics", "predictions", "weights", "hazard_ratios", "elimination_features")
    with store.connect() as db:
        found = {name: db.sql(f"FROM results.{name}").pl() for name in names}
        return found | {
            "features": load_values(db, "axspa").frame(),
            "dictionary": db.sql("FROM meta.features").pl(),
        }


def _metric(found: dict[str, pl.DataFrame], model: str, metric: str) -> float:
    return found["metrics"].filter(model=model, evaluation="nested_cv", metric=metric)["value"].item()


def _held_out(found: dict[str, pl.DataFrame], truth: EhrTruth, model: str) -> pl.DataFrame:
    rows = found["predictions"].filter(model=model, evaluation="nested_cv")
    rows = rows.join(found["weights"], ["model", "evaluation", "person_id"]).join(truth.people, "person_id")
    return rows.sort("person_id").with_columns(y=pl.col("label") == "1")


def _true_auc(rows: pl.DataFrame) -> float:
    return auc(rows["y"], rows["risk"], rows["weight"])


def ehr_effects(root: Path, seed: int) -> Figures:
    """A third of the controls are sampled. The genotypes are noise, and cases are sequenced far more often."""
    truth = write_sources(root, people=15_000, seed=seed, effect=0, case_share=0.06, favour=5)
    found = _run(root)
    rows = _held_out(found, truth, "xgboost")
    figures = {"AUC of the true risk": _true_auc(rows)}
    for model in ("xgboost", "logistic", "coxph"):
        own = _held_out(found, truth, model)
        for metric in ("auc", "calibration_slope", "calibration_intercept"):
            figures[f"{model}: {metric}"] = _metric(found, model, metric)
        mean = {name: np.average(own[name], weights=own["weight"]) for name in ("score", "risk")}
        figures[f"{model}: mean risk over true mean risk"] = mean["score"] / mean["risk"]
    figures["AUC of noise genotypes"] = _metric(found, "xgboost_genotypes", "auc")
    figures["AUC with shuffled labels"] = _shuffled(found, rows, seed)
    figures["Share of planted hazard ratios covered"] = _coverage(found["hazard_ratios"], truth)
    planted = {term.split("=")[0] for term in truth.log_hazard_ratios}
    left = found["elimination_features"].filter(pl.col("share_of_folds") > 0.5, model="xgboost")
    for method in ("shap_auc", "shap_recall", "gain"):
        for size in (20, 10):
            kept = planted & set(left.filter(method=method, features=size)["feature"])
            figures[f"{method}: of {len(planted)} planted features, those in the last {size}"] = len(kept)
    return figures


def genetic_effects(root: Path, seed: int) -> Figures:
    """HLA-B27 and ERAP1 are planted too."""
    truth = write_sources(root, people=5500, seed=seed)
    found = _run(root)
    figures = {"Sequenced: AUC of the true risk": _true_auc(_held_out(found, truth, "xgboost_both"))}
    for model in ("xgboost_ehr", "xgboost_genotypes", "xgboost_both", "coxph_both"):
        figures[f"Sequenced: {model} auc"] = _metric(found, model, "auc")
    left = found["elimination_features"].filter(
        model="xgboost_genotypes", features=5, feature="HLA_B27_rs4349859"
    )
    for method in ("shap_auc", "shap_recall", "gain"):
        share = left.filter(method=method)["share_of_folds"].sum()
        figures[f"{method}: share of folds with the planted tag in the last 5 sites"] = share
    return figures


def _coverage(ratios: pl.DataFrame, truth: EhrTruth) -> float:
    covered = []
    for term, planted in truth.log_hazard_ratios.items():
        rows = ratios.filter(pl.col("coefficient").is_not_null(), model="coxph")
        if rows.filter(term=term).is_empty():  # the planted level is the commonest, and so the reference
            rows = rows.filter(feature=term.split("=")[0], contrast=f"against {term.split('=')[1]}")
            term, planted = rows["term"].item(), -planted
        low, high = rows.filter(term=term)["ci_low", "ci_high"].row(0)
        covered.append(low <= np.exp(planted) <= high)
    return float(np.mean(covered))


def _shuffled(found: dict[str, pl.DataFrame], rows: pl.DataFrame, seed: int) -> float:
    values = FeatureValues.of_frame(found["features"].join(rows.select("person_id"), "person_id", "semi"))
    dictionary = found["dictionary"].filter(pl.col("source") != "genotypes").to_dicts()
    features = describe(values, dictionary, rows["person_id"])
    X, y = encode(values, features), np.random.default_rng(seed).permutation(rows["y"].to_numpy())
    risk = np.empty(len(y))
    for out in held_out(assign_folds(y, 5, seed)):
        risk[out] = BoostedRisk(features).fit(X[~out], y[~out]).risk(X[out])
    return auc(y, risk)


def main() -> None:
    seen = defaultdict(list)
    for seed in range(1, 1 + max(1, round(SEEDS * harness.scale()))):
        for scenario in (ehr_effects, genetic_effects):
            for name, value in scenario(harness.workspace("accuracy_ehr"), seed).items():
                seen[name].append(value)
    print("| Figure | Mean | By seed |\n|---|---|---|")
    for name, values in seen.items():
        print(f"| {name} | {np.mean(values):.3f} | {', '.join(f'{value:.3g}' for value in values)} |")


if __name__ == "__main__":
    main()
