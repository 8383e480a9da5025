from datetime import date

import duckdb
import pytest

from immunolake.modeling.reports.ehr.definition import reason
from immunolake.warehouse.cohorts.concept_sets import ConceptSet
from immunolake.warehouse.cohorts.names import briefly, named, span, spelled_out
from immunolake.warehouse.cohorts.selection import Definition, _criteria
from immunolake.warehouse.cohorts.settings import Cohort, Events


@pytest.mark.parametrize(
    ("days", "words"),
    [
        (1, "1 day"),
        (364, "364 days"),
        (365, "1 year"),
        (1826, "5 years"),
        (1830, "1,830 days"),
        (0, "0 days"),
    ],
)
def test_only_whole_years_are_years(days, words):
    assert span(days) == words


def test_a_code_goes_by_its_name_unless_it_has_none_or_two():
    db = duckdb.connect().execute(
        """CREATE SCHEMA omop; CREATE TABLE omop.concept AS FROM (VALUES
            (1, 'Back pain', 'SNOMED', '7246'), (2, 'Disorders of sacrum', 'ICD9CM', '724.6'),
            (3, 'After surgery', 'ICD9CM', 'V45'), (4, 'Car crash', 'ICD10CM', 'V45')
        ) AS known(concept_id, concept_name, vocabulary_id, concept_code)"""
    )
    events = Events(concepts=[1], codes=["724.6", "V45", "M99"], descendants=False)
    assert named(db, events) == "Back pain, Disorders of sacrum or another listed condition"
    assert briefly(db, events) == "Back pain or Disorders of sacrum"
    assert spelled_out(db, events) == (
        "any condition record of Back pain (1); or a source code that starts with "
        "724.6 (Disorders of sacrum), V45 or M99."
    )


@pytest.mark.parametrize("earlier", [None, 30])
def test_every_criterion_has_its_reason(earlier):
    events, dates = {"concepts": [1]}, [date(2020, 1, 1), date(2021, 1, 1)]
    rules = Cohort.model_validate(
        dict.fromkeys(("index", "outcome"), events)
        | {"age": [18, 65], "dates": dates, "exclude": {"gout": events}, "prior_outcome_days": earlier}
        | {"enrolment": "surveys", "index_at": "event"}
    )
    definition = Definition(rules, {"exclude.gout": ConceptSet("condition", (1,))}, 0)
    reasons = [reason(each) for each in _criteria(definition, "", {"labs": "", "surveys": ""})]
    assert {"Younger than 18", "Index date after 2021-01-01", "Met the exclusion gout"} <= set(reasons)
    assert not [each for each in reasons if each.startswith("Did not meet")]
