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

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}


def _served(root: Path) -> dict[str, Path]:
    """The index, the Data Docs, and each study's page with what it links to, by their paths in `reports/`."""
    folder, studies = root / "reports", [path.stem for path in yaml_paths(root / "studies")]
    paths = [folder / f"{name}.html" for name in ("index", *studies)]
    paths += [path for name in ("data_docs", *studies) for path in (folder / name).rglob("*")]
    return {
        path.relative_to(folder).as_posix(): path
        for path in paths
        if path.suffix in _TYPES and path.is_file() and not path.is_symlink()
    }


@contextmanager
def serving_reports(root: Path, host: str) -> Iterator[str]:
    """Gives the address of `reports/`. It has a secret, and leads to the reports' files and to nothing else."""
    secret = secrets.token_urlsafe()

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = _served(root).get(unquote(self.path).removeprefix(f"/{secret}/"))
            if not (page and self.path.startswith(f"/{secret}/")):
                self.send_error(HTTPStatus.NOT_FOUND, "There is no such report. `immunolake run` draws it")
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", _TYPES[page.suffix])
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
