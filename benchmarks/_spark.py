"""A standalone Spark cluster on loopback, for benchmarks and tests."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_START_SECONDS = 180


class Cluster(NamedTuple):
    """The master's address, and each worker's process."""

    master: str
    workers: list[subprocess.Popen[bytes]]


@contextmanager
def standalone(folder: Path, workers: int) -> Iterator[Cluster]:
    """A master, and workers of one core each, which keep their files and logs in `folder`."""
    home = Path(find_spec("pyspark").origin).parent
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    master, log = f"spark://127.0.0.1:{port}", folder / "master.log"
    environment = os.environ | {"SPARK_HOME": str(home), "SPARK_DAEMON_MEMORY": "256m"}

    def launch(kind: str, *arguments: str | Path, output: Path) -> subprocess.Popen[bytes]:
        command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1"]
        file = stack.enter_context(output.open("w"))
        process = subprocess.Popen(
            [*command, "--webui-port", "0", *arguments], env=environment, stdout=file, stderr=file
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process

    def wait_for(text: str, times: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while log.read_text().count(text) < times:
            if time.monotonic() > deadline:
                raise TimeoutError(log.read_text())
            time.sleep(0.1)

    with ExitStack() as stack:
        launch("master.Master", "--port", str(port), output=log)
        wait_for("ALIVE", 1)
        started = [
            launch(
                "worker.Worker", "-c", "1", "-m", "1g", "-d", work, master, output=work.with_suffix(".log")
            )
            for work in (folder / f"worker{number}" for number in range(workers))
        ]
        wait_for("Registering worker", workers)
        yield Cluster(master, started)
