"""A feature set's snapshots."""

from collections.abc import Iterator
from functools import partial

from immunolake.expectations.suite import Count, Rule, Suite, warning
from immunolake.expectations.suites.features import VALUE_RULES, count_unconverted
from immunolake.warehouse.feature_sets.tables import SetFacts
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.version import scan

_RULES = [
    *VALUE_RULES,
    Rule(
        "same_people", "Each snapshot has its people, and no other date", detail="Please report this fault."
    ),
    warning("not_empty", "Someone is under observation on each date"),
]


def set_suite(name: str) -> Suite:
    """No value saw the future, each is finite, and each person has their row."""
    return Suite(f"features.{name}", _RULES, partial(_profile, name))


def _profile(name: str, build: Build) -> Iterator[Count]:
    facts = SetFacts.of(build.staged)
    snapshots = facts.snapshots.values()
    values = sum(each.values for each in snapshots)
    yield Count("no_future", sum(each.late for each in snapshots), values)
    yield Count("finite", sum(each.infinite for each in snapshots), values)
    unmatched = 0
    for (day, snapshot), part in zip(
        facts.snapshots.items(), build.staged.parts(f"features.{name}"), strict=True
    ):
        query = f"SELECT count(DISTINCT person_id), count(*) FILTER (index_date <> DATE '{day}') FROM ({scan([part])})"
        [(people, misdated)] = build.db.sql(query).fetchall()
        unmatched += abs(people - snapshot.people) + misdated
    yield Count("same_people", unmatched, sum(each.people for each in snapshots))
    empty = [str(day) for day, snapshot in facts.snapshots.items() if not snapshot.people]
    listed = ", ".join(empty[:3]) + (f" and {len(empty) - 3} more dates" if empty[3:] else "")
    yield Count(
        "not_empty", len(empty), len(snapshots), f"Nobody is there on {listed}. Check `dates` and `people`."
    )
    if facts.numeric_labs:
        yield count_unconverted(build, name, facts.numeric_labs)
