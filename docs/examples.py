"""`make examples`: runs the manual's examples beside the demo, and writes what they print into the pages.

A `text` block that follows an example holds its output. Those examples are run, and so is every block of a page
that is read from top to bottom. There, a `yaml` block opens with the name of its file. SQL runs on the demo.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from docs.generate import DOCS

BIN = Path(sys.executable).parent
MANUAL = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
_BLOCK = re.compile(
    r"^```(?P<language>\w+)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


def examples(page: Path) -> list[re.Match[str]]:
    """The blocks of a page that are run."""
    whole = page.name.startswith(("README", "commands", "tutorial"))
    return [block for block in _BLOCK.finditer(page.read_text()) if whole or block["output"] is not None]


def execute(folder: Path, *command: str | Path) -> str:
    """What a command prints on standard output."""
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[-1]}\n{done.stderr}")
    return done.stdout


def outputs(folder: Path, page: Path) -> Iterator[tuple[re.Match[str], str]]:
    """Run a page's examples in a folder that holds `demo`. Gives those that show output, with what they print."""
    for block in examples(page):
        printed = _run(folder, block["language"], block["code"])
        if block["output"] is not None:
            yield block, printed


def _run(folder: Path, language: str, code: str) -> str:
    match language:
        case "yaml":
            file = folder / code.splitlines()[0].removeprefix("# ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(code)
        case "python":
            return execute(folder, sys.executable, "-c", code)
        case "sql":
            return execute(folder, "immunolake", "-C", "demo", "sql", code)
        case "sh":  # installing and serving have tests of their own
            lines = [line for line in code.splitlines() if not re.match(r"make |immunolake.* ui\b", line)]
            return execute(folder, "bash", "-ec", "\n".join(lines))
    return ""


def main(folder: Path, *names: str) -> None:
    """Rewrite the outputs of some pages, or of all."""
    for page in [DOCS / name for name in names] or MANUAL:
        text = page.read_text()
        for block, printed in reversed(list(outputs(folder, page))):
            text = text[: block.start("output")] + printed + text[block.end("output") :]
        page.write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
