"""The manual's deployment: Dagster's records in PostgreSQL, with the web server and the daemon apart."""

from pathlib import Path

import pytest
import yaml

from tests.orchestration.command_line import IMMUNOLAKE, command, value, write
from tests.orchestration.serving import (
    free_port,
    graphql,
    listening,
    running,
    until,
    write_series,
    write_settings,
)

pytestmark = pytest.mark.slow
WORKSPACE = Path(__file__).parents[2] / "workspace.yaml"


def test_a_run_and_the_sensor_are_recorded_in_postgresql(tmp_path, postgres, monkeypatch):
    url, query = postgres.address().replace("://", "+psycopg2://"), postgres.psql
    root, home, port = tmp_path / "project", tmp_path / "home", free_port()
    settings = {"storage": {"postgres": {"postgres_url": url}}, "telemetry": {"enabled": False}}
    write(home, {"dagster.yaml": yaml.safe_dump(settings)})
    for name, path in {
        "DAGSTER_HOME": home,
        "IMMUNOLAKE_DAGSTER_HOME": home,
        "IMMUNOLAKE_PROJECT": root,
    }.items():
        monkeypatch.setenv(name, str(path))
    command(write_settings(root, write_series(root, 6), settle_seconds=1), "run")
    web = IMMUNOLAKE.with_name("dagster-webserver"), "-h", "127.0.0.1", "-p", str(port)
    with (
        running(*web, "-w", WORKSPACE, cwd=home),
        running(IMMUNOLAKE.with_name("dagster-daemon"), "run", "-w", WORKSPACE, cwd=home),
    ):
        write_series(root, 8)
        until(lambda: query("SELECT status FROM runs") == ["SUCCESS", "SUCCESS"])
        until(lambda: listening(port))
        asked = "{ assetNodes { staleStatus } }"
        until(
            lambda: graphql(f"http://127.0.0.1:{port}", asked)["assetNodes"] == [{"staleStatus": "FRESH"}] * 5
        )
    assert value(root, "SELECT count(DISTINCT sample_id) FROM geo.expression") == 8
    assert query("SELECT value FROM run_tags WHERE key = 'dagster/sensor_name'") == ["input_files"]
    assert "gate" in query(
        "SELECT check_name FROM asset_check_executions WHERE execution_status = 'SUCCEEDED'"
    )
    assert list(tmp_path.rglob("*.db")) == []
