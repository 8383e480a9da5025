"""Drift is judged by people, however many entries each has."""

import numpy as np
import pytest

from immunolake.modeling.ehr import drift
from immunolake.modeling.estimators.risk.codebook import unnamed


def test_repeating_each_persons_row_changes_no_p_value():
    before, after = np.random.default_rng(0).normal(size=(2, 60, 1))

    def p_value(times):
        person = np.repeat(np.arange(60), times)
        training = drift.profile(before, np.ones(60), unnamed(1), np.arange(1))
        [row] = drift.compare(after[person], unnamed(1), training, person=person)
        return row["p_value"]

    assert p_value(20) == pytest.approx(p_value(1))
