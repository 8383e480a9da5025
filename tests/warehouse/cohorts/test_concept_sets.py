import json

import pytest

from immunolake.warehouse.cohorts.atlas import Item, read_atlas
from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.cohorts.settings import Concepts
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.features import extraction
from immunolake.warehouse.features.spec import from_json, to_json
from tests.warehouse.features.extracts import PAIN, condition, extract, patient, row, run

ROWS = [
    *(row("concept_ancestor", *pair) for pair in [(10, 11), (10, 12), (10, 13), (12, 13)]),
    row("concept", 500, "Ankylosing spondylitis", "ICD9CM", "720.0"),
    row("concept_relationship", 501, 11, "Maps to"),
    *(condition(concept, concept, 0) for concept in (10, 11, 12, 13)),
    condition(20, 0, 0, condition_source_value="M45.A1"),
    condition(21, 0, 0, condition_source_value="ICD10CM:m459"),
    condition(22, 0, 0, condition_source_value="7200"),
    condition(23, 0, 0, condition_source_value="7200002"),  # a SNOMED code, for alcoholism
    condition(24, 0, 0, condition_source_concept_id=500),
    condition(25, 0, 0, condition_source_value="720.2"),
    condition(26, 0, 0, condition_source_concept_id=501),
]


def matched(root, given, rows=ROWS):
    db, notices = extract(rows), []
    records = Resolver(db, root, notices.append).resolve("index", "condition", Concepts.model_validate(given))
    return sorted(person for person, *_ in db.sql(records.records()).fetchall()), notices


@pytest.mark.parametrize(
    ("given", "people"),
    [
        ([10], [10, 11, 12, 13]),
        ({"concepts": 10, "descendants": False}, [10]),
        ({"concepts": [10], "exclude": [12]}, [10, 11]),
        ({"codes": ["m45"]}, [20, 21]),
        ({"codes": ["M45.A", 720.0]}, [20, 22, 24]),
        ({"codes": [720]}, [22, 24, 25]),
        ({"codes": ["7200002"]}, [23]),
        ([500], [24]),
    ],
)
def test_what_a_set_matches(tmp_path, given, people):
    assert matched(tmp_path, given) == (people, [])


def test_what_matches_nothing_is_reported(tmp_path):
    _, notices = matched(tmp_path, {"concepts": [10, 99], "codes": ["Z99"]})
    assert notices == ["index: no record of omop.condition_occurrence matches 99, code Z99."]


def test_an_atlas_expression(tmp_path):
    items = [
        {"concept": {"CONCEPT_ID": 10}, "includeDescendants": True, "includeMapped": True},
        {"concept": {"CONCEPT_ID": 12}, "isExcluded": True},
    ]
    (tmp_path / "set.json").write_text(json.dumps({"items": items}), encoding="utf-16")
    assert matched(tmp_path, {"atlas": "set.json"})[0] == [10, 11, 13]
    entry = {"CriteriaList": [{"ConditionOccurrence": {"ConditionSourceConcept": 3}}]}
    sets = [{"id": 3, "name": "RA", "expression": {"items": items}}]
    (tmp_path / "cohort.json").write_text(json.dumps({"ConceptSets": sets, "PrimaryCriteria": entry}))
    assert 26 in matched(tmp_path, {"atlas": "cohort.json", "atlas_set": "RA"})[0]


def test_real_atlas_exports(shared_data):
    items = read_atlas(shared_data / "cohorts/phenotype_library/1013.json", "Ankylosing Spondylitis")
    assert items[:2] == [Item(437082, True), Item(4083681, True, excluded=True)]
    assert read_atlas(shared_data / "cohorts/atlas_concept_sets/dupixentExpression.json", None)
    with pytest.raises(ConfigError, match="atlas_set"):
        read_atlas(shared_data / "cohorts/book_of_ohdsi_synpuf/1770674.json", None)


@pytest.mark.parametrize("text", ["", "[1]", '{"items": [{}]}'])
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "set.json").write_text(text)
    with pytest.raises(InputError, match="is not a concept set"):
        read_atlas(tmp_path / "set.json", None)


def coded(person, text, vocabulary=None):
    """A diagnosis as a site wrote it, with a source concept if its vocabulary is given."""
    concept = 2_000_000_000 + person if vocabulary else 0
    named = [row("concept", concept, "", vocabulary, text)] if vocabulary else []
    return [*named, condition(person, 0, 0, condition_source_value=text, condition_source_concept_id=concept)]


LOOKALIKES = [
    *coded(1, "K50.9", "ICD10"),
    *coded(2, "K50.00"),
    *coded(3, "K501", "CIM10"),
    *coded(4, "K50.1", "site_diagnoses"),
    *coded(5, "K500000", "Read"),  # endometriosis, as are the next three
    *coded(6, "K50..00"),
    *coded(7, "K501."),
    *coded(8, "Read:K500000"),
    *coded(9, "K50", "ICPC2"),  # a cardiovascular prescription
    *coded(10, "E85.0", "ICD10CM"),  # amyloidosis
    *coded(11, "E8500", "ICD9CM"),  # poisoning, as is the next
    *coded(12, "E850.1"),
    *coded(13, "V58.1", "ICD9CM"),
    *coded(14, "V58.1", "ICD10CM"),
]


@pytest.mark.parametrize(
    ("codes", "people"),
    [
        (["K50"], [1, 2, 3, 4]),
        (["K50..00"], [5, 6, 8]),
        (["read:K501"], [7]),
        (["E85"], [10]),
        (["E850.1"], [12]),
        (["ICD9CM:V58"], [13]),
        (["V58"], [13, 14]),
    ],
)
def test_a_code_is_of_one_vocabulary(tmp_path, codes, people):
    assert matched(tmp_path, {"codes": codes}, LOOKALIKES) == (people, [])


def test_atlas_excludes_by_the_standard_concept_alone(tmp_path):
    items = [{"concept": {"CONCEPT_ID": 10}}, {"concept": {"CONCEPT_ID": 12}, "isExcluded": True}]
    (tmp_path / "set.json").write_text(json.dumps({"items": items}))
    rows = [
        condition(1, 10, 0, condition_source_concept_id=12),
        condition(2, 12, 0, condition_source_concept_id=10),
    ]
    assert matched(tmp_path, {"atlas": "set.json"}, rows)[0] == [1]
    assert matched(tmp_path, {"concepts": [10], "exclude": [12]}, rows)[0] == []


def test_two_atlas_sets_of_one_name_are_refused(tmp_path):
    sets = [{"name": "RA", "expression": {"items": [{"concept": {"CONCEPT_ID": n}}]}} for n in (1, 2)]
    (tmp_path / "cohort.json").write_text(json.dumps({"ConceptSets": sets}))
    with pytest.raises(ConfigError, match="of one name"):
        read_atlas(tmp_path / "cohort.json", "RA")


def test_another_sites_vocabulary_extends_a_frozen_set(tmp_path):
    features = {"conditions": {"flag": {"concepts": [10], "exclude": [12], "codes": ["K50"]}}}
    spec = from_json(to_json(run([*patient(1), row("concept_ancestor", 10, 11)], features).spec))
    rows = [row("concept_ancestor", *pair) for pair in [(10, 14), (10, 15), (12, 15), (PAIN, 16)]]
    rows += [each for person in range(1, 6) for each in (*patient(person)[:2], condition(person, 16, 0))]
    rows += [condition(1, 11, 0), condition(2, 14, 0), condition(3, 15, 0), *coded(4, "K500000", "Read")]
    site = extract([*rows, *coded(5, "K500")])
    people = extraction.index_dates(site, spec)
    assert people.equals(extraction.cohort_of(site, spec)["person_id", "index_date"])
    assert extraction.values_at(site, spec, people, tmp_path).frame()["flag"].to_list() == [1, 1, 0, 0, 1]
