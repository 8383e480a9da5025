"""File operations that a kill, a power cut or a second run cannot leave half done."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def flush(path: Path) -> None:
    """Force a file or a folder's listing to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` in one move, readable by its owner only."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
    try:
        yield draft
        draft.chmod(0o600)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    """Replace `target` with a copy of `source`."""
    with replacing(target) as draft:
        shutil.copyfile(source, draft)


def link(source: Path, target: Path) -> None:
    """Give a stored file a second name."""
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        copy(source, target)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Replace `path` with `value` as JSON."""
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1))


def read_json(path: Path) -> dict[str, Any]:
    """The object in `path`. It is empty if the file is missing or damaged, and its owner then makes it again."""
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return {}
    return stored if isinstance(stored, dict) else {}


@contextmanager
def locked(path: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold a lock that the system releases when the process dies."""
    from filelock import FileLock, Timeout  # readers take no lock, and need not wait for this import

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        waiting()
        held = lock.acquire()
    with held:
        yield
