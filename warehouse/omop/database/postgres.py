"""A PostgreSQL schema's tables: whether their rows have changed, and the queries that fetch them."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.database import remote, row_text
from immunolake.warehouse.omop.database.remote import Relation, Remote, Snapshot
from immunolake.warehouse.omop.database.session import Session
from immunolake.warehouse.omop.database.transaction import Transaction
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.sql import identifier, literal
from immunolake.warehouse.store import fingerprint

RANGE_PAGES = 2048
"""16 MiB of a table, which one query fetches."""
_COLUMNS = """
    SELECT attname::text, typname::text, attnum, typcategory = 'S', atttypid < 16384 AND attgenerated <> 'v'
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = {table}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_STORAGE = """
    WITH RECURSIVE tree(id) AS (
        SELECT {table}::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id
    )
    SELECT bool_and(NOT relrowsecurity AND (relkind = 'p' OR coalesce(amname = 'heap', false))),
           max(pg_relation_size(id)) / current_setting('block_size')::int,
           sum(pg_table_size(id))::bigint / current_setting('block_size')::int
    FROM tree JOIN pg_class ON pg_class.oid = id LEFT JOIN pg_am ON pg_am.oid = relam
"""
_BY_WRITER = """
    SELECT coalesce(sum(n), 0)::bigint, concat(
        sum(hashtextextended(concat_ws(' ', tableoid, xmin, n), 0)), ' ',
        extract(epoch FROM pg_postmaster_start_time()), ' ',
        (SELECT oid FROM pg_database WHERE datname = current_database())
    )
    FROM (SELECT tableoid, xmin, count(*) AS n FROM {rows} GROUP BY tableoid, xmin) AS writers
"""
"""A transaction's rows appear all at once and can then only go, so any change adds a writer or lowers a count.

That holds on a standby too. A restored copy can use a transaction's number again, so a restart counts as a change.
"""
_BY_CONTENT = "SELECT count(*), concat(sum(hashtextextended(ROW(source.*)::text, 0))) FROM {rows}"


@contextmanager
def snapshot(address: str, source: OmopSource) -> Iterator[Snapshot]:
    """The source's tables as they are now, for as long as this lasts."""
    with closing(Transaction(source.database, address)) as transaction:
        leader = transaction.leader
        leader.run("SET client_encoding = 'UTF8'")
        found = remote.relations(source, partial(_listed, leader))
        named = [_cohort_table(leader, source)] if source.cohort and source.cohort.table else []
        transaction.begin(map(_quoted, [*found.values(), *named]))
        people = _people(leader, source, found["person"].schema) if source.cohort else None
        yield remote.examined(found, partial(_examine, transaction, people))


def _quoted(relation: Relation) -> str:
    return ".".join(map(identifier, relation))


def _listed(leader: Session, schema: str) -> list[Relation]:
    schemas = dict(leader.rows("SELECT nspname::text, oid::bigint FROM pg_namespace WHERE nspname !~ '^pg_'"))
    schema = remote.spelled(schema, schemas, "schema")
    listing = f"SELECT relname::text FROM pg_class WHERE relnamespace = {schemas[schema]} AND relkind::text ~ '[rpvmf]'"
    return [Relation(schema, name) for (name,) in leader.rows(listing)]


def _cohort_table(leader: Session, source: OmopSource) -> Relation:
    schema, name = source.cohort_table()
    tables = {each.name: each for each in _listed(leader, schema)}
    return tables[remote.spelled(name, tables, "table")]


def _people(leader: Session, source: OmopSource, schema: str) -> str:
    """The cohort's ids as an array. It is asked once, so even a random sample is the same in every table."""
    path = f"{literal(identifier(schema))} || ', ' || current_setting('search_path')"
    leader.table(f"SELECT set_config('search_path', {path}, true)")
    query = remote.cohort_query(
        source,
        lambda: _quoted(_cohort_table(leader, source)),
        lambda query: leader.table(query, "The cohort").column_names,
        identifier,
    )
    ids = f"SELECT array_agg(DISTINCT id::bigint)::text FROM ({query}) AS ids WHERE id IS NOT NULL"
    [(people,)] = leader.rows(ids, "The cohort")
    if not people:
        raise InputError(remote.NO_PEOPLE)
    return literal(people)


def _examine(transaction: Transaction, people: str | None, table: str, relation: Relation) -> Remote:
    leader, name, quoted = transaction.leader, str(relation), _quoted(relation)
    with transaction.attempt():
        columns = [row_text.Column(*row) for row in leader.rows(_COLUMNS.format(table=literal(quoted)), name)]
        rows, limited = f"{quoted} AS source", bool(people) and remote.is_personal(table)
        if limited:
            by_name = {column.name: column for column in columns}
            person = by_name[remote.person_column(name, list(by_name))]
            rows += f" WHERE {identifier(person.name)} = ANY ({people}::{'text' if person.is_text else 'bigint'}[])"
        query = f"SELECT {row_text.selected(columns)} FROM {rows}"
        [(plain, pages, all_pages)] = leader.rows(_STORAGE.format(table=literal(quoted)), name)
        plain = plain and pages > 0  # a distributed table keeps its rows elsewhere
        check = _BY_WRITER if plain and all(column.is_stored for column in columns) else _BY_CONTENT
        [(count, state)] = leader.rows(check.format(rows=rows), name)
        zone = leader.rows("SELECT current_setting('TimeZone')")
    parse = partial(row_text.parse, columns)
    fetch = (
        partial(transaction.side_by_side, _ranges(query, pages, all_pages), parse)
        if plain and not limited
        else partial(transaction.stream, query, parse)
    )
    digest = fingerprint.digest([query, columns, zone, count, state])
    return Remote(name, digest, count, fetch, row_text.schema(columns))


def _ranges(query: str, pages: int, all_pages: int) -> list[str]:
    """A range takes those pages of every partition, and the long values that are stored apart from them."""
    step = max(1, RANGE_PAGES >> max(0, round(math.log2(all_pages / pages))))
    starts = range(0, pages, step)
    ends = [*(f" AND ctid < '({start},0)'" for start in starts[1:]), ""]
    return [f"{query} WHERE ctid >= '({start},0)'{end}" for start, end in zip(starts, ends, strict=True)]
