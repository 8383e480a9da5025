import numpy as np
import pytest

from benchmarks.truth import table
from benchmarks.truth.__main__ import FAMILIES, run_family
from benchmarks.truth.trials import Row, failures, interval, simulate


@pytest.mark.parametrize(("stretch", "verdict"), [(0.7, "too often wrong"), (1, None), (1.5, "too wide")])
def test_an_interval_of_known_width_gets_its_verdict(stretch, verdict):
    def scenario(random):
        value = random.normal()
        yield interval("mean", value, *(value + stretch * np.array([-1.96, 1.96])), truth=0)

    [row] = simulate("normal", scenario, 1000, 0)
    assert row.width == pytest.approx(stretch, rel=0.1)
    assert failures([row]).get(row) == verdict


def test_holm_steps_down():
    """Of 200 at 5%, 18 or more have p = 0.012, and 17 or more 0.024."""
    worst, next_worst, fine = (Row("s", str(wrong), wrong, 200, None) for wrong in (18, 17, 10))
    assert set(failures([worst, next_worst, fine])) == {worst, next_worst}
    assert not failures([next_worst, fine, fine._replace(scenario="t")])


def test_the_page_gives_back_what_was_written():
    families = {
        "a": table.Family("About `a`.", [Row("Cox, null", "less logistic: auc", 40, 200, 0.61)]),
        "b": table.Family("About b.", [Row("s", "p_value", 3, 199, None), Row("s", "ratio", 0, 200, 1.5)]),
    }
    assert table.read(f"# Prose\n\n{table.MARK}\n{table.written(families)}") == families


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_runs_on_todays_code(name):
    assert run_family(name, runs=1, seed=1).rows
