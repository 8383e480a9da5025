"""What a step reads from outside the store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

from immunolake.warehouse.store import fingerprint
from immunolake.warehouse.store.store import Store


class Input(Protocol):
    """Named items with digests, such as files or a database's tables. Asking raises if they cannot be read."""

    @property
    def name(self) -> str:
        """Such as `series/GSE7753`. It comes from the settings, so it is safe to show, as an item's is not."""

    @property
    def description(self) -> str:
        """What it is."""

    @property
    def live(self) -> bool:
        """Whether a change shows only once it is `held`, which takes too long for `status`."""

    def named(self, name: str) -> Self:
        """The same under another name."""

    def held(self, store: Store) -> AbstractContextManager[object]:
        """Keep it as it is now while a step reads it, if that can be done."""

    def stamps(self) -> fingerprint.Stamps:
        """Each item's stamp, found without reading it."""

    def digests(self, store: Store) -> dict[str, str]:
        """The digest of each item's content, under a name that outlasts a move of the project."""


@dataclass(frozen=True)
class Files:
    """Input files."""

    name: str
    description: str
    paths: Callable[[], Iterable[Path]]
    """Lists them as they are now. A folder stands for every file below it that is not hidden."""
    live = False

    def held(self, store: Store) -> AbstractContextManager[object]:
        """Files cannot be held, so the runner compares their stamps afterwards."""
        return nullcontext()

    def named(self, name: str) -> Self:
        """The same under another name."""
        return replace(self, name=name)

    def stamps(self) -> fingerprint.Stamps:
        """By each file's whole path."""
        return {str(path): fingerprint.stamp(path) for path in _below(self.paths())}

    def digests(self, store: Store) -> dict[str, str]:
        """By each file's path from the project's folder."""
        return store.digests({item_name(store.root, path): now for path, now in self.stamps().items()})


def item_name(root: Path, path: Path | str) -> str:
    """What a file is called in a version's `files`."""
    return str(path).removeprefix(f"{root}/")


def _below(paths: Iterable[Path]) -> Iterator[Path]:
    for path in sorted(paths):
        if path.is_dir():
            yield from _below(child for child in path.iterdir() if not child.name.startswith("."))
        elif path.is_file():
            yield path
