"""Who is in a snapshot. Each rule here looks only at what was known on the snapshot's date."""

from datetime import date

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.cohorts.periods import known_periods_sql
from immunolake.warehouse.cohorts.settings import Concepts
from immunolake.warehouse.feature_sets.settings import FeatureSet, Members


def find_spans(resolver: Resolver, settings: FeatureSet) -> None:
    """Make the table `spans`: person_id, first_day and last_day of the times in which someone belongs."""
    spans = f"FROM ({known_periods_sql(resolver.db)}) SEMI JOIN omop.person USING (person_id)"
    if isinstance(settings.people, Members):
        entries = resolver.resolve("people", "condition", Concepts(phenotype=settings.people.phenotype))
        spans = f"""SELECT person_id, greatest(first_day, known) AS first_day, last_day FROM ({spans})
            JOIN (SELECT person_id, min(day) AS known FROM ({entries.records()}) GROUP BY ALL) USING (person_id)"""
    resolver.db.execute(f"CREATE TEMP TABLE spans AS {spans}")


def present_sql(day: date) -> str:
    """The person_id of each person of a snapshot, perhaps more than once."""
    return f"SELECT person_id FROM spans WHERE DATE '{day}' BETWEEN first_day AND last_day"


def present(db: DuckDBPyConnection, day: date) -> pl.DataFrame:
    """person_id and index_date of a snapshot, in order."""
    return db.sql(
        f"SELECT DISTINCT person_id, DATE '{day}' AS index_date FROM ({present_sql(day)}) ORDER BY 1"
    ).pl()


def ever_present_sql(days: list[date]) -> str:
    """The person_id of each person of any snapshot."""
    listed = f"SELECT unnest({[str(day) for day in days]}::DATE[]) AS day"
    return (
        f"SELECT DISTINCT person_id FROM spans ASOF JOIN ({listed}) ON first_day <= day WHERE day <= last_day"
    )
