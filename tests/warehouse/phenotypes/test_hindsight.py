import random

import polars as pl
import pytest

from immunolake.warehouse.phenotypes.eras import DERIVED
from immunolake.warehouse.phenotypes.hindsight import Reach, UnknowableError, reach_of
from tests.warehouse.features.extracts import condition, extract, on, period, row
from tests.warehouse.phenotypes.definitions import A, B, definition, event, made, needs, window

CONFIRMED = event(A, CorrelatedCriteria=needs(event(B), 1, 20))
LOOKING_AHEAD = {
    "not at all": (definition(event(A), needs(event(B), None, 0)), Reach(0)),
    "for a second code": (definition(CONFIRMED), Reach(20)),
    "for no code": (definition(event(A), needs(event(B), -5, 15, count=0)), Reach(15)),
    "in two hops": (definition(event(B), needs(CONFIRMED, 0, 10)), Reach(30)),
    "from an earlier code": (definition(event(A), needs(CONFIRMED, None, -5)), Reach(15)),
    "for observation": (definition(event(A), after=25), Reach(25)),
    "from the end": (definition(event(A), needs(event(B), 0, 9, UseIndexEnd=True)), Reach(0, 9)),
    "for an overlap": (definition(event(A), needs(event(B), None, 0, ending=window(0, None))), Reach(0)),
    "for an era's length": (
        definition(event(A, "ConditionEra", EraLength={"Op": "gte", "Value": 25})),
        Reach(55),
    ),
    "for what ends a spell": (
        definition(event(A), keep="All")
        | {"CensoringCriteria": [event(B, CorrelatedCriteria=needs(event(B), 1, 20))]},
        Reach(20),
    ),
    "by a moved date": (definition(event(A, DateAdjustment={"StartOffset": -7})), Reach(7)),
}


@pytest.mark.parametrize("name", LOOKING_AHEAD)
def test_records_after_a_day_do_not_change_who_is_known_by_then(name):
    given, reach = LOOKING_AHEAD[name]
    assert reach_of(given) == reach

    def known(future):
        past, rows = random.Random(0), []
        for person in range(1000):
            rows += [row("person", person, 8532, 1980), period(person, -400, future.choice([60, 400]))]
            for source, days in ((past, (-90, 0)), (future, (1, 20))):
                for _ in range(source.randint(0, 6)):
                    concept, start = source.choice([A, B]), source.randint(*days)
                    end = start + source.randint(0, 30)
                    end = end if end <= 0 else max(start, 1) + future.randint(0, 30)
                    rows.append(condition(person, concept, start, condition_end_date=on(end)))
        entries = made(extract(rows), given).rows
        return [
            sorted(entries.filter(pl.col(day) <= on(0)).select("person_id", day).rows())
            for day in ("known_date", "start_date")
        ]

    (one, began), (other, began_otherwise) = known(random.Random(1)), known(random.Random(2))
    assert len(one) > 10
    assert one == other
    assert (began == began_otherwise) == (reach == Reach(0) or name == "for observation")


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (
            definition(event(A), needs(event(B), -9, 0), needs(event(B), 0, None)),
            "rule 'rule 2' looks at all",
        ),
        (definition(event(A, CorrelatedCriteria=needs(event(B), 1, None))), "entry event looks at all"),
        (definition(event(A), keep="Last"), "latest event"),
        (definition(event(A), needs(event(B, OccurrenceEndDate={"Op": "gt"}), -9, 0)), "end of another"),
    ],
)
def test_a_rule_with_no_last_day_is_named(given, named):
    with pytest.raises(UnknowableError, match=named):
        reach_of(given)


def test_eras_join_an_ingredients_products_up_to_thirty_days_apart():
    rows = [row("concept", 1, concept_class_id="Ingredient"), row("concept_ancestor", 1, 2)]
    rows += [
        row("drug_exposure", 7, 2, on(0), days_supply=10),
        row("drug_exposure", 7, 1, on(40), drug_exposure_end_date=on(50)),
        row("drug_exposure", 7, 2, on(81)),
    ]
    eras = extract(rows).sql(f"FROM ({DERIVED['drug_era']}) ORDER BY 1").fetchall()
    assert eras == [(1, 7, 1, on(0), on(50), 2, 30), (2, 7, 1, on(81), on(82), 1, 0)]


@pytest.mark.parametrize(
    ("entry", "keep", "days"),
    [(event(A), "All", 30), (event(A), "First", 0), (event(B, "DrugExposure"), "All", 0)],
    ids=["another event", "the first alone", "the drug itself"],
)
def test_an_entry_waits_for_the_era_that_could_prolong_the_spell_before_it(entry, keep, days):
    era = {"DrugCodesetId": event(B, "DrugExposure")["DrugExposure"]["CodesetId"], "GapDays": 30, "Offset": 0}
    assert reach_of(definition(entry, keep=keep) | {"EndStrategy": {"CustomEra": era}}) == Reach(days)
