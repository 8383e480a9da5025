import gzip
import re
import sys
from datetime import date
from functools import partial

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.ehr_models import ehr_model_steps
from immunolake.assets.ehr_scoring import ehr_scoring_steps
from immunolake.assets.genotypes import genotype_step
from immunolake.assets.omop import omop_step
from immunolake.assets.results import results_step
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.modeling.ehr.settings import EhrModels
from immunolake.project import Project
from immunolake.scoring import score_people
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.simulate.genotypes import simulate_genotypes
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store

GENOTYPES = GenotypeSource(path="calls.vcf.gz", regions=("ERAP1", "HLA-B27"))
WITH_GENOTYPES = DESIGN | {"features": DESIGN["features"] | {"genotypes": ["ERAP1", "HLA-B27"]}}
MODELS = {
    "folds": 3,
    "evaluation": {"paper_protocol": True},
    "xgboost": {"depths": [1], "completeness": [0.05], "elimination": False},
    "validate": {"later": {"since": "2014-01-01"}, "other": {"omop": "other"}},
    "score": {"recent": {"since": "2014-01-01"}},
}


def steps(root, omop, design, models, genotypes=None):
    design, models = EhrDesign.model_validate(design), EhrModels.model_validate(models)
    held = ehr_model_steps(root, "s", models, genotypes)
    return [
        omop_step(root, OmopSource(path=str(omop))),
        *([genotype_step(root, genotypes)] if genotypes else []),
        *ehr_feature_steps(root, "s", design, genotypes),
        *held,
        results_step("s", held),
        *ehr_scoring_steps(root, "s", models, genotypes),
    ]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    genes = simulate_genotypes(people=1200, seed=1, sites=30)
    simulate_ehr(root / "omop", people=1200, seed=1, genetic_log_hazard=genes.log_hazard, case_share=0.25)
    simulate_ehr(root / "other", people=600, seed=2, case_share=0.25)
    genes.write_vcf(root / "calls.vcf.gz", np.arange(1, 1201, 2))
    store = Store(root)
    run_steps(store, steps(root, "omop", WITH_GENOTYPES, MODELS, GENOTYPES))
    return store


def query(store, text):
    with store.connect() as db:
        return db.sql(text).pl()


def test_each_model_has_one_row_for_each_evaluation_and_metric(project):
    metrics = query(project, "FROM results.metrics")
    assert not metrics["model", "evaluation", "metric"].is_duplicated().any()
    for model, metric in (("xgboost", "auc"), ("coxph", "c_index")):
        found = dict(metrics.filter(model=model, metric=metric)["evaluation", "value"].rows())
        assert set(found) == {"nested_cv", "paper_protocol", "later", "other"}
        assert found["other"] > 0.65
    gain = query(project, "FROM results.comparisons WHERE reference = 'coxph_ehr'")
    assert gain["value"].item() > 0  # HLA-B27 is planted


def test_a_later_period_is_kept_out_of_training(project):
    spans = query(
        project,
        """SELECT evaluation, min(index_date) AS first, max(index_date) AS last
        FROM results.predictions JOIN cohorts.s USING (person_id, index_date)
        WHERE evaluation <> 'other' GROUP BY ALL""",
    )
    assert spans.filter(pl.col("evaluation") != "later")["last"].max() < date(2014, 1, 1)
    assert spans.filter(evaluation="later")["first"].item() >= date(2014, 1, 1)


@pytest.mark.parametrize("model", ["xgboost", "coxph"])
def test_scoring_the_training_people_from_raw_files_gives_the_stored_predictions(project, model):
    version = project.published()[f"models/s/{model}"]
    scores = score_people(project, version, omop=OmopSource(path="omop"), genotypes=GENOTYPES)
    own = query(project, "FROM results.predictions WHERE evaluation = 'training'").join(scores, "person_id")
    with_genotypes = f"{model}_both_unadjusted"  # `_both` also reads recorded race, so it is not stored
    for name, column, least in ((model, "score_right", 700), (with_genotypes, "score_with_genotypes", 350)):
        rows = own.filter(model=name)
        assert rows.height > least
        assert rows["score"].to_list() == rows[column].to_list()


def test_one_patients_gvcf_scores_as_in_the_joint_file(project):
    lines, blocks = [], 0
    for line in gzip.decompress((project.root / "calls.vcf.gz").read_bytes()).decode().splitlines():
        columns = line.split("\t")[:10]
        if columns[9:] == ["0|0"]:
            columns[4], columns[7], blocks = "<NON_REF>", f"END={columns[1]}", blocks + 1
        lines.append("\t".join(columns))
    (project.root / "one.g.vcf").write_text("\n".join(lines))
    told, version = [], project.published()["models/s/coxph"]
    alone = GENOTYPES.model_copy(update={"path": "one.g.vcf"})
    scores = score_people(Store(project.root, notify=told.append), version, genotypes=alone)
    joint = score_people(project, version)
    assert blocks > 15 and not any("lacks" in text for text in told)
    assert scores.drop_nulls("score_with_genotypes").equals(joint.filter(person_id=1))


def test_another_extract_is_never_joined_to_the_projects_genotypes(project):
    scores = score_people(project, project.published()["models/s/coxph"], omop=OmopSource(path="other"))
    assert scores["score_with_genotypes"].is_null().all() and scores["score"].is_not_null().all()


def test_the_scoring_step_agrees_with_the_validation_and_finds_no_drift(project):
    pairs = query(
        project,
        """SELECT a.score = b.score AS same FROM results.scores a JOIN results.predictions b
        USING (person_id, model, model_version) WHERE evaluation = 'later'""",
    )
    assert pairs.height > 100 and pairs["same"].all()
    assert query(project, "SELECT passed FROM quality.checks WHERE check_name = 'no_drift'").item()


def test_a_chosen_version_scores_after_the_model_is_replaced(project):
    first = project.published()["models/s/coxph"].id
    models = {"models": ["coxph"], "folds": 2, "score": {"kept": {"version": first[:8]}}}
    with project.scratch() as other:  # the module's project stays as the other tests expect it
        (other.folder("models/s/coxph") / first).parent.mkdir(parents=True)
        (other.folder("models/s/coxph") / first).symlink_to(project.published()["models/s/coxph"].directory)
        versions = run_steps(other, steps(project.root, "omop", DESIGN, models))
        assert versions["models/s/coxph"].id != first
        assert query(other, "SELECT DISTINCT model_version FROM results.scores").item() == first


def test_one_models_options_do_not_version_the_other(tmp_path):
    def settings(models):
        return {step.key: step.settings for step in steps(tmp_path, "omop", DESIGN, models)}

    before, after = settings({}), settings({"coxph": {"horizons": [30]}, "score": {"new": {}}})
    assert [key for key in before if before[key] != after[key]] == ["models/s/coxph"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"models": ["xgbost"]}, "Did you mean 'xgboost'"),
        ({"validate": {"nested_cv": {"since": "2020-01-01"}}}, "built-in evaluation"),
        ({"validate": {"later": {}}}, "give `since`"),
        ({"models": "XGBoost", "score": {"new": {"model": "coxph"}}}, "needs one of `models`"),
    ],
)
def test_wrong_settings_name_the_remedy(given, said):
    with pytest.raises(ValidationError, match=said):
        EhrModels.model_validate(given)


@pytest.mark.slow
def test_real_eunomia(shared_data, store):
    cohort = {
        "index": {"domain": "drug", "concepts": [1118084, 1124300]},
        "outcome": {"domain": "condition", "concepts": [192671]},
        "washout_days": 364,
        "risk_days": [1, 365],
    }
    design = {"cohort": cohort, "features": {"conditions": "all"}}
    omop = shared_data / "omop" / "gibleed_5.3_parquet"
    run_steps(store, steps(store.root, omop, design, {"xgboost": {"elimination": False}}))
    found = query(store, "FROM results.metrics WHERE evaluation = 'nested_cv'")
    assert found.filter(model="xgboost", metric="auc")["value"].item() >= 0.62
    assert found.filter(model="coxph", metric="c_index")["ci_low"].item() > 0.55
    assert query(store, "SELECT n, cases FROM results.ehr_models WHERE model = 'xgboost'").row(0) == (
        2578,
        479,
    )


def test_a_later_period_that_takes_everyone_is_named_as_the_cause(project, tmp_path):
    models = {"models": ["coxph"], "validate": {"later": {"since": "1950-01-01"}}}
    with pytest.raises(InputError, match="leaves nobody to train on"):
        run_steps(Store(tmp_path), steps(tmp_path, project.root / "other", DESIGN, models))


def test_an_index_date_outside_a_life_gets_a_notice(project, capsys, monkeypatch):
    (project.root / "project.yaml").write_text("sources: {omop: omop}")
    died = query(project, "SELECT person_id, death_date AS index_date FROM omop.death LIMIT 30")
    dead, unborn = (died.with_columns(pl.col("index_date").dt.offset_by(by)) for by in ("1d", "-100y"))
    monkeypatch.setattr(project, "notify", partial(print, file=sys.stderr))
    model = project.published()["models/s/xgboost"]
    for use in (partial(Project(project.root).features, "s"), partial(score_people, project, model)):
        for people, expected in ((died, []), (dead, ["death"]), (unborn, ["birth"])):
            assert len(use(people=people)) == len(people)
            assert re.findall(r"the person's (\w+)", capsys.readouterr().err) == expected


def test_the_run_names_a_feature_that_drifts_in_a_validation(tmp_path):
    for name in ("omop", "older"):
        simulate_ehr(tmp_path / name, people=250, seed=1, case_share=0.3, labs=3, lab_rows=6)
    person = pl.read_csv(tmp_path / "older" / "person.csv")
    person.with_columns(pl.col("year_of_birth") - 30).write_csv(tmp_path / "older" / "person.csv")
    models, said = {"models": ["coxph"], "folds": 2, "validate": {"older": {"omop": "older"}}}, []
    run_steps(Store(tmp_path), steps(tmp_path, "omop", DESIGN | {"features": {}}, models), said.append)
    [warning] = (line for line in said if "no_validation_drift" in line)
    assert "In validation `older`, 1 of" in warning and "such as age." in warning
