"""Staging an extract: its tables, its rejected rows, and the facts that the gate judges."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from immunolake.warehouse import progress
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop import profile
from immunolake.warehouse.omop.concept_names import names_in_records
from immunolake.warehouse.omop.delivery import Delivery, Earlier
from immunolake.warehouse.omop.discovery import Extract
from immunolake.warehouse.omop.facts import Account, ExtractFacts, Loaded
from immunolake.warehouse.omop.fields import EVENTS
from immunolake.warehouse.omop.header import widened
from immunolake.warehouse.omop.tables import CDM, CONCEPT, CORE, REJECTED_ROWS, SOURCE_FILES
from immunolake.warehouse.store.build import Build

NO_ROWS = "SELECT 1 WHERE false"


def stage_extract(build: Build, extract: Extract) -> None:
    """Stage every table, the rejected rows and the files' counts, and leave the gate its facts."""
    earlier, unread = Earlier(build), dict[str, str]()
    accounts = _deliver(build, extract, earlier, unread)
    for name, files in accounts.items():
        _stage(build, name, files)
    for table in CORE:
        if table.name not in build.staged.tables:
            build.write(table, NO_ROWS)
    tables = {name: Loaded.of(files) for name, files in accounts.items()}
    _stage_accounts(build, accounts, tables)
    profiles = {
        name: profile.of_table(build, name, accounts, earlier.profile(name, files))
        for name, files in accounts.items()
        if CDM[name] in CORE
    }
    ExtractFacts(accounts=accounts, tables=tables, unread=unread, profiles=profiles).add_to(build.staged)
    if "concept" not in accounts and (names := names_in_records(build.staged.tables)):
        build.write(CONCEPT, names)
        build.notice("There is no concept table, so omop.concept holds the names that the records give.")
    _tell_of_choices(build, extract)
    build.metadata["people"] = safe_count(build.staged.tables["omop.person"]["rows"])


def _tell_of_choices(build: Build, extract: Extract) -> None:
    homes = {
        entries[0].home for name, entries in extract.tables.items() if name == "person" or name in EVENTS
    }
    if len(homes) > 1:
        build.notice(f"The clinical tables come from {len(homes)} folders. quality.source_files lists them.")
    if extract.ignored:  # their names may hold people's ids, and notices go into reports
        build.notice(
            f"Files not read as OMOP tables: {len(extract.ignored)}. `immunolake describe omop` names them."
        )


def _deliver(
    build: Build, extract: Extract, earlier: Earlier, unread: dict[str, str]
) -> dict[str, list[Account]]:
    """Put each file's parts in place. Small tables go first, so that a fault in one is found early."""
    deliveries = {}
    for name, entries in extract.tables.items():
        with _unless_unused(build, name, extract, unread):
            deliveries[name] = Delivery(build, name, entries, earlier)
    with progress.bar("reading", sum(delivery.size for delivery in deliveries.values())) as advance:
        for name, delivery in sorted(deliveries.items(), key=lambda item: item[1].size):
            if delivery.size > 50 << 20:
                build.progress(f"reading {name}")
            with _unless_unused(build, name, extract, unread):
                delivery.load(advance)
    pa.default_memory_pool().release_unused()
    return {name: delivery.accounts for name, delivery in deliveries.items() if name not in unread}


@contextmanager
def _unless_unused(build: Build, name: str, extract: Extract, unread: dict[str, str]) -> Iterator[None]:
    """A table that no study reads does not stop the others when it is broken."""
    try:
        yield
    except InputError as error:
        if CDM[name] in CORE:
            raise
        unread[name] = str(error)
        for entry in extract.tables[name]:  # it may be a stray file, such as note_1000017.txt
            unread[name] = unread[name].replace(entry.name, "Its table" if entry.remote else "Its file")
        build.notice(f"omop.{name} is left out. {unread[name]}")
        for part in build.directory.glob(f"*.{name}.*parquet"):
            part.unlink()


def _stage(build: Build, name: str, accounts: list[Account]) -> None:
    table = widened(name, accounts)
    if parts := [build.directory / part for account in accounts for part in account.parts]:
        build.add(table, *parts)
    else:
        build.write(table, NO_ROWS)
    first = next((account for account in accounts if account.use == "read"), None)
    for account in accounts:
        if account is first or account.use != "read":  # the first file stands for the others
            for column, source_column in account.lineage:
                build.add_lineage(table.name, column, account.name, source_column)
            for notice in account.notices:
                build.notice(notice)
    if extras := [column.name for column in table.columns[len(CDM[name].columns) :]]:
        build.notice(f"{table.name} keeps columns that are not in the CDM: {', '.join(extras[:20])}.")


def _stage_accounts(build: Build, accounts: dict[str, list[Account]], tables: dict[str, Loaded]) -> None:
    if parts := [each.rejected_part for files in accounts.values() for each in files if each.rejected_part]:
        rejected = build.add(REJECTED_ROWS, *(build.directory / part for part in parts))
        build.notice(f"Rows set aside in quality.rejected_rows: {safe_count(rejected)}.")
    else:
        build.write(REJECTED_ROWS, NO_ROWS)
    files = [
        {"table_name": name, "file": file, **counts}
        for name, loaded in tables.items()
        for file, counts in loaded.files.items()
    ]
    build.write(SOURCE_FILES, files)
