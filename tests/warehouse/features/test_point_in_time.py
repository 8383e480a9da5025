"""Features of random histories: equal to an obvious reference, and blind to what follows the cutoff."""

import random
import statistics

import polars as pl
import pytest

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features import groups, pivot
from immunolake.warehouse.features.extraction import values_at
from immunolake.warehouse.features.groups import macro_sql
from tests.warehouse.features.extracts import (
    AXSPA,
    G_L,
    INDEX,
    MG_DL,
    MG_L,
    PAIN,
    UMOL_L,
    answer,
    condition,
    extract,
    lab,
    on,
    period,
    row,
    run,
)

GAP, WINDOW, LABS, QUESTION, SKIP = 3, 10, (71, 72), 50, 903096
AGGREGATES = ["mean", "last", "min", "max", "count", "trend"]
FEATURES = {
    "gap_days": GAP,
    "labs": {"aggregates": AGGREGATES, "windows": [None, WINDOW]},
    "conditions": {"inflamed": [30]},
    "drugs": "all",
    "surveys": {"mood": [QUESTION]},
}


def record(draw, person, day, units=(MG_DL, MG_DL, MG_DL, MG_L)):
    value = draw.choice([1.0, 2.5, 9999999.0, float("nan"), None, *(draw.uniform(-3, 90) for _ in range(4))])
    return draw.choice(
        [lab(person, draw.choice(LABS), day, value, draw.choice(units))] * 4
        + [
            condition(person, draw.choice([30, 31, 32]), day),
            row("drug_exposure", person, draw.choice([40, 41]), on(day)),
            answer(person, QUESTION, day, draw.choice([51, 52, SKIP])),
        ]
    )


def histories(draw):
    """Each person's index day, their fixed rows, and their dated records."""
    index = {person: draw.randint(-5, 5) for person in range(40)}
    fixed = [row("concept_ancestor", 30, 31)]
    for person, day in index.items():
        fixed += [
            row("person", person, 8507, 1990, 6, 3),
            period(person, -500, 500),
            condition(person, PAIN, day),
        ]
    records = [
        record(draw, person, draw.randint(-20, 8)) for person in index for _ in range(draw.randint(0, 30))
    ]
    return index, fixed, records + draw.sample(records, 40)


def person_and_day(record):
    person, _, date, *_ = record[1].values()
    return person, (date - INDEX).days


def obvious(records, person, index):
    cutoff = index - GAP
    known = [
        (each[0], person_and_day(each)[1], each[1]) for each in records if person_and_day(each)[0] == person
    ]
    known = [(table, day, values) for table, day, values in known if day <= cutoff]
    features = {"age": 30 if index >= 2 else 29, "sex": "male"}
    for concept in LABS:
        results = {
            (day, values["value_as_number"] * (0.1 if values["unit_concept_id"] == MG_L else 1))
            for _, day, values in known
            if values.get("measurement_concept_id") == concept
            and 0 < (values["value_as_number"] or 1e9) < 1000
        }
        for suffix, first in (("", -999), (f"_{WINDOW}d", cutoff - WINDOW + 1)):
            within = sorted(result for result in results if result[0] >= first)
            days, numbers = [day for day, _ in within], [number for _, number in within]
            slope = statistics.linear_regression(days, numbers).slope * 365.25 if len(set(days)) > 1 else None
            found = (
                [statistics.fmean(numbers), numbers[-1], min(numbers), max(numbers)] if within else [None] * 4
            )
            for name, value in zip(AGGREGATES, [*found, len(within), slope], strict=True):
                features[f"lab_{concept}_{name}{suffix}"] = value
    features["inflamed"] = int(any(values.get("condition_concept_id") in (30, 31) for _, _, values in known))
    for drug in (40, 41):
        features[f"drug_{drug}"] = int(any(values.get("drug_concept_id") == drug for _, _, values in known))
    said = {
        (day, values["value_source_concept_id"]) for table, day, values in known if table == "observation"
    }
    said = sorted((day, concept) for day, concept in said if concept != SKIP)
    features["mood"] = " + ".join(str(concept) for day, concept in said if day == said[-1][0]) or None
    return features


@pytest.mark.parametrize("seed", range(4))
def test_features_equal_an_obvious_reference(seed):
    index, fixed, records = histories(random.Random(seed))
    features = run(fixed + records, FEATURES).features()
    for person, day in index.items():
        assert features[person] == pytest.approx(obvious(records, person, day), abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_records_after_the_cutoff_change_no_value(seed):
    draw = random.Random(seed)
    index, fixed, records = histories(draw)
    earlier = [each for each in records if person_and_day(each)[1] <= index[person_and_day(each)[0]] - GAP]
    later = [
        record(draw, person, day - GAP + draw.randint(1, 5), units=(MG_L, MG_L, G_L, UMOL_L, None))
        for person, day in index.items()
        for _ in range(60)
    ]
    later += [lab(0, 71, 9, None, value_source_value="high"), lab(0, 73, 9, 1.0), condition(1, AXSPA, 20)]
    later += [answer(2, QUESTION, 9, 51, value_source_value="Fine")]
    later += [answer(3, QUESTION, 9, value_as_number=4.0)] * 500
    changed = fixed + earlier + later
    before = run(fixed + records, FEATURES).features()
    assert run(fixed + earlier, FEATURES).features() == before
    assert run(draw.sample(changed, len(changed)), FEATURES).features() == before


def test_any_people_at_any_dates_from_python_and_sql(tmp_path, monkeypatch):
    monkeypatch.setattr(pivot, "_CELLS_AT_ONCE", 100)
    monkeypatch.setattr(groups, "_ROWS_AT_ONCE", 10)
    _, fixed, records = histories(random.Random(9))
    result = run(fixed + records, FEATURES)
    asked = [(person, day) for person in (5, 3, 8) for day in (9, -30, 0, -7)]
    people = pl.DataFrame(
        [(person, on(day)) for person, day in asked], ["person_id", "index_date"], orient="row"
    )
    wide = values_at(result.db, result.spec, people, tmp_path).frame()
    for found, (person, day) in zip(wide.drop(people.columns).to_dicts(), asked, strict=True):
        assert found == pytest.approx(obvious(records, person, day), abs=1e-9)

    result.db.register("visits", people)
    result.db.execute(macro_sql(result.db, result.spec, "omop.at", {"lab_units": "FROM given_lab_units"}))
    long = result.db.sql("FROM omop.at('visits')").fetchall()
    assert {(*key,): category or value for *key, value, category in long} == {
        (each["person_id"], each["index_date"], name): each[name]
        for each in wide.to_dicts()
        for name in wide.columns[2:]
    }


def test_someone_outside_the_extract_is_not_taken_for_healthy(tmp_path):
    _, fixed, _ = histories(random.Random(0))
    people = pl.DataFrame({"person_id": [999], "index_date": [INDEX]})
    with pytest.raises(InputError, match="not in the extract"):
        values_at(extract(fixed), run(fixed, {}).spec, people, tmp_path).frame()


def anything(draw, person, day, *, numbers):
    """A record of each kind. A person has a lab and a question of their own, so that they alone decide those."""
    unit = draw.choice([MG_DL, MG_L] if numbers else [UMOL_L, None])
    said = {"value_as_number": float(draw.randint(1, 9))} if numbers else {"value_as_string": "much"}
    return [
        lab(person, 100 + person, day, draw.uniform(1, 90), unit),
        answer(person, 200 + person, day, **said),
        condition(person, draw.choice([30, 31, 201820]), day),
        row("drug_exposure", person, draw.choice([40, 41]), on(day), days_supply=draw.randint(1, 20)),
        row("visit_occurrence", person, 9201, on(day), visit_end_date=on(day)),
    ]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_with_several_entries_no_record_after_ones_cutoff_changes_its_values(seed):
    draw, people = random.Random(seed), range(8)
    watched = {person: draw.choice([0, 10, 20]) for person in people}
    counts = {"aggregates": ["count", "recency"], "windows": [None, WINDOW]}
    features = FEATURES | {
        "history": {"conditions": counts | {"by": "ancestor"}, "drugs": counts | {"ongoing": True}},
        "comorbidity": "charlson",
        "surveys": {f"said_{person}": [200 + person] for person in people},
        "sql": {"left": "SELECT entry, count(visit_end_date) AS value FROM visit_occurrence GROUP BY entry"},
    }
    past = [row("concept_ancestor", 30, 31), row("concept_ancestor", 201820, 201820)]
    for person, index in watched.items():
        past += [row("person", person, 8507, 1990, 6, 3), period(person, -500, 500)]
        past += [condition(person, PAIN, day) for day in range(0, index - GAP, 10)]
        for day in (index - GAP, *draw.sample(range(-15, index - GAP), 2)):
            past += anything(draw, person, day, numbers=True)

    def values(*, numbers, records):
        rows = list(past)
        for person, index in watched.items():
            cutoff = index - GAP
            rows += [condition(person, PAIN, day) for day in (index, *draw.sample(range(index + 1, 40), 2))]
            rows += [row("visit_occurrence", person, 9201, on(cutoff), visit_end_date=on(index + records))]
            for day in (cutoff + 1, *draw.choices(range(cutoff + 1, 40), k=records)):
                rows += anything(draw, person, day, numbers=numbers)
        found = run(rows, features, entries="all")
        frame = values_at(found.db, found.spec, found.cohort, found.root).frame()
        entries = frame.filter(pl.col("index_date") <= pl.col("person_id").replace_strict(last)).to_dicts()
        return [{name: value for name, value in each.items() if value} for each in entries]

    last = {person: on(index) for person, index in watched.items()}
    before = values(numbers=True, records=0)
    assert len(before) == sum(1 + index // 10 for index in watched.values())
    assert values(numbers=False, records=20) == before
