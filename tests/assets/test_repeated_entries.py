"""Studies with a row for each discharge, on the real MIMIC-IV demo."""

import csv
from collections import defaultdict
from datetime import date, timedelta
from statistics import median_low

import polars as pl
import pytest

from immunolake.export import find_features, stored_values
from immunolake.modeling.ehr.assembly import assemble_study
from immunolake.modeling.ehr.settings import EhrModels
from immunolake.warehouse.features.meds import export_meds
from immunolake.warehouse.store.runner import run_steps
from tests.assets.test_ehr_models import query, steps

INPATIENT = [9201, 262, 8870, 8883, 581385]
"""The demo has only 13 stays as 9201, and maps the other admissions by their route."""
STAYS = {"domain": "visit", "concepts": INPATIENT}
DISCHARGES = {"index": STAYS | {"at": "end"}, "entries": "all", "washout_days": 0}
READMISSION = DISCHARGES | {"outcome": STAYS, "prior_outcome_days": 0, "risk_days": [1, 30]}
DEATH = DISCHARGES | {"outcome": {"domain": "death"}, "risk_days": [1, 365]}
NARROW = READMISSION | {
    "index": {"domain": "visit", "concepts": [9201], "at": "end"},
    "outcome": {"domain": "visit", "concepts": [9201]},
    "washout_days": 365,
}
FEATURES = {
    "preset": "ohdsi",
    "sql": {"visits": "SELECT entry, count(*) AS value FROM visit_occurrence GROUP BY entry"},
}


@pytest.fixture
def mimic(shared_data):
    return shared_data / "omop" / "mimic_iv_demo_5.3"


def dates(folder, table, *columns, concepts=None):
    """Each person's rows of a file, as tuples of dates."""
    found = defaultdict(list)
    for row in csv.DictReader((folder / f"{table}.csv").read_text().splitlines()):
        if concepts is None or int(row["visit_concept_id"]) in concepts:
            found[int(row["person_id"])].append(tuple(date.fromisoformat(row[name]) for name in columns))
    return found


def obvious_cohort(folder, rules):
    days, of_death = rules["risk_days"][1], rules["outcome"]["domain"] == "death"
    stays = dates(
        folder, "visit_occurrence", "visit_start_date", "visit_end_date", concepts=rules["index"]["concepts"]
    )
    periods = dates(
        folder, "observation_period", "observation_period_start_date", "observation_period_end_date"
    )
    deaths = dates(folder, "death", "death_date")
    for person in sorted(stays):
        [(first, last)], (death,) = periods[person], min(deaths[person], default=(date.max,))
        last = min(last, death)
        outcomes = [death] if of_death else [start for start, _ in stays[person]]
        for index in sorted({end for start, end in stays[person] if end >= start}):
            if not first + timedelta(rules["washout_days"]) <= index <= last or (of_death and death == index):
                continue
            closes = min(last, index + timedelta(days))
            if within := [day for day in outcomes if index < day <= closes]:
                yield person, index, 1, (min(within) - index).days
            else:
                known = (closes - index).days == days or index < death == closes
                yield person, index, 0 if known else None, (closes - index).days


@pytest.mark.slow
@pytest.mark.parametrize("cohort", [READMISSION, DEATH, NARROW], ids=["readmission", "death", "9201"])
def test_cohorts_equal_an_obvious_reference(store, mimic, cohort):
    versions = run_steps(store, steps(store.root, mimic, {"cohort": cohort}, {})[:2])
    with store.connect(versions["cohorts/s"]) as db:
        found = db.sql("SELECT person_id, index_date, label, duration_days FROM cohorts.s").fetchall()
    expected = list(obvious_cohort(mimic, cohort))
    assert found == expected != []
    assert cohort is NARROW or {0, 1, None} == {label for _, _, label, _ in expected}


@pytest.mark.slow
def test_readmission_from_the_files_to_models_and_exports(store, mimic, tmp_path):
    models = {"folds": 3, "xgboost": {"depths": [1], "completeness": [0.05], "elimination": False}}
    run_steps(store, steps(store.root, mimic, {"cohort": READMISSION, "features": FEATURES}, models))
    with store.connect() as db:
        table = stored_values(db, "s", find_features(store, "s")).frame()
        export_meds(db, "s", tmp_path / "meds")
    visits = dates(mimic, "visit_occurrence", "visit_start_date")
    for person, index, counted in table["person_id", "index_date", "visits"].rows():
        assert counted == sum(start <= index for (start,) in visits[person])
    assert len(pl.read_parquet(tmp_path / "meds/labels/*/*.parquet")) == table["label"].count()
    assert pl.read_parquet(tmp_path / "meds/metadata/subject_splits.parquet")["subject_id"].is_unique().all()

    held_out = query(store, "FROM results.predictions WHERE evaluation = 'nested_cv' AND model = 'xgboost'")
    assert held_out["person_id", "index_date"].equals(table["person_id", "index_date"])
    assert held_out["person_id", "fold"].n_unique() == table["person_id"].n_unique()
    cases = query(store, "SELECT cases FROM results.ehr_models WHERE model = 'xgboost'").item()
    assert cases == table.filter(label=1)["person_id"].n_unique() < table["label"].sum()


@pytest.mark.slow
def test_nobody_is_on_both_sides_of_a_later_period(store, mimic):
    design = {"cohort": READMISSION, "features": {"conditions": "all"}}
    features = run_steps(store, steps(store.root, mimic, design, {})[:3])["features/s"]
    spans = query(store, "SELECT min(index_date), max(index_date) FROM cohorts.s GROUP BY person_id").rows()
    since = median_low(last for first, last in spans if first < last)
    models, notices = EhrModels.model_validate({"validate": {"later": {"since": since}}}), []
    with store.connect() as db:
        study = assemble_study(db, features, [], models, notices.append)
    assert set(study.people["person_id"]).isdisjoint(study.validations["later"]["person_id"])
    assert study.people.cohort["index_date"].max() < since and "leaves out" in notices[0]
