"""Serves a project's reports on loopback, so that the links in Dagster's UI open them."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from immunolake.orchestration.project_files import yaml_paths


@contextmanager
def serving_reports(root: Path, host: str) -> Iterator[str]:
    """Gives the address of `reports/`. It has a secret, and leads to the studies' pages and to nothing else."""
    secret = secrets.token_urlsafe()

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            names = [f"{study.stem}.html" for study in yaml_paths(root / "studies")]
            page = {f"/{secret}/{name}": root / "reports" / name for name in names}.get(unquote(self.path))
            if not (page and page.is_file()):
                self.send_error(HTTPStatus.NOT_FOUND, "There is no such report. `immunolake run` draws it")
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(page.read_bytes())

        def log_message(self, format: str, *args: object) -> None:
            """Requests are not worth a line in the terminal."""

    with ThreadingHTTPServer((host, 0), Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}/{secret}"
        finally:
            server.shutdown()
