import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logit

from immunolake.modeling.estimators.lasso.descent import Descent
from immunolake.modeling.estimators.risk.classifier import inner_folds
from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.modeling.estimators.risk.lasso import PATH, LassoRisk, search


def flags(random, people, columns):
    """From common to rare, with effects on five."""
    X = (random.random((people, columns)) < np.geomspace(0.6, 0.005, columns)).astype(float)
    return X, random.random(people) < expit(X[:, :25:5] @ [1, -1, 1, -1, 1.5] - 2)


def test_the_search_is_cv_glmnets(tool, tmp_path):
    random = np.random.default_rng(0)
    X, y = flags(random, 2000, 120)
    X[:, 1] = random.normal(3, 0.5, len(y)) + y / 5
    weight, outs = np.where(y, 1, random.choice([1, 3], len(y))), inner_folds(y, None, 0)
    found = search(sparse.csc_array(X), y, weight, outs)
    given = {"x": X, "y": y, "weight": weight, "penalties": found.penalties, "fold": np.argmax(outs, 0) + 1}
    for name, values in given.items():
        np.savetxt(tmp_path / name, values)
    script = Path(__file__).with_name("lasso.R")
    subprocess.run([tool("Rscript"), script, tmp_path], check=True, capture_output=True)
    np.testing.assert_allclose(found.deviances, np.loadtxt(tmp_path / "deviances"), atol=2e-4)
    theirs = np.loadtxt(tmp_path / "coefficients")
    np.testing.assert_allclose(np.r_[found.intercept, found.coefficients], theirs, atol=3e-3)
    assert found.deviances.argmin() + 2 < len(found.penalties) < len(PATH) / 2


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("seed", range(5))
def test_a_fit_is_at_the_minimum_even_with_rare_copies_that_only_cases_have(seed, layout):
    random = np.random.default_rng(seed)
    X, y = flags(random, 4000, 30)[0], np.arange(4000) < 12
    X[:, -6:], weight = (np.arange(4000) < 5)[:, None], random.integers(0, 3, 4000) + y
    descent = Descent(layout(X), y[None], weight, tolerance=1e-14)
    for penalty in descent.first_penalty() * np.array([1, 0.9, 0.1, 0.02]):
        [coefficients], [intercept] = descent.at(penalty)
        residual = weight * (y - expit(X @ coefficients + intercept)) / weight.sum()
        slopes, entered = residual @ X / penalty, coefficients != 0
        assert abs(residual.sum()) < 1e-8 and np.abs(slopes).max() < 1.001
        np.testing.assert_allclose(slopes[entered], np.sign(coefficients[entered]), atol=1e-3)
    assert entered.any()


def test_odds_ratios_are_in_each_features_own_unit_and_risks_are_the_populations():
    random, n = np.random.default_rng(1), 40_000
    lab, unmeasured, site = (
        random.normal(100, 20, n),
        random.random(n) < 0.6,
        random.choice(3, n, p=[0.2, 0.6, 0.2]),
    )
    flag, noise = random.random(n) < 0.2, random.random((n, 20)) < 0.1
    risk = expit(np.where(unmeasured, -0.5, 0.03 * (lab - 100)) + 0.7 * flag - 0.6 * (site == 2) - 1.5)
    X, y = np.column_stack([np.where(unmeasured, np.nan, lab), flag, site, noise]), random.random(n) < risk
    features = [Feature("crp", "labs", "mg/L"), Feature("uveitis"), Feature("site", levels=["a", "b", "c"])]
    features += [Feature(f"noise{at}") for at in range(20)]
    sampled = y | (random.random(n) < 1 / 3)
    model = LassoRisk(features).fit(X[sampled], y[sampled], np.where(y, 1, 3)[sampled])
    rows = {row["term"]: row for row in model.odds_ratios()}
    for term, true in {"crp": 0.03, "crp (missing)": -0.5, "uveitis": 0.7, "site=c": -0.6}.items():
        assert np.log(rows[term]["odds_ratio"]) == pytest.approx(true, rel=0.15)
    assert (rows["crp"]["contrast"], rows["site=c"]["contrast"]) == ("per 1 mg/L", "against b")
    assert np.abs(model.risk(X) - risk).mean() < 0.01
    pair = np.tile(X[~unmeasured][0], (2, 1))
    pair[:, 0] = 100, 101
    assert np.diff(logit(model.risk(pair))) == pytest.approx(rows["crp"]["coefficient"])


def test_a_groups_rows_stay_in_one_inner_fold():
    random = np.random.default_rng(2)
    X, y, groups = random.normal(size=(90, 150)), random.random(90) < 0.5, np.arange(90).repeat(4)
    assert len(LassoRisk().fit(X[groups], y[groups]).terms_) > 40
    assert len(LassoRisk().fit(X[groups], y[groups], groups=groups).terms_) < 15


def test_noise_among_common_flags_does_not_end_the_path_before_rare_ones_enter():
    random, n = np.random.default_rng(3), 20_000
    X = np.hstack([random.random((n, 60)) < 0.5, random.random((n, 30)) < 0.002])
    y = random.random(n) < expit(2.5 * X[:, 60:].sum(axis=1) - 2.5)
    assert set(range(60, 90)) <= set(LassoRisk().fit(sparse.csr_array(X), y).columns_)
