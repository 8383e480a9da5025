"""A user's own estimator gets the folds, weights and metrics of the built-in models."""

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

import immunolake
from immunolake.orchestration.definitions import load_plan
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.simulate.series import simulate_series
from immunolake.warehouse.store.runner import run_steps
from tests.orchestration.command_line import write
from tests.orchestration.serving import write_settings


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    simulate_ehr(root / "omop", people=1200, seed=0, labs=4, lab_rows=8)
    write_settings(root, {"omop": "omop", "series": {"blood": {"path": "blood_series_matrix.txt.gz"}}})
    sizes = {"control": 15, "lupus": 15}
    simulate_series(
        root, "blood", classes=sizes, effects={"lupus": [{"IFI27": 4, "ISG15": 4, "RSAD2": 4}]}, genes=300
    )
    train = {"blood": {"label": "disease state"}}
    write(
        root,
        {
            "studies/lupus.yaml": yaml.safe_dump(
                {"kind": "expression", "classes": list(sizes), "train": train}
            )
        },
    )
    cohort = DESIGN["cohort"] | {"controls": {"per_case": 3}}
    trees = {"depths": [1], "completeness": [0.05], "elimination": False}
    study = {"kind": "ehr", "cohort": cohort, "models": ["xgboost"], "xgboost": trees, "folds": 3, "seed": 4}
    plan = load_plan(write(root, {"studies/pain.yaml": yaml.safe_dump(study | {"features": {"labs": {}}})}))
    wanted = [key for key in plan.steps if key.startswith("features/")] + ["results/pain"]
    run_steps(plan.store, [plan.steps[key] for key in plan.above(wanted)])
    return immunolake.Project(root)


def figure(metrics, name):
    return metrics.filter(metric=name, evaluation="nested_cv")["value"].item()


def test_it_is_measured_on_the_folds_and_weights_that_are_published(project):
    def ages(frame):
        return frame[["age"]]

    metrics = project.evaluate("pain", make_pipeline(FunctionTransformer(ages), LogisticRegression()))
    rows = project.sql(
        """SELECT age, label::INT AS label, fold, weight FROM results.predictions JOIN results.weights
        USING (study, model, evaluation, person_id) JOIN features.pain USING (person_id)
        WHERE model = 'xgboost' AND evaluation = 'nested_cv' AND weight > 0"""
    )
    age, label, fold, weight = (column.to_numpy() for column in rows)
    risk = np.empty(len(rows))
    for out in (fold == number for number in set(fold)):
        fitted = LogisticRegression().fit(age[~out, None], label[~out], weight[~out])
        risk[out] = fitted.predict_proba(age[out, None])[:, 1]
    assert figure(metrics, "auc") == pytest.approx(roc_auc_score(label, risk, sample_weight=weight), abs=0.01)
    assert figure(metrics, "brier") == pytest.approx(
        np.average((risk - label) ** 2, weights=weight), rel=0.01
    )
    ours = project.sql("FROM results.metrics WHERE model = 'xgboost' AND evaluation = 'nested_cv'")
    assert (metrics.columns, set(metrics["metric"])) == (ours.columns, set(ours["metric"]))


@pytest.mark.parametrize("last", [LinearSVC(), KNeighborsClassifier(30)])
def test_with_no_probabilities_or_no_weights_its_risks_are_still_the_populations(project, last):
    metrics = project.evaluate("pain", make_pipeline(SimpleImputer(), StandardScaler(), last))
    base_rate = project.evaluate("pain", DummyClassifier())
    assert figure(metrics, "brier") < 1.03 * figure(base_rate, "brier")


def test_an_expression_study_takes_one_too(project):
    assert figure(project.evaluate("lupus", LogisticRegression()), "auc") > 0.8
    assert (
        project.evaluate("lupus", DummyClassifier()).filter(pl.col("metric") == "auc")["value"].item() < 0.6
    )


def test_a_regressor_is_refused(project):
    with pytest.raises(immunolake.ConfigError, match="classifier"):
        project.evaluate("pain", LinearRegression())
