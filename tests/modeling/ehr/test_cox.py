import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from immunolake.modeling.ehr.hazard_ratios import hazard_ratios
from immunolake.modeling.estimators.risk.codebook import Feature, unnamed
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.partial_likelihood import Derivatives, RiskSets, maximise
from immunolake.modeling.validation.bootstrap import bootstrap
from immunolake.modeling.validation.survival import (
    concordance,
    follow_up,
    kaplan_meier,
)


def people(seed, n=400, *, weighted=False, delayed=False):
    """Whole days up to 60, so that most events are tied."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(50, 10, n), random.random(n) < 0.3, random.normal(size=n)])
    X = X.astype(np.float32)
    onset = np.ceil(random.exponential(60 / np.exp(0.05 * (X[:, 0] - 50) + 0.7 * X[:, 1])))
    duration = np.minimum(onset, random.integers(5, 60, n))
    entry = np.floor(random.random(n) * duration * (random.random(n) < 0.5)) if delayed else np.zeros(n)
    weight = random.choice([1.0, 2.5, 7.0], n) if weighted else np.ones(n)
    return X, follow_up(onset == duration, duration, entry), weight


@pytest.mark.parametrize(
    ("weighted", "delayed"), [(False, False), (False, True), (True, False), (True, True)]
)
def test_equals_r_survival(tool, tmp_path, weighted, delayed):
    X, y, weight = people(1, weighted=weighted, delayed=delayed)
    table = {f"x{column}": X[:, column].astype(float) for column in range(3)} | {"weight": weight}
    pl.DataFrame(table | {name: y[name].astype(int) for name in y.dtype.names}).write_csv(
        tmp_path / "people.csv"
    )
    command = [tool("Rscript"), Path(__file__).with_name("coxph.R"), tmp_path / "people.csv"]
    expected = defaultdict(list)
    for line in subprocess.run(command, check=True, capture_output=True, text=True).stdout.split():
        expected[line.split(",")[0]].append(float(line.split(",")[1]))

    rows = hazard_ratios(X, y, weight, unnamed(3), completeness=0)
    for column in ("coefficient", "standard_error"):
        assert [row[column] for row in rows] == pytest.approx(expected[column], rel=1e-5)
    assert not any(row["approximate"] for row in rows)
    if not weighted:  # cox.zph takes weights for counts of people, and ours is a robust test
        assert [row["ph_p_value"] for row in rows] == pytest.approx(expected["ph_p_value"], rel=1e-4)

    design, sets = X - X.mean(axis=0, dtype=float), RiskSets(y, weight)
    coefficients = maximise(sets, design, np.zeros(3))
    assert coefficients == pytest.approx(expected["coefficient"], rel=1e-6)
    baseline = Derivatives(sets, design, coefficients).cumulative_hazard()[sets.days <= 30][-1]
    assert -np.expm1(-baseline * np.exp(design[:1] @ coefficients)) == pytest.approx(
        expected["risk"], rel=1e-6
    )
    assert concordance(y, design @ coefficients, weight)(weight[None])["c_index"] == pytest.approx(
        expected["c_index"]
    )
    days, _, survival = kaplan_meier(y, weight)
    assert survival[np.searchsorted(days, 30, "right")] == pytest.approx(expected["survival"][0])


def test_a_large_cohort_with_delayed_entry_gets_the_same_ratios_without_lifelines(monkeypatch):
    X, y, weight = people(3, weighted=True, delayed=True)
    usual = hazard_ratios(X, y, weight, unnamed(3), completeness=0)
    monkeypatch.setattr("immunolake.modeling.ehr.hazard_ratios._MOST_COPIED_CELLS", 0)
    for ours, theirs in zip(hazard_ratios(X, y, weight, unnamed(3), completeness=0), usual, strict=True):
        numbers = ("coefficient", "standard_error", "ph_p_value")
        assert [ours[name] for name in numbers] == pytest.approx([theirs[name] for name in numbers], rel=1e-5)


def test_people_who_leave_before_they_are_at_risk_change_no_ratio():
    X, y, weight = people(3, delayed=True)
    never = ~y["event"] & (np.arange(len(y)) % 9 == 0)
    y["entry"][never] = y["duration"][never]
    with_them, without = (
        [
            row["coefficient"]
            for row in hazard_ratios(X[rows], y[rows], weight[rows], unnamed(3), completeness=0)
        ]
        for rows in (slice(None), ~never)
    )
    assert with_them == pytest.approx(without, rel=1e-5)


def test_a_large_cohorts_reused_information_gives_the_same_ratios_and_risks(monkeypatch):
    X, y, weight = people(5, weighted=True, delayed=True)
    X = np.column_stack([X, ~y["event"] & (np.arange(len(y)) % 8 == 0)]).astype(np.float32)
    X[::3, 0] = np.nan

    def figures():
        rows = pl.DataFrame(hazard_ratios(X, y, weight, unnamed(4), completeness=0))
        return rows, CoxRisk(horizon=30).fit(X, y, weight).risk(X)

    usual, usual_risks = figures()
    monkeypatch.setattr("immunolake.modeling.estimators.risk.partial_likelihood._DEAR", 0)
    reused, risks = figures()
    assert reused["approximate"].to_list() == [False, False, False, True]
    assert (abs(reused["coefficient"] - usual["coefficient"]) < 0.02 * usual["standard_error"]).all()
    assert risks == pytest.approx(usual_risks, rel=1e-4)


def test_a_wide_sparse_matrix_is_never_made_dense(monkeypatch):
    monkeypatch.setenv("IMMUNOLAKE_MEMORY_MIB", "40")
    X, y, _ = people(6, 1500)
    wide = sparse.hstack([X, sparse.random_array((1500, 10_000), density=0.001, rng=0) > 0])
    model = CoxRisk(horizon=30).fit(wide, y)
    assert model.score(wide, y) == pytest.approx(CoxRisk(horizon=30).fit(X, y).score(X, y), abs=0.03)


def test_a_mistyped_value_does_not_spoil_the_risks_and_is_noted_beside_its_ratio():
    X, y, weight = people(4, 150)
    mistyped = X.copy()
    mistyped[0, 0] = 5e6
    assert CoxRisk(horizon=30).fit(mistyped, y).score(X, y) > CoxRisk(horizon=30).fit(X, y).score(X, y) - 0.02
    assert "standard deviations" in hazard_ratios(mistyped, y, weight, unnamed(3), completeness=0)[0]["note"]


def pairwise(y, score, weight):
    later = (y["duration"] > y["duration"][:, None]) | (
        (y["duration"] == y["duration"][:, None]) & ~y["event"]
    )
    pairs = y["event"][:, None] * later * (y["entry"] < y["duration"][:, None]) * np.outer(weight, weight)
    return (pairs * (np.sign(score[:, None] - score) + 1) / 2).sum() / pairs.sum()


@pytest.mark.parametrize("seed", range(3))
def test_concordance_and_its_interval_equal_the_slow_way(seed):
    X, y, weight = people(seed, 150, weighted=True, delayed=True)
    score = (X[:, 0] // 5).astype(float)
    [fast] = bootstrap(concordance(y, score, weight), 150, weight=weight, replicates=300)
    [slow] = bootstrap(
        lambda rows: {"c_index": np.array([pairwise(y, score, row) for row in rows])},
        150,
        weight=weight,
        replicates=300,
    )
    assert fast["value"] == pytest.approx(slow["value"])
    assert fast == pytest.approx(slow, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_concordance_with_deaths_and_strata_equals_the_slow_way(seed):
    X, y, weight = people(seed, 150, weighted=True, delayed=True)
    y["died"], score, rate = ~y["event"] & (np.arange(150) % 4 == 0), X[:, 0] // 5, np.arange(150) % 3
    strata = [
        (np.flatnonzero(rate == each), lambda days, each=each: 1 + each * days / 20) for each in range(3)
    ]
    day, end = y["duration"][:, None], y["duration"]
    at_risk = (y["entry"] < day) & ((end > day) | ((end == day) & ~y["event"]))
    others = weight * (1 + rate * np.minimum(day, end) / 20) * (at_risk | (y["died"] & (end < day)))
    pairs = (y["event"] * weight * (1 + rate * end / 20))[:, None] * others
    expected = (pairs * (np.sign(score[:, None] - score) + 1) / 2).sum() / pairs.sum()
    assert concordance(y, score, weight, strata)(weight[None])["c_index"] == pytest.approx(expected)


def test_awkward_columns_are_dropped_or_penalised_by_name():
    X, y, weight = people(2)
    only_censored = ~y["event"] & (np.arange(len(y)) % 8 == 0)
    X = np.column_stack([X, np.full(len(y), 3), X[:, 0] * 2, only_censored, np.full(len(y), np.nan)]).astype(
        np.float32
    )
    features = [Feature(name) for name in ("age", "flag", "noise", "constant", "copy", "censored", "empty")]
    rows = {row["term"]: row for row in hazard_ratios(X, y, weight, features, completeness=0)}
    assert rows["constant"]["note"] == rows["empty"]["note"] == "Dropped: constant"
    assert rows["copy"]["note"] == "Dropped: repeats other covariates"
    assert rows["censored"]["approximate"] and -4 < rows["censored"]["coefficient"] < 0
    assert not rows["age"]["approximate"] and rows["age"]["ci_low"] < np.exp(0.05) < rows["age"]["ci_high"]
    model = CoxRisk(features, horizon=30).fit(X, y)
    assert model.columns_.tolist() == [0, 1, 2, 5]
    assert model.score(X, y) > 0.6


def test_a_hazard_that_changes_with_time_is_found_under_weights():
    random = np.random.default_rng(0)
    X = (random.random((900, 2)) < 0.5).astype(np.float32)
    onset = np.ceil(100 * random.weibull(np.where(X[:, 0] == 1, 0.6, 2)))
    y = follow_up(onset <= 120, np.minimum(onset, 120))
    rows = hazard_ratios(X, y, random.choice([1.0, 3.0], 900), unnamed(2), completeness=0)
    assert rows[0]["ph_p_value"] < 1e-6 < 0.01 < rows[1]["ph_p_value"]


def test_wild_values_that_hide_each_other_are_noted_too():
    X, y, weight = people(4)
    X[:12, 0] = 8e6
    notes = [row["note"] for row in hazard_ratios(X, y, weight, unnamed(3), completeness=0)]
    assert notes == ["Extreme values make up nearly all of its spread, and weigh on it", None, None]
