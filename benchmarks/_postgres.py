"""A PostgreSQL server of its own on loopback, for benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
_OWNER: dict[str, Any] = {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}
"""The server refuses to run as root."""


@dataclass(frozen=True)
class Server:
    """Its administrator is `keeper`, who has a password that only this process knows."""

    port: int
    password: str

    def address(self, database: str = "postgres") -> str:
        """As libpq takes it."""
        return f"postgresql://keeper:{self.password}@127.0.0.1:{self.port}/{database}"

    def psql(self, script: str) -> list[str]:
        """The words that a script prints."""
        command = [f"{PROGRAMS}/psql", self.address(), "-XqAt", "-v", "ON_ERROR_STOP=1"]
        return subprocess.check_output(command, input=script, text=True).split()


def _call(program: str, *arguments: str) -> None:
    subprocess.run([f"{PROGRAMS}/{program}", *arguments], check=True, stdout=subprocess.DEVNULL, **_OWNER)


@contextmanager
def server(standby_of: Server | None = None) -> Iterator[Server]:
    """A new one, or a read-only copy that follows another."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        made = Server(probe.getsockname()[1], standby_of.password if standby_of else os.urandom(12).hex())
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if _OWNER:
            shutil.chown(folder, "postgres")
        data, secret = f"{folder}/data", Path(folder, "password")
        secret.write_text(made.password)
        secret.chmod(0o644)
        if standby_of:
            _call("pg_basebackup", "-D", data, "-d", standby_of.address(), "-R", "-c", "fast", "--no-sync")
        else:
            access = "-U", "keeper", "-A", "scram-sha-256", f"--pwfile={secret}"
            _call("initdb", "-D", data, *access, "-E", "UTF8", "--no-sync")
        options = f"-p {made.port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        _call("pg_ctl", "start", "-D", data, "-l", f"{folder}/log", "-o", options)
        try:
            yield made
        finally:
            _call("pg_ctl", "stop", "-D", data, "-m", "immediate")
