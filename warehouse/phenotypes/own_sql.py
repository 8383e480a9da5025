"""A phenotype from the user's SQL, and a trial of whether it looks past its own entries."""

from collections.abc import Callable
from datetime import timedelta

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse import confined
from immunolake.warehouse.cohorts.deaths import death_columns
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.features.past import AT_THE_END
from immunolake.warehouse.omop.tables import CDM
from immunolake.warehouse.phenotypes.circe import lacks, omop_tables
from immunolake.warehouse.phenotypes.eras import DERIVED, derived
from immunolake.warehouse.phenotypes.frozen import Frozen

_COLUMNS = {"person_id": pl.Int64, "start_date": pl.Date, "end_date": pl.Date}


def eras_in(text: str) -> list[str]:
    """The tables of eras that a query may read."""
    return [table for table in DERIVED if confined.mentions(text, table)]


def spells(
    db: DuckDBPyConnection, name: str, text: str, notice: Callable[[str], None], *, cut: bool = False
) -> pl.DataFrame:
    """The query's rows. With `cut`, it sees each person's records only up to their day in `cutoffs`."""
    whole = {each: f"FROM omop.{each}" for each in sorted(omop_tables(db))}
    whole |= {each: derived(db, name, each, notice) for each in eras_in(text) if lacks(db, each)}
    tables = {f"omop.{each}": _cut(db, each, rows) if cut else rows for each, rows in whole.items()}
    given = pl.DataFrame(confined.select(db, f"phenotypes.{name}", text, tables)).rename(str.lower)
    if missing := [column for column in _COLUMNS if column not in given.columns]:
        raise ConfigError(
            f"phenotypes.{name}: the query gives no {missing[0]}. It must give {', '.join(_COLUMNS)}."
        )
    columns = []
    for column, kind in _COLUMNS.items():
        typed = given[column].cast(kind, strict=False)
        is_number = kind == pl.Date and given[column].dtype.is_numeric() and typed.count()
        if is_number or typed.null_count() > given[column].null_count():
            wanted = "a date" if kind == pl.Date else "an integer"
            raise ConfigError(f"phenotypes.{name}: {column} is not always {wanted}. Cast it in the query.")
        columns.append(typed)
    return complete(pl.DataFrame(columns).unique(), name)


def complete(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """The rows, if each says who and from when."""
    if rows["person_id"].has_nulls() or rows["start_date"].has_nulls():
        raise InputError(
            f"Some rows of the phenotype {name} have no person or no start date. Leave them out."
        )
    return rows


def hindsight(db: DuckDBPyConnection, frozen: Frozen, rows: pl.DataFrame) -> str | None:
    """Why the entries cannot count from their known_date, if they change once later records are hidden.

    Records are hidden after each person's first entry, and then after two dates for everyone.
    """
    if rows.is_empty() or not frozen.sql:
        return None
    days, delay = rows["known_date"].sort(), timedelta(frozen.known_after_days)
    first = rows.group_by("person_id").agg(first=pl.min("known_date"))
    people = db.sql("SELECT DISTINCT person_id FROM omop.person").pl().join(first, "person_id", "left")
    early, middle, late = (pl.lit(days[len(days) * quarter // 4]) for quarter in (1, 2, 3))
    for cutoff in (pl.col("first").fill_null(middle), early, late):
        cutoffs = people.select("person_id", cutoff=cutoff)
        db.register("cutoffs", cutoffs)
        then, now = (
            each.join(cutoffs, "person_id")
            .filter(pl.col("start_date") + delay <= pl.col("cutoff"))
            .select("person_id", "start_date")
            .unique()
            .sort(pl.all())
            for each in (spells(db, frozen.name, frozen.sql, lambda _: None, cut=True), rows)
        )
        if not then.equals(now):
            return (
                "its SQL gives other entries once the records after them are hidden"
                " (if it looks a fixed time ahead, give that as known_after_days)"
            )
    return None


def _cut(db: DuckDBPyConnection, table: str, rows: str) -> str:
    """What was still running at the cutoff ends on the next day, and says nothing of how it ended."""
    declared = [each.name for each in CDM[table].columns]
    if "person_id" not in declared:
        return rows
    dates = [each.name for each in CDM[table].columns if each.type == "DATE"]
    ends = [name for name in declared if "_end_date" in name]
    hidden = [(name, name, "c.cutoff + 1") for name in ends]
    hidden += [(name, ends[0], "NULL") for name in declared if name.startswith(AT_THE_END)]
    hidden += [(name, name, "NULL") for name in death_columns(db) if table == "person"]
    changed = "".join(
        f", if(TRY_CAST(r.{day} AS DATE) > c.cutoff, {shown}, r.{name}) AS {name}"
        for name, day, shown in hidden
    )
    return f"""SELECT r.* REPLACE (r.person_id AS person_id{changed})
        FROM ({rows}) AS r JOIN cutoffs AS c ON c.person_id = r.person_id
        {f"WHERE r.{dates[0]} <= c.cutoff" if dates else ""}"""
