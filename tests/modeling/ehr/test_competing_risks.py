"""Risks and metrics where people die and are lost, against R's cmprsk, riskRegression and survival."""

import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from immunolake.modeling.estimators.risk.hazards import absolute_risk, fitted_hazard
from immunolake.modeling.estimators.risk.loss import loss_score
from immunolake.modeling.estimators.risk.partial_likelihood import RiskSets, maximise
from immunolake.modeling.estimators.risk.terms import Term, design_of
from immunolake.modeling.validation.censoring import Censoring
from immunolake.modeling.validation.metrics import binary_metrics
from immunolake.modeling.validation.survival import aalen_johansen, ending_in, follow_up, status_at

N, HORIZON = 600, 30.5
ONES, ALIKE = np.ones(N), np.zeros(N)


@pytest.fixture(scope="module")
def people():
    """`marker` raises the outcome and loss, and `x` the outcome and death. `days` has ties; `time` has none."""
    random = np.random.default_rng(0)
    x, marker = random.normal(size=N).astype(np.float32), random.random(N) < 0.5
    means = np.array([np.where(marker, 30, 300), 80 / np.exp(0.6 * x + 0.5 * marker), 90 / np.exp(0.8 * x)])
    waits = random.exponential(means)
    days = np.ceil(waits.min(axis=0))
    columns = {"x": x.astype(float), "marker": marker * 1, "status": waits.argmin(axis=0), "days": days}
    return pl.DataFrame(columns).with_columns(
        time=waits.min(axis=0),
        entry=np.floor(days * random.random(N) * (random.random(N) < 0.4)),
        weight=random.choice([1.0, 4.0], N),
        risk=1 / (1 + np.exp(1.3 - 0.4 * x - 0.5 * marker)),
    )


@pytest.fixture(scope="module")
def expected(tool, people, tmp_path_factory):
    path = tmp_path_factory.mktemp("competing") / "people.csv"
    people.write_csv(path)
    command = [tool("Rscript"), Path(__file__).with_name("competing.R"), path, str(HORIZON)]
    found = defaultdict(list)
    for line in subprocess.run(command, check=True, capture_output=True, text=True).stdout.split():
        found[line.split(",")[0]].append(float(line.split(",")[1]))
    return found


def followed(people, clock, entry=None):
    return follow_up(people["status"] == 1, people[clock], entry, people["status"] == 2)


def test_observed_risk_is_aalen_johansens(people, expected):
    y = followed(people, "days")
    assert aalen_johansen(y, ONES, [HORIZON]) == pytest.approx(expected["incidence"])
    status = status_at(y, HORIZON)
    weight = Censoring(y, ONES, HORIZON, ALIKE).weights(status)
    assert [weight[status == 1].sum() / N] == pytest.approx(expected["incidence"])
    late, sampled = followed(people, "days", people["entry"]), people["weight"].to_numpy()
    assert aalen_johansen(late, sampled, [HORIZON]) == pytest.approx(expected["weighted_incidence"])


@pytest.mark.parametrize(("name", "clock"), [("pooled", "days"), ("by_marker", "time")])
def test_auc_and_brier_score_are_those_of_risk_regression(people, expected, name, clock):
    y = followed(people, clock)
    loss = ALIKE if name == "pooled" else loss_score(people["x", "marker"].to_numpy(), y, ONES, HORIZON)
    status = status_at(y, HORIZON)
    weight = Censoring(y, ONES, HORIZON, loss).weights(status)
    rows = binary_metrics(status == 1, people["risk"], weight=weight, names=("auc", "brier"), replicates=0)
    assert [row["value"] for row in rows] == pytest.approx(
        expected[name], rel=1e-6 if name == "pooled" else 2e-3
    )


def test_cause_specific_hazards_combine_as_in_r(people, expected):
    X, y = people["x", "marker"].to_numpy(), followed(people, "time")
    terms, hazards = [Term(0, "number"), Term(1, "flag")], []
    for cause in (y["event"], y["died"]):
        sets = RiskSets(ending_in(y, cause), ONES)
        hazards.append(fitted_hazard(X, sets, terms, maximise(sets, design_of(X, terms), np.zeros(2))))
    risk = absolute_risk(*hazards, X[:20], HORIZON)
    assert risk == pytest.approx(expected["multistate_risk"], rel=1e-6)
    assert risk == pytest.approx(expected["csc_risk"], rel=0.01)  # it takes a product limit, and not exp


@pytest.mark.parametrize(
    ("name", "kept"),
    [("uno", pl.col("status") != 2), ("wolbers", (pl.col("status") != 0) | (pl.col("time") > HORIZON))],
)
def test_the_c_index_is_that_of_survival(people, expected, name, kept):
    some = people.filter(kept)
    ones = np.ones(len(some))
    index = Censoring(followed(some, "time"), ones, HORIZON, 0 * ones).concordance(some["risk"].to_numpy())
    assert index(ones[None])["c_index"] == pytest.approx(expected[name])
