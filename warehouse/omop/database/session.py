"""One ADBC connection. A driver's messages quote hosts, users and cells, so none of them is passed on."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error, dbapi

from immunolake.warehouse.errors import ImmunolakeError, InputError

_DRIVER_ERRORS = (Error, OSError, pa.ArrowException, UnicodeError)
_OF_THE_QUERY = {
    r"SQLSTATE: 42501|Access Denied": "this user may not read it",
    r"SQLSTATE: (42P01|3F000)|Not found: (Table|Dataset)": "it names a table or schema that is not there",
    r"SQLSTATE: 42703|Unrecognized name": "it names a column that is not there",
    r"SQLSTATE: 25006": "it would change the database, which is only read",
    r"SQLSTATE: (42|0A)|Syntax error": "it is not one valid SELECT",
    r"SQLSTATE: (22021|22P05)": "it holds text that is not in the database's encoding",
    r"SQLSTATE: (2[12]|P0|55000)": "one of its values cannot be computed",
}
_OF_THE_CONNECTION = {
    r"SQLSTATE: (55P03|40P01)": "another session holds a table locked",
    r"SQLSTATE: 57014": "the server cancelled a query, perhaps by its statement_timeout",
    r"SQLSTATE: 40001|conflict with recovery": "the standby cancelled a query. Turn on its hot_standby_feedback",
    r"too many (clients|connections)|connection slots": "the server allows no more connections",
    r"authentication|password|pg_hba|role .* (does not exist|not permitted)|credentials": (
        "the server refused the user or the password"
    ),
    r"database .* does not exist": "the server has no database of that name",
    r"translate host name": "the host's name is not known",
    r"Connection refused|timeout expired|No such file|unreachable|No route": "no server answers",
    r"Failed to connect.*(SSL|certificate)": "no secure connection could be made",
    r"Failed to connect.*(invalid|missing \"=\")": "the address is not in the form postgresql://USER@HOST/NAME",
    r"SQLSTATE: (08|57P)|closed the connection|terminating connection|no connection|EOF|not receive data": (
        "the connection was lost"
    ),
}


class DatabaseError(ImmunolakeError):
    """The database cannot be reached, or stopped answering. Unlike an InputError, it stops every table."""


class Session:
    """Its errors name the environment variable, and never what that holds."""

    def __init__(self, variable: str | None, connect: Callable[[], dbapi.Connection]) -> None:
        self._variable = variable
        with self._explained(None):
            self._connection = connect()

    @contextmanager
    def _explained(self, what: str | None) -> Iterator[None]:
        try:
            yield
        except _DRIVER_ERRORS as error:
            code = getattr(error, "sqlstate", None)
            text = f"SQLSTATE: {code}" if code else str(error)
            if what and (cause := _cause(_OF_THE_QUERY, text)):
                raise InputError(f"{what} cannot be read: {cause}.") from None
            cause = (
                _cause(_OF_THE_CONNECTION | _OF_THE_QUERY, text)
                or f"it reported the error {code or 'unknown'}"
            )
            raise DatabaseError(
                f"The database at ${self._variable} cannot be read: {cause}. The last good tables stay published."
            ) from None

    def run(self, *statements: str, what: str | None = None) -> None:
        """Statements that give no rows. With `what`, a fault of their own is an InputError about that."""
        for statement in statements:
            with self._explained(what), self._connection.cursor() as cursor:
                cursor.adbc_statement.set_sql_query(statement)
                cursor.adbc_statement.execute_update()

    def table(self, query: str, what: str | None = None) -> pa.Table:
        """A query's whole result."""
        with self._explained(what), self._connection.cursor() as cursor:
            return cursor.execute(query).fetch_arrow_table()

    def rows(self, query: str, what: str | None = None) -> list[tuple[Any, ...]]:
        """The same, as Python's values."""
        return list(zip(*(column.to_pylist() for column in self.table(query, what).columns), strict=True))

    def stream(self, query: str) -> Iterator[pa.Table]:
        """A query's result, a batch at a time."""
        with self._explained(None), self._connection.cursor() as cursor:
            for batch in cursor.execute(query).fetch_record_batch():
                yield pa.table(batch)

    def close(self) -> None:
        """End it, and with that its transaction."""
        with suppress(*_DRIVER_ERRORS):
            self._connection.close()


def _cause(causes: dict[str, str], text: str) -> str | None:
    return next((cause for sign, cause in causes.items() if re.search(sign, text, re.DOTALL)), None)
