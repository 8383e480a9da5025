"""A database as a step's input. Asking it takes time, so between runs it stands as it was last seen."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from immunolake.warehouse.errors import ConfigError, ImmunolakeError, InputError
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store import disk, fingerprint
from immunolake.warehouse.store.store import Store

if TYPE_CHECKING:
    from immunolake.warehouse.omop.database.remote import Snapshot

ITEM = "database/"
"""What a table's name begins with among a version's input files."""
_held = ContextVar[Mapping[str, "Snapshot"]]("held")
"""A step that reads an extract within itself, as a validation does, shares its snapshot with the inner one."""


@dataclass(frozen=True)
class Database:
    """The OMOP tables of a source that names a database."""

    name: str
    description: str
    source: OmopSource
    live = True

    def named(self, name: str) -> Self:
        """The same under another name."""
        return replace(self, name=name)

    def stamps(self) -> fingerprint.Stamps:
        """None: a snapshot cannot change while it is read."""
        return {}

    def digests(self, store: Store) -> dict[str, str]:
        """Those of the snapshot that is held, or else of the last one."""
        if snapshot := _held.get({}).get(self._key):
            return {f"{ITEM}{name}": table.digest for name, table in snapshot.items()}
        seen = disk.read_json(self._memo(store))
        if "problem" in seen:
            raise InputError(seen["problem"])
        return dict(seen.get("digests", {}))

    def snapshot(self) -> Snapshot:
        """The one that is held."""
        return _held.get()[self._key]

    @contextmanager
    def held(self, store: Store) -> Iterator[None]:
        """Hold one snapshot of all the tables, and remember what it showed."""
        held = _held.get({})
        with ExitStack() as stack:
            try:
                snapshot = held.get(self._key) or stack.enter_context(self._opened())
            except ImmunolakeError as error:
                disk.write_json(self._memo(store), {"problem": str(error)})
                raise
            stack.enter_context(_held.set({**held, self._key: snapshot}))
            disk.write_json(self._memo(store), {"digests": self.digests(store)})
            yield

    def _opened(self) -> AbstractContextManager[Snapshot]:
        if not (address := os.environ.get(self.source.database or "", "").strip()):
            raise ConfigError(
                f"The environment variable {self.source.database} is not set. Set it to the database's address,"
                " in the form postgresql://USER@HOST/NAME."
            )
        if address.startswith("bigquery://"):
            from immunolake.warehouse.omop.database import bigquery

            return bigquery.snapshot(address, self.source)
        from immunolake.warehouse.omop.database import postgres

        return postgres.snapshot(address, self.source)

    @property
    def _key(self) -> str:
        source = self.source
        return fingerprint.digest(
            [
                source.database,
                source.schema_,
                source.vocabulary_schema,
                bool(source.vocabulary),
                source.cohort,
            ]
        )

    def _memo(self, store: Store) -> Path:
        store.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return store.home / "databases" / f"{self._key}.json"
