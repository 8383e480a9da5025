"""The users' copies of a release: `warehouse.duckdb` and `reports/`. No query of ours reads them."""

import fcntl
import filecmp
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from immunolake.warehouse import sql
from immunolake.warehouse.store import catalogue, disk, report_index
from immunolake.warehouse.store.fingerprint import file_digest, written
from immunolake.warehouse.store.store import State, Store
from immunolake.warehouse.store.version import Version

WAREHOUSE = "warehouse.duckdb"
SET_ASIDE = "set-aside"
_RECORD = "handover.json"
_TABLES = "handed_tables.json"

type Handed = dict[str, list[object]]
"""For each file of the reports, the version that it came from, and the size and time of its copy."""


def has_warehouse(store: Store, state: State) -> bool:
    """Whether warehouse.duckdb is there, and matches the current catalogue."""
    handed = disk.read_json(store.home / _RECORD).get("catalogue")
    return handed == state.catalogue and written(store.root / WAREHOUSE)[:1] not in ([], [0])


def are_whole(store: Store) -> bool:
    """Whether the reports are as they were handed over, and the warehouse too, but for a client's own tables."""
    files = disk.read_json(store.home / _RECORD).get("files")
    same = files is not None and all(
        written(f"{store.root}/{name}") == was[1:] for name, was in files.items()
    )
    return same and _is_sound(store)


def _is_sound(store: Store) -> bool:
    path = store.root / WAREHOUSE
    untouched = written(path) == disk.read_json(store.home / _RECORD).get("written")
    return untouched or _held_for_writing(path) or _log(path).exists() or _opens(path)


def _opens(database: Path) -> bool:
    with sql.connect() as db:
        try:
            db.execute(f"ATTACH {sql.literal(database)} AS copy (READ_ONLY); FROM copy.meta.versions")
        except duckdb.BinderException:  # this process has it open
            return True
        except duckdb.Error:
            return False
    return True


def hand_over(store: Store, state: State, published: Sequence[Version]) -> list[str]:
    """Bring the users' copies up to a state, and return what they should be told."""
    record = disk.read_json(store.home / _RECORD)
    notices: list[str] = []
    if not (has_warehouse(store, state) and _is_sound(store)):
        digest, notices = _hand_over_warehouse(store, state, published, record.get("digest"))
        record |= {"catalogue": state.catalogue, "digest": digest, "written": written(store.root / WAREHOUSE)}
    record["files"] = _hand_over_reports(store, state, published, record.get("files"))
    disk.write_json(store.home / _RECORD, record)
    return notices


def _hand_over_warehouse(
    store: Store, state: State, published: Sequence[Version], handed: str | None
) -> tuple[str, list[str]]:
    """Replace warehouse.duckdb, starting from the last one if it is untouched. Gives its digest, and notices."""
    target, aside = store.root / WAREHOUSE, store.home / SET_ASIDE
    last, blocked = disk.read_json(store.home / _TABLES), store.listed(state.blocked)
    wanted = catalogue.contents(published, blocked, store.damaged, copy_small=True)
    untouched = (
        target.is_file() and file_digest(target) == last.get("digest") and not _held_for_writing(target)
    )
    _drop_untouched(aside)
    with disk.replacing(target) as draft:
        base = (target, last["contents"]) if untouched else None
        catalogue.write(draft, published, blocked, wanted, base=base, scratch=store.home / "catalogues")
        digest = file_digest(draft)
        notices = _set_aside(target, aside, ours={handed, last.get("digest")})
        disk.write_json(store.home / _TABLES, {"digest": digest, "contents": wanted})
    return digest, notices


def _hand_over_reports(
    store: Store, state: State, published: Sequence[Version], before: Handed | None
) -> Handed:
    handed: Handed = {}
    for version in published:
        sources = [path for path in (version.directory / "reports").rglob("*") if path.is_file()]
        whole = sources and not store.damaged(version)
        for source in sources:
            name = source.relative_to(version.directory).as_posix()
            if whole and (before or {}).get(name) != [version.id, *written(store.root / name)]:
                disk.copy(source, store.root / name)
            handed[name] = [version.id if whole else "", *written(store.root / name)]
    if report_index.PATH not in handed:  # a study named `index` keeps its page
        handed |= _hand_over_index(store, report_index.render(published, state.pinned), before or {})
    if before is None or before.keys() - handed.keys():
        _remove_earlier(store, handed)
    return handed


def _hand_over_index(store: Store, page: str | None, before: Handed) -> Handed:
    path = store.root / report_index.PATH
    if page is None:
        if report_index.PATH in before:
            path.unlink(missing_ok=True)
        return {}
    if not path.is_file() or path.read_bytes() != page.encode():
        with disk.replacing(path) as draft:
            draft.write_bytes(page.encode())
    return {report_index.PATH: ["", *written(path)]}


def _remove_earlier(store: Store, handed: Handed) -> None:
    """Delete the files of earlier reports. One that the user has changed or added is theirs, and stays."""
    for folder in (store.home / "versions").glob("*/*/reports"):
        for source in folder.rglob("*"):
            name = source.relative_to(folder.parent).as_posix()
            copy = store.root / name
            if name not in handed and copy.is_file() and filecmp.cmp(source, copy, shallow=False):
                copy.unlink()
                with suppress(OSError):  # it is not empty
                    for emptied in Path(name).parents[:-2]:
                        (store.root / emptied).rmdir()


def _log(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


def _held_for_writing(database: Path) -> bool:
    with database.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def _set_aside(target: Path, folder: Path, ours: set[str | None]) -> list[str]:
    """Keep a copy that a client has changed or may yet change. Its log must not replay onto the next one."""
    digest = file_digest(target) if target.exists() and target.stat().st_size else None
    changed = (digest is not None and digest not in ours) or _log(target).exists()
    if not changed and (digest is None or not _held_for_writing(target)):
        return []
    folder.mkdir(exist_ok=True)
    name = (
        f"warehouse-{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}-{'changed' if changed else digest}"
    )
    kept = folder / f"{name}.duckdb"
    if digest is not None:
        kept.hardlink_to(target)  # the client goes on writing to this same file
    if _log(target).exists():
        _log(target).replace(_log(kept))
    state = "was changed by a client" if changed else "is open in a client, which must reconnect for new data"
    return [f"{WAREHOUSE} {state}. Any table made there is kept in {kept.relative_to(target.parent)}"]


def _drop_untouched(folder: Path) -> None:
    """Delete the copies whose client has left without writing. Their names end in their digest."""
    for kept in folder.glob("*.duckdb"):
        if not _held_for_writing(kept) and kept.stem.endswith(file_digest(kept)):
            kept.unlink()
