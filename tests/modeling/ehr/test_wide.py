"""Cohorts that are large enough for the trees' economies, and too wide to be made dense."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from immunolake.modeling.ehr import classifiers, explanations, tables
from immunolake.modeling.ehr.arrays import study_of
from immunolake.modeling.ehr.elimination import eliminate, sizes
from immunolake.modeling.ehr.own_estimator import OwnClassifier
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.codebook import unnamed
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.validation.metrics import auc
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.matrix import FeatureMatrix

FLAGS, HALF = 3000, 14_000
TRAINING, UNSEEN = slice(HALF), slice(HALF, None)


@pytest.fixture(scope="module")
def data():
    """Five flags matter, and so does a lab, whose 0 is a high risk and whose absence is none."""
    random = np.random.default_rng(0)
    strong, lab = (
        random.random((2 * HALF, 5)) < 0.15,
        random.choice([np.nan, 0, 1], 2 * HALF, p=[0.6, 0.2, 0.2]),
    )
    noise = sparse.random_array((2 * HALF, FLAGS), density=0.004, rng=random) > 0
    X = FeatureMatrix.beside([FeatureMatrix.of(np.c_[lab, strong]), FeatureMatrix.of(noise)])
    risk = expit(strong.sum(axis=1) + 1.5 * (lab == 0) - 4)
    return X, random.random(2 * HALF) < risk, risk


@pytest.fixture(scope="module")
def model(data):
    return BoostedRisk(depths=(2,)).fit(data[0][TRAINING], data[1][TRAINING])


def test_screened_trees_on_sampled_controls_give_the_true_risks(data, model):
    X, y, truth = (each[UNSEEN] for each in data)
    risk = model.risk(X)
    assert len(model.columns_) == 501
    assert auc(y, risk) > auc(y, truth) - 0.015
    for rows in (X[:, 0] == 0, np.isnan(X[:, 0]), X[:, 1] == 1):
        assert risk[rows].mean() == pytest.approx(truth[rows].mean(), rel=0.15)


def test_a_stored_model_scores_a_dense_table_as_a_sparse_one(data, model):
    X, stored = data[0][:200], BoostedRisk.from_state(model.features_, model.state())
    values, base = stored.contributions(X)
    np.testing.assert_array_equal(stored.risk(np.asarray(X)), model.risk(X))
    np.testing.assert_allclose(values.sum(axis=1) + base, logit(model.risk(X)), atol=1e-4)


def test_screening_noise_never_sees_an_inner_folds_own_people(data):
    y = np.random.default_rng(1).permutation(data[1][TRAINING])
    model = BoostedRisk(depths=(4,)).fit(data[0][TRAINING], y)
    assert auc(y, model.trials_[0].margin) == pytest.approx(0.5, abs=0.025)


def test_elimination_ends_with_what_was_planted(data, model):
    X, y = data[0][TRAINING], data[1][TRAINING]
    stages = eliminate(model, X, y, np.ones(HALF), X[:50], [*sizes(501)[:-5], 6])["gain"]
    assert stages[-1].columns.tolist() == list(range(6))
    np.testing.assert_array_equal(stages[1].margin, model.margin(X[:50]))


def test_a_sample_of_shap_values_gives_the_whole_cohorts_importances(data, monkeypatch):
    X, y = np.asarray(data[0][:4000, :6]), data[1][:4000]
    people = study_of(X, y, np.where(y, 5, 20), horizon=10, folds=2).people
    nested = classifiers.cross_validate(BoostedRisk(people.features, depths=(1,)), people)

    def recorded():
        found = {}
        results = ResultRows(found.__setitem__)
        explanations.record_shap(results, "xgboost", nested)
        results.close([])
        return found[tables.SHAP].filter(pl.col("feature") == "x1"), found[tables.IMPORTANCES][
            "mean_abs_shap"
        ]

    whole = recorded()
    monkeypatch.setattr(explanations, "_FEWEST_EXPLAINED", 1000)
    monkeypatch.setattr(explanations, "_MOST_SHAP_ROWS", 1)
    sample = recorded()
    assert (len(whole[0]), len(sample[0])) == (4000, pytest.approx(1000, rel=0.1))
    assert y[sample[0]["person_id"]].mean() == pytest.approx(y.mean(), abs=0.025)
    np.testing.assert_allclose(sample[1], whole[1], rtol=0.08)


def test_a_users_estimator_gets_a_matrix_that_would_not_fit_dense(data, monkeypatch):
    monkeypatch.setenv("IMMUNOLAKE_MEMORY_MIB", "100")
    X, y = data[0][TRAINING], data[1][TRAINING]
    model = OwnClassifier(unnamed(X.shape[1]), LogisticRegression(alpha=30)).fit(X, y)
    lab = np.nan_to_num(X[:, 0], nan=np.nanmedian(X[:, 0]))
    design = sparse.hstack([lab[:, None], X.stored[:, 1:]], format="csr", dtype=float)
    expected = LogisticRegression(alpha=30).fit(design, y).predict_proba(design)[:, 1]
    np.testing.assert_allclose(model.risk(X), expected, atol=1e-5)


def test_a_fit_that_cannot_fit_is_refused_before_it_starts(data, monkeypatch):
    X, y, _ = data
    people = study_of(np.asarray(X[:, :2]), y, np.where(y, 5, 20), horizon=10, folds=2).people
    monkeypatch.setenv("IMMUNOLAKE_MEMORY_MIB", "50")
    with pytest.raises(InputError, match=r"Fitting this model needs about 0\.1 GiB"):
        classifiers.cross_validate(None, replace(people, X=X, features=unnamed(X.shape[1])))
