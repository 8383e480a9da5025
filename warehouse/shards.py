"""Marks the queries that can run on any share of the people, which is all that Spark needs to know.

Each row of such a query rests on one person's records, or is a partial count that its reader adds up. Anything
else that spans people, such as the extract's last day, is worked out first and written into the query.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

type Runner = Callable[[str], str]
"""Runs a query on each shard of a connection's tables, and gives a query for the rows of them all."""

_runners: dict[DuckDBPyConnection, Runner] = {}


@contextmanager
def running_on(db: DuckDBPyConnection, runner: Runner) -> Iterator[None]:
    """Send the marked queries of `db` to a runner."""
    _runners[db] = runner
    try:
        yield
    finally:
        del _runners[db]


def are_used(db: DuckDBPyConnection) -> bool:
    """Whether the marked queries of `db` run elsewhere."""
    return db in _runners


def by_person(db: DuckDBPyConnection, query: str) -> str:
    """A query for the same rows, in any order. A group or a distinct value comes once from each shard."""
    return _runners[db](query) if are_used(db) else query
