"""A digest for each snapshot, which changes whenever its values could, and not for a record after its cutoff."""

from collections.abc import Iterator
from datetime import date, timedelta

from duckdb import DuckDBPyConnection

from immunolake.warehouse import confined
from immunolake.warehouse.feature_sets.people import present_sql
from immunolake.warehouse.features import past
from immunolake.warehouse.features.dictionary import origin_of
from immunolake.warehouse.features.spec import Spec
from immunolake.warehouse.store import fingerprint

_VOCABULARY = ("concept", "concept_ancestor", "concept_relationship")
_SUM = "count(*), sum(hash(content))"
"""Of the rows' hashes, so that their order does not count."""


def snapshot_digests(db: DuckDBPyConnection, spec: Spec, days: list[date], recipe: object) -> dict[date, str]:
    """Each covers the `recipe`, the vocabulary, the snapshot's people, and all records up to its cutoff."""
    queried = [
        table
        for table in (*past.personal(db), *past.impersonal(db))
        if any(confined.mentions(text, table) for text in spec.settings.sql.values())
    ]
    undated = [
        db.sql(f"SELECT {_SUM} FROM (SELECT hash(*COLUMNS(*)) AS content FROM omop.{table})").fetchall()
        for table in past.impersonal(db)
        if table in (*_VOCABULARY, *queried)
    ]
    by_day = [
        row
        for rows in _dated(db, spec, queried)
        for row in db.sql(f"SELECT day, {_SUM} FROM ({rows}) WHERE day IS NOT NULL GROUP BY day").fetchall()
    ]
    by_day.sort(reverse=True)
    db.execute("CREATE TEMP TABLE persons AS SELECT person_id, hash(*COLUMNS(*)) AS content FROM omop.person")
    digests, running = {}, fingerprint.digest([recipe, undated])
    for day in days:
        new = []
        while by_day and by_day[-1][0] <= day - timedelta(spec.settings.gap_days):
            new.append(by_day.pop())
        running = fingerprint.digest([running, str(day), repr(new)])
        people = db.sql(f"SELECT {_SUM} FROM persons WHERE person_id IN ({present_sql(day)})").fetchall()
        digests[day] = fingerprint.digest([running, people])
    return digests


def _dated(db: DuckDBPyConnection, spec: Spec, queried: list[str]) -> Iterator[str]:
    """Queries for the `day` from which each record that the features read counts, and its `content`."""
    sets = [each.records for each in spec.features if each.records]
    for entries in {each.records() for each in sets if each.phenotype}:
        yield f"SELECT day, hash(person_id, day) AS content FROM ({entries})"
    read = {origin[0].removeprefix("omop.") for origin in map(origin_of, spec.features) if origin}
    for table in past.personal(db):
        if not (begins := past.BEGINS[table]) or table not in (*queried, *read):
            continue
        if (
            table == "observation_period"
        ):  # each delivery moves the ends, which are hidden until they have passed
            ends = "observation_period_end_date"
            yield f"SELECT {ends} AS day, hash(person_id, {begins}, {ends}) AS content FROM omop.{table}"
            yield f"SELECT {begins} AS day, hash(*COLUMNS(* EXCLUDE {ends})) AS content FROM omop.{table}"
        else:
            yield f"SELECT {begins} AS day, hash(*COLUMNS(*)) AS content FROM omop.{table}"
