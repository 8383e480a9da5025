"""After anything that can happen to a project, Dagster, the Data Docs, `status` and the warehouse agree."""

import random
import re
import subprocess
from collections import Counter
from contextlib import suppress

import dagster as dg
import pytest

from immunolake.expectations import data_docs, worker
from immunolake.expectations.gate import Gate
from immunolake.expectations.suite import Rule, Suite, warning
from immunolake.orchestration import automation, old_runs
from immunolake.orchestration.dagster_home import open_instance, process_tag
from immunolake.orchestration.definitions import assemble
from immunolake.orchestration.schema import ProjectFile
from immunolake.warehouse.errors import ImmunolakeError
from immunolake.warehouse.store import history
from immunolake.warehouse.store.inputs import Files
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.runner import run_step
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.tables import Column, Table
from tests.orchestration.dagster_states import DAGSTERS_OWN_WARNINGS, Shown, key

pytestmark = DAGSTERS_OWN_WARNINGS
TABLES = ("used", "unused")
RULES = [Rule("positive", "The number is positive"), warning("even", "The number is even")]
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def one_number(name):
    return Table(name, "One number", (Column("n", "BIGINT", "The number"),))


class ToyGate(Gate):
    def __call__(self, build):
        checks = []
        for table in (suite.table for suite in self.suites):
            [(n,)] = build.db.sql(f"FROM {table}").fetchall()
            for rule, holds in zip(RULES, (n > 0, n % 2 == 0), strict=True):
                checks.append(rule.check(build, table, int(not holds), 1, holds))
        return checks


class Toy:
    """Two delivered numbers. The model is one of them times a setting, and is published by `results`."""

    def __init__(self, root, instance):
        self.root, self.instance, self.weight, self.cursor = root, instance, 1, None
        self.deliver("used", 2)
        self.deliver("unused", 2)

    def plan(self):
        root, weight = self.root, self.weight

        def read(build):
            for name in TABLES:
                build.write(one_number(f"raw.{name}"), f"SELECT {int((root / name).read_text())} AS n")

        def step(name, parent, query, **more):
            table = one_number(f"made.{name}")
            return Step(name, name, lambda build: build.write(table, query), upstream=(parent,), **more)

        raw = Step(
            "raw",
            "The delivery",
            read,
            inputs=(Files("raw", "Two files", lambda: [root / name for name in TABLES]),),
            gate=ToyGate([Suite(f"raw.{name}", RULES) for name in TABLES]),
            tables={f"raw.{name}": name for name in TABLES},
            filled_by=lambda file: [f"raw.{file}"],
        )
        product = f"SELECT {weight} * n AS n FROM made.features"
        return Plan(
            Store(root),
            [
                raw,
                step("features", "raw", "FROM raw.used", gate=ToyGate([Suite("made.features", RULES)])),
                step("model", "features", product, settings=weight, published_with_child=True),
                step("results", "model", "FROM made.model"),
            ],
        )

    def definitions(self):
        return assemble(self.plan, ProjectFile())

    def deliver(self, name, number):
        (self.root / name).write_text(str(number))

    def materialize(self, *assets, job="__ASSET_JOB", raise_on_error=False):
        """By default as the UI does, with the assets' checks."""
        chosen = self.definitions().resolve_job_def(job)
        selection = [key(asset) for asset in assets] or None
        return chosen.execute_in_process(
            QUIET, self.instance, asset_selection=selection, raise_on_error=raise_on_error
        )

    def run(self):
        return self.materialize(job="update")

    def kill(self, done):
        """What a killed run leaves: its plan and its start in Dagster, and some steps' work in the store alone."""
        with subprocess.Popen(["true"]) as process:
            job = self.definitions().resolve_job_def("__ASSET_JOB")
        self.instance.create_run_for_job(
            job, status=dg.DagsterRunStatus.STARTED, tags=process_tag(process.pid)
        )
        plan = self.plan()
        with suppress(ImmunolakeError, ValueError):
            for name in list(plan.steps)[:done]:
                run_step(plan, name, print)

    def shown(self):
        """What the UI shows after the sensor's next tick."""
        definitions = self.definitions()
        with dg.build_sensor_context(self.instance, cursor=self.cursor) as context:
            definitions.resolve_sensor_def("project_status")(context)
            self.cursor = context.cursor
        return Shown(definitions, self.instance)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(automation, "STILL_SECONDS", 0)
    monkeypatch.setattr(worker, "prepare", lambda: None)


@pytest.fixture
def toy(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        made = Toy(tmp_path, instance)
        made.materialize(job="update", raise_on_error=True)
        yield made


def assert_agreement(toy):
    shown, plan = toy.shown(), toy.plan()
    statuses, store = plan.statuses(), plan.store
    with store.connect() as db:
        published = dict(db.sql("SELECT step, version FROM meta.versions").fetchall())
        broken = db.sql("SELECT step, table_name, check_name FROM quality.checks WHERE NOT passed").fetchall()
        numbers = {name: db.sql(f"FROM made.{name}").fetchall()[0][0] for name in ("model", "results")}
    for asset in shown.graph.materializable_asset_keys:
        step, checks = asset.path[0], shown.checks(asset)
        status, table = statuses[step], ".".join(asset.path) if step == "raw" else f"made.{step}"
        assert shown.synced(asset) == status.current, (asset, status)
        assert not (shown.failed(asset) and status.current), asset
        assert checks["up_to_date"] == ("SUCCEEDED" if status.current else "FAILED")
        assert set(checks.values()) <= {"SUCCEEDED", "FAILED"}, (asset, checks)
        if step != "model" or statuses["results"].current:  # a model waits for `results` to publish it
            assert (
                shown.materialization(asset).tags[f"dagster/input_data_version/inputs/{step}"]
                == published[step]
            )
        if plan.steps[step].gate:
            failed = {rule.name for rule in RULES if checks[rule.name] == "FAILED"}
            assert failed == {name for _, of, name in broken if of == table}
            page = (toy.root / data_docs.INDEX).with_name(f"{step}.html").read_text()
            listed = re.findall(r'"badge (?:blocked|warned)">[A-Z]+</span>[^<]*<small>(\S+) · (\w+)', page)
            assert failed == {name for of, name in listed if of == table}
    assert numbers["model"] == numbers["results"]
    if all(status.standing == "fresh" for status in statuses.values()):
        assert numbers["results"] == toy.weight * int((toy.root / "used").read_text())
    return statuses


def act(toy, draw):
    store = toy.plan().store
    match draw.choice(
        ["edit", "deliver", "spoil", "restore", "restore", "pin", "kill", "part", "run", "run"]
    ):
        case "edit":
            toy.weight = draw.randint(1, 3)
        case "deliver":
            toy.deliver(draw.choice(TABLES), draw.randint(1, 4))
        case "spoil":
            toy.deliver(draw.choice(TABLES), draw.choice([-2, "unreadable"]))
            toy.materialize()
        case "restore":
            with store.connect() as db:
                for name in TABLES:
                    toy.deliver(name, db.sql(f"FROM raw.{name}").fetchall()[0][0])
        case "pin" if store.state().pinned:
            history.unpin(store, "results")
        case "pin":
            earlier = [each.number for each in history.releases(store) if "results" in each.published]
            history.pin(store, "results", draw.choice(earlier))
        case "kill":
            toy.kill(done=draw.randint(0, 4))
        case "part":
            toy.materialize(*draw.sample(["raw/used", "raw/unused", "features", "model", "results"], 2))
        case "run":
            toy.run()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_any_sequence_of_events_leaves_all_in_agreement(toy, seed):
    draw, seen = random.Random(seed), Counter()
    for _ in range(25):
        act(toy, draw)
        seen.update(status.standing for status in assert_agreement(toy).values())
    assert len(seen) >= 3


def test_each_cause_is_named(toy):
    toy.shown()
    toy.weight = 2
    assert toy.shown().causes(key("model")) == {"inputs/model has a new data version"}
    [seen] = toy.instance.fetch_observations(key("inputs/model"), limit=1).records
    assert seen.asset_observation.metadata["why"].text == "Stale: its settings changed"
    toy.deliver("unused", 4)
    shown = toy.shown()
    assert "sources/raw has a new data version" in shown.causes(key("raw/unused"))
    assert shown.synced(key("features"))
    assert shown.graph.get(key("features")).parent_keys == {key("raw/used"), key("inputs/features")}


def test_only_the_table_that_broke_a_rule_fails(toy):
    toy.deliver("used", -2)
    assert not toy.materialize().success
    shown = toy.shown()
    assert (shown.failed(key("raw/used")), shown.failed(key("raw/unused"))) == (True, False)
    assert shown.checks(key("features"))["positive"] == "SUCCEEDED"


def test_checks_that_never_ran_are_not_failed(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        new = Toy(tmp_path, instance)
        new.deliver("used", -2)
        new.materialize()
        assert Shown(new.definitions(), instance).checks(key("features"))["positive"] == "EXECUTION_FAILED"
        assert "positive" not in new.shown().checks(key("features"))


def test_executing_checks_builds_nothing(toy):
    toy.deliver("used", 3)
    before = toy.plan().store.state()
    job = toy.definitions().resolve_job_def("__ASSET_JOB")
    only = job.get_subset(
        asset_selection=set(), asset_check_selection={dg.AssetCheckKey(key("raw/used"), "even")}
    )
    result = only.execute_in_process(QUIET, toy.instance)
    assert [each.passed for each in result.get_asset_check_evaluations() if each.check_name == "even"] == [
        True
    ]
    assert toy.plan().store.state() == before


def test_nothing_is_recorded_when_all_agree(toy):
    toy.shown()
    toy.cursor, before = None, len(toy.instance.all_logs(""))
    toy.shown()
    assert len(toy.instance.all_logs("")) == before


def test_old_runs_go_unless_a_page_still_shows_them(tmp_path, monkeypatch):
    monkeypatch.setattr(old_runs, "FEWEST_KEPT", 1)
    with open_instance(Store(tmp_path)) as instance:
        toy = Toy(tmp_path, instance)
        monkeypatch.setattr(old_runs, "_EMPTY_LOG_BYTES", 0)
        runs = [toy.run().run_id, *(toy.materialize("results").run_id for _ in range(2))]
        assert_agreement(toy)
        assert instance.get_run_ids() == [runs[2], runs[0]]
        assert instance.all_logs(runs[2]) and not instance.all_logs(runs[0])
        history = instance.event_log_storage.get_asset_check_execution_history
        checked = history(dg.AssetCheckKey(dg.AssetKey("results"), "up_to_date"), 9)
        assert runs[1] not in {each.run_id for each in checked} != set()
    assert list(tmp_path.rglob(f"{runs[1]}*")) == []


def test_damaged_records_start_afresh_from_the_store(tmp_path):
    with open_instance(Store(tmp_path)) as instance:
        toy = Toy(tmp_path, instance)
        toy.run()
    home = tmp_path / ".immunolake" / "dagster"
    (home / "history" / "runs" / "index.db").write_text("not a database" * 100)
    (home / "dagster.yaml").write_text("")
    with open_instance(Store(tmp_path)) as toy.instance:
        assert not toy.instance.telemetry_enabled
        assert all(status.current for status in assert_agreement(toy).values())
