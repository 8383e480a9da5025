from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logit
from sklearn.model_selection import cross_val_score

from immunolake.modeling.ehr.elimination import eliminate, sign_metrics
from immunolake.modeling.ehr.methods.coxph import CoxOptions
from immunolake.modeling.ehr.methods.xgboost import XgboostOptions
from immunolake.modeling.ehr.model import load
from immunolake.modeling.ehr.train_cox import train_cox
from immunolake.modeling.ehr.train_trees import train_trees
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.modeling.stored import save_model
from immunolake.modeling.validation.metrics import auc
from immunolake.warehouse.errors import InputError
from tests.modeling.ehr.synthetic import censored, metric, study_of, tables, train

QUICK = XgboostOptions(depths=(1,), completeness=(0,), elimination=False)
KINDS = {
    "xgboost": (train_trees, XgboostOptions(depths=(2,))),
    "coxph": (train_cox, CoxOptions(horizons=(90,))),
}


@pytest.fixture(scope="module")
def data():
    return tables(900, sites=4, sequenced=(0.3, 0.9))


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    both = {}
    for kind, (function, options) in KINDS.items():
        outcome, found = train(function, study_of(*data[:3]), options)
        directory = tmp_path_factory.mktemp(kind)
        save_model(directory, kind, {"parts": outcome.state, "spec": {}})
        both[kind] = load(directory), found
    return both


@pytest.mark.parametrize("kind", KINDS)
def test_nested_auc_is_near_that_of_the_true_risk(data, trained, kind):
    known = data[0]["label"].is_not_null().to_numpy()
    truth = auc(data[0]["label"].drop_nulls(), data[3][known])
    assert truth - 0.04 < metric(trained[kind][1], kind, "auc")["value"] < truth + 0.01


def test_having_a_sample_predicts_nothing(trained):
    found = trained["xgboost"][1]
    noise = metric(found, "xgboost_genotypes", "auc")
    assert noise["ci_low"] < 0.5 < noise["ci_high"]
    nested = found["predictions"].filter(evaluation="nested_cv")
    same = [
        nested.filter(model=f"xgboost_{inputs}")["person_id", "fold"]
        for inputs in ("ehr", "genotypes", "both")
    ]
    assert same[0].equals(same[1]) and same[0].equals(same[2])
    # Three in five of the sequenced are cases, but their risks are those of the whole cohort.
    mean = {name: nested.filter(model=name)["score"].mean() for name in ("xgboost", "xgboost_genotypes")}
    assert mean["xgboost_genotypes"] == pytest.approx(mean["xgboost"], abs=0.04)
    assert found["comparisons"].filter(reference="xgboost_genotypes")["ci_low"].item() > 0


def test_shap_sums_to_the_logit_of_the_risk_with_categorical_splits(trained):
    found = trained["xgboost"][1]
    shap = found["shap"].filter(model="xgboost_both")
    assert set(shap["level"].drop_nulls()) >= {"C/C", "C/T"}
    sums = shap.group_by("person_id").agg(total=pl.col("shap").sum() + pl.col("base_value").first())
    joined = sums.join(found["predictions"].filter(model="xgboost_both", evaluation="training"), "person_id")
    np.testing.assert_allclose(joined["total"], logit(joined["score"].to_numpy()), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_an_explanation_adds_up_to_the_score(data, trained, kind):
    model = trained[kind][0]
    explanation, risk = model.explain(data[1]), model.score(data[1])["score"].to_numpy()
    total = explanation.values.sum(axis=1) + explanation.base_values
    if kind == "xgboost":
        np.testing.assert_allclose(total, logit(risk), atol=1e-4)
        stored = trained[kind][1]["shap"].filter(model=kind, feature="crp")
        np.testing.assert_allclose(explanation[:, "crp"].values[stored["person_id"]], stored["shap"])
    else:  # the cumulative hazard is the baseline's times the ratio
        assert np.ptp(np.log(-np.log1p(-risk)) - total) < 1e-6
    assert explanation.feature_names[np.abs(explanation.values).mean(axis=0).argmax()] == "crp"


def test_the_unsequenced_are_explained_by_the_model_that_scores_them(data, trained):
    model = trained["xgboost"][0]
    genetic = replace(model, parts=dict(reversed(model.parts.items())))
    for frame in (data[1], data[1].drop("^site.$")):
        explanation, risk = genetic.explain(frame), genetic.score(frame)["score"].to_numpy()
        np.testing.assert_allclose(
            explanation.values.sum(axis=1) + explanation.base_values, logit(risk), atol=1e-4
        )


def test_sign_metrics_by_hand():
    shap = np.array([[0.3, 0], [0.1, 0], [-0.2, 0], [0.4, 0], [-1, 0]])
    found = sign_metrics(shap, np.array([True, True, True, False, False]), np.array([1, 1, 1, 1, 3.0]))
    assert found["shap_recall"] == pytest.approx([2 / 3, 0])
    assert found["shap_auc"] == pytest.approx([(2 / 3 + 3 / 4) / 2, 0.5])


def test_planted_features_survive_elimination(trained):
    left = trained["xgboost"][1]["elimination_features"].filter(model="xgboost", share_of_folds=1)
    assert set(left.filter(method="gain", features=2)["feature"]) == {"crp", "uveitis"}
    assert set(left.filter(method="shap_auc", features=1)["feature"]) == {"crp"}


def test_elimination_starts_from_the_fitted_trees_with_their_categories(data):
    people = study_of(*data[:3]).people.sequenced()
    y, weight = people["label"] == 1, people["label_weight"]
    model = BoostedRisk(people.features, depths=(3,)).fit(people.X, y, weight)
    stages = eliminate(model, people.X, y, weight, people.X, [len(model.columns_), 2])
    np.testing.assert_allclose(stages["gain"][0].margin, model.margin(people.X), atol=1e-6)


def test_the_threshold_table_counts_the_labs_that_each_completeness_keeps(trained):
    rows = trained["xgboost"][1]["thresholds"].filter(model="xgboost", evaluation="nested_cv")
    assert dict(rows["completeness", "labs"].unique().rows()) == {0.05: 2, 0.4: 1, 0.6: 1, 0.8: 1}
    assert rows.filter(completeness=0.6).sort("threshold")["sensitivity"].is_sorted(descending=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_model_gives_each_person_the_same_score_alone_or_together(data, trained, kind):
    model, found = trained[kind]
    scores, own = model.score(data[1]), found["predictions"].filter(evaluation="training")
    assert scores["score"].to_list() == own.filter(model=kind)["score"].to_list()
    assert (
        scores["score_with_genotypes"].drop_nulls().to_list()
        == own.filter(model=f"{kind}_both")["score"].to_list()
    )
    assert_frame_equal(model.score(data[1][7:8]), scores[7:8], check_exact=True)
    assert_frame_equal(
        model.score(data[1].to_pandas()).cast({"index_date": pl.Date}), scores, check_exact=True
    )
    assert scores["feature_1"].mode().item() == "crp"
    assert model.score(data[1].clear()).schema == scores.schema


@pytest.mark.parametrize("kind", KINDS)
def test_new_alleles_absent_sites_and_absent_values_at_scoring(data, trained, kind):
    model, values = trained[kind][0], data[1].drop_nulls("site1")
    novel = model.score(values.with_columns(site0=pl.lit("A/T")))
    assert_frame_equal(novel, model.score(values.drop("site0")))
    unmeasured = model.score(values.with_columns(crp=None))["score"]
    typical = model.score(values.with_columns(crp=data[1]["crp"].median()))["score"]
    np.testing.assert_allclose(unmeasured, typical, atol=0.05)
    with pytest.raises(InputError, match="lacks 1 of the model's features, such as crp"):
        model.score(values.drop("crp"))
    with pytest.raises(InputError, match="'crp' is a number"):
        model.score(values.with_columns(crp=pl.lit("high")))


def test_drift_finds_a_changed_unit_and_not_chance(trained):
    model, fresh = trained["xgboost"][0], tables(400, 5, sites=4)[1]

    def drifted(frame):
        return [row["feature"] for row in model.drift(frame) if row["drifted"]]

    assert drifted(fresh) == drifted(fresh[:5]) == []
    assert drifted(fresh.with_columns(pl.col("crp") * 10)) == ["crp"]
    assert drifted(fresh.with_columns(uveitis=0.0)) == ["uveitis"]


def test_risks_stay_the_populations_after_controls_are_sampled():
    cohort, values, dictionary, risk = tables(6000, 3)
    kept = cohort.filter((pl.col("event") == 1) | (pl.col("person_id") % 6 == 0))
    kept = kept.with_columns(weight=pl.when(event=1).then(1.0).otherwise(6.0))
    for kind, function, options in (("xgboost", train_trees, QUICK), ("coxph", train_cox, CoxOptions())):
        _, found = train(function, study_of(kept, values, dictionary), options)
        own = found["predictions"].filter(model=kind, evaluation="training")
        assert (own["score"] - risk[own["person_id"]]).mean() == pytest.approx(0, abs=0.02)
        assert metric(found, kind, "calibration_slope")["value"] == pytest.approx(1, abs=0.12)


def test_noise_gives_chance_on_average():
    studies = [study_of(*tables(400, seed, effect=0)[:3]) for seed in range(6)]
    areas = [metric(train(train_trees, study, QUICK)[1], "xgboost", "auc")["value"] for study in studies]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.04)


def test_threads_and_row_order_change_nothing(monkeypatch):
    cohort, values, dictionary, _ = tables(300, 2)
    runs = []
    for threads, order in (("1", 1), ("3", -1)):
        monkeypatch.setenv("IMMUNOLAKE_THREADS", threads)
        study = study_of(cohort[::order], values[::order], dictionary)
        runs.append([train(function, study, options)[1] for function, options in KINDS.values()])
    for first, second in zip(*runs, strict=True):
        for name in first:
            assert_frame_equal(first[name], second[name], check_exact=True)


def test_where_most_are_sequenced_the_headline_reads_genotypes_and_the_rest_fall_back(tmp_path):
    cohort, values, dictionary, _ = tables(400, 1, sites=2, sequenced=(0.9, 0.9))
    outcome, found = train(train_trees, study_of(cohort, values, dictionary), QUICK)
    assert found["ehr_models"].filter(role="headline")["inputs", "people"].row(0) == ("both", "sequenced")
    save_model(tmp_path, "xgboost", {"parts": outcome.state, "spec": {}})
    used = load(tmp_path).score(values)["model"].to_list()
    assert used == ["xgboost" if has_sample else "xgboost_ehr" for has_sample in cohort["sequenced"]]


def test_too_few_cases_is_an_error_and_too_few_sequenced_a_notice():
    cohort, values, dictionary, _ = tables(300, sites=1, sequenced=(0.02, 0.02))
    notices = []
    _, found = train(train_trees, study_of(cohort, values, dictionary, notices), QUICK)
    assert set(found["metrics"]["model"]) == {"xgboost", "logistic"}
    assert "No xgboost model reads genotypes" in notices[0]
    with pytest.raises(InputError, match=r"≤20 cases.*at least 10"):
        train(train_cox, study_of(cohort[:20], values, dictionary), CoxOptions())


@pytest.mark.parametrize("kind", KINDS)
def test_with_no_usable_feature_everyone_gets_the_base_rate(kind):
    cohort, values, dictionary, _ = tables(200)
    constant = values.select("person_id", "index_date", age=50.0, sex=pl.lit(None, pl.String))
    _, found = train(KINDS[kind][0], study_of(cohort, constant, dictionary), KINDS[kind][1])
    scores = found["predictions"].filter(model=kind, evaluation="training")["score"]
    assert scores.n_unique() == 1
    assert scores[0] == pytest.approx(cohort["label"].mean(), abs=0.05)


def test_a_covariate_that_only_the_sequenced_have_stays_out_of_the_model_of_everyone():
    cohort, values, dictionary, _ = tables(400, effect=0, sites=1, sequenced=(0.2, 1))
    values = values.with_columns(pc1=pl.when(cohort["sequenced"]).then(pl.col("person_id") % 7 / 7))
    study = study_of(cohort, values, [*dictionary, {"feature": "pc1", "source": "covariates"}])
    assert metric(train(train_trees, study, QUICK)[1], "xgboost", "auc")["value"] < 0.6


@pytest.mark.parametrize("seed", range(4))
def test_a_file_without_the_risk_site_does_not_make_everyone_a_carrier(seed):
    random = np.random.default_rng(seed)
    carrier = random.random(500) < 0.15
    y = random.random(500) < np.where(carrier, 0.7, 0.1)
    X = np.where(np.arange(500) < 3, np.nan, carrier)[:, None]
    y[:3] = True  # the three failed calls happen to be cases
    model = BoostedRisk([Feature("tag", "genotypes", levels=["G/G", "A/G"])]).fit(X, y)
    absent, other, carrying = model.risk([[np.nan], [0], [1]])
    assert absent == other < 0.2 < 0.5 < carrying


def test_the_trees_are_an_estimator_that_reads_categories_and_missing_values():
    codes = np.tile([0, 1, 2, np.nan], 100)
    y = np.isin(codes, [0, 2])
    model = BoostedRisk([Feature("answer", "surveys", levels=["a", "b", "c"])], depths=(1,))
    assert cross_val_score(model, codes[:, None], y, cv=2).tolist() == [1, 1]


@pytest.mark.parametrize(("people", "named"), [(8, False), (30, True)])
def test_a_notice_names_a_penalised_flag_only_when_enough_people_have_it(people, named):
    cohort, values, dictionary, _ = tables(200)
    flagged = cohort.filter(event=0)["person_id"][:people].implode()
    values, notices = values.with_columns(uveitis=pl.col("person_id").is_in(flagged).cast(float)), []
    train(train_cox, study_of(cohort, values, dictionary, notices), CoxOptions())
    assert "no finite hazard ratio" in notices[0]
    assert ("uveitis" in notices[0]) == named


@pytest.mark.parametrize("model", ["xgboost", "coxph"])
def test_a_subgroup_with_short_follow_up_does_not_look_miscalibrated(model):
    cohort, values, dictionary, _ = tables(4000, effect=0.5)
    random, short = np.random.default_rng(1), np.arange(4000) % 3 == 0
    cohort = censored(cohort, np.where(short, np.ceil(random.exponential(300, 4000)), 999))
    cohort = cohort.with_columns(race=pl.Series(np.where(short, "short", "long")))
    function, options = (train_trees, QUICK) if model == "xgboost" else (train_cox, CoxOptions())
    found = train(function, study_of(cohort, values, dictionary), options)[1]["breakdowns"]
    shifts = found.filter(model=model, factor="race", metric="calibration_intercept")["value"]
    assert shifts.to_list() == pytest.approx([0, 0], abs=0.15)


def with_recent_people(people, effect, *, marked, share=0.5):
    """Those are lost within the window. If `marked`, only they have a result of one lab."""
    cohort, values, dictionary, risk = tables(people, effect=effect)
    random = np.random.default_rng(1)
    recent = pl.Series(random.random(people) < share)
    cohort = censored(cohort, np.where(recent, random.integers(1, 365, people), 999))
    values = values.with_columns(pl.when(recent | (not marked)).then("age").alias("rare_lab"))
    notices = []
    return study_of(cohort, values, dictionary, notices), risk, notices


@pytest.mark.parametrize("effect", [0, 1.5])
@pytest.mark.parametrize("marked", [True, False])
def test_a_feature_that_marks_short_follow_up_inflates_nothing(effect, marked):
    study, risk, notices = with_recent_people(3000, effect, marked=marked)
    _, found = train(train_trees, study, QUICK)
    assert any("all but never followed" in text for text in notices) == marked
    true_auc = auc(np.random.default_rng(2).random(len(risk)) < risk, risk)
    for model in ("xgboost", "logistic"):
        assert metric(found, model, "auc")["value"] == pytest.approx(true_auc, abs=0.05)
    scores = found["predictions"].filter(model="xgboost", evaluation="training")["score"]
    assert scores.mean() == pytest.approx(risk.mean(), abs=0.03)


def test_too_few_people_followed_throughout_is_an_error():
    study, _, _ = with_recent_people(600, 0, marked=True, share=0.95)
    with pytest.raises(InputError, match="shorter `risk_days`"):
        train(train_trees, study, QUICK)
