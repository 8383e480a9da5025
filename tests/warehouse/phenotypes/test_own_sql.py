"""The trial of whether a user's SQL looks past its own entries."""

import pytest

from immunolake.warehouse.phenotypes.frozen import Frozen
from immunolake.warehouse.phenotypes.generation import generate
from immunolake.warehouse.phenotypes.own_sql import hindsight
from tests.warehouse.features.extracts import PAIN, condition, extract, on, patient, row


@pytest.fixture(scope="module")
def db():
    rows = []
    for person in range(12):
        stay = {
            "visit_end_date": on(person + 2 + person % 5),
            "discharged_to_concept_id": 8536 * (person % 2),
        }
        rows += [*patient(person), row("visit_occurrence", person, 9201, on(person), **stay)]
    db = extract(rows)
    db.execute("ALTER TABLE omop.person ADD death_datetime TIMESTAMP")
    db.execute("UPDATE omop.person SET death_datetime = '2021-01-01' WHERE person_id < 6")
    return db


@pytest.mark.parametrize(
    ("start", "where", "delay", "looks_ahead"),
    [
        ("visit_end_date", "true", 0, False),
        ("visit_end_date", "discharged_to_concept_id = 8536", 0, False),
        ("visit_end_date - 1", "true", 0, True),
        ("visit_start_date", "discharged_to_concept_id = 8536", 0, True),
        ("visit_start_date", "visit_end_date - visit_start_date > 3", 0, True),
        ("visit_start_date", "visit_end_date - visit_start_date > 3", 3, False),
        ("visit_start_date", "death_datetime IS NULL", 0, True),
    ],
)
def test_how_a_stay_ends_is_known_only_once_it_has(db, start, where, delay, looks_ahead):
    text = f"""SELECT person_id, {start} AS start_date, NULL AS end_date
        FROM omop.visit_occurrence JOIN omop.person USING (person_id) WHERE {where}"""
    frozen = Frozen("p", sql=text, known_after_days=delay)
    assert bool(hindsight(db, frozen, generate(db, frozen, print).rows)) == looks_ahead


def test_eras_are_derived_for_it_too():
    db = extract([*patient(1), condition(1, PAIN, 31), condition(1, PAIN, 63)])
    text = """SELECT person_id, condition_era_start_date AS start_date, condition_era_end_date AS end_date
        FROM omop.condition_era"""
    made = generate(db, Frozen("p", sql=text), print)
    assert sorted(made.rows["start_date", "end_date"].rows()) == [(on(0), on(32)), (on(63), on(64))]
    assert hindsight(db, made.frozen, made.rows) is None
