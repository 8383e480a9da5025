"""What all databases share: which tables and people are fetched, and how a table reaches the loader."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from immunolake.warehouse.errors import ConfigError, ImmunolakeError, InputError, choices
from immunolake.warehouse.omop.fields import VOCABULARY
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.omop.tables import CDM, CORE

if TYPE_CHECKING:
    import pyarrow as pa

NO_PEOPLE = "The cohort of sources.omop has no people. Check its table, id or query."
_PERSON_COLUMNS = ("person_id", "subject_id")
_WITHOUT_PERSON = ("cost", "episode_event", "fact_relationship", "location", "note_nlp")
"""Their rows are about people and do not say whom, so a cohort cannot limit them."""


@dataclass(frozen=True)
class Remote:
    """A table or view, as one snapshot shows it."""

    name: str
    digest: str
    """It changes whenever a row does."""
    rows: int = 0
    fetch: Callable[[], Iterable[pa.Table]] = tuple
    schema: pa.Schema | None = None
    problem: str = ""
    """Why it cannot be read."""


type Snapshot = dict[str, Remote]
"""By the CDM's name for each table."""


class Relation(NamedTuple):
    """A table or view, spelled as the database does."""

    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


def spelled(given: str, names: Collection[str], what: str) -> str:
    """The name itself, or else the only one that differs from it by letter case."""
    same = [given] if given in names else [name for name in names if name.lower() == given.lower()]
    if len(same) > 1:
        raise InputError(
            f"The database has the {what} '{given}' twice: {' and '.join(sorted(same))}. Keep one."
        )
    if not same:
        raise ConfigError(f"The database has no {what} '{given}'. {choices(given, names, most=8)}")
    return same[0]


def relations(source: OmopSource, listed: Callable[[str], Sequence[Relation]]) -> dict[str, Relation]:
    """Those with the CDM's own names. A partition or a backup, such as `measurement_2020`, would repeat rows."""
    schemas = {schema: listed(schema) for schema in (source.schema_, source.vocabulary_schema) if schema}
    found = {}
    for table in CDM:
        if (table in VOCABULARY and source.vocabulary) or (table in _WITHOUT_PERSON and source.cohort):
            continue
        schema = (table in VOCABULARY and source.vocabulary_schema) or source.schema_ or ""
        if same := {each.name: each for each in schemas[schema] if each.name.lower() == table}:
            found[table] = same[spelled(table, same, "table")]
    for named, table in ((source.schema_, "person"), (source.vocabulary_schema, "concept")):
        if named and table not in found:
            raise InputError(
                f"The schema '{named}' has no table '{table}'. Name the one that holds the CDM's."
            )
    return found


def examined(found: dict[str, Relation], examine: Callable[[str, Relation], Remote]) -> Snapshot:
    """Each table's digest. One that no study reads does not stop the others when it cannot be read."""
    snapshot = {}
    for table, relation in found.items():
        try:
            snapshot[table] = examine(table, relation)
        except InputError as error:
            if CDM[table] in CORE:
                raise
            snapshot[table] = Remote(str(relation), "unreadable", problem=str(error))
    return snapshot


def person_column(what: str, columns: Sequence[str]) -> str:
    """The column that says whose a row is. A cohort's only column is that, whatever its name."""
    named = (name for known in _PERSON_COLUMNS for name in columns if name.lower() == known)
    if found := next(named, columns[0] if len(columns) == 1 else None):
        return found
    raise InputError(f"{what} has no column 'person_id' or 'subject_id'. Add one.")


def is_personal(table: str) -> bool:
    """Whether a cohort limits a table's rows."""
    return any(column.name in _PERSON_COLUMNS for column in CDM[table].columns)


def cohort_query(
    source: OmopSource,
    table: Callable[[], str],
    columns_of: Callable[[str], Sequence[str]],
    quote: Callable[[str], str],
) -> str:
    """A query for the cohort's ids, as the column `id`. `table` gives its table's name, quoted."""
    assert source.cohort
    rows = f"(\n{source.cohort.query.strip().rstrip(';')}\n)" if source.cohort.query else table()
    if not (columns := columns_of(f"SELECT * FROM {rows} AS cohort LIMIT 1")):
        raise InputError(NO_PEOPLE)
    query = f"SELECT {quote(person_column('The cohort', columns))} AS id FROM {rows} AS cohort"
    if source.cohort.id is None:
        return query
    return f"{query} WHERE {quote(spelled('cohort_definition_id', columns, 'column'))} = {source.cohort.id}"


def counted(table: Remote) -> Iterator[pa.Table]:
    """A table's rows. A stream that ends early must not pass for a whole one."""
    rows = 0
    for batch in table.fetch():
        rows += len(batch)
        if len(batch):
            yield batch
    if rows != table.rows:
        raise ImmunolakeError(
            f"{table.name} gave another number of rows than it had just counted. If it is a view, make it give"
            " the same rows each time. Nothing was published."
        )
