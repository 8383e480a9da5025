"""`immunolake ui`: Dagster's code server, web server and daemon, kept in step with the project's files."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from immunolake.assets.graph import nodes
from immunolake.assets.metadata import REPORTS_URL
from immunolake.orchestration.dagster_home import INSTALLED, dagster_home, open_instance, private_folder
from immunolake.orchestration.definitions import definitions, load_plan
from immunolake.orchestration.project_files import read_settings
from immunolake.orchestration.report_server import serving_reports
from immunolake.warehouse.errors import ConfigError, ImmunolakeError
from immunolake.warehouse.store.store import Store

HOST = "127.0.0.1"
_LOCATION = "immunolake"
_POLL_SECONDS = 3
_STOP_SECONDS = 30

type Service = subprocess.Popen[bytes]


def serve(store: Store, port: int) -> int:
    """Run until interrupted, or until one of Dagster's processes ends, and return the exit status."""
    definitions(store.root)  # a fault in the files is told here first
    with socket.socket() as probe:
        if probe.connect_ex((HOST, port)) == 0:
            raise ConfigError(f"Port {port} is in use. Choose another with --port.")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # started with `&`, SIGINT would be ignored
        signal.signal(stop, signal.default_int_handler)
    with open_instance(store):  # the processes would race to create its databases
        loaded = _outline(store.root)
    store.notify(
        f"Dagster's UI is starting at http://{HOST}:{port}. Ctrl-C stops it, with the schedule and the sensors."
    )
    with suppress(KeyboardInterrupt), _services(store, port) as services:
        while all(service.poll() is None for service in services):
            time.sleep(_POLL_SECONDS)
            if (outline := _outline(store.root)) != loaded and _reload(port):
                loaded = outline if _outline(store.root) == outline else None  # or it may have read either
        return 1
    return 0


@contextmanager
def _services(store: Store, port: int) -> Iterator[list[Service]]:
    """One code server, behind a private socket, gives the web server and the daemon the same definitions."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(private_folder()))
        environment = os.environ | {
            "DAGSTER_HOME": str(stack.enter_context(dagster_home(store))),
            "IMMUNOLAKE_PROJECT": str(store.root),
            REPORTS_URL: stack.enter_context(serving_reports(store.root, HOST)),
            "PYTHONSAFEPATH": "1",
            "PYTHONWARNINGS": "ignore",
        }

        def start(*arguments: str | Path) -> Service:
            return stack.enter_context(_running(arguments, environment, folder))

        link, workspace = folder / "code", folder / "workspace.yaml"
        location = {"socket": str(link), "location_name": _LOCATION}
        workspace.write_text(json.dumps({"load_from": [{"grpc_server": location}]}))
        target = ["-m", "immunolake.orchestration.definitions", "-a", "defs", "-d", str(INSTALLED)]
        code = start(
            "dagster", "code-server", "start", "--socket", link, "--location-name", _LOCATION, *target
        )
        while code.poll() is None and not link.exists():
            time.sleep(0.1)
        yield [
            code,
            start("dagster_webserver", "-w", workspace, "-h", HOST, "-p", str(port)),
            start("dagster._daemon", "run", "-w", workspace),
        ]


@contextmanager
def _running(
    arguments: Sequence[str | Path], environment: Mapping[str, str], folder: Path
) -> Iterator[Service]:
    command = [sys.executable, "-m", *arguments, "--log-level", "warning"]
    with subprocess.Popen(command, env=environment, cwd=folder) as service:
        try:
            yield service
        finally:
            service.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                service.wait(_STOP_SECONDS)
            service.kill()


def _outline(root: Path) -> object:
    """All that the definitions depend on. New data changes it only by adding or removing a table."""
    try:
        plan = load_plan(root)
        return read_settings(root), nodes(plan), [step.description for step in plan.steps.values()]
    except ImmunolakeError as error:
        return str(error)


def _reload(port: int) -> bool:
    query = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{_LOCATION}") {{ __typename }} }}'
    with suppress(httpx.HTTPError):
        address = f"http://{HOST}:{port}/graphql"
        return httpx.post(address, json={"query": query}, timeout=120, trust_env=False).is_success
    return False
