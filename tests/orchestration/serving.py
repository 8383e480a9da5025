"""Dagster's services on loopback, and a small synthetic project for them."""

import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import psutil
import yaml

from immunolake.simulate.series import simulate_series
from tests.orchestration.command_line import write

QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(1)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def graphql(address, query):
    answer = httpx.post(f"{address}/graphql", json={"query": query}, timeout=120, trust_env=False).json()
    assert "errors" not in answer, answer
    return answer["data"]


@contextmanager
def running(*command, **options):
    """It must take all its children with it."""
    with subprocess.Popen(command, **options) as started:
        process = psutil.Process(started.pid)
        try:
            yield process
        finally:
            family = [process, *process.children(recursive=True)]
            started.terminate()
    left = psutil.wait_procs(family, timeout=90)[1]
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []


def write_settings(root, sources, **more):
    return write(root, {"project.yaml": yaml.safe_dump({"sources": sources} | more)})


def write_series(root, samples):
    simulate_series(root / "data", "blood", classes={"control": samples}, genes=50)
    return {"series": {"blood": {"path": "data/blood_series_matrix.txt.gz"}}}
