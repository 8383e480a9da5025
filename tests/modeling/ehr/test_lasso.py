import numpy as np
import polars as pl
import pytest
from scipy.special import logit

from immunolake.modeling.ehr.methods.lasso import KIND, LassoOptions
from immunolake.modeling.ehr.model import load
from immunolake.modeling.stored import save_model
from immunolake.modeling.validation.metrics import auc
from tests.modeling.ehr.synthetic import metric, study_of, tables, train


def stored(folder, trained):
    save_model(folder, "lasso", {"parts": trained.state, "spec": {}})
    return load(folder)


def test_it_finds_the_truth_and_its_stored_model_scores_and_explains_alike(tmp_path):
    cohort, values, dictionary, risk = tables(1500)
    trained, found = train(KIND.train, study_of(cohort, values, dictionary), LassoOptions())
    known = cohort["label"].is_not_null().to_numpy()
    true = auc(cohort["label"].drop_nulls(), risk[known])
    assert metric(found, "lasso", "auc")["value"] == pytest.approx(true, abs=0.02)
    assert found["signatures"]["feature"][:2].to_list() == ["crp", "uveitis"]
    assert set(found["odds_ratios"]["feature"]) == set(found["signatures"]["feature"])
    model = stored(tmp_path, trained)
    scores, explained = model.score(values)["score"], model.explain(values)
    assert scores.to_list() == found["predictions"].filter(evaluation="training")["score"].to_list()
    assert model.score(values[7:8])["score"][0] == scores[7]
    np.testing.assert_allclose(explained.values.sum(axis=1) + explained.base_values, logit(scores))


def test_where_no_term_enters_everyone_gets_the_base_rate(tmp_path):
    cohort, values, dictionary, _ = tables(effect=0)
    values = values.with_columns(age=50.0, sex=pl.lit("female"), crp=1.0, rare_lab=1.0, uveitis=0.0)
    trained, found = train(KIND.train, study_of(cohort, values, dictionary), LassoOptions())
    assert found["odds_ratios"].is_empty()
    assert metric(found, "lasso", "auc")["ci_low"] < 0.5
    scores = stored(tmp_path, trained).score(values)["score"]
    assert scores.n_unique() == 1 and scores[0] == pytest.approx(1 - np.exp(-0.2), abs=0.04)
