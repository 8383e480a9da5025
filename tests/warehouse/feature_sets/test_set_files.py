from datetime import date

import pytest

from immunolake.orchestration.project_files import read_project
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.feature_sets.settings import Dates
from immunolake.warehouse.features.spec import SpecFacts
from tests.warehouse.feature_sets.projects import build, monthly, table, write
from tests.warehouse.features.extracts import AXSPA, CRP, MG_L, PAIN, lab, patient


@pytest.mark.parametrize(
    ("every", "days"),
    [
        ("month", "2020-01-31 2020-02-29 2020-03-31 2020-04-30"),
        ("month", "2021-01-30 2021-02-28 2021-03-30"),
        ("month", "2020-04-30 2020-05-31"),
        ("quarter", "2020-09-30 2020-12-31 2021-03-31"),
        ("year", "2020-02-29 2021-02-28"),
        ("week", "2020-12-28 2021-01-04"),
    ],
)
def test_dates(every, days):
    expected = [date.fromisoformat(day) for day in days.split()]
    assert Dates(every=every, first=expected[0]).through(expected[-1]) == expected


def study(**features):
    return {
        "kind": "ehr",
        "cohort": {"index": [PAIN], "outcome": [AXSPA]},
        "features": {"use": "s", **features},
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"features__s": monthly(first=2020)}, "2020 is not a date"),
        ({"features__s": monthly(first="01/02/2020")}, "year, month and day"),
        ({"features__s": monthly(until="2019-01-01")}, "earlier date"),
        ({"features__s": monthly(people="ra")}, "{phenotype: ra}"),
        ({"features__s": monthly({"genotypes": ["HLA-B"]})}, "cannot have 'genotypes'"),
        ({"studies__S": study()}, "a study has this name"),
        ({"studies__t": study(use="r")}, "no feature set 'r'"),
        ({"studies__t": study(conditions={"pain": [1]})}, "another `conditions.pain` than the study"),
        ({"studies__t": study(labs={"concepts": [CRP]})}, "another `labs.concepts`"),
        ({"studies__t": study(gap_days=0)}, "another `gap_days`"),
        ({"studies__t": study(drugs={"pain": [1]})}, "'pain' under drugs is taken"),
    ],
)
def test_a_fault_is_named(tmp_path, files, message):
    features = {"gap_days": 1, "labs": {}, "conditions": {"pain": [PAIN]}}
    write(tmp_path, **{"features__s": monthly(features)} | files)
    with pytest.raises(ConfigError, match=message):
        read_project(tmp_path)


def test_a_study_takes_the_definitions_at_its_own_dates_and_keeps_them(tmp_path):
    rows = [*patient(1), lab(1, CRP, -9, 2.0, MG_L), lab(1, CRP, -3, 4.0, MG_L), lab(1, CRP, -1, 8.0, MG_L)]
    shared = monthly(
        {"gap_days": 2, "labs": {"aggregates": "last"}, "conditions": {"pain": [PAIN]}}, first="2020-08-01"
    )
    versions = build(tmp_path, rows, features__s=shared, studies__t=study(labs={"aggregates": "mean"}))
    assert table(tmp_path, "t")[:, 4:].rows() == [(4, 3, 0)]
    assert table(tmp_path)[0, 4:].rows() == [(8, 1)]
    assert SpecFacts.of(versions["features/t"]).spec.settings.conditions["pain"].concepts == (PAIN,)
