from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from immunolake.modeling.reports.ehr.binned import binned, design_effect, safe_rate


def people(seed, count, intercept=-1.5, slope=1.2):
    rng = np.random.default_rng(seed)
    risk = expit(intercept + slope * rng.normal(size=count))
    return rng.random(count) < risk, risk


@given(st.integers(0, 999), st.integers(1, 2000), st.floats(-5, 2), st.floats(0, 8), st.booleans())
def test_no_step_is_small_and_every_count_is_rounded(seed, count, intercept, slope, weighted):
    case, risk = people(seed, count, intercept, slope)
    weight = np.random.default_rng(seed).uniform(1, 5, count) if weighted else np.ones(count)
    bins = binned(case, risk, weight, most=40)
    if min(case.sum(), (~case).sum()) <= 20:
        assert bins is None
    elif bins:
        for members, shown in ((case, bins.cases), (~case, bins.controls)):
            steps = np.diff([(members & (risk >= threshold)).sum() for threshold in bins.thresholds])
            assert not ((steps >= 1) & (steps <= 20)).any()
            assert not (shown % 25).any()
        drawn = (*bins.rates(), bins.precision(), bins.net_benefit(), *bins.observed(), bins.mean_risk)
        assert all(np.isfinite(values).all() for values in drawn)


def test_curves_are_the_populations_after_controls_are_sampled():
    case, risk = people(0, 40_000, intercept=-3)
    kept = case | (np.arange(len(case)) % 5 == 0)
    bins = binned(case[kept], risk[kept], np.where(case, 1.0, 5.0)[kept], most=10)
    false, true = bins.rates()
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(case, risk), abs=0.015)
    assert bins.observed()[0] == pytest.approx(bins.mean_risk, rel=0.2)
    benefits = [((risk >= at) * np.where(case, 1, -at / (1 - at))).mean() for at in bins.thresholds[1:-1]]
    assert bins.net_benefit() == pytest.approx(benefits, abs=0.002)


def test_rates_tell_only_rounded_counts():
    assert {safe_rate(hit / (hit + miss), hit, miss) for hit in range(63, 88) for miss in range(21, 38)} == {
        "75%"
    }
    assert {safe_rate(1 - miss / 200, 200 - miss, miss) for miss in range(1, 21)} == {"≥87%"}
    assert safe_rate(100 / 500, 100, 100) == "20%"  # each of the others stands for four
    assert safe_rate(100 / 140, 100, 10) == "withheld"


def test_an_interval_is_wider_where_few_people_stand_for_many():
    case, risk = people(0, 4000)
    even = binned(case, risk, np.ones(4000), most=4).observed()
    uneven = binned(case, risk, np.where(np.arange(4000) % 10, 1.0, 11.0), most=4).observed()
    kish = (0.9 + 0.1 * 11**2) / 2**2
    assert np.mean((uneven[2] - uneven[1]) / (even[2] - even[1])) == pytest.approx(kish**0.5, rel=0.1)


def test_no_step_of_a_curve_is_the_many_entries_of_few_people():
    """Five people have the 200 highest risks. Everyone else enters once."""
    person = np.r_[np.arange(200) % 5, np.arange(5, 1005)]
    risk, case = np.linspace(0.9, 0.01, len(person)), np.arange(len(person)) % 2 == 0
    bins = binned(case, risk, np.ones(len(person)), most=40, person=person)
    assert len(bins.thresholds) > 5
    for high, low in pairwise(bins.thresholds):
        assert len(set(person[case & (risk < high) & (risk >= low)])) > 20


def test_entering_three_times_triples_the_design_effect():
    part = np.arange(300) < 90
    assert design_effect(part, np.ones(300)) == 1
    assert design_effect(part, np.ones(300), np.arange(300) // 3) == 3
