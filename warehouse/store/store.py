"""The folder `.immunolake`: versions, which of them are current, and the releases that published them."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from immunolake.warehouse import sql
from immunolake.warehouse.errors import ConfigError, DamagedError, ImmunolakeError, choices
from immunolake.warehouse.store import catalogue, disk, fingerprint
from immunolake.warehouse.store.version import MANIFEST, Version, create_views

FORMAT = 2


@dataclass
class State:
    """The one file that changes. Replacing it is what commits a step or a release."""

    format: int = FORMAT
    root: str = ""
    """Where the project was when its catalogue, whose views hold absolute paths, was written."""
    release: int = 0
    catalogue: str = ""
    catalogue_written: list[int] = field(default_factory=list)
    """Its size and time of writing, by which damage is seen."""
    heads: dict[str, str] = field(default_factory=dict)
    """Each step's latest version that passed the gate."""
    blocked: dict[str, str] = field(default_factory=dict)
    """Each step's latest version, where the gate refused it."""
    failed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The `version`, `message` and `exit_status` of each step whose latest attempt raised an error."""
    pinned: list[str] = field(default_factory=list)
    """Steps that the user has put back to an earlier version."""
    retired: list[str] = field(default_factory=list)
    """Pinned steps that the project no longer has. They are unpublished, and keep their pins."""


class Store:
    """A project's stored versions. Any number of processes may read and write it at once."""

    def __init__(
        self,
        root: Path,
        *,
        home: Path | None = None,
        cache: Path | None = None,
        notify: Callable[[str], None] = lambda _: None,
    ):
        self.root = Path(root).resolve()
        self.permanent = home is None
        self.home = home or self.root / ".immunolake"
        self.cache = cache or self.root / ".immunolake" / "cache"
        self.notify = notify
        self.digests = fingerprint.FileDigests(self.root, self.home / "digests.json")
        self._versions: dict[str, tuple[list[int], Version | None]] = {}

    def state(self) -> State:
        """What is current. Format 1 differs only by fields that have defaults."""
        stored = disk.read_json(self.home / "state.json")
        if stored.get("format", FORMAT) > FORMAT:
            raise ConfigError(
                f"{self.home} is in format version {stored['format']}, and this Immunolake reads up to "
                f"version {FORMAT}. Upgrade Immunolake; nothing was changed."
            )
        if "heads" not in stored or stored.keys() - vars(State()):
            return self._recovered()
        stored["format"] = FORMAT
        return State(**stored)

    def _recovered(self) -> State:
        """Without state.json, the last release tells all but the failures."""
        for number in reversed(numbers := self.release_numbers()):
            if "published" in (last := disk.read_json(self.record_path(number))):
                pins = last.get("pinned", {})
                return State(
                    release=numbers[-1],
                    heads=last["published"] | pins,
                    blocked=last["blocked"],
                    pinned=list(pins),
                    retired=[key for key in pins if key not in last["published"]],
                )
        return State()

    def record_path(self, number: int) -> Path:
        """The file that lists a release's versions."""
        return self.home / "releases" / f"{number:06d}.json"

    def release_numbers(self) -> list[int]:
        """Those that have a record, in order."""
        return sorted(int(p.stem) for p in (self.home / "releases").glob("*.json") if p.stem.isdecimal())

    def folder(self, key: str) -> Path:
        """Where a step's versions are."""
        return self.home / "versions" / key.replace("/", ".")

    def find(self, key: str, id_: str | None) -> Version | None:
        """A stored version, if its manifest can be read."""
        if id_ is None:
            return None
        manifest = f"{self.home}/versions/{key.replace('/', '.')}/{id_}/{MANIFEST}"
        found = fingerprint.written(manifest)
        if manifest not in self._versions or self._versions[manifest][0] != found:
            self._versions[manifest] = found, Version.read(Path(manifest).parent)
        return self._versions[manifest][1]

    def version(self, key: str, id_prefix: str) -> Version:
        """A stored version, by its id or the start of it."""
        if found := self.find(key, id_prefix):
            return found
        ids = sorted(path.name for path in self.folder(key).glob("*"))
        matches = [name for name in ids if name.startswith(id_prefix)]
        if len(matches) != 1:
            raise ConfigError(f"{key} has no single version '{id_prefix}'. {choices(id_prefix, ids)}")
        if found := self.find(key, matches[0]):
            return found
        raise DamagedError(key, matches[0])

    def listed(self, ids: Mapping[str, str]) -> list[Version]:
        """The versions that a state, a release or a manifest lists, but for those whose manifests are lost."""
        return [version for key, id_ in ids.items() if (version := self.find(key, id_))]

    def stored(self, pattern: str) -> list[Version]:
        """The versions of the steps whose keys match a pattern such as `models/axspa/*`, oldest first."""
        found = map(Version.read, (self.home / "versions").glob(f"{self.folder(pattern).name}/*"))
        return sorted(filter(None, found), key=lambda version: (version.created, version.key))

    def damaged(self, version: Version) -> list[str]:
        """Its files that are missing or changed. One is read only if its time of writing has changed."""
        folder = str(version.directory)
        if not version.contents:
            parts = [part for table in version.tables.values() for part in table["parts"]]
            return [part for part in parts if fingerprint.written(f"{folder}/{part}")[:1] in ([], [0])]
        lost, touched = [], {}
        for name, (size, when, _) in version.contents.items():
            found = fingerprint.written(path := f"{folder}/{name}")
            if found[:1] != [size]:
                lost.append(name)
            elif found[1] != when:
                touched[path] = name
        digests = self.digests({path: fingerprint.stamp(path) for path in touched})
        return lost + [name for path, name in touched.items() if digests[path] != version.contents[name][2]]

    def require_whole(self, versions: Iterable[Version]) -> None:
        """Refuse to use versions of which a file, or a parent's manifest, is missing or changed."""
        for version in versions:
            if self.damaged(version):
                raise DamagedError(version.key, version.id)
            for parent in version.upstream.items():
                if not self.find(*parent):
                    raise DamagedError(*parent)

    def ancestors(self, version: Version) -> list[Version]:
        """Every version that `version` was built from, upstream first.

        A step can be reached in two versions, through a pin or a step that its change spared. Then the direct
        parent counts.
        """
        return self._ancestors(version, {})

    def _ancestors(self, version: Version, known: dict[Path, list[Version]]) -> list[Version]:
        if version.directory not in known:
            parents = self.listed(version.upstream)
            above = [each for parent in parents for each in [*self._ancestors(parent, known), parent]]
            known[version.directory] = list({each.key: each for each in [*above, *parents]}.values())
        return known[version.directory]

    def published(self, state: State | None = None) -> dict[str, Version]:
        """The versions that users see, upstream first: the heads, and the held versions that they release."""
        state = state or self.state()
        heads = [head for head in self.listed(state.heads) if not head.held and head.key not in state.retired]
        shown = {version.key: version for head in heads for version in self.released(head)}
        known: dict[Path, list[Version]] = {}
        return dict(sorted(shown.items(), key=lambda item: (len(self._ancestors(item[1], known)), item[0])))

    def released(self, version: Version) -> list[Version]:
        """A version, and the held ones that are published with it."""
        return [version, *(parent for parent in self.listed(version.upstream) if parent.held)]

    def connect(self, version: Version | None = None) -> duckdb.DuckDBPyConnection:
        """DuckDB over all that is published, or over one version and those that it was built from."""
        db = sql.connect(self.spill())
        if version:
            self.require_whole(versions := self._renewed([*self.ancestors(version), version]))
            create_views(db, versions)
            return db
        state = self.state()
        if self.permanent and not state.release:
            raise ImmunolakeError(f"Nothing is published in {self.root} yet. Run `immunolake run` first.")
        if self.has_catalogue(state):
            with suppress(duckdb.IOException):  # a run has just replaced it
                path = sql.literal(self.home / "catalogues" / state.catalogue)
                return db.execute(f"ATTACH {path} AS warehouse (READ_ONLY); USE warehouse")
        catalogue.show(db, list(self.published(state).values()), self.listed(state.blocked), self.damaged)
        return db

    def _renewed(self, versions: list[Version]) -> list[Version]:
        """Each in its newest version that differs only in tables which the others did not read."""
        heads, renewed = self.state().heads, []
        for old in versions:
            new = self.find(old.key, heads.get(old.key))
            readings = [each.reads for each in versions if old.key in each.upstream]
            read = {table for reads in readings for table in reads or () if table in old.tables}
            if new and read and None not in readings and read <= new.tables.keys():
                same = all(new.table_digest(table) == old.table_digest(table) for table in read)
                renewed.append(new if same else old)
            else:
                renewed.append(old)
        return renewed

    def has_catalogue(self, state: State) -> bool:
        """Whether the catalogue is whole, and was written where the project is now."""
        found = fingerprint.written(self.home / "catalogues" / state.catalogue)
        return state.root == str(self.root) and found == state.catalogue_written != []

    def spill(self) -> Path:
        """A folder for one connection to spill to, which DuckDB makes when it needs it."""
        return self.home / f"spill-{os.urandom(4).hex()}"

    @contextmanager
    def scratch(self) -> Iterator[Store]:
        """A store that is thrown away, for reading other files through the same steps."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.home) as home:
            yield Store(self.root, home=Path(home), cache=self.cache, notify=self.notify)


def now() -> str:
    """The time in UTC, as manifests and releases record it."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())
