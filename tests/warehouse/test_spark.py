"""Cohorts and features on Spark equal the local ones."""

import json
import shutil
import threading
import time
from contextlib import nullcontext, suppress

import psutil
import pytest

from benchmarks._spark import standalone
from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.omop import omop_step
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.spark import sharding, tasks
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.orchestration.command_line import command, write

TABLES = ("cohorts.s", "features.s", "results.attrition", "meta.features", "quality.lab_units")
STUDY = {
    "cohort": DESIGN["cohort"] | {"periods": "derived", "controls": {"per_case": 4}},
    "features": DESIGN["features"]
    | {
        "labs": {"aggregates": ["mean", "last", "trend"]},
        "drugs": "all",
        "history": {"seen": {"domain": "condition", "aggregates": ["count", "recency"]}},
        "sql": {"above": "SELECT entry, year_of_birth - min(year_of_birth) OVER () AS value FROM person"},
    },
}
TESTS = {"domain": "measurement", "concepts": [3016723, 3000963]}
REPEATED = {
    "features": STUDY["features"]
    | {"sql": {"tests": "SELECT entry, count(*) AS value FROM measurement GROUP BY 1"}},
    "cohort": {"index": TESTS, "outcome": TESTS | {"min_count": 2, "min_days_apart": 30}}
    | {"entries": "all", "prior_outcome_days": 0, "risk_days": [1, 730], "controls": {"per_case": 1}},
}


@pytest.fixture(scope="module")
def extract(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extract")
    simulate_ehr(folder, people=600, seed=2, lab_rows=12)
    return folder


def tables(store):
    with store.connect() as db:
        return {name: db.sql(f"FROM {name} ORDER BY ALL").fetchall() for name in TABLES}


def built(root, extract, study=STUDY):
    store = Store(root)
    steps = ehr_feature_steps(root, "s", EhrDesign.model_validate(study), None)
    versions = run_steps(store, [omop_step(root, OmopSource.model_validate(str(extract))), *steps])
    return tables(store), versions["features/s"].id


@pytest.fixture(scope="module")
def local(extract, tmp_path_factory):
    return built(tmp_path_factory.mktemp("local"), extract)


@pytest.mark.parametrize("study", [STUDY, REPEATED], ids=["first", "all"])
def test_shards_give_the_local_tables_under_the_same_version(extract, local, tmp_path, monkeypatch, study):
    """The tasks run here, one after another, so that this needs no Java."""

    def in_turn(_context, listed, folder, _what):
        ran.append(len(listed))
        return [tasks.execute(task, folder, threads=1, memory_mib=1024) for task in listed]

    if study is REPEATED:
        local = built(tmp_path / "local", extract, study)
        assert len(local[0]["cohorts.s"]) > 1.2 * len({person for person, *_ in local[0]["cohorts.s"]})
    ran = []
    monkeypatch.setenv("IMMUNOLAKE_SPARK", '{"master": "unused"}')
    monkeypatch.setattr(tasks, "connected", lambda _: nullcontext())
    monkeypatch.setattr(tasks, "run_tasks", in_turn)
    monkeypatch.setattr(sharding, "_ROWS_PER_SPLIT", 3000)
    assert built(tmp_path / "sharded", extract, study) == local
    assert len(local[0]["features.s"]) > 100 and sum(ran) > 40


@pytest.mark.slow
def test_a_cluster_gives_them_too_though_a_worker_is_killed(extract, local, tmp_path, tool):
    def kill_in_mid_run():
        while not (finished.is_set() or any(root.glob(".immunolake/staging/features.s/scratch/shards/*/*"))):
            time.sleep(0.02)
        worker = psutil.Process(cluster.workers[0].pid)
        for process in [worker, *worker.children(recursive=True)] if not finished.is_set() else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
                killed.append(process.pid)

    tool("java")
    root, finished, killed = tmp_path / "project", threading.Event(), []
    shutil.copytree(extract, root / "omop")
    with standalone(tmp_path, 2) as cluster:
        conf = {"spark.scheduler.minRegisteredResourcesRatio": 1, "spark.cores.max": 2}
        settings = {
            "sources": {"omop": "omop"},
            "resources": {"spark": {"master": cluster.master, "conf": conf}},
        }
        write(
            root,
            {"project.yaml": json.dumps(settings), "studies/s.yaml": json.dumps({"kind": "ehr", **STUDY})},
        )
        killer = threading.Thread(target=kill_in_mid_run)
        killer.start()
        try:
            command(root, "run", "--until", "features")
        finally:
            finished.set()
            killer.join()
    assert len(killed) > 1
    assert tables(Store(root)) == local[0]
