"""Spares a run two waits for the disk on each of Dagster's statements, of which it makes a thousand."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import Engine, event


@contextmanager
def quick_commits(folder: Path) -> Iterator[None]:
    """Meanwhile the SQLite databases in `folder` are flushed at checkpoints alone, which cannot damage them.

    Dagster connects anew for each statement, and SQLite makes a checkpoint whenever its last connection closes,
    so one is kept open. A power cut may lose the latest events, and `Records` makes those again.
    """

    @cache
    def hold(path: Path) -> None:
        idle = held.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
        idle.execute("PRAGMA schema_version").fetchall()

    def on_connect(db: object, _record: object) -> None:
        if isinstance(db, sqlite3.Connection):
            path = Path(db.execute("PRAGMA database_list").fetchall()[0][2])
            if path.is_relative_to(folder) and db.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                db.execute("PRAGMA synchronous = NORMAL")
                hold(path)

    with ExitStack() as held:
        event.listen(Engine, "connect", on_connect)
        held.callback(event.remove, Engine, "connect", on_connect)
        yield
