"""The feature groups, and the queries that training, scoring and SQL users all get their values from.

A group is a module with `define(draft)`, which decides its columns, and `queries(db, spec)`. A query reads
`asked` (place, person_id, index_date, cutoff) and gives place, slot, value or category, and `latest`: the
date of the latest record that fed the value.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from duckdb import DuckDBPyConnection

from immunolake.warehouse import progress, shards
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.feature_tables import WIDE_LIMIT
from immunolake.warehouse.features import (
    comorbidity,
    covariates,
    demographics,
    flags,
    history,
    labs,
    surveys,
    user_sql,
)
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.settings import RESERVED
from immunolake.warehouse.features.spec import Feature, Query, Spec, Summary, inline
from immunolake.warehouse.sql import qualified

GROUPS = (demographics, labs, flags, history, comorbidity, surveys, covariates, user_sql)
_ROWS_AT_ONCE = 500_000
"""Hash tables of this size stay near the cache, and take half the time of one that spills."""
_MOST_BATCHES = 64
"""Each batch scans the places of all rows, so their number is bounded to keep the time linear."""


def define_features(draft: Draft) -> tuple[Feature, ...]:
    """Every group's columns."""
    return tuple(feature for group in GROUPS for feature in group.define(draft))


def check_names(names: list[str]) -> None:
    """Refuse names that clash, which DuckDB would number silently."""
    counts = Counter(name.casefold() for name in (*RESERVED, *names))
    if clashes := [name for name in names if counts[name.casefold()] > 1]:
        raise ConfigError(
            f"The feature name '{clashes[-1]}' is taken, ignoring case."
            " Rename it in the study file or in the covariate table."
        )


def _with(spec: Spec, people: str, inputs: Mapping[str, str]) -> str:
    asked = f"SELECT *, index_date - {spec.settings.gap_days} AS cutoff FROM ({people})"
    return f"WITH asked AS MATERIALIZED ({asked})" + "".join(f", {n} AS ({q})" for n, q in inputs.items())


def _typed(query: str) -> str:
    return f"""
        SELECT place::INT AS place, slot::INT AS slot, value::DOUBLE AS value, category::TEXT AS category,
            latest::DATE AS latest
        FROM (({query}) UNION ALL BY NAME (SELECT NULL AS value, NULL AS category, NULL AS latest WHERE false))
        WHERE value IS NOT NULL OR category IS NOT NULL"""


def _queries(db: DuckDBPyConnection, spec: Spec, lab_queries: list[Query] | None = None) -> list[Query]:
    given = {labs: lab_queries}
    return [query for group in GROUPS for query in given.get(group) or group.queries(db, spec)]


def fill_values(
    db: DuckDBPyConnection,
    spec: Spec,
    table: str,
    people: str,
    inputs: Mapping[str, str],
    lab_queries: list[Query] | None,
) -> None:
    """Make a temporary table of values, given a query for place (from 0), person_id and index_date."""
    head = _with(spec, people, inputs)
    db.execute(
        f"CREATE OR REPLACE TEMP TABLE {table} (place INT, slot INT, value DOUBLE, category TEXT, latest DATE)"
    )
    for query in progress.each("features", _queries(db, spec, lab_queries)):
        for part in _parts(db, head, query):
            db.execute(f"INSERT INTO {table} {part}")


def _parts(db: DuckDBPyConnection, head: str, query: Query) -> Iterator[str]:
    """Queries for a group's values, each of which is run before the next is asked for."""
    if callable(
        query
    ):  # a user's SQL is confined in a database of its own, and so is never sent to a cluster
        yield from map(_typed, query(f"{head} FROM asked"))
    elif isinstance(query, str) or shards.are_used(db):
        yield shards.by_person(db, f"{head} {_typed(_whole(query))}")
    else:
        db.execute(f"CREATE OR REPLACE TEMP TABLE all_rows AS {head} {query.rows}")
        rows, places = db.sql("SELECT count(*), coalesce(max(place), 0) + 1 FROM all_rows").fetchall()[0]
        step = math.ceil(places / min(1 + rows // _ROWS_AT_ONCE, _MOST_BATCHES))
        for first in range(0, places, step):
            batch = f"FROM all_rows WHERE place >= {first} AND place < {first + step}"
            yield f"WITH many AS ({batch}) {_typed(query.summary)}"
        db.execute("DROP TABLE all_rows")


def _whole(query: str | Summary) -> str:
    return query if isinstance(query, str) else f"WITH many AS ({query.rows}) {query.summary}"


def macro_sql(db: DuckDBPyConnection, spec: Spec, name: str, inputs: Mapping[str, str]) -> str:
    """The statement for a macro that takes the name of a table of person_id and index_date."""
    people = """
        SELECT row_number() OVER ()::INT AS place, * FROM (
            SELECT DISTINCT person_id::BIGINT AS person_id, index_date::DATE AS index_date
            FROM query_table(people_table)
        ) SEMI JOIN omop.person USING (person_id) WHERE index_date IS NOT NULL"""
    values = " UNION ALL ".join(_typed(_whole(query)) for query in _queries(db, spec) if not callable(query))
    columns = (
        (slot, each.name, int(each.zero_when_absent))
        for slot, each in enumerate(spec.features)
        if each.source != "sql"  # a macro would run them unconfined
    )
    named = inline("slot INTEGER, feature VARCHAR, zero INTEGER", columns)
    rows = f"asked CROSS JOIN {named} LEFT JOIN ({values}) USING (place, slot)"
    if len(spec.features) > WIDE_LIMIT:  # as in the study's own table, what is absent has no row
        rows = f"({values}) JOIN asked USING (place) JOIN {named} USING (slot)"
    return f"""CREATE OR REPLACE MACRO {qualified(name)}(people_table) AS TABLE
        {_with(spec, people, inputs)}
        SELECT person_id, index_date, feature, coalesce(value, CASE WHEN zero = 1 THEN 0 END) AS value,
            category
        FROM {rows}"""
