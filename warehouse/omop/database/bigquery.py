"""A BigQuery dataset's tables. This is written from the driver's source, and has never met the service."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import pyarrow as pa

from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.omop.database import remote
from immunolake.warehouse.omop.database.remote import Relation, Remote, Snapshot
from immunolake.warehouse.omop.database.session import Session
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store import fingerprint

BATCH_BYTES = 16 << 20
_CHECK = "SELECT count(*), CAST(sum(CAST(farm_fingerprint(to_json_string(source)) AS BIGNUMERIC)) AS STRING)"


@contextmanager
def snapshot(address: str, source: OmopSource) -> Iterator[Snapshot]:
    """The tables as they were at one moment. A view has no past, so it is read as it is."""
    try:
        from adbc_driver_bigquery import DatabaseOptions, dbapi
    except ImportError:
        raise ConfigError(
            "BigQuery needs its driver. Install Immunolake with the extra `bigquery`."
        ) from None
    options = {DatabaseOptions.PROJECT_ID.value: address.removeprefix("bigquery://").strip("/")}
    with closing(Session(source.database, partial(dbapi.connect, options, autocommit=True))) as session:
        yield tables(session, source)


def tables(session: Session, source: OmopSource) -> Snapshot:
    """Each table's digest and query."""
    [(now,)] = session.rows("SELECT unix_micros(current_timestamp())")
    kinds: dict[Relation, str] = {}

    def listed(schema: str) -> list[Relation]:
        listing = f"SELECT table_name, table_type FROM {_quoted(schema)}.INFORMATION_SCHEMA.TABLES"
        kinds.update(found := {Relation(schema, name): kind for name, kind in session.rows(listing, schema)})
        return list(found)

    def columns_of(query: str) -> list[str]:
        return list(session.table(query, "The cohort").column_names)

    people = source.cohort and remote.cohort_query(
        source, lambda: _quoted(".".join(source.cohort_table())), columns_of, _quoted
    )

    def examine(table: str, relation: Relation) -> Remote:
        name = str(relation)
        rows = f"FROM {_quoted(name)} AS source"
        if kinds[relation] == "BASE TABLE":
            rows += f" FOR SYSTEM_TIME AS OF timestamp_micros({now})"
        schema = session.table(f"SELECT * {rows} LIMIT 1", name).schema  # with no rows, it has no columns
        if people and schema.names and remote.is_personal(table):
            rows += f" WHERE {_quoted(remote.person_column(name, schema.names))} IN ({people})"
        [(count, state)] = session.rows(f"{_CHECK} {rows}", name)
        digest = fingerprint.digest([name, str(schema.remove_metadata()), count, state])
        return Remote(name, digest, count, partial(_gathered, session, f"SELECT * {rows}"), schema)

    return remote.examined(remote.relations(source, listed), examine)


def _quoted(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def _gathered(session: Session, query: str) -> Iterator[pa.Table]:
    """The service's batches are too small to be a part each."""
    held, size = [], 0
    for batch in session.stream(query):
        held.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
