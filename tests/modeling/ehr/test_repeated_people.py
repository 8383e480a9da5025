"""People who enter a study several times."""

from datetime import date

import polars as pl
import pytest

from immunolake.modeling.ehr import classifiers
from immunolake.modeling.ehr.methods.coxph import CoxOptions
from immunolake.modeling.ehr.train_cox import train_cox
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.warehouse.errors import InputError
from tests.modeling.ehr.synthetic import study_of, tables, train


def repeated(frame, times):
    """Each row on that many index dates, in no order."""
    copies = [frame.with_columns(index_date=date(2020, 1, 1 + day)) for day in range(times)]
    return pl.concat(copies).sample(fraction=1, shuffle=True, seed=len(frame.columns))


def test_a_feature_that_only_tells_who_it_is_predicts_nothing():
    cohort, values, dictionary, _ = tables(150, effect=0)
    cohort, values = repeated(cohort, 8), repeated(values, 8)

    def nested_auc(cohort):
        people = study_of(cohort, values, dictionary).people
        nested = classifiers.cross_validate(BoostedRisk(people.features, depths=(4,)), people)
        return classifiers.held_out(nested).metrics(names=["auc"], replicates=200)[0]

    found = nested_auc(cohort)
    assert found["ci_low"] < 0.5 < found["ci_high"]
    assert nested_auc(cohort.with_row_index("group"))["value"] > 0.95


def test_entering_again_adds_no_certainty_and_no_people():
    cohort, values, dictionary, _ = tables(400)
    once, thrice = (
        train(train_cox, study_of(repeated(cohort, n), repeated(values, n), dictionary), CoxOptions())[1]
        for n in (1, 3)
    )
    first, again = (found["hazard_ratios"].filter(term="crp").row(0, named=True) for found in (once, thrice))
    assert again["standard_error"] == pytest.approx(first["standard_error"], rel=0.15)
    assert (again["n"], again["cases"]) == (400, cohort["event"].sum())
    assert thrice["ehr_models"]["n", "cases"].equals(once["ehr_models"]["n", "cases"])
    assert not thrice["predictions"]["model", "evaluation", "person_id", "index_date"].is_duplicated().any()


def test_many_entries_of_few_cases_train_nothing():
    cohort, values, dictionary, _ = tables(25)
    with pytest.raises(InputError, match="cannot be trained"):
        train(train_cox, study_of(repeated(cohort, 9), repeated(values, 9), dictionary), CoxOptions())
