import json

import pytest
import yaml

from immunolake.orchestration.project_files import read_project
from immunolake.orchestration.steps import project_plan
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.extraction import cohort_of, values_at
from immunolake.warehouse.features.spec import SpecFacts
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.warehouse.features.extracts import condition, extract, on, patient
from tests.warehouse.phenotypes.definitions import A, B, definition, event, needs

CODES = {1: [(A, -50), (B, -45)], 2: [(A, -10), (B, 5)], 3: [(A, 30), (B, 40)], 4: [(A, 30)], 5: []}
ROWS = [
    each
    for person, codes in CODES.items()
    for each in (*patient(person), *(condition(person, *code) for code in codes))
]
CODED = (
    "SELECT person_id, condition_start_date AS start_date, NULL AS end_date FROM omop.condition_occurrence a"
)
CODED += f" WHERE condition_concept_id = {A}"
FILES = {
    "confirmed.json": json.dumps(definition(event(A), needs(event(B), 1, 20))),
    "ever.json": json.dumps(definition(event(A), needs(event(B), 1, None))),
    "coded.sql": CODED,
    "peeking.sql": f"""{CODED} AND EXISTS (FROM omop.condition_occurrence b WHERE b.person_id = a.person_id
        AND b.condition_concept_id = {B} AND b.condition_start_date - a.condition_start_date BETWEEN 1 AND 20)""",
    "omop/cohort.csv": "cohort_definition_id,subject_id,cohort_start_date,cohort_end_date\n"
    "12,5,2020-01-01,2020-02-01\n13,4,2020-01-01,2020-02-01\n",
}
PHENOTYPES = {
    "confirmed": {"atlas": "confirmed.json"},
    "ever": {"atlas": "ever.json"},
    "coded": {"sql": "coded.sql"},
    "peeking": {"sql": "peeking.sql"},
    "patient": {"sql": "peeking.sql", "known_after_days": 20},
    "listed": {"table": "cohort", "id": 12},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root, db = tmp_path_factory.mktemp("project"), extract(ROWS)
    for folder in ("omop", "studies"):
        (root / folder).mkdir()
    for table in ("person", "observation_period", "condition_occurrence"):
        db.sql(f"FROM omop.{table}").write_csv(str(root / f"omop/{table}.csv"))
    project = yaml.safe_dump({"sources": {"omop": "omop"}, "phenotypes": PHENOTYPES})
    for name, text in (FILES | {"project.yaml": project}).items():
        (root / name).write_text(text)
    build(Store(root))
    return Store(root)


def build(store):
    steps = project_plan(read_project(store.root), store).steps.values()
    return run_steps(store, [step for step in steps if step.stage in ("sources", "features")])


def study(store, features=None, **cohort):
    cohort = {"index": [194133], "outcome": [437082], "risk_days": [1, 365]} | cohort
    given = {"kind": "ehr", "cohort": cohort, "features": features or {}}
    (store.root / "studies/s.yaml").write_text(yaml.safe_dump(given))
    return SpecFacts.of(build(store)["features/s"]).spec


def rows(store, query):
    return store.connect().sql(f"{query} ORDER BY ALL").fetchall()


def test_each_kind_is_a_table_with_counts_and_words(store):
    assert rows(store, "FROM phenotypes.confirmed") == [
        (n, on(day), on(2000)) for n, day in ((1, -50), (2, -10), (3, 30))
    ]
    assert rows(store, "SELECT person_id FROM phenotypes.coded") == [(1,), (2,), (3,), (4,)]
    assert rows(store, "SELECT person_id FROM phenotypes.listed") == [(5,)]
    counts = rows(
        store, "SELECT step, rule, people FROM quality.phenotype_rules WHERE phenotype = 'confirmed'"
    )
    assert counts == [(1, "Has an entry event", 4), (2, "rule 1", 3), (3, "In the phenotype", 3)]
    [(logic,)] = rows(store, "SELECT logic FROM meta.phenotypes WHERE phenotype = 'confirmed'")
    assert "at least 1 condition occurrence of 'B', starting from 1 days after to 20 days after" in logic


def test_a_feature_counts_from_the_day_it_was_known_here_and_elsewhere(store):
    names = ("confirmed", "coded", "patient", "listed")
    spec = study(store, {"conditions": {name: {"phenotype": name} for name in names}})
    expected = [(1, 1, 1, 1, 0), (2, 0, 1, 0, 0), (3, 0, 0, 0, 0), (4, 0, 0, 0, 0), (5, 0, 0, 0, 1)]
    assert rows(store, f"SELECT person_id, {', '.join(names)} FROM features.s") == expected
    elsewhere = extract([*ROWS, condition(5, A, -30), condition(5, B, -29)])
    elsewhere.execute(f"CREATE TABLE omop.cohort AS FROM '{store.root}/omop/cohort.csv'")
    scored = values_at(elsewhere, spec, cohort_of(elsewhere, spec), store.root).frame()
    assert scored.select("person_id", *names).rows() == [*expected[:4], (5, 1, 1, 1, 1)]


def test_a_cohort_file_is_its_whole_definition(store):
    spec = study(store, index={"atlas": "confirmed.json"})
    expected = [(1, on(-30)), (2, on(10)), (3, on(50))]
    assert rows(store, "SELECT person_id, index_date FROM cohorts.s") == expected
    assert cohort_of(extract(ROWS), spec).select("person_id", "index_date").rows() == expected


def test_an_outcome_that_began_unknown_before_the_index_date_has_no_label(store):
    study(store, outcome={"phenotype": "confirmed"})
    found = rows(store, "SELECT person_id, label, duration_days FROM cohorts.s")
    assert found == [(2, None, 0), (3, 1, 30), (4, 0, 365), (5, 0, 365)]


@pytest.mark.parametrize(
    ("name", "message"),
    [("ever", "inclusion rule 'rule 1'"), ("peeking", "known_after_days"), ("confirmd", "mean 'confirmed'")],
)
def test_an_index_that_needs_the_future_or_is_unknown_is_refused(store, name, message):
    with pytest.raises(ConfigError, match=message):
        study(store, index={"phenotype": name})
