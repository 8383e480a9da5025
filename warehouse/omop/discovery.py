"""Finding which files of an extract hold which tables, from their names alone."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import duckdb

from immunolake.warehouse import sql
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.database.remote import Remote, Snapshot
from immunolake.warehouse.omop.fields import VOCABULARY
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.omop.tables import CDM, CORE
from immunolake.warehouse.read.settings import Csv

_ROW_BYTES = 100
_READABLE = re.compile(r"(\.(csv|tsv|txt|tab|psv|dat|parquet|pq|parq|xlsx?|gz|gzip|snappy|zip))+$")
_UNREADABLE = re.compile(r"(\.(csv|tsv))?\.(bz2|xz|zst|7z|lz4|sas7bdat|rds|avro|orc|feather|jsonl?)$")
_SHARD = r"(?:_?(?:part|chunk|shard)?_?\d+(?:_of)?)*"
_SHORT_NAMES = {name.split("_")[0]: name for name in CDM if name.endswith(("_occurrence", "_exposure"))}
"""The All of Us Workbench names its exports after the domain."""
_MORE_ROWS = {"survey": "observation", "aou_death": "death"}
"""Its files that add rows to a table."""
_ENTITY = re.compile(r"(?:^|_)(?:data_(person)|([a-z]+)occurrence)$")
_ENTITIES = _SHORT_NAMES | {name: name for name in ("person", "measurement", "observation", "survey")}
_ENTITIES["ingredient"] = "drug_exposure"
"""Its Data Explorer names them as in `20260422_132237_1234_data_ingredientOccurrence`."""


@dataclass(frozen=True)
class Entry:
    """A file, a member of a zip, or a table in a DuckDB file or a database."""

    name: str
    """Its path from the top of the extract."""
    path: Path
    member: zipfile.ZipInfo | None = None
    relation: str | None = None
    remote: Remote | None = None
    rows: int = 0
    """About how many a table has. It is not known of a view in a DuckDB file."""
    rank: int = 0
    """0 for the CDM's own name, 1 for an All of Us name, and 2 for a name that only contains the table's."""
    home: str = ""
    """The folder or schema of the extract that it belongs to."""
    stem: str = ""
    csv: Csv = field(default_factory=Csv)

    def size(self) -> int:
        """Its bytes, as a measure of the work."""
        if self.remote or self.relation:
            return self.rows * _ROW_BYTES
        return self.member.file_size if self.member else self.path.stat().st_size

    def folder_values(self) -> dict[str, str | None]:
        """The columns that Spark moves out of a partitioned table and into folder names, such as `year=2020`."""
        pairs = (part.partition("=") for part in self.name.split("/")[:-1] if "=" in part)
        absent = ("__HIVE_DEFAULT_PARTITION__", "NULL")
        return {key.lower(): None if text in absent else unquote(text) for key, _, text in pairs}


@dataclass
class Extract:
    """The entries of each table that was found, and the data files that were passed over."""

    tables: dict[str, list[Entry]] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)

    def paths(self) -> list[Path]:
        """The files on disk that the tables are read from."""
        entries = [entry for entries in self.tables.values() for entry in entries]
        logs = {Path(f"{entry.path}.wal") for entry in entries if entry.relation}
        return sorted({entry.path for entry in entries} | logs)


def find_extract(root: Path, source: OmopSource, snapshot: Snapshot | None = None) -> Extract:
    """The tables of a source's files, and those of its database's `snapshot`."""
    fetched = {
        name: [Entry(table.name, Path(), remote=table, rows=table.rows)]
        for name, table in (snapshot or {}).items()
    }
    extract = _find(root, source.path) if source.path else Extract(fetched)
    for entries in extract.tables.values():
        entries[:] = [replace(entry, csv=source.csv) for entry in entries]
    if source.vocabulary:
        found = _find(root, source.vocabulary).tables
        extract.tables |= {name: entries for name, entries in found.items() if name in VOCABULARY}
    return extract


def _find(root: Path, given: str) -> Extract:
    path = root / Path(given).expanduser()
    if not path.exists():
        raise InputError(f"The OMOP extract '{given}' does not exist. Relative paths start at the project.")
    candidates, extract = defaultdict(list), Extract()
    for entry in _entries(path):
        if match := _match(entry):
            candidates[match[0]].append(match[1])
        elif _READABLE.search(entry.name.lower()):
            extract.ignored.append(entry.name)
    for table, entries in candidates.items():
        chosen = _choose(table, entries, given)
        extract.ignored += [entry.name for entry in entries if entry not in chosen]
        if chosen:
            extract.tables.setdefault(_MORE_ROWS.get(table, table), []).extend(chosen)
    if not extract.tables:
        raise InputError(
            f"'{given}' holds no OMOP table. Give a folder or zip with files such as person.csv or"
            " measurement.parquet, or a DuckDB file with such tables."
        )
    return Extract({name: extract.tables[name] for name in CDM if name in extract.tables}, extract.ignored)


def _entries(path: Path) -> Iterator[Entry]:
    if path.is_dir():
        yield from _walk(path, "")
        return
    with path.open("rb") as file:
        start = file.read(12)
    if start[8:] == b"DUCK":
        yield from _relations(path)
    elif path.suffix.lower() == ".zip":
        yield from _members(path, "")
    else:
        yield Entry(path.name, path)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$"))


def _walk(folder: Path, prefix: str) -> Iterator[Entry]:
    for path in sorted(folder.iterdir()):
        if path.name == "_delta_log":
            raise InputError(
                f"{prefix or folder.name} is a Delta table, which keeps deleted rows. Export it."
            )
        if _is_hidden(path.name):
            continue
        if path.is_dir():
            if not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                yield from _walk(path, f"{prefix}{path.name}/")
        elif path.suffix.lower() == ".zip":
            yield from _members(path, f"{prefix}{path.name}/")
        else:
            yield Entry(prefix + path.name, path)


def _members(path: Path, prefix: str) -> list[Entry]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path.name} is not a complete zip. Copy it again.") from error
    named = [(PurePosixPath(m.filename.replace("\\", "/")), m) for m in members if not m.is_dir()]
    return [Entry(f"{prefix}{name}", path, m) for name, m in named if not any(map(_is_hidden, name.parts))]


def attach(path: Path) -> duckdb.DuckDBPyConnection:
    """A connection on which a user's DuckDB file is the database `extract`."""
    db = sql.connect()
    try:
        db.execute(f"ATTACH {sql.literal(path)} AS extract (READ_ONLY)")
    except duckdb.Error as error:
        db.close()
        cause = "is open for writing elsewhere. Close it there" if "lock" in str(error) else "is damaged"
        raise InputError(f"{path.name} {cause}.") from error
    return db


def _relations(path: Path) -> list[Entry]:
    with attach(path) as db:
        tables = db.execute(
            "SELECT schema_name, table_name, estimated_size FROM duckdb_tables() WHERE database_name = 'extract'"
            " UNION SELECT schema_name, view_name, 0 FROM duckdb_views() WHERE database_name = 'extract'"
            " ORDER BY ALL"
        ).fetchall()
    return [
        Entry(
            f"{schema}/{name}",
            path,
            relation=f"extract.{sql.identifier(schema)}.{sql.identifier(name)}",
            rows=rows,
        )
        for schema, name, rows in tables
        if not _is_hidden(name)
    ]


def _stem(name: str) -> str:
    bare = _READABLE.sub("", _UNREADABLE.sub("", name.lower()))
    return re.sub(r"[-. ]+", "_", bare)


def _table_named(stem: str) -> tuple[str, int] | None:
    """The table that a name stands for, and how surely."""
    bare = re.sub(_SHARD + "$", "", stem).removeprefix("2b_")  # MIMIC's local vocabulary
    if bare in CDM:
        return bare, 0
    short = bare.removeprefix("ds_")
    if short in CDM or short in _SHORT_NAMES or short in _MORE_ROWS:
        return _SHORT_NAMES.get(short, short), 1
    if (entity := _ENTITY.search(bare)) and (table := _ENTITIES.get(entity[1] or entity[2])):
        return table, 1
    singular = re.sub(r"s(?=_|$)", "", bare)
    within = [name for name in CDM if re.search(rf"(?:^|_){name.replace('_', '_?')}(?:_|$)", singular)]
    return (max(within, key=len), 2) if within and not bare.endswith("_ext") else None


def _match(entry: Entry) -> tuple[str, Entry] | None:
    """An entry's table, from its own name or else from a folder's, as Spark and BigQuery write them."""
    parts = PurePosixPath(entry.name).parts
    known_kind = _READABLE.search(parts[-1].lower()) or _UNREADABLE.search(parts[-1].lower())
    if not (entry.relation or known_kind or re.fullmatch(r"[a-zA-Z_-]*[-_\d]*\d", parts[-1])):
        return None
    named = [_table_named(_stem(part)) for part in parts]
    folders = (
        [] if entry.relation else [(at, name) for at, name in enumerate(named[:-1]) if name and name[1] < 2]
    )
    if named[-1]:
        table = named[-1][0]
    elif folders and (_is_core(folders[-1][1][0]) or re.search(r"\d|^data\b", parts[-1])):
        table = folders[-1][1][0]  # a folder called `vocabulary` or `cohort` may hold other things too
    else:
        return None
    matches = [
        (at, name[1]) for at, name in [*folders, (len(parts) - 1, named[-1])] if name and name[0] == table
    ]
    depth, rank = matches[0][0], min(rank for _, rank in matches)
    stem = "/".join(_stem(part) for part in parts[depth:])
    return table, replace(entry, rank=rank, home="/".join(parts[:depth]), stem=stem)


def _is_core(table: str) -> bool:
    return table in _MORE_ROWS or CDM[table] in CORE


def _choose(table: str, entries: list[Entry], given: str) -> list[Entry]:
    """The best-named entries nearest the top. Two that could be copies of each other are an error."""
    readable = [entry for entry in entries if not _UNREADABLE.search(entry.name.lower())]
    is_core = _is_core(table)
    if not readable:
        if is_core and entries[0].rank == 0:
            raise InputError(f"{entries[0].name} is in a format that is not read. Use CSV, gzip or Parquet.")
        return []

    def nearness(entry: Entry) -> tuple[int, int]:
        return entry.rank, len(PurePosixPath(entry.home).parts)

    best = min(map(nearness, readable))
    chosen = [entry for entry in readable if nearness(entry) == best]
    seen: dict[str, Entry] = {}
    for entry in chosen:
        other = seen.setdefault(entry.stem, entry)
        if entry.home != chosen[0].home or (_is_prefixed(entry) and _family(entry) != _family(chosen[0])):
            other = chosen[0]
        if other is not entry and is_core:
            raise InputError(
                f"'{given}' holds {table} twice: {other.name} and {entry.name}. Point the source at one"
                f" extract, or move one away. Parts of one table are named {table}_1, {table}_2 and so on."
            )
        if other is not entry:
            return []
    return chosen


def _is_prefixed(entry: Entry) -> bool:
    return entry.rank == 2 or bool(_ENTITY.search(_family(entry)))


def _family(entry: Entry) -> str:
    return re.sub(_SHARD + "$", "", entry.stem)
