import numpy as np
import pytest

from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.hazards import Hazard, absolute_risk
from immunolake.modeling.estimators.risk.terms import Term
from immunolake.modeling.travel.horizon_risk import HorizonRisk
from immunolake.warehouse.errors import ConfigError


def hazard(random, column, events, total):
    days = np.unique(random.integers(1, 2000, events)).astype(float)
    steps = random.uniform(0.5, 1.5, len(days)).cumsum()
    return Hazard([Term(column, "number")], np.array([1.5]), days, steps / steps[-1] * total)


@pytest.mark.parametrize(("cases", "deaths"), [(500, 80), (30, 1), (12, 900), (40, 0)])
def test_the_risks_are_those_of_the_steps(cases, deaths):
    random, fitted = np.random.default_rng(cases), CoxRisk(horizon=1825)
    outcome, death = hazard(random, 0, cases, 0.3), hazard(random, 1, deaths, 0.2) if deaths else None
    fitted.threshold_, X = 0.1, random.normal(size=(2000, 2))
    model = HorizonRisk.of(fitted, outcome, death)
    np.testing.assert_allclose(model.risk(X), absolute_risk(outcome, death, X, 1825), rtol=0, atol=1e-9)
    with pytest.raises(ConfigError, match="only the risk by day 1825"):
        model.risk(X, 365)
