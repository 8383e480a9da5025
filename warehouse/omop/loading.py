"""A table's files to Parquet. Pieces are converted and written on several threads, and counted in order."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from immunolake.warehouse import resources
from immunolake.warehouse.omop.facts import Account, add_counts, add_fault
from immunolake.warehouse.omop.header import Opened
from immunolake.warehouse.omop.rows import FAULTS, Converter, Rows
from immunolake.warehouse.omop.tables import REJECTED_ROWS
from immunolake.warehouse.read.records import Piece
from immunolake.warehouse.tables import Table

WORKER_MIB = 300
"""A worker's peak while it holds a block as bytes, as text and as values."""


def load_files(
    table: Table, files: Sequence[tuple[Account, Opened]], directory: Path, advance: Callable[[float], object]
) -> None:
    """Write each file's parts, and one with its rejected rows if there are any, and fill in its account."""
    written = _in_order(
        partial(
            _write, account, converter, piece, directory / f"{table.name}.{account.digest}.{at:05}.parquet"
        )
        for account, opened in files
        for converter in [Converter(table, *opened)]
        for at, piece in enumerate(opened.reader.told_to(advance))
    )
    for account, pieces in groupby(written, key=operator.attrgetter("account")):
        with ExitStack() as stack:
            for _, part, rows, count, gaps in pieces:
                account.parts.append(part)
                add_counts(
                    account.rows, dict(zip(account.rows, (rows.read, count, len(rows.faults)), strict=True))
                )
                add_counts(account.nulls, gaps)
                add_counts(account.emptied, rows.emptied)
                if len(rows.faults):
                    if not account.rejected_part:
                        account.rejected_part = f"{REJECTED_ROWS.name}.{part}"
                        writer = stack.enter_context(
                            pq.ParquetWriter(directory / account.rejected_part, FAULTS)
                        )
                    writer.write_table(rows.faults)
                    _tally(account, rows.faults)


class _Written(NamedTuple):
    account: Account
    part: str
    rows: Rows
    loaded: int
    nulls: dict[str, int]


def _write(account: Account, converter: Converter, piece: Piece, part: Path) -> _Written:
    table = (rows := converter(piece)).table
    names, text = table.column_names, [column.name for column in table.schema if column.type == pa.string()]
    few = text + [name for name in names if name.endswith(("concept_id", "_date", "person_id"))]
    ranged = [name for name in names if name not in text]
    pq.write_table(
        table, part, use_dictionary=few, write_statistics=ranged, write_batch_size=1 << 14, store_schema=False
    )
    gaps = {name: table[name].null_count for name in names}
    return _Written(account, part.name, rows._replace(table=None), len(table), gaps)


def _in_order[T](jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The jobs' results, with no more of them started than the threads and memory allow."""
    workers = max(1, min(resources.threads(), resources.memory_mib() // WORKER_MIB - 2))
    with ThreadPoolExecutor(workers) as pool:
        yield from (
            pool.map(operator.call, jobs, buffersize=workers) if workers > 1 else map(operator.call, jobs)
        )


def _tally(account: Account, faults: pa.Table) -> None:
    groups = faults.group_by(["column_name", "reason"], use_threads=False).aggregate(
        [("line", "min"), ("line", "count")]
    )
    for column, reason, line, count in (group.values() for group in groups.to_pylist()):
        fault = {"column": column, "reason": reason, "count": count, "file": account.name, "line": line}
        add_fault(account.faults, fault)
