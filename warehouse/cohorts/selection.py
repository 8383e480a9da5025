"""Applies a cohort's definition: who enters and when, and each entry's label and censored time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import ConceptSet, Resolver
from immunolake.warehouse.cohorts.deaths import deaths_sql
from immunolake.warehouse.cohorts.domains import SURVEY_DATES
from immunolake.warehouse.cohorts.people import age_sql, people_sql
from immunolake.warehouse.cohorts.periods import periods_sql
from immunolake.warehouse.cohorts.settings import Cohort, Outcome
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.shards import by_person


@dataclass(frozen=True)
class Definition:
    """A cohort's settings with their concepts resolved, so that it means the same on any extract."""

    rules: Cohort
    sets: dict[str, ConceptSet]
    gap_days: int


class Remaining(NamedTuple):
    """What is left after a criterion."""

    criterion: str
    people: int
    entries: int

    @classmethod
    def of(cls, criterion: str, rows: pl.DataFrame) -> Remaining:
        """From the rows that are left. Someone with no index date has a row that is no entry."""
        return cls(criterion, rows["person_id"].n_unique(), rows["index_date"].count())


def define_cohort(resolver: Resolver, rules: Cohort, gap_days: int) -> Definition:
    """Resolve each of the cohort's sets of events."""
    sets = {
        name: resolver.resolve(f"cohort.{name}", each.domain, each, hindsight=name == "outcome")
        for name, each in rules.events().items()
    }
    if rules.index.at == "end" and sets["index"].phenotype:
        raise ConfigError(
            "cohort.index: `at: end` cannot be used with a phenotype, since later records decide where a spell"
            " ends. Define a phenotype that starts on that day."
        )
    return Definition(rules, sets, gap_days)


def index_sql(definition: Definition) -> str:
    """person_id, index_date and enrolled (a date, or NULL) of each entry that the index events give."""
    rules = definition.rules
    events = definition.sets["index"]
    days = f"""SELECT person_id, {"day" if rules.entries == "all" else "min(day)"} AS day
        FROM ({events.ends() if rules.index.at == "end" else events.records()})
        SEMI JOIN omop.person USING (person_id) GROUP BY ALL"""
    if rules.enrolment is None:
        return f"SELECT person_id, day AS index_date, NULL::DATE AS enrolled FROM ({days})"
    # The gap is added so that the cutoff does not fall before enrolment, and hide its surveys.
    index_date = f"greatest(day, enrolled + {definition.gap_days})" if rules.index_at == "later" else "day"
    records = SURVEY_DATES if rules.enrolment == "surveys" else definition.sets["enrolment"].records()
    return f"""
        SELECT DISTINCT person_id, {index_date} AS index_date, enrolled
        FROM ({days})
        LEFT JOIN (SELECT person_id, min(day) AS enrolled FROM ({records}) GROUP BY ALL) USING (person_id)"""


def select_cohort(
    db: DuckDBPyConnection, definition: Definition, required: Mapping[str, str]
) -> tuple[pl.DataFrame, list[Remaining]]:
    """The cohort by person_id and index_date, and how many remain after each criterion.

    `required` has a query for the person_id and day of each kind of record that is needed before the gap.
    """
    died = definition.rules.outcome.domain == "death"
    outcomes = _deaths(db) if died else definition.sets["outcome"].records()
    criteria = _criteria(definition, outcomes, required)
    first_failed = " ".join(f"WHEN ({test}) IS NOT TRUE THEN {n}" for n, test in enumerate(criteria.values()))
    judged = f"""SELECT person_id, index_date, label, event, duration_days, 1::DOUBLE AS weight, entry_days, died,
            unconfirmed,
            CASE {first_failed} ELSE {len(criteria)} END AS passed
        FROM ({_follow_up(db, definition, outcomes)}) AS candidate"""
    everyone = db.sql(f"FROM ({by_person(db, judged)}) ORDER BY person_id, index_date").pl()
    remaining = [
        Remaining.of(name, everyone.filter(pl.col("passed") >= n))
        for n, name in enumerate(["In the extract", *criteria])
    ]
    cohort = everyone.filter(pl.col("passed") == len(criteria)).drop("passed")
    return cohort, remaining


def _follow_up(db: DuckDBPyConnection, definition: Definition, outcomes: str) -> str:
    """Everyone, with what becomes of them after each index date. Times are in days from that date."""
    rules = definition.rules
    start, end = rules.risk_days
    # An outcome that recurs is looked for once the window opens, so an index stay is never its own outcome.
    since = f"index_date + {max(start, 1)}" if rules.recurs else "DATE '-infinity'"
    return f"""
        WITH indexed AS (
            SELECT *, {since} AS since FROM ({people_sql(db)}) LEFT JOIN ({index_sql(definition)}) USING (person_id)
        ), timed AS (
            SELECT indexed.*, index_date - first_day AS history, last_day - index_date AS observed,
                least(observed, {"NULL" if end is None else end}) AS closes,
                death_date - index_date AS death, first_code - index_date AS onset, confirmed,
                confirmable - index_date AS needed
            FROM indexed
            LEFT JOIN ({periods_sql(db, derive=rules.periods == "derived")}) AS period
                ON period.person_id = indexed.person_id AND index_date BETWEEN first_day AND last_day
            ASOF LEFT JOIN ({_outcomes(outcomes, rules.outcome)}) AS outcome
                ON outcome.person_id = indexed.person_id AND since <= first_code
        ), ended AS (
            SELECT *, coalesce(confirmed AND onset <= closes, false) AS diagnosed,
                coalesce(NOT diagnosed AND death = closes, false) AS died,
                confirmed IS FALSE AS unconfirmed,
                unconfirmed AND onset <= closes AND observed < needed AND death IS DISTINCT FROM observed
                    AS pending
            FROM timed
        )
        SELECT *,
            CASE WHEN diagnosed THEN CASE WHEN onset >= {max(start, 1)} THEN 1 END
                WHEN died AND death >= {start} THEN 0
                WHEN NOT pending AND observed >= {rules.follow_up_days} THEN 0 END AS label,
            (diagnosed AND onset >= {max(start, 1)})::INT AS event,
            (CASE WHEN diagnosed THEN greatest(onset, 0) ELSE closes END)::INT AS duration_days,
            greatest(enrolled - index_date, 0)::INT AS entry_days
        FROM ended"""


def _deaths(db: DuckDBPyConnection) -> str:
    """Deaths, in the form of a concept set's records."""
    return f"""SELECT person_id, death_date AS day, death_date AS began, 0 AS concept, '' AS code
        FROM ({deaths_sql(db)})"""


def _outcomes(records: str, outcome: Outcome) -> str:
    """Each `first_code` of a person, whether the codes from it on confirm it, and the first day that more could."""
    # OMOP has a row for each concept that a code maps to, and sites repeat a concept under several codes.
    codes = f"""
        SELECT person_id, began AS day,
            least(count(DISTINCT code), count(DISTINCT coalesce(nullif(concept, 0)::TEXT, code))) AS codes
        FROM ({records}) GROUP BY person_id, began"""
    if outcome.min_count == 1 or not outcome.min_days_apart:
        return f"""SELECT person_id, day AS first_code, day AS confirmable,
                sum(codes) OVER (PARTITION BY person_id ORDER BY day DESC) >= {outcome.min_count} AS confirmed
            FROM ({codes})"""
    # Always taking the earliest code that is far enough on finds the longest chain.
    return f"""
        WITH RECURSIVE coded AS MATERIALIZED (
            SELECT person_id, day, min(day) OVER (
                PARTITION BY person_id ORDER BY day
                RANGE BETWEEN INTERVAL {outcome.min_days_apart} DAYS FOLLOWING AND UNBOUNDED FOLLOWING
            ) AS next_day
            FROM ({codes})
        ), chain AS (
            SELECT person_id, day AS first_code, day, 1 AS links FROM coded
            UNION ALL
            SELECT person_id, first_code, next_day, links + 1 FROM chain JOIN coded USING (person_id, day)
            WHERE next_day IS NOT NULL AND links < {outcome.min_count}
        )
        SELECT person_id, first_code, max(links) = {outcome.min_count} AS confirmed,
            max(day) + ({outcome.min_count} - max(links)) * {outcome.min_days_apart} AS confirmable
        FROM chain GROUP BY person_id, first_code"""


def _criteria(definition: Definition, outcomes: str, required: Mapping[str, str]) -> dict[str, str]:
    """What an entry needs, in words and as a condition on `candidate`, in the order of attrition."""
    rules = definition.rules
    criteria = {"Has an index event": "index_date IS NOT NULL"}
    if rules.enrolment is not None:
        criteria["Has enrolled"] = "enrolled IS NOT NULL"
    criteria["Index date lies in an observation period"] = "observed IS NOT NULL"
    criteria[f"Observed for {rules.washout_days} days before it"] = f"history >= {rules.washout_days}"
    if not rules.recurs:
        criteria["No outcome code on or before it"] = f"NOT {_has_record(outcomes, None, 0)}"
    elif days := rules.prior_outcome_days:
        recent = _has_record(outcomes, 1 - days, 0, dated="began")
        criteria[f"No outcome code in the {days} days ending on it"] = f"NOT {recent}"
    age, (youngest, oldest), (first, last) = age_sql("index_date"), rules.age, rules.dates
    limits = [
        (youngest, f"Aged {youngest} or more", f"{age} >= {youngest}"),
        (oldest, f"Aged {oldest} or less", f"{age} <= {oldest}"),
        (first, f"Index date on or after {first}", f"index_date >= DATE '{first}'"),
        (last, f"Index date on or before {last}", f"index_date <= DATE '{last}'"),
    ]
    criteria |= {name: test for limit, name, test in limits if limit is not None}
    for name, exclusion in rules.exclude.items():
        records = definition.sets[f"exclude.{name}"].records()
        criteria[f"Not excluded by {name}"] = f"NOT {_has_record(records, *exclusion.days)}"
    for name, records in required.items():
        criteria[f"Has {name} before the gap"] = _has_record(records, None, -definition.gap_days)
    if rules.enrolment is not None and rules.index_at == "event":
        criteria["Still at risk at enrolment"] = "entry_days = 0 OR entry_days < duration_days"
    return criteria


def _has_record(records: str, start: int | None, end: int, dated: str = "day") -> str:
    """Whether a record was known by day `end`, and is `dated` on day `start` or later."""
    if start is None:  # one row a person is far cheaper to join than all of the records
        records = f"SELECT person_id, min(day) AS day FROM ({records}) GROUP BY person_id"
    since = "" if start is None else f" AND record.{dated} >= candidate.index_date + {start}"
    return f"""EXISTS (FROM ({records}) AS record
        WHERE record.person_id = candidate.person_id AND record.day <= candidate.index_date + {end}{since})"""
