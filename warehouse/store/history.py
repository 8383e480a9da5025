"""Earlier releases: listing and querying them, going back to one, and deleting the old ones."""

import calendar
import shutil
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import duckdb

from immunolake.warehouse import sql
from immunolake.warehouse.errors import ConfigError, DamagedError
from immunolake.warehouse.store import catalogue, disk
from immunolake.warehouse.store.release import changing
from immunolake.warehouse.store.store import Store
from immunolake.warehouse.store.version import CARRIED, MANIFEST, Version

_ABANDONED_HOURS = 24


@dataclass(frozen=True)
class Release:
    """What users saw between one publication and the next."""

    number: int
    created: str
    note: str
    published: dict[str, str]
    blocked: dict[str, str]
    pinned: dict[str, str] = field(default_factory=dict)


def releases(store: Store) -> list[Release]:
    """The releases that are kept, oldest first."""
    current = store.state().release
    records = {n: disk.read_json(store.record_path(n)) for n in store.release_numbers() if n <= current}
    return [Release(number, **record) for number, record in records.items() if "published" in record]


def release(store: Store, number: int) -> Release:
    """One release, by its number."""
    for kept in releases(store):
        if kept.number == number:
            return kept
    raise ConfigError(f"There is no release {number}. `immunolake history` lists those that are kept.")


def connect_at(store: Store, number: int) -> duckdb.DuckDBPyConnection:
    """DuckDB over the tables as they were in a release."""
    then = release(store, number)
    db = sql.connect(store.spill())
    catalogue.show(db, _all(store, then.published), _all(store, then.blocked), store.damaged)
    return db


def _all(store: Store, ids: dict[str, str]) -> list[Version]:
    for listed in ids.items():
        if not store.find(*listed):
            raise DamagedError(*listed)
    return store.listed(ids)


def pin(store: Store, key: str, number: int) -> None:
    """Publish a step as it was in a release, and keep runs from replacing it."""
    with changing(store, f"pinned {key} to release {number}") as state:
        then = release(store, number).published
        if key not in then:
            raise ConfigError(f"Release {number} has no {key}. See `immunolake history`.")
        store.require_whole(store.released(*_all(store, {key: then[key]})))
        state.heads[key] = then[key]
        state.failed.pop(key, None)
        for child in [each.key for each in store.listed(state.heads) if list(each.upstream) == [key]]:
            made = [each for each in store.stored(child) if each.upstream == {key: then[key]}]
            if whole := [
                each for each in made if not (each.pruned or each.blocking() or store.damaged(each))
            ]:
                state.heads[child] = whole[-1].id  # such as the report of those results
        state.pinned = sorted({*state.pinned, key})


def unpin(store: Store, key: str) -> None:
    """Let the next run bring a step up to date again."""
    with changing(store, f"unpinned {key}") as state:
        if key not in state.pinned:
            raise ConfigError(f"{key} is not pinned.")
        state.pinned.remove(key)
        if key in state.retired:
            state.retired.remove(key)
            del state.heads[key]


def _age_hours(created: str) -> float:
    return (time.time() - calendar.timegm(time.strptime(created, "%Y-%m-%d %H:%M:%S"))) / 3600


def prune(store: Store, *, keep_hours: float) -> int:
    """Delete what only the releases replaced over `keep_hours` ago need, and return the bytes freed.

    A model is small and may be cited in a paper, so it stays, with the manifests of the data that made it.
    Nothing is written until room has been made.
    """
    with ExitStack() as locks:
        for lock in sorted((store.home / "locks").glob("step.*")):  # no step may be reading or staging
            locks.enter_context(
                disk.locked(lock, waiting=lambda: store.notify("Waiting for a run to finish."))
            )
        locks.enter_context(disk.locked(store.home / "locks" / "state"))
        every, state = releases(store), store.state()
        old = [then for then, later in pairwise(every) if _age_hours(later.created) >= keep_hours]
        kept = every[len(old) :]
        listed = [state.heads, state.blocked, *(r.published for r in kept), *(r.blocked for r in kept)]
        needed = _with_ancestors(store, [each for ids in listed for each in ids.items()])
        cited = _with_ancestors(store, [(model.key, model.id) for model in store.stored("models/*")])
        before = _size(store.home)
        _clear_leftovers(store)
        for replaced in old:
            store.record_path(replaced.number).unlink()
        unneeded = set((store.home / "versions").glob("*/*")) - needed
        for directory in unneeded - cited:
            if not directory.parent.name.startswith("models."):  # one may have lost only its manifest
                disk.remove(directory / MANIFEST if directory.is_dir() else directory)
                disk.remove(directory)
        for version in filter(None, map(Version.read, unneeded & cited)):
            _delete_tables(version)
        return max(before - _size(store.home), 0)


def _with_ancestors(store: Store, waiting: list[tuple[str, str]]) -> set[Path]:
    found = set()
    while waiting:
        key, id_ = waiting.pop()
        if (directory := store.folder(key) / id_) not in found:
            found.add(directory)
            if version := store.find(key, id_):
                waiting += version.upstream.items()
    return found


def _delete_tables(version: Version) -> None:
    parts = {part for table in version.tables.values() for part in table["parts"]}
    parts |= {name for name in version.contents if name.startswith(CARRIED)}
    for part in parts:
        (version.directory / part).unlink(missing_ok=True)
    if not version.pruned:
        contents = {name: entry for name, entry in version.contents.items() if name not in parts}
        replace(version, tables={}, definitions={}, contents=contents, pruned=True).save()


def _clear_leftovers(store: Store) -> None:
    """What killed runs staged or spilled. A living query has touched its folder lately."""
    shutil.rmtree(store.home / "staging", ignore_errors=True)
    for folder in [*store.home.glob("spill-*"), *store.home.glob("scratch-*")]:
        if time.time() - folder.stat().st_mtime > _ABANDONED_HOURS * 3600:
            shutil.rmtree(folder)


def _size(folder: Path) -> int:
    """A file that two versions share counts once."""
    sizes = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # Dagster and readers make and delete files meanwhile
            if path.is_file():
                sizes[path.stat().st_ino] = path.stat().st_size
    return sum(sizes.values())
