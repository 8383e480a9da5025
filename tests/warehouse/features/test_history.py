"""Windows, counts, recency, roll-up and the indices: equal to an obvious reference, and blind to the future."""

import random
from dataclasses import replace

import polars as pl
import pytest
from pydantic import ValidationError

from immunolake.warehouse.features.extraction import values_at
from immunolake.warehouse.features.groups import macro_sql
from immunolake.warehouse.features.settings import Features
from tests.warehouse.features.extracts import INDEX, condition, extract, lab, on, patient, row, run

GAP, PEOPLE = 2, range(10)
TABLES = {
    "drug": "drug_exposure",
    "procedure": "procedure_occurrence",
    "measurement": "measurement",
    "observation": "observation",
    "device": "device_exposure",
    "visit": "visit_occurrence",
    "condition": "condition_occurrence",
}
HEART_FAILURE, DIABETES, COMPLICATED, CANCER, METASTASIS = 316139, 201820, 442793, 443392, 432851
PARENTS = {1: (11,), 2: (11, 12), 3: ()}
VOCABULARY = [
    *(row("concept_ancestor", parent, child) for child in PARENTS for parent in PARENTS[child]),
    *(row("concept", concept, concept_class_id="Ingredient") for concept in (11, 12)),
]
EVERY = {"aggregates": ["any", "count", "recency"], "windows": [None, 5]}
HISTORY = dict.fromkeys(TABLES, EVERY) | {
    "rolled": {"domain": "procedure", "by": "ancestor", **EVERY},
    "seen": {"domain": "visit", "by": "total", **EVERY},
    "taking": {"domain": "drug", "concepts": [12], "ongoing": True, **EVERY},
}
COHORT = [each for person in PEOPLE for each in patient(person)]


def records(draw, first, last):
    """Domain, person, concept, first day and last day."""
    return [
        (
            domain,
            draw.choice(PEOPLE),
            draw.choice([0, *PARENTS]),
            day := draw.randint(first, last),
            day + draw.randint(0, 6),
        )
        for domain in TABLES
        for _ in range(40)
    ]


def rows_of(records):
    return [
        row(
            TABLES[domain],
            person,
            concept,
            on(first),
            **({"drug_exposure_end_date": on(last)} if domain == "drug" else {}),
        )
        for domain, person, concept, first, last in records
    ]


def obvious(records, person, cutoff):
    """The features that are neither 0 for no record nor missing."""
    ago = {}
    for domain, who, concept, first, last in records:
        if who != person or first > cutoff:
            continue
        own = (domain == "drug" and PARENTS.get(concept)) or [concept]
        names = [f"{domain}_{each}" for each in own if each]
        if domain == "procedure" and concept:
            names += [f"rolled_{each}" for each in (concept, *PARENTS[concept])]
        for name in names + ["seen"] * (domain == "visit"):
            ago.setdefault(name, []).append(cutoff - first)
        if (domain, concept) == ("drug", 2):
            ago.setdefault("taking", []).append(max(0, cutoff - last))
    found = {}
    for name, days in ago.items():
        for suffix, within in (("", days), ("_5d", [day for day in days if day < 5])):
            if within:
                values = {"any": 1, "count": len(within), "recency": min(within)}
                found |= {f"{name}_{how}{suffix}": value for how, value in values.items()}
    return found


def test_any_dates_equal_an_obvious_reference(tmp_path):
    given = records(random.Random(0), -12, 4)
    result = run(COHORT + VOCABULARY + rows_of(given), {"gap_days": GAP, "history": HISTORY})
    asked = [(person, day) for person in PEOPLE for day in (0, -5, -1)]
    people = pl.DataFrame([(who, on(day)) for who, day in asked], ["person_id", "index_date"], orient="row")
    wide = values_at(result.db, result.spec, people, tmp_path).frame().drop(*people.columns, "age", "sex")
    for found, (person, day) in zip(wide.to_dicts(), asked, strict=True):
        expected = obvious(given, person, day - GAP)
        assert found == {name: expected.get(name, None if "recency" in name else 0) for name in found}
        assert day or set(expected) <= set(found)


@pytest.mark.parametrize("seed", range(2))
def test_records_after_the_cutoff_change_no_column_and_no_value(seed):
    draw = random.Random(seed)
    settings = {"gap_days": GAP, "preset": "ohdsi", "history": HISTORY}
    fixed = [
        *COHORT,
        *VOCABULARY,
        row("concept_ancestor", DIABETES, 1),
        row("concept_ancestor", HEART_FAILURE, 4),
    ]
    earlier = records(draw, -12, -GAP)
    moved = [(*start, last if last <= -GAP else draw.randint(1 - GAP, 99)) for *start, last in earlier]
    later = [
        *rows_of(records(draw, 1 - GAP, 3)),
        condition(0, 4, 1 - GAP),
        lab(1, 1, 1 - GAP, 9.0, range_high=5.0),
    ]
    before = run(fixed + rows_of(earlier), settings).features()
    assert {each["charlson"] for each in before.values()} == {0, 1}
    assert run(fixed + rows_of(moved) + later, settings).features() == before


def test_indices_count_each_disease_once_at_its_worst():
    links = [(DIABETES, 1), (COMPLICATED, 2), (DIABETES, 2), (CANCER, METASTASIS), (376112, 2)]
    rows = [*patient(1), *patient(2), *patient(3), *patient(4)[1:], row("person", 4, 8507, 1945, 6, 1)]
    rows += [row("concept_ancestor", *link) for link in links]
    rows += [condition(1, concept, -day) for concept in (1, HEART_FAILURE, CANCER) for day in (0, 900)]
    rows += [condition(2, 2, -1), condition(2, METASTASIS, -1)]
    features = run(rows, {"comorbidity": ["charlson", "chads2", "chads2vasc"]}).features()
    assert {
        who: (each["charlson"], each["chads2"], each["chads2vasc"]) for who, each in features.items()
    } == {
        1: (1 + 1 + 2, 2, 3),
        2: (2 + 6, 1, 1),
        3: (0, 0, 1),
        4: (0, 1, 2),
    }


def test_the_preset_has_featureextractions_windows_groups_and_ranges():
    rows = [
        *patient(1),
        row("concept", 21, "Uveitis", domain_id="Condition"),
        row("concept", 22, "Disorder of eye", domain_id="Condition"),
        row("concept", 23, "Antiinflammatories", "ATC", "M01"),
        *(row("concept_ancestor", 441840, group, min_levels_of_separation=3) for group in (21, 22)),
        *(row("concept_ancestor", *link) for link in [(21, 5), (22, 5), (23, 6)]),
        condition(1, 5, -365),
        row("procedure_occurrence", 1, 7, on(-366)),
        row("device_exposure", 1, 8, on(-30)),
        row("drug_exposure", 1, 6, on(-40), days_supply=40),
        lab(1, 9, -31, 12.0, range_low=1.0, range_high=10.0),
    ]
    result = run(rows, {"preset": "OHDSI", "demographics": "race"})
    assert {
        name: value for name, value in result.features()[1].items() if value and "194133" not in name
    } == {
        "age": 40,
        "sex": "female",
        "index_year": 2020,
        "index_month": 6,
    } | dict.fromkeys(
        [
            "condition_group_uveitis_21_any_366d",
            "drug_group_antiinflammatories_23_any_366d",
            "drug_group_antiinflammatories_23_any_31d",
            "device_8_any_366d",
            "device_8_any_31d",
            "measurement_9_any_366d",
            "above_range_9_any_366d",
        ],
        1,
    )
    assert any("charlson is left out" in notice for notice in result.notices)


def test_a_roll_up_holds_in_an_extract_with_another_vocabulary():
    drugs = [row("drug_exposure", 1, concept, INDEX) for concept in (1, 8)]
    settings = {
        "history": {"drugs": {"aggregates": "count"}},
        "sql": {"one": "SELECT entry, 1 AS value FROM person"},
    }
    result = run([*patient(1), *VOCABULARY, row("concept_ancestor", 11, 8), *drugs], settings)
    assert result.features()[1]["drugs_11_count"] == 2
    elsewhere = [row("concept_ancestor", 11, 7)]
    elsewhere += [row("drug_exposure", 1, 7, INDEX)] * 3
    db = extract(patient(1) + drugs + elsewhere)
    assert replace(result, db=db).features()[1]["drugs_11_count"] == 2 + 3
    db.execute(macro_sql(db, result.spec, "omop.at", {}))
    long = db.sql("SELECT feature, value FROM omop.at('given_people')").fetchall()
    assert dict(long) == {"age": 40, "sex": None, "drugs_11_count": 5}


@pytest.mark.parametrize(
    "entry", [{"ongoing": True}, {"by": "ingredient"}, {"by": "concept", "concepts": [1]}, {"windows": 0}]
)
def test_an_option_that_would_do_nothing_is_refused(entry):
    with pytest.raises(ValidationError):
        Features.model_validate({"history": {"visits": entry}})
