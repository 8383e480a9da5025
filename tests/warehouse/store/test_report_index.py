from dataclasses import replace

import pytest

from immunolake.warehouse.errors import ImmunolakeError
from immunolake.warehouse.store import history
from immunolake.warehouse.store.release import refresh, retire
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.step import Step
from tests.warehouse.store.toy_steps import toy_steps


def run(store, count, *, drawn=True):
    """A study whose headline is the sum of the numbers up to `count`."""

    def draw(build):
        if not drawn:
            raise ImmunolakeError("No report")
        [(total,)] = build.db.sql("SELECT max(total) FROM results.totals").fetchall()
        (build.directory / "reports/s/more").mkdir(parents=True)
        for name in ("s.html", "s/more/table.csv"):
            (build.directory / "reports" / name).write_text(str(total))
        build.staged.facts |= {"title": "<i>", "question": "How many?", "headline": f"It is {total}."}

    (store.root / "count.txt").write_text(str(count))
    *above, results = toy_steps(store.root)
    run_steps(
        store,
        [*above, replace(results, key="results/s"), Step("reports/s", "", draw, upstream=("results/s",))],
    )


def index(store):
    return (store.root / "reports/index.html").read_text()


def test_it_follows_a_run_and_a_pin_and_comes_back(store):
    run(store, 4)
    first = store.state().release
    run(store, 100)
    assert "It is 5050." in index(store) and "&lt;i&gt;" in index(store)
    history.pin(store, "results/s", first)
    assert "It is 10." in index(store) and "Pinned" in index(store)
    history.unpin(store, "results/s")
    (store.root / "reports/index.html").unlink()
    refresh(store)
    assert "It is 10." in index(store) and "Pinned" not in index(store)


def test_it_gives_no_headline_of_results_that_were_replaced(store):
    run(store, 4)
    with pytest.raises(ImmunolakeError, match="No report"):
        run(store, 100, drawn=False)
    assert "It is" not in index(store) and "no report yet" in index(store)


def test_a_removed_study_leaves_nothing(store):
    run(store, 4)
    retire(store, ["numbers"])
    assert list((store.root / "reports").rglob("*")) == []
