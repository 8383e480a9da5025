import pytest

from immunolake.warehouse.errors import InputError
from tests.warehouse.features.extracts import condition, extract, on, patient, row
from tests.warehouse.phenotypes.definitions import A, B, definition, event, made, needs


def test_a_mistyped_group_is_refused():
    mistyped = definition(event(A), needs(event(B), 1, 20) | {"Type": "ALL "})
    with pytest.raises(InputError, match="Type is 'ALL '"):
        made(extract(patient(1)), mistyped)


def test_a_repeated_visit_id_leaves_the_links_to_visits_whole():
    rows = [*patient(1), *patient(2), condition(1, B, 5, visit_occurrence_id=70)]
    rows += [
        row("visit_occurrence", person, A, on(day), visit_end_date=on(day), visit_occurrence_id=visit)
        for person, day, visit in ((1, 5, 70), (1, 9, 80), (2, 1, 70), (2, 2, 90), (2, 3, 90))
    ]
    during = needs(event(B), None, 0)
    during["CriteriaList"][0]["RestrictVisit"] = True
    found = made(extract(rows), definition(event(A, "VisitOccurrence", CorrelatedCriteria=during))).rows
    assert found.select("person_id", "start_date").rows() == [(1, on(5))]


def test_a_hierarchy_needs_no_concept_table():
    rows = [*patient(1), *patient(2), condition(1, A, 1), condition(2, 99, 2), row("concept_ancestor", A, 99)]
    given = definition(event(A))
    given["ConceptSets"][0]["expression"]["items"][0]["includeDescendants"] = True
    assert sorted(made(extract(rows), given).rows["person_id"]) == [1, 2]
