"""Users' SQL features see each entry's past, and nothing else."""

import random

import polars as pl
import pytest

from immunolake.warehouse.errors import ImmunolakeError
from immunolake.warehouse.features import extraction, past
from tests.warehouse.features.extracts import condition, on, patient, row, run

GAP = 2
QUERIES = {
    "visits": "SELECT entry, count(*) AS value FROM visit_occurrence GROUP BY entry",
    "open": "SELECT entry, bool_or(visit_end_date IS NULL) AS value FROM visit_occurrence GROUP BY entry",
    "sent_to": "SELECT entry, max(discharged_to_source_value) AS value FROM visit_occurrence GROUP BY entry",
    "by_person": """SELECT p.entry, count(condition_concept_id) AS value
        FROM person p LEFT JOIN condition_occurrence USING (person_id) GROUP BY 1""",
    "followed": """SELECT entry, max(observation_period_end_date - index_date) AS value
        FROM observation_period GROUP BY entry""",
    "dead": "SELECT entry, 1 AS value FROM death",
}


def stay(person, first, last, sent_to="home"):
    return row(
        "visit_occurrence",
        person,
        9201,
        on(first),
        visit_end_date=on(last),
        discharged_to_source_value=sent_to,
    )


@pytest.mark.parametrize("seed", range(2))
def test_values_are_those_of_the_past_whatever_follows(seed):
    draw = random.Random(seed)
    stays = [(draw.randrange(12), day := draw.randint(-9, -GAP), day + draw.randint(0, 6)) for _ in range(20)]
    rows = [each for person in range(12) for each in patient(person, last=draw.randint(400, 900))]
    rows += [
        stay(person, first, last)
        if last <= -GAP
        else stay(person, first, draw.randint(1 - GAP, 50), "morgue")
        for person, first, last in stays
    ]
    for person in range(12):
        day = draw.randint(1 - GAP, 2)
        rows += [stay(person, day, day), condition(person, 30, day), row("death", person, on(1000))]
    features = run(rows, {"gap_days": GAP, "sql": QUERIES}).features()
    assert len(features) == 12
    for person, found in features.items():
        ends = [last for who, _, last in stays if who == person]
        assert {name: found[name] for name in QUERIES} == {
            "visits": len(ends) or None,
            "open": max(ends) > -GAP if ends else None,
            "sent_to": "home" if ends and min(ends) <= -GAP else None,
            "by_person": 0,
            "followed": None,
            "dead": None,
        }


def test_a_join_by_person_does_not_reach_their_later_entries(tmp_path):
    rows = [each for person in range(6) for each in patient(person)] + [condition(1, 30, 10)]
    result = run(rows, {"sql": {"by_person": QUERIES["by_person"]}})
    people = pl.DataFrame(
        {"person_id": [1, 1, 1, 0, 2, 3, 4], "index_date": map(on, [10, -1, 9, 0, 0, 0, 0])}
    )
    found = extraction.values_at(result.db, result.spec, people, tmp_path).frame()
    assert found["by_person"].to_list() == [2, 0, 1, 1, 1, 1, 1]


def test_a_faulty_cut_shows_in_the_dates_that_the_gate_checks(monkeypatch):
    cut = past.as_it_stood
    result = run([*patient(1), stay(1, -3, 5)], {"sql": {"visits": QUERIES["visits"]}})

    def latest():
        extraction.compute(result.db, result.spec, result.cohort, {})
        return result.db.sql(f"SELECT max(latest) FROM {extraction.VALUES}").fetchall()[0][0]

    assert latest() == on(-3)
    monkeypatch.setattr(past, "as_it_stood", lambda *given: cut(*given).replace("cutoff", "cutoff + 9"))
    assert latest() == on(5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT entry, 1 FROM person", "columns entry and value"),
        ("SELECT entry, index_date AS value FROM person", "must be a number"),
        ("SELECT entry + 9 AS entry, 1 AS value FROM person", "not one of"),
        ("SELECT entry, unnest([1, 2]) AS value FROM person", "several rows"),
        ("SELECT entry, count(*) OVER () AS value FROM person", "other entries"),
        ("SELECT entry, 1 AS value FROM drug_era", "no table drug_era"),
    ],
)
def test_a_query_that_makes_no_feature_is_refused_by_name(text, message):
    with pytest.raises(ImmunolakeError, match=rf"features\.sql\.mine.*{message}"):
        run(patient(1) + patient(2), {"sql": {"mine": text}})
