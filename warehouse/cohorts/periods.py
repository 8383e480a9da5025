"""The spans of days in which each person was observed."""

from datetime import date

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.deaths import alive_sql, deaths_sql
from immunolake.warehouse.cohorts.domains import DOMAINS, IS_CLINICAL
from immunolake.warehouse.cohorts.people import people_sql
from immunolake.warehouse.shards import by_person

_NEVER = date(2999, 1, 1)
"""No shift of dates reaches this far."""
_SHIFTED_SHARE = 0.2
"""With this share of its records in the future, an extract's dates were shifted. Fewer are typing errors."""
_SHIFTED_REACH_YEARS = 25
"""How long after a shifted extract's last record a period can really end."""
_USUAL_GAPS, _LEAST_SILENCE, _MOST_SILENCE = 2, 180, 1460
"""After their last record, someone is taken to stay for twice their usual gap, within these days."""
_SILENCE = f"""least(
    greatest({_USUAL_GAPS} * (last_day - first_day) / nullif(days - 1, 0), {_LEAST_SILENCE}), {_MOST_SILENCE}
)::INT"""

_STATED = """SELECT person_id, observation_period_start_date AS first_day,
    observation_period_end_date AS last_day FROM omop.observation_period"""


def has_periods(db: DuckDBPyConnection) -> bool:
    """Whether the extract states its observation periods."""
    return bool(db.sql("SELECT 1 FROM omop.observation_period LIMIT 1").fetchall())


def open_periods(db: DuckDBPyConnection) -> int:
    """How many stated periods end with a placeholder."""

    def ending_after(day: date) -> int:
        return db.execute(f"SELECT count(*) FROM ({_STATED}) WHERE last_day > ?", [day]).fetchall()[0][0]

    return ending_after(date.today()) and ending_after(last_possible_day(db))


def last_possible_day(db: DuckDBPyConnection) -> date:
    """Today, unless the dates were shifted into the future as MIMIC's are. Any later one is a placeholder."""
    today = date.today()
    counts = f"""SELECT count(*) FILTER (day > DATE '{today}') AS future, count(*) AS records, max(day) AS latest
        FROM ({_records()}) WHERE day < DATE '{_NEVER}'"""
    [(future, latest)] = db.sql(
        f"SELECT sum(future) / nullif(sum(records), 0), max(latest) FROM ({by_person(db, counts)})"
    ).fetchall()
    return today if (future or 0) < _SHIFTED_SHARE else date(latest.year + _SHIFTED_REACH_YEARS, 12, 31)


def periods_sql(db: DuckDBPyConnection, *, derive: bool) -> str:
    """person_id, first_day, last_day and death_date of disjoint periods, which death ends."""
    stated = has_periods(db) and not derive
    periods = _joined(_stated(db)) if stated else _derived(db, last_possible_day(db), None)
    return f"""
        SELECT person_id, first_day, least(last_day, death_date) AS last_day, death_date
        FROM ({periods}) LEFT JOIN ({deaths_sql(db)}) USING (person_id)"""


def _stated(db: DuckDBPyConnection) -> str:
    """A period with no real end is still running, and ends where a derived one would."""
    if not db.sql(
        f"FROM ({_STATED}) WHERE (last_day <= DATE '{date.today()}') IS NOT TRUE LIMIT 1"
    ).fetchall():
        return _STATED
    possible = last_possible_day(db)
    periods = f"""SELECT * REPLACE (CASE WHEN last_day <= DATE '{possible}' THEN last_day END AS last_day)
        FROM ({_STATED})"""
    [(latest,)] = db.sql(f"SELECT max(last_day) FROM ({periods})").fetchall()
    return f"""
        SELECT person_id, given.first_day, coalesce(given.last_day, recorded.last_day) AS last_day
        FROM ({periods}) AS given LEFT JOIN ({_derived(db, possible, latest)}) AS recorded USING (person_id)"""


def _joined(periods: str) -> str:
    """Periods that overlap, or that follow each other with no day between, are one."""
    return f"""
    WITH stated AS (
        SELECT DISTINCT * FROM ({periods}) WHERE first_day <= last_day
    ), marked AS (
        SELECT *, coalesce(first_day - 1 > max(last_day) OVER (
            PARTITION BY person_id ORDER BY first_day, last_day
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), true) AS opens FROM stated
    ), numbered AS (
        SELECT *, sum(opens::INT) OVER (PARTITION BY person_id ORDER BY first_day, last_day) AS span
        FROM marked
    )
    SELECT person_id, min(first_day) AS first_day, max(last_day) AS last_day
    FROM numbered GROUP BY person_id, span"""


def _records() -> str:
    """person_id and day of each clinical record. The end of a stay of over a year is a placeholder."""
    records = [
        f"SELECT person_id, {domain.date} AS day FROM {domain.rows}"
        + (f" WHERE {IS_CLINICAL}" if name == "observation" else "")
        for name, domain in DOMAINS.items()
    ]
    records.append(
        "SELECT person_id, visit_end_date FROM omop.visit_occurrence"
        " WHERE visit_end_date - visit_start_date BETWEEN 1 AND 365"
    )
    return " UNION ALL ".join(records)


def _possible_records(db: DuckDBPyConnection, possible: date) -> str:
    return f"""SELECT person_id, day FROM ({_records()}) JOIN ({people_sql(db)}) USING (person_id)
        WHERE day BETWEEN coalesce(born, DATE '1900-01-02') AND DATE '{possible}'"""


def _derived(db: DuckDBPyConnection, possible: date, latest_end: date | None) -> str:
    """From the first clinical record until some time after the last, but not past the extract's latest date.

    To stop at the last record would drop the healthy time that follows it, and most of all for those who
    seldom visit, who would then seem to be at higher risk.
    """
    recorded = _possible_records(db, possible)
    latest = f"""SELECT max(day) AS day FROM ({recorded})
        UNION ALL SELECT max(death_date) FROM ({deaths_sql(db)}) WHERE death_date <= DATE '{possible}'"""
    [(last,)] = db.sql(f"SELECT max(day) FROM ({by_person(db, latest)})").fetchall()
    return f"""
        SELECT person_id, first_day,
            least(last_day + {_SILENCE}, DATE '{max(last or date.min, latest_end or date.min)}') AS last_day
        FROM (
            SELECT person_id, min(day) AS first_day, max(day) AS last_day, count(*) AS days
            FROM (SELECT DISTINCT * FROM ({recorded})) GROUP BY person_id
        )"""


def known_periods_sql(db: DuckDBPyConnection) -> str:
    """person_id, first_day and last_day of spans, which may overlap, as they could be known on each of their days.

    A period with no end is still running. With no periods, each record is taken for the last one until the next.
    """
    periods = f"SELECT * REPLACE (coalesce(last_day, DATE '{_NEVER}') AS last_day) FROM ({_STATED})"
    if not has_periods(db):
        periods = f"""SELECT person_id, last_day AS first_day, least(last_day + silence, following - 1) AS last_day
        FROM (SELECT *, {_SILENCE} AS silence FROM (
            SELECT person_id, day AS last_day, min(day) OVER so_far AS first_day, count(*) OVER so_far AS days,
                lead(day) OVER so_far AS following
            FROM (SELECT DISTINCT * FROM ({_possible_records(db, last_possible_day(db))}))
            WINDOW so_far AS (PARTITION BY person_id ORDER BY day)
        ))"""
    return f"""SELECT person_id, greatest(first_day, alive_from) AS first_day, least(last_day, alive_until) AS last_day
        FROM ({periods}) LEFT JOIN ({alive_sql(db)}) USING (person_id)"""


def end_of_data(db: DuckDBPyConnection) -> date | None:
    """The last day of any record or stated period, placeholders aside."""
    days = f"{_records()} UNION ALL SELECT person_id, last_day FROM ({_STATED})"
    [(last,)] = db.execute(
        f"SELECT max(day) FROM ({days}) WHERE day <= ?", [last_possible_day(db)]
    ).fetchall()
    return last
