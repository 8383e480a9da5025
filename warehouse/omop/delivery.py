"""Which of a table's files must be read, and which are taken over from an earlier version, unread.

A file settles its own decimal mark and order of dates. Only the table's columns depend on its other files.
"""

from collections.abc import Callable
from typing import Any

from immunolake.warehouse.omop.discovery import Entry
from immunolake.warehouse.omop.facts import Account, ExtractFacts, Profiled
from immunolake.warehouse.omop.header import Opened, open_file, widened
from immunolake.warehouse.omop.loading import load_files
from immunolake.warehouse.store import disk, fingerprint
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.inputs import item_name


class Earlier:
    """The last published version and the last blocked one, whose other files may be sound."""

    def __init__(self, build: Build) -> None:
        blocked = build.store.find(build.staged.key, build.store.state().blocked.get(build.staged.key))
        versions = [each for each in (blocked, build.previous) if each and not each.pruned]
        self._facts = {each.directory: ExtractFacts.of(each) for each in versions}
        self.files = {
            account.digest: (folder, account)
            for folder, facts in self._facts.items()
            for accounts in facts.accounts.values()
            for account in accounts
            if all((folder / part).is_file() for part in account.stored())
        }
        """By digest, the folder and account of each file whose parts are whole."""

    def profile(self, table: str, accounts: list[Account]) -> Profiled | None:
        """The one that knows most of these files."""
        profiles = (facts.profiles[table] for facts in self._facts.values() if table in facts.profiles)
        return max(profiles, key=lambda each: sum(a.digest in each.by_file for a in accounts), default=None)


class Delivery:
    """A table's files as they are now, with the headers of those that must be read."""

    def __init__(self, build: Build, name: str, entries: list[Entry], earlier: Earlier) -> None:
        self._directory = build.directory
        by_digest = {_digest(build, name, entry): entry for entry in entries}
        accounts = {digest: earlier.files[digest][1] for digest in by_digest if digest in earlier.files}
        self._opened: dict[str, Opened | None] = {}

        def open_files(digests: list[str]) -> None:
            for digest in digests:
                accounts[digest], self._opened[digest] = open_file(
                    name, by_digest[digest], digest, build.scratch
                )

        open_files([digest for digest in by_digest if digest not in accounts])
        self._table = widened(name, (accounts[digest] for digest in by_digest))
        shape = fingerprint.digest(self._table.columns)
        open_files([digest for digest, each in accounts.items() if each.parts and each.shape != shape])
        for digest in self._opened:
            accounts[digest].shape = shape
        self._kept = [earlier.files[digest] for digest in by_digest if digest not in self._opened]
        self.accounts = [accounts[digest] for digest in by_digest]
        self.size = sum(by_digest[digest].size() for digest in self._opened)
        """The bytes to read."""

    def load(self, advance: Callable[[float], object]) -> None:
        """Put every file's parts in the version's folder, and tell `advance` of the bytes that are read."""
        for folder, account in self._kept:
            for part in account.stored():
                disk.link(folder / part, self._directory / part)
        files = [(each, opened) for each in self.accounts if (opened := self._opened.get(each.digest))]
        load_files(self._table, files, self._directory, advance)


def _digest(build: Build, table: str, entry: Entry) -> str:
    return fingerprint.digest(
        [build.staged.code_version, table, entry.name, _content(build, entry), entry.csv]
    )


def _content(build: Build, entry: Entry) -> Any:
    if entry.remote:
        return entry.remote.digest
    if entry.member:
        return entry.member.CRC, entry.member.file_size
    files, path = build.staged.files, item_name(build.root, entry.path)
    return entry.path.name, files[path], files.get(f"{path}.wal")
