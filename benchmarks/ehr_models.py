"""SHAP elimination beside its XGBoost calls alone, a Cox fit beside lifelines, and all the axSpA models."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from threadpoolctl import threadpool_limits

from benchmarks import harness
from benchmarks._ehr_study import study_steps, write_sources
from immunolake.modeling.ehr.classifiers import cross_validate
from immunolake.modeling.ehr.comparisons import ModelInputs
from immunolake.modeling.ehr.elimination import METHODS, eliminate, ranking_rows, sizes
from immunolake.modeling.ehr.explanations import record_elimination
from immunolake.modeling.ehr.extracts import with_subgroups
from immunolake.modeling.ehr.nested import Nested
from immunolake.modeling.ehr.people import People, Window, assemble
from immunolake.modeling.estimators.risk import boosting
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.codebook import describe
from immunolake.modeling.estimators.risk.covariates import Covariates
from immunolake.modeling.estimators.risk.partial_likelihood import RiskSets, maximise
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.validation.parallel import fit_all
from immunolake.warehouse.features.load import load_values
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store


def all_models(root: str) -> float:
    """Both model steps with their gates, imports included."""
    versions = run_steps(Store(Path(root)), study_steps(Path(root), {}))
    return sum(version.seconds for key, version in versions.items() if key.startswith("models/"))


def _people(root: str) -> People:
    with Store(Path(root)).connect() as db:
        cohort, values = with_subgroups(db, db.sql("FROM cohorts.axspa").pl()), load_values(db, "axspa")
        dictionary = db.sql("FROM meta.features").pl().to_dicts()
    features = describe(values, dictionary, cohort.filter("sequenced")["person_id"])
    window = Window(1, 1825, 1825)
    return assemble(cohort, values, features, window).in_folds(window, 5, 0)


def _nested(root: str, inputs: str) -> Nested[BoostedRisk]:
    people = _people(root)
    people = ModelInputs("", "", inputs, "all" if inputs == "ehr" else "sequenced").of(people)
    return cross_validate(BoostedRisk(people.features), people)


def elimination(root: str, inputs: str) -> float:
    """Three methods in five folds, with the held-out curves and their intervals."""
    nested = _nested(root, inputs)
    started = time.perf_counter()
    record_elimination(ResultRows(lambda table, rows: None), "xgboost", nested)
    return time.perf_counter() - started


def xgboost_alone(root: str, inputs: str) -> float:
    """The same distinct fits and contribution calls on the same threads, with the subsets known beforehand."""
    nested = _nested(root, inputs)
    X, y = nested.people.X, nested.people["label"] == 1
    counts = sizes(max(len(model.columns_) for _, model in nested.folds))
    jobs = []
    for (_, model), weight in zip(nested.folds, nested.fold_weights, strict=True):
        rows = weight > 0
        stages = eliminate(model, X[rows], y[rows], weight[rows], X, counts)
        explained = {tuple(stage.columns): name != "gain" for name in METHODS[::-1] for stage in stages[name]}
        jobs.append((model, model.training(X[rows], y[rows], weight[rows]), explained))

    def replay(job: tuple) -> None:
        model, training, explained = job
        sample = training.X[ranking_rows(training.y)]
        for kept, needs_shap in explained.items():
            columns, booster = np.array(kept), model.booster_
            if len(columns) < len(model.columns_):
                booster = training.train(columns, model.depth_, model.rounds_)
            if needs_shap:
                boosting.shap_values(booster, training.reading.matrix(sample[:, columns], columns))

    started = time.perf_counter()
    fit_all(replay, jobs, matrix_bytes=X.nbytes)
    return time.perf_counter() - started


def cox_fit(root: str, solver: str) -> float:
    """One ridge fit from zero, of the hundred or so that a nested search makes."""
    people = ModelInputs("", "", "ehr", "all").of(_people(root))
    y = people.follow_up
    design = np.ascontiguousarray(Covariates(people.features).fit_transform(people.X, y["event"]))
    frame = pd.DataFrame(design).add_prefix("x").assign(days=y["duration"], event=y["event"])
    threadpool_limits(1, "blas")  # as within a fold
    started = time.perf_counter()
    if solver == "lifelines":
        CoxPHFitter(penalizer=16 / design.var(axis=0, ddof=1) / len(y)).fit(frame, "days", "event")
    else:
        maximise(RiskSets(y, np.ones(len(y))), design, np.full(design.shape[1], 16.0))
    return time.perf_counter() - started


def main() -> None:
    root = harness.workspace("ehr_models")
    write_sources(root, people=max(600, round(5500 * harness.scale())), seed=1)
    whole = harness.call(all_models, root)
    print(f"| Every axSpA model | {whole.seconds:.3g} s, {whole.peak_mib:,.0f} MiB | | | | |", flush=True)
    for inputs, name in (("ehr", "EHR features"), ("genotypes", "genotypes")):
        floor = ("its XGBoost calls alone", harness.call(xgboost_alone, root, inputs), 1 / 1.3)
        harness.report(f"SHAP elimination, {name}", harness.call(elimination, root, inputs), [floor])
    peer = ("lifelines", harness.call(cox_fit, root, "lifelines"), None)
    harness.report("One ridge Cox fit", harness.call(cox_fit, root, "ours"), [peer])


if __name__ == "__main__":
    main()
