"""Whole nested evaluations of people who die, are sampled, come in groups or differ from training."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from immunolake.modeling.ehr import arrays, classifiers
from immunolake.modeling.ehr.methods.coxph import CoxOptions
from immunolake.modeling.ehr.methods.xgboost import XgboostOptions
from immunolake.modeling.ehr.model import load
from immunolake.modeling.ehr.train_cox import train_cox
from immunolake.modeling.ehr.train_trees import train_trees
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.logistic import LogisticRisk
from immunolake.modeling.stored import save_model
from immunolake.modeling.validation.metrics import auc
from tests.modeling.ehr.synthetic import study_of, tables, train

QUICK = XgboostOptions(depths=(1,), completeness=(0,), elimination=False)
ESTIMATORS = {"trees": BoostedRisk(depths=(1,)), "logistic": LogisticRisk(), "cox": CoxRisk(horizon=100)}


def frail_or_leaving(n=3000):
    """The first feature hastens only death. The second raises the hazard, and most who have it leave."""
    random = np.random.default_rng(0)
    frail, marker = random.random((2, n)) < 0.5
    onset = np.ceil(random.exponential(300 / 1.8**marker))
    death = np.ceil(random.exponential(np.where(frail, 60, 2000)))
    lost = np.where(marker & (random.random(n) < 0.8), random.integers(20, 99, n), 999)
    days = np.min([onset, death, lost], axis=0)
    died = (death == days) & (onset > days)
    study = arrays.study_of(
        np.column_stack([frail, marker]), onset == days, days, died=died, horizon=100, folds=3
    )
    return study, onset <= np.minimum(death, 100)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_risks_and_auc_are_right_where_people_die_and_leave(name):
    study, case = frail_or_leaving()
    scored = arrays.nested_scores(study, ESTIMATORS[name])
    for kind in (np.asarray(study.people.X) == 1).T:
        assert scored.risk[kind].mean() == pytest.approx(case[kind].mean(), abs=0.035)
    [found] = scored.metrics(names=["auc"], replicates=0)
    assert found["value"] == pytest.approx(auc(case, scored.risk), abs=0.025)


def test_a_stored_cox_model_keeps_its_hazard_of_death(tmp_path):
    study, _ = frail_or_leaving(600)
    trained, found = train(train_cox, study, CoxOptions())
    save_model(tmp_path, "coxph", {"parts": trained.state, "spec": {}})
    scores = load(tmp_path).score(pl.DataFrame(np.asarray(study.people.X), ["x0", "x1"]))["score"]
    assert scores.to_list() == found["predictions"].filter(evaluation="training")["score"].to_list()
    assert "paper_protocol" not in found["metrics"]["evaluation"]


def test_a_fold_learns_its_weights_without_the_people_that_it_holds_out():
    people = frail_or_leaving(600)[0].people
    out, window = people["fold"] == 0, frail_or_leaving(60)[0].window
    assert not people["fold_weights"][out, 0].any()
    assert people["fold_weights"][~out, 0] == pytest.approx(
        people.where(~out).weighted(window)["label_weight"]
    )
    assert people["fold_weights"][~out, 0].sum() == pytest.approx((~out).sum())


def test_copies_of_a_person_neither_leak_nor_narrow_an_interval():
    random = np.random.default_rng(0)
    X, event, found = random.normal(size=(150, 30)), random.random(150) < 0.4, []
    for copies in (1, 5):
        rows = np.repeat(np.arange(150), copies)
        study = arrays.study_of(X[rows], event[rows], np.full(len(rows), 9), horizon=9, group=rows, folds=3)
        nested = classifiers.cross_validate(BoostedRisk(depths=(3,)), study.people)
        assert nested.final.rounds_ <= 40  # an inner fold that saw its own people would go on learning them
        found += classifiers.held_out(nested).metrics(names=["auc"], replicates=200)
    once, repeated = (row["ci_high"] - row["ci_low"] for row in found)
    assert found[1]["ci_low"] < 0.5 and repeated > 0.75 * once


def test_importances_are_the_populations_after_controls_are_sampled():
    cohort, values, dictionary, _ = tables(3000, 3)
    kept = cohort.filter((pl.col("event") == 1) | (pl.col("person_id") % 6 == 0))
    kept = kept.with_columns(weight=pl.when(event=1).then(1.0).otherwise(6.0))
    _, found = train(train_trees, study_of(kept, values, dictionary), QUICK)
    weights = found["weights"].filter(model="xgboost", evaluation="nested_cv")
    shap = found["shap"].filter(feature="uveitis").join(weights, "person_id")
    said = found["importances"].filter(feature="uveitis")["mean_abs_shap"].item()
    assert said == pytest.approx(np.average(shap["shap"].abs(), weights=shap["weight"]))
    assert said < 0.95 * shap["shap"].abs().mean()


def test_the_papers_protocol_alone_leaves_out_the_unconfirmed():
    cohort, values, dictionary, _ = tables(300)
    cohort = cohort.with_columns(unconfirmed=(pl.col("event") == 0) & (pl.col("person_id") % 2 == 0))
    scored = train(train_trees, study_of(cohort, values, dictionary), QUICK)[1]["predictions"]
    unconfirmed = scored.join(cohort.filter("unconfirmed"), "person_id")
    assert set(scored["evaluation"]) - set(unconfirmed["evaluation"]) == {"paper_protocol"}


def test_a_validation_whose_flag_is_never_set_has_drifted():
    cohort, values, dictionary, _ = tables(500, 1)
    sites = {"alike": values, "recoded": values.with_columns(uveitis=0.0)}
    validations = {name: study_of(cohort, own, dictionary).people for name, own in sites.items()}
    study = replace(study_of(*tables(500)[:3]), validations=validations)
    drifted = train(train_cox, study, CoxOptions())[1]["validation_drift"].filter("drifted")
    assert drifted["evaluation", "feature"].rows() == [("recoded", "uveitis")]
