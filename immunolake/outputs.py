"""Where a command may write its result: never over an input, or a file of the project itself."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from immunolake.expectations.user import USER_FILE
from immunolake.orchestration.project_files import read_project, yaml_paths
from immunolake.orchestration.steps import project_plan
from immunolake.warehouse.errors import ConfigError, ImmunolakeError
from immunolake.warehouse.store import disk
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.user_copies import WAREHOUSE

REPORT, METRICS = "report.html", "metrics.csv"
_WRITTEN = re.compile(r"<!-- immunolake validate wrote: ([\w./ ]+) -->\s*\Z")
"""Ends the report of a validation, and lists its files."""


def require_free(store: Store, output: Path, named: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse an output that would replace something. `named` are the command's own files, folders and patterns."""
    target = output.resolve()
    if target.is_relative_to(store.home.resolve()):
        raise ConfigError(f"{output} lies in the project's store. Choose another name for the output.")
    if not target.is_file():
        return
    own = [store.root / name for name in ("project.yaml", USER_FILE, WAREHOUSE, ".gitignore")]
    kinds = {
        "a file of the project": [
            *own,
            *yaml_paths(store.root / "studies"),
            *yaml_paths(store.root / "features"),
        ],
        "an input of the project": _inputs(store),
        "an input of this command": (path for name in named for path in _meanings(store.root, name)),
    }
    for kind, paths in kinds.items():
        if any(
            path.exists() and (path.samefile(target) or path.resolve() in target.parents) for path in paths
        ):
            raise ConfigError(
                f"{output} is {kind}, and was left as it is. Choose another name for the output."
            )


def require_report_folder(folder: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse a folder that is an input, or in which a validation would replace what no validation wrote."""
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file, and was left as it is. Name a folder for the output.")
    if folder.resolve() in (Path(each).expanduser().resolve() for each in inputs):
        raise ConfigError(f"{folder} is an input of this command. Choose another folder for the output.")
    _require_own(folder, [REPORT, METRICS])


def publish_report(draft: Path, folder: Path) -> None:
    """Put a validation's files in `folder`, in place of an earlier one's."""
    names = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
    _require_own(folder, names)
    with (draft / REPORT).open("a", encoding="utf-8") as page:
        page.write(f"\n<!-- immunolake validate wrote: {' '.join(names)} -->\n")
    for name in _written(folder) - set(names):
        (folder / name).unlink(missing_ok=True)
    for name in dict.fromkeys([REPORT, *names]):  # the list goes first, so that a rerun can mend a kill
        disk.copy(draft / name, folder / name)


def _written(folder: Path) -> set[str]:
    page = folder / REPORT
    found = page.is_file() and _WRITTEN.search(page.read_text(encoding="utf-8", errors="replace"))
    return {name for name in found[1].split() if ".." not in name and name[0] != "/"} if found else set()


def _require_own(folder: Path, names: Iterable[str]) -> None:
    written = _written(folder)
    for path in (folder / name for name in names if name not in written):
        if os.path.lexists(path):
            raise ConfigError(
                f"{path} is not an earlier validation's, and was left as it is. Choose another folder."
            )


def _inputs(store: Store) -> Iterator[Path]:
    """Those that were last read count too, since the YAML files may be broken just now."""
    state = store.state()
    for version in store.listed(state.heads | state.blocked):
        yield from (store.root / name for name in version.files)
    with suppress(ImmunolakeError):
        for stamps in project_plan(read_project(store.root), store).stamps().values():
            yield from map(Path, stamps)


def _meanings(root: Path, name: str | os.PathLike[str]) -> Iterator[Path]:
    typed = Path(name).expanduser()
    for folder in (Path(), root):
        yield folder / typed
        yield from (folder / match for match in glob.glob(str(typed), root_dir=folder))  # noqa: PTH207
