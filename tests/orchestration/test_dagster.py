"""The asset graph, the gate under Dagster, and its records, on a small synthetic project."""

import os
import shutil
import subprocess
import sys
from datetime import timedelta
from unittest.mock import patch

import dagster as dg
import pytest
import yaml

from immunolake.orchestration.dagster_home import open_instance
from immunolake.orchestration.definitions import definitions, defs
from immunolake.scaffold import start_project
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.simulate.series import simulate_series
from immunolake.warehouse import sql
from immunolake.warehouse.store.store import Store
from tests.orchestration.command_line import command, value, write
from tests.orchestration.dagster_states import DAGSTERS_OWN_WARNINGS, Shown, key
from tests.orchestration.serving import write_series, write_settings
from tests.test_manual import blocks

pytestmark = DAGSTERS_OWN_WARNINGS
IMPOSSIBLE = "features.pain:\n  - {expect: column_values_to_be_between, column: age, min_value: 200}\n"


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):  # loading definitions sets the thread limits
        yield


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("project") / "lupus [2026] 50%25 #1?"
    simulate_ehr(root / "data" / "omop", people=900, seed=0, labs=4, lab_rows=8)
    write(root, {"data/omop/chart_review_1000017.csv": "note\nhello\n"})
    write_settings(root, {"omop": "data/omop"} | write_series(root, 6), fresh_days={"omop": 8})
    study = {"kind": "ehr", "cohort": DESIGN["cohort"], "models": ["coxph"]}
    command(write(root, {"studies/pain.yaml": yaml.safe_dump(study)}), "run")
    return root


def test_the_graph_of_a_bundled_study(tmp_path):
    start_project(tmp_path, ["axspa"])
    graph = definitions(tmp_path).resolve_asset_graph()
    parents = {
        node.key.to_user_string(): sorted(
            {"omop" if above.path[0] == "omop" else above.to_user_string() for above in node.parent_keys}
            - {f"inputs/{node.key.to_user_string()}"}
        )
        for node in graph.asset_nodes
        if node.is_materializable and node.key.path[0] != "omop"
    }
    assert parents == {
        "variants/genotypes": ["sources/genotypes"],
        "cohorts/axspa": ["omop"],
        "features/axspa": ["cohorts/axspa", "omop", "variants/genotypes"],
        "models/axspa/coxph": ["features/axspa"],
        "models/axspa/xgboost": ["features/axspa"],
        "associations/axspa": ["features/axspa", "variants/genotypes"],
        "results/axspa": ["associations/axspa", "models/axspa/coxph", "models/axspa/xgboost", "omop"],
        "reports/axspa": ["results/axspa"],
    }
    assert all(node.description and (node.kinds or node.is_observable) for node in graph.asset_nodes)


@pytest.mark.slow
def test_a_run_is_recorded_with_schema_lineage_and_rounded_counts(root):
    with open_instance(Store(root)) as instance:
        assert instance.get_runs()[-1].is_success
        event = instance.get_latest_materialization_event(dg.AssetKey(["features", "pain"]))
    shown = event.asset_materialization.metadata
    assert [column.name for column in shown["dagster/column_schema"].schema.columns] == [
        "person_id",
        "index_date",
        "age",
        "sex",
    ]
    assert "age" in shown["dagster/column_lineage"].column_lineage.deps_by_column
    assert shown["dagster/row_count"].value == 25 * round(
        value(root, "SELECT count(*) FROM features.pain") / 25
    )


@pytest.mark.slow
def test_after_a_run_all_is_synced_and_each_rule_has_its_verdict(root):
    with open_instance(Store(root)) as instance:
        shown = Shown(definitions(root), instance)
        assert all(shown.synced(asset) for asset in shown.graph.get_all_asset_keys())
        verdicts = shown.checks(key("omop/measurement"))
    assert verdicts["rows_add_up"] == verdicts["gate"] == "SUCCEEDED"
    rule = shown.graph.get_check_spec(dg.AssetCheckKey(key("omop/measurement"), "known_person"))
    assert (rule.description, rule.blocking) == ("Each row's person is in omop.person", False)
    spec = shown.graph.get(key("omop/person")).to_asset_spec()
    assert spec.metadata["dagster/column_schema"].columns[0].name == "person_id"
    assert spec.freshness_policy.fail_window.to_timedelta() == timedelta(days=8)
    assert key("omop/measurement") not in shown.graph.get(key("features/pain")).parent_keys


@pytest.mark.slow
def test_the_records_are_private_in_any_folder(root):
    with open_instance(Store(root)) as instance:
        assert not instance.telemetry_enabled
    assert list(root.parent.iterdir()) == [root]
    records = [path for path in (root / ".immunolake" / "dagster").rglob("*") if path.is_file()]
    assert not [path for path in records if "compute_logs" in path.parts]
    assert not [path for path in records if b"chart_review" in path.read_bytes()]
    assert [path for path in records if b"observation_period" in path.read_bytes()]


@pytest.mark.slow
def test_the_manuals_asset_reads_the_warehouse(root, tmp_path):
    (tmp_path / "demo").symlink_to(root)
    [code] = [code for language, code in blocks("dagster.md") if language == "python"]
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == value(root, "SELECT count(DISTINCT year_of_birth // 10) FROM omop.person")


@pytest.mark.slow
def test_after_a_block_the_model_alone_cannot_be_materialized_and_other_work_goes_on(root):
    before = value(root, "SELECT max(model_version) FROM results.predictions")
    write(root, {"expectations.yaml": IMPOSSIBLE})
    write_series(root, 7)
    assert "The gate blocked features/pain" in command(root, "run", status=1).stderr
    assert value(root, "SELECT count(DISTINCT sample_id) FROM geo.expression") == 7
    job = definitions(root).resolve_job_def("update")
    result = job.execute_in_process(
        asset_selection=[dg.AssetKey(["models", "pain", "coxph"])], raise_on_error=False
    )
    assert "features/pain was blocked" in result.get_step_failure_events()[0].step_failure_data.error.message
    assert value(root, "SELECT max(model_version) FROM results.predictions") == before
    assert value(root, "SELECT count(*) FROM quality.checks WHERE severity = 'block' AND NOT passed") == 1


@pytest.mark.slow
def test_steps_run_in_parallel_processes_within_their_share_of_threads(tmp_path):
    for name in "ab":
        simulate_series(tmp_path, name, classes={"control": 4}, genes=50, seed=ord(name))
    series = {name: f"{name}_series_matrix.txt.gz" for name in "ab"}
    settings = {"sources": {"series": series}, "resources": {"threads": 2, "parallel_steps": 2}}
    done = command(write(tmp_path, {"project.yaml": yaml.safe_dump(settings)}), "run")
    assert "DEBUG" not in done.stdout + done.stderr
    assert value(tmp_path, "SELECT count(DISTINCT series) FROM geo.expression") == 2
    with open_instance(Store(tmp_path)) as instance:
        started = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.STEP_START)
    assert len({entry.dagster_event.pid for entry in started}) == 3
    definitions(tmp_path)
    with sql.connect() as db:
        assert db.execute("SELECT current_setting('threads')").fetchall() == [(1,)]


@pytest.mark.slow
def test_while_a_yaml_file_is_invalid_each_stored_asset_shows_the_error(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    write(copy, {"studies/pain.yaml": "kind: ehr\nmodles: []\n"})
    os.environ["IMMUNOLAKE_PROJECT"] = str(copy)
    graph = defs().resolve_asset_graph()
    assert "modles" in graph.get(dg.AssetKey(["omop", "person"])).description
