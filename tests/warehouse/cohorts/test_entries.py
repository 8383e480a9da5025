"""Every index date of a person as a row, and outcomes that recur."""

import random
from dataclasses import replace

import polars as pl
import pytest

from immunolake.warehouse.cohorts.concept_sets import ConceptSet
from immunolake.warehouse.cohorts.sampling import sample_controls
from immunolake.warehouse.cohorts.selection import select_cohort
from immunolake.warehouse.cohorts.settings import Controls
from immunolake.warehouse.features import extraction
from tests.warehouse.features.extracts import (
    AXSPA,
    CREATININE,
    CRP,
    INDEX,
    MG_DL,
    MG_L,
    PAIN,
    UMOL_L,
    answer,
    condition,
    design,
    lab,
    on,
    patient,
    period,
    row,
    run,
)

STAYS = {"domain": "visit", "concepts": [9201]}
READMISSION = {
    "index": STAYS | {"at": "end"},
    "outcome": STAYS,
    "entries": "all",
    "prior_outcome_days": 0,
    "risk_days": [1, 30],
}
FRACTURE = 77


def stay(person, first, last):
    return row("visit_occurrence", person, 9201, on(first), visit_end_date=None if last is None else on(last))


def entries(cohort, *columns):
    return [
        (person, (day - INDEX).days, *rest)
        for person, day, *rest in cohort.select("person_id", "index_date", *columns).rows()
    ]


def test_readmission_after_each_discharge():
    rows = [each for person in range(1, 5) for each in patient(person)]
    rows += [stay(1, 0, 5), stay(1, 0, 5), stay(1, 35, 35), stay(1, 66, 70), stay(1, 80, None)]
    rows += [stay(2, 0, 5), stay(2, 5, 9)]  # a transfer
    rows += [stay(3, 0, 20), stay(3, 4, 6)]  # one stay within another
    rows += [stay(4, 0, 5), stay(4, 10, 12), row("death", 4, on(12))]
    assert entries(run(rows, **READMISSION).cohort, "label", "duration_days") == [
        *((1, 5, 1, 30), (1, 35, 0, 30), (1, 70, 1, 10)),
        *((2, 5, 0, 30), (2, 9, 0, 30)),
        *((3, 6, 0, 30), (3, 20, 0, 30)),
        *((4, 5, 1, 5), (4, 12, None, 0)),
    ]


def test_attrition_counts_people_and_entries():
    rows = [*patient(1), stay(1, 0, 5), stay(1, 50, 80), *patient(2), stay(2, 0, 9), *patient(3)]
    found = run(rows, **READMISSION | {"prior_outcome_days": 10})
    remaining = extraction.cohort(found.db, found.spec)[1]
    assert [each[1:] for each in remaining] == [(3, 3), (2, 3), (2, 3), (2, 3), (1, 1)]
    assert entries(extraction.index_dates(found.db, found.spec)) == [(1, 5), (1, 80), (2, 9)]


def test_nobody_is_at_risk_of_a_death_that_has_happened():
    rows = [*patient(1), stay(1, 0, 5), stay(1, 20, 25), row("death", 1, on(25))]
    cohort = run(rows, **READMISSION | {"outcome": {"domain": "death"}, "risk_days": [0, 30]}).cohort
    assert entries(cohort, "label", "duration_days") == [(1, 5, 1, 20)]


def test_an_outcome_on_the_index_date_cannot_be_asked_for():
    with pytest.raises(ValueError, match="Start risk_days at 1"):
        design(**READMISSION | {"risk_days": [0, 30]})


def test_enrolment_applies_to_each_entry():
    rows = [*patient(1), *(condition(1, PAIN, day) for day in (10, 200)), answer(1, 5, 100, 6)]
    assert entries(run(rows, entries="all", enrolment="surveys").cohort) == [(1, 100), (1, 200)]
    delayed = run(rows, entries="all", enrolment="surveys", index_at="event", risk_days=[1, 95]).cohort
    assert entries(delayed, "entry_days") == [(1, 10, 90), (1, 200, 0)]


@pytest.mark.parametrize(
    ("prior", "expected"),
    [(0, [(1, 20, 1, 25), (1, 50, 0, 30), (1, 200, 0, 30)]), (10, [(1, 20, 1, 25)])],
)
def test_a_phenotype_enters_once_known_and_is_an_outcome_from_its_start(prior, expected):
    found = run(patient(1), **READMISSION | {"index": STAYS, "prior_outcome_days": prior})
    spells = [(1, on(start), on(known)) for start, known in ((0, 20), (45, 50), (200, 200))]
    found.db.execute("CREATE TABLE flares (person_id BIGINT, start_date DATE, known_date DATE)")
    found.db.executemany("INSERT INTO flares VALUES (?, ?, ?)", spells)
    flares = ConceptSet("condition", (), phenotype="flare", entries="flares")
    definition = replace(found.spec.cohort, sets={"index": flares, "outcome": flares})
    assert entries(select_cohort(found.db, definition, {})[0], "label", "duration_days") == expected


def test_each_entry_is_sampled_on_its_own():
    rows = [(person, on(day), int(day < 2), 1.0) for person in range(10) for day in range(102)]
    cohort = pl.DataFrame(rows, ["person_id", "index_date", "event", "weight"], orient="row")
    sample = sample_controls(cohort, Controls(per_case=10), repeated=True)
    assert sample.group_by("event", "weight").len().sort("event").rows() == [(0, 5.0, 200), (1, 1.0, 20)]
    assert sample.filter(event=0)["person_id"].n_unique() == 10
    assert sample.equals(sample_controls(cohort.reverse(), Controls(count=200), repeated=True))


def test_a_result_counts_once_and_never_decides_the_unit_of_an_earlier_entry():
    rows = [*patient(1), *(condition(1, PAIN, day) for day in (10, 20)), lab(1, CREATININE, -1, 1.0, MG_DL)]
    rows += [lab(1, CRP, 5, 3.0, MG_L), *(lab(1, 99, day, 2.0, MG_L) for day in (-2, -1))]
    later = [lab(1, 99, day, 500.0, UMOL_L) for day in range(1, 9)]

    def study(rows):
        found = run(rows, {"labs": {"aggregates": ["last"]}}, entries="all")
        return found, extraction.values_at(found.db, found.spec, found.cohort, found.root).frame()

    (found, before), (_, after) = study(rows), study(rows + later)
    assert before[0].equals(after[0]) and before["lab_99_last"][0] == 2.0
    assert before.select(f"^.*_{CRP}_last$").to_series().to_list() == [None, 3.0, 3.0]
    assert found.inputs["lab_units"]["results"].sum() == 4


def random_history(draw):
    starts = [draw.randint(-25, 15) for _ in range(draw.randint(0, 3))]
    return {
        "periods": [(first, first + draw.randint(0, 70)) for first in starts],
        "pains": [draw.randint(-10, 30) for _ in range(draw.randint(0, 5))],
        "codes": [draw.randint(-15, 55) for _ in range(draw.choice([0, 1, 2, 4, 9]))],
        "fractures": [draw.randint(-15, 30) for _ in range(draw.choice([0, 0, 1]))],
        "labs": [draw.randint(-40, 10) for _ in range(2)],
        "deaths": [draw.randint(-5, 50) for _ in range(draw.random() < 0.2)],
    }


def records(person, history):
    yield row("person", person)
    yield from (period(person, *ends) for ends in history["periods"])
    for name, concept in (("pains", PAIN), ("codes", AXSPA), ("fractures", FRACTURE)):
        yield from (condition(person, concept, day) for day in history[name])
    yield from (lab(person, CRP, day, 3.0) for day in history["labs"])
    yield from (row("death", person, on(day)) for day in history["deaths"])


def random_rules(draw, seed):
    return {
        "entries": "first" if seed % 5 == 4 else "all",
        "prior_outcome_days": (0, 1, 6, None)[seed % 4],
        "washout_days": draw.randint(0, 8),
        "risk_days": [draw.choice([1, 1, 4]), draw.choice([None, 10, 20])],
        "min_follow_up_days": draw.choice([0, 7, 25]),
        "outcome": {"concepts": [AXSPA], "min_count": 1 + seed % 3, "min_days_apart": draw.choice([0, 1, 5])},
        "exclude": {"fracture": {"concepts": [FRACTURE], "days": [-5, 0]}},
        "require": ["labs"],
    }


def cohort_of(histories, rules):
    return run(
        [each for person, own in enumerate(histories) for each in records(person, own)], **rules
    ).cohort


def obvious_entries(history, rules):
    """One person's index days, each with its label and duration, by walking the calendar."""
    prior, (start, end) = rules["prior_outcome_days"], rules["risk_days"]
    count, apart = rules["outcome"]["min_count"], rules["outcome"]["min_days_apart"]
    death = min(history["deaths"], default=999)
    observed = {day for first, last in history["periods"] for day in range(first, min(last, death) + 1)}
    for index in sorted(set(history["pains"]))[: None if rules["entries"] == "all" else 1]:
        if (
            not observed.issuperset(range(index - rules["washout_days"], index + 1))
            or any(0 <= index - day < (999 if prior is None else prior) for day in history["codes"])
            or any(0 <= index - day <= 5 for day in history["fractures"])
            or not any(day <= index for day in history["labs"])
        ):
            continue
        last = index
        while last + 1 in observed:
            last += 1
        closes, chain = last if end is None else min(last, index + end), []
        for day in sorted(set(history["codes"])):
            if day >= index + (1 if prior is None else start) and (not chain or day - chain[-1] >= apart):
                chain.append(day)
        if len(chain) >= count and chain[0] <= closes:
            yield index, 1 if chain[0] >= index + start else None, chain[0] - index
            continue
        pending = chain and apart and chain[0] <= closes and death != last
        pending = pending and last < chain[-1] + (count - len(chain)) * apart
        followed = last - index >= rules["min_follow_up_days"] and not pending
        yield index, 0 if followed or index + start <= death == closes else None, closes - index


@pytest.mark.parametrize("seed", range(12))
def test_entries_equal_an_obvious_reference(seed):
    draw = random.Random(seed)
    histories, rules = [random_history(draw) for _ in range(300)], random_rules(draw, seed)
    expected = [(n, *each) for n, history in enumerate(histories) for each in obvious_entries(history, rules)]
    assert len(expected) > 30 and {0, 1} <= {each[2] for each in expected}
    assert entries(cohort_of(histories, rules), "label", "duration_days") == expected


@pytest.mark.parametrize("seed", range(4))
def test_no_record_after_an_index_date_changes_who_enters_on_it(seed):
    draw, today = random.Random(seed), 10

    def with_another_future(history):
        other = random_history(draw)
        days = {
            name: [day for day in history[name] if day <= today] + [day for day in other[name] if day > today]
            for name in history.keys() - {"periods"}
        }
        periods = [
            (first, last if last < today else today + draw.randint(0, 40))
            for first, last in history["periods"]
        ]
        return days | {"periods": periods}

    histories, rules = [random_history(draw) for _ in range(300)], random_rules(draw, seed)
    before, after = (
        entries(cohort_of(each, rules)) for each in (histories, [*map(with_another_future, histories)])
    )
    assert before != after
    assert [each for each in before if each[1] <= today] == [each for each in after if each[1] <= today] != []
