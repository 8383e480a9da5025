"""Recalibration and disclosure, on risks whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from immunolake.modeling.ehr.arrays import study_of
from immunolake.modeling.ehr.frozen import scored_by
from immunolake.modeling.ehr.model import Part
from immunolake.modeling.travel import risk_validation


def on_people(people, intercept=0.0, slope=1.0, threshold=0.3):
    """A model whose log odds are right once they are given this intercept and slope."""
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1.2, people)
    case = random.random(people) < expit(truth)
    study = study_of(truth[:, None], case, np.where(case, 50, 200), horizon=100, folds=2)
    model = SimpleNamespace(risk=lambda X: expit((X[:, 0] - intercept) / slope), threshold_=threshold)
    return risk_validation.Tested(None, Part("m", [], model, {}), scored_by(model, study.people))


def test_recalibration_finds_a_planted_error():
    local = on_people(4000, intercept=-1.0, slope=0.5).recalibration()
    assert (local.intercept, local.slope) == pytest.approx((-1.0, 0.5), abs=0.1)
    assert local.gain[0]["ci_low"] > 0


def test_recalibrating_right_risks_gains_nothing_on_unseen_people():
    assert on_people(400).recalibration().gain[0]["value"] < 0


def test_a_rate_of_few_people_is_not_shared():
    few_missed = on_people(400, threshold=0.12)
    missed = (few_missed.scored.label == 1) & (few_missed.scored.risk < 0.12)
    assert 0 < missed.sum() <= 20
    shared = {row["metric"] for row in few_missed.shareable}
    assert shared == {"auc", "auprc", "brier", "calibration_intercept", "calibration_slope"}
    many = on_people(2000)
    assert many.shareable == many.metrics


def test_few_cases_give_no_figure():
    few = on_people(40)
    assert few.metrics
    assert (few.shareable, few.recalibration()) == ([], None)
