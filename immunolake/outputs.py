"""Where a command may write its result: never over an input, or a file of the project itself."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from immunolake.expectations.user import USER_FILE
from immunolake.orchestration.project_files import read_project, yaml_paths
from immunolake.orchestration.steps import project_plan
from immunolake.warehouse.errors import ConfigError, ImmunolakeError
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.user_copies import WAREHOUSE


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
