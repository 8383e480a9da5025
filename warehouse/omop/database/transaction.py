"""One read-only snapshot of a PostgreSQL database, which several connections share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue

import pyarrow as pa
from adbc_driver_postgresql import dbapi

from immunolake.warehouse import resources
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.database.session import DatabaseError, Session
from immunolake.warehouse.sql import literal

MAX_READERS = 8
_DEFAULTS = (
    "connect_timeout=5",
    "keepalives_idle=30",
    "keepalives_interval=10",
    "application_name=immunolake",
)
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_SETTINGS = (
    "client_encoding = 'UTF8'",
    "standard_conforming_strings = on",
    "DateStyle = ISO",
    "extra_float_digits = 3",
    "idle_in_transaction_session_timeout = 0",
    "lock_timeout = '60s'",
)
_IN_ORDER = ("synchronize_seqscans = off", "max_parallel_workers_per_gather = 0")
"""The same rows then give the same parts, which spares the steps below."""
type Parse = Callable[[pa.Table], pa.Table]


def with_defaults(address: str) -> str:
    """An address for libpq that gives up on a silent host. Its own options come last, and so count."""
    if uri := re.fullmatch(r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?(://(?:[^@/]*@)?[^?]*)\??(.*)", address):
        return f"postgresql{uri[1]}?{'&'.join(filter(None, [*_DEFAULTS, uri[2]]))}"
    return " ".join([*_DEFAULTS, address])


class Transaction:
    """`leader` holds the snapshot and asks about the tables. Readers join it to fetch their rows."""

    def __init__(self, variable: str | None, address: str) -> None:
        self._connect = partial(
            Session, variable, partial(dbapi.connect, with_defaults(address), autocommit=True)
        )
        self.leader = self._connect()
        self._locked, self._idle, self._all = list[str](), list[Session](), [self.leader]

    def begin(self, tables: Iterable[str]) -> None:
        """Lock first: a table that is truncated after a snapshot was taken looks empty in it.

        The lock lets others insert, update and delete.
        """
        self.leader.run(_BEGIN, *(f"SET LOCAL {each}" for each in _SETTINGS))
        for table in tables:
            with suppress(InputError), self.attempt():  # it is told of when it is read
                self.leader.run(f"LOCK TABLE {table} IN ACCESS SHARE MODE", what=table)
                self._locked.append(table)
        [(self._snapshot,)] = self.leader.rows("SELECT pg_export_snapshot()")
        self._idle.append(self._join())

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """The transaction outlives a faulty query of the leader's."""
        self.leader.run("SAVEPOINT attempt")
        try:
            yield
        except InputError:
            self.leader.run("ROLLBACK TO attempt", "RELEASE attempt")
            raise
        self.leader.run("RELEASE attempt")

    def _join(self) -> Session:
        """It must not wait for a lock: whoever is ahead of it in the queue is waiting for the leader."""
        self._all.append(reader := self._connect())
        reader.run(_BEGIN, f"SET TRANSACTION SNAPSHOT {literal(self._snapshot)}")
        reader.run(*(f"SET LOCAL {each}" for each in _SETTINGS + _IN_ORDER))
        if self._locked:
            reader.run(f"LOCK TABLE {', '.join(self._locked)} IN ACCESS SHARE MODE NOWAIT")
        return reader

    def _reader(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return self._join()

    def stream(self, query: str, parse: Parse) -> Iterator[pa.Table]:
        """A result of any size. A reader that is left in the middle of one is not used again."""
        yield from map(parse, (reader := self._reader()).stream(query))
        self._idle.append(reader)

    def side_by_side(self, queries: Sequence[str], parse: Parse) -> Iterator[pa.Table]:
        """Small results in order, on as many connections as the project and the server allow."""
        readers, free = [self._reader()], SimpleQueue[Session]()
        most = min(len(queries), resources.threads(), resources.memory_mib() // 512, MAX_READERS)
        with suppress(DatabaseError):
            while len(readers) < most:
                readers.append(self._reader())
        for reader in readers:
            free.put(reader)

        def fetch(query: str) -> pa.Table:
            reader = free.get()
            try:
                return parse(reader.table(query))
            finally:
                free.put(reader)

        try:
            with ThreadPoolExecutor(len(readers)) as pool:
                yield from pool.map(fetch, queries, buffersize=len(readers))
        finally:
            self._idle += readers

    def close(self) -> None:
        """End every connection."""
        for session in self._all:
            session.close()
