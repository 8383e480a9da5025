"""A phenotype's rows on any extract, each with the day from which it could be known."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.phenotypes import circe, own_sql
from immunolake.warehouse.phenotypes.frozen import Frozen
from immunolake.warehouse.phenotypes.hindsight import Json, Reach, UnknowableError, candidates, reach_of
from immunolake.warehouse.phenotypes.wording import in_words

_SPELLS = """SELECT DISTINCT subject_id AS person_id, cohort_start_date::DATE AS start_date,
    cohort_end_date::DATE AS end_date"""


@dataclass(frozen=True)
class Generated:
    """What a phenotype comes to on one extract."""

    frozen: Frozen
    rows: pl.DataFrame
    """person_id, start_date, end_date and known_date."""
    logic: str
    counts: tuple[tuple[str, int, int], ...] = ()
    """Each rule, with the people and events that remain after it."""
    tables: tuple[str, ...] = ()
    """Those that it reads even if the extract lacks them."""


def generate(db: DuckDBPyConnection, given: Frozen, notice: Callable[[str], None]) -> Generated:
    """Apply a phenotype to the `omop` tables of `db`."""
    if given.atlas:
        return _from_atlas(db, given, json.loads(given.atlas), notice)
    if given.sql:
        rows = own_sql.spells(db, given.name, given.sql, notice)
        logic = "Entries are the rows of the project's own SQL."
    else:
        rows = _from_table(db, given)
        logic = f"Entries are the rows of cohort {given.cohort_id} in the extract's cohort table."
    reach = Reach(0 if given.unknowable else given.known_after_days)
    eras = tuple(f"omop.{table}" for table in own_sql.eras_in(given.sql or ""))
    return Generated(given, _dated(rows, reach), logic + _delay(reach), tables=eras)


def _from_table(db: DuckDBPyConnection, given: Frozen) -> pl.DataFrame:
    if "cohort" in circe.omop_tables(db):
        rows = db.sql(f"{_SPELLS} FROM omop.cohort WHERE cohort_definition_id = {given.cohort_id}").pl()
        if not rows.is_empty():
            return own_sql.complete(rows, given.name)
    raise InputError(
        f"The phenotype {given.name} is cohort {given.cohort_id} of the extract's cohort table, and the extract"
        " has no such rows. Export that table, or correct `id`."
    )


def _from_atlas(
    db: DuckDBPyConnection, given: Frozen, definition: Json, notice: Callable[[str], None]
) -> Generated:
    with circe.generated(db, given.name, definition, given.concepts, notice) as tables:
        rows = db.sql(f"{_SPELLS} FROM {circe.ROWS}").pl()
        frozen = replace(given, concepts=circe.resolved_concepts(db))
        counts = tuple(circe.rule_counts(db, definition))
    logic = in_words(definition)
    try:
        reach = reach_of(definition)
    except UnknowableError as error:
        undated = rows.with_columns(known_date=pl.lit(None, pl.Date))
        return Generated(replace(frozen, unknowable=str(error)), undated, logic, counts, tables)
    rows = _dated(rows, reach)
    if reach.end is not None:
        rows = _after_the_ends(db, given, definition, rows, reach.end)
    return Generated(frozen, rows, logic + _delay(reach), counts, tables)


def _dated(rows: pl.DataFrame, reach: Reach) -> pl.DataFrame:
    return rows.with_columns(known_date=pl.col("start_date") + pl.duration(days=reach.start))


def _after_the_ends(
    db: DuckDBPyConnection, given: Frozen, definition: Json, rows: pl.DataFrame, days: int
) -> pl.DataFrame:
    """An entry also waits for the events before it, since one of them might yet take its place."""
    with circe.generated(db, given.name, candidates(definition), given.concepts, lambda _: None):
        db.register("spells", rows)
        return db.sql(
            f"""SELECT spells.* REPLACE (greatest(known_date, decided) AS known_date)
            FROM spells ASOF LEFT JOIN (
                SELECT person_id, start_date::DATE AS began,
                    max(end_date::DATE) OVER (PARTITION BY person_id ORDER BY start_date) + {days} AS decided
                FROM qualified_events
            ) AS event ON event.person_id = spells.person_id AND start_date >= began"""
        ).pl()


def _delay(reach: Reach) -> str:
    waits = [f"{reach.start} days after its start"] if reach.start else []
    waits += [] if reach.end is None else [f"{reach.end} days after its event's end"]
    return (
        f" As an index, exclusion or feature, an entry counts no sooner than {' and '.join(waits)}."
        if waits
        else ""
    )
