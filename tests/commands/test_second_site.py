"""A model file, validated with no project, against the study's own `validate:`."""

import json
import shutil
import zipfile

import numpy as np
import polars as pl
import pytest
import yaml
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import immunolake
from immunolake.cli.main import cli
from immunolake.model_files import export_models
from immunolake.modeling.estimators.risk.terms import Term
from immunolake.modeling.travel import archive
from immunolake.orchestration.project_files import read_project
from immunolake.orchestration.steps import project_plan
from immunolake.scoring import score
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.simulate.genotypes import simulate_genotypes
from immunolake.simulate.series import simulate_series
from immunolake.sites import passing_store, score_file
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.modeling.signatures.studies import MODELS, QUICK

pytestmark = pytest.mark.slow
RARE = "Seen by Dr Rarely"
RISK_MODELS = ["xgboost", "coxph", "lasso"]


def trained(root, sources, study):
    (root / "studies").mkdir(exist_ok=True)
    (root / "project.yaml").write_text(yaml.safe_dump({"synthetic": True, "sources": sources}))
    (root / "studies" / "s.yaml").write_text(
        json.dumps(study, default=lambda each: each.model_dump(exclude_unset=True))
    )
    store = Store(root)
    steps = project_plan(read_project(root), store).steps.values()
    run_steps(store, [step for step in steps if not step.key.startswith("reports")])
    return store, export_models(store, "s", None)


def write_site(folder, seed, people):
    genes = simulate_genotypes(people=people, seed=seed, sites=12)
    simulate_ehr(
        folder / "omop", people=people, seed=seed, genetic_log_hazard=genes.log_hazard, case_share=0.3, labs=4
    )
    genes.write_vcf(folder / "calls.vcf.gz", np.flatnonzero(np.arange(people) % 3) + 1)
    genes.write_ancestry(folder / "ancestry.tsv", np.flatnonzero(np.arange(people) % 3) + 1)
    clinic = np.where(np.arange(people) % 90 == 7, RARE, np.where(np.arange(people) % 2, "north", "south"))
    pl.DataFrame({"person_id": np.arange(people) + 1, "clinic": clinic}).write_csv(folder / "clinics.csv")
    return {
        "omop": str(folder / "omop"),
        "genotypes": str(folder / "calls.vcf.gz"),
        "covariates": str(folder / "clinics.csv"),
    }


@pytest.fixture(scope="module")
def ehr(tmp_path_factory):
    root = tmp_path_factory.mktemp("home")
    own, other = write_site(root, 1, 1000), write_site(tmp_path_factory.mktemp("away"), 2, 900)
    more = {"genotypes": ["ERAP1", "HLA-B27"], "covariates": own["covariates"]}
    more["sql"] = {"visits": "SELECT entry, count(*) AS value FROM visit_occurrence GROUP BY entry"}
    study = DESIGN | {"kind": "ehr", "features": DESIGN["features"] | more, "models": RISK_MODELS, "folds": 2}
    study |= {"xgboost": {"depths": [2], "completeness": [0.05], "elimination": False}, "associations": False}
    genotypes = {"path": own["genotypes"], "regions": ["ERAP1", "HLA-B27"], "ancestry": "ancestry.tsv"}
    return *trained(
        root, {"omop": "omop", "genotypes": genotypes}, study | {"validate": {"away": other}}
    ), other


@pytest.fixture(scope="module")
def expression(tmp_path_factory):
    root = tmp_path_factory.mktemp("home")
    planted = {f"PLANTED{at}": 0.9 for at in range(14)}
    shared = {"classes": {"healthy": 20, "SLE": 24}, "effects": {"SLE": [planted]}, "genes": 300, "visits": 2}
    old = simulate_series(root, "old", **shared)
    new = simulate_series(root, "new", **shared, scale="counts", form="table", platform_shift=0.5)
    entry = {"label": "disease state", "map": {"healthy": "control"}}
    study = {
        "kind": "expression",
        "classes": ["control", "SLE"],
        "train": {"old": entry},
        "validate": {"away": entry | {"series": "new"}},
    }
    study |= {
        "models": MODELS,
        "evaluation": {"folds": 2, "sizes": []},
        "scores": {"three": list(planted)[:3]},
    } | QUICK
    series = {
        "old": old.source.model_dump(exclude_unset=True),
        "new": new.source.model_dump(exclude_unset=True),
    }
    return *trained(root, {"series": series}, study), new.source


@pytest.fixture
def empty(tmp_path, monkeypatch):
    for name in ("site", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "site")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    return tmp_path / "site"


def command(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def assert_as_at_home(store, folder):
    with store.connect() as db:
        home = db.sql(
            "SELECT model, metric, value, ci_low, ci_high FROM results.metrics WHERE evaluation = 'away'"
        ).pl()
    away = pl.read_csv(folder / "metrics.csv").sort("model", "metric")
    expected = home.join(away, ["model", "metric"], "semi").sort("model", "metric")
    assert_frame_equal(away, expected, abs_tol=1e-9, rel_tol=0)
    return home, away


def assert_safe(folder, *secrets):
    assert [path.name for path in folder.parent.iterdir()] == [folder.name]
    assert not list((folder.parent.parent / "temporary").glob("immunolake-*"))
    for path in folder.rglob("*.*"):
        assert not [secret for secret in secrets if str(secret).encode() in path.read_bytes()], path.name


def contents(path):
    with zipfile.ZipFile(path) as packed:
        return b"".join(packed.read(name).replace(b"\0", b"") for name in packed.namelist())


def test_an_extract_with_genotypes_gives_the_figures_of_home(ehr, empty):
    store, file, other = ehr
    options = ["--genotypes", other["genotypes"], "--covariates", other["covariates"]]
    command("validate", file, other["omop"], "-o", "out", *options)
    _, away = assert_as_at_home(store, empty / "out")
    for name in RISK_MODELS:
        for model in (name, f"{name}_both"):
            assert {"auc", "brier", "calibration_slope"} <= set(away.filter(model=model)["metric"])
    assert set(away.filter(metric="c_index")["model"]) == {"coxph", "coxph_both"}
    assert_safe(empty / "out", empty.parents[1], RARE, "clinics.csv")


def test_the_file_holds_no_path_rare_text_or_day_of_an_event(ehr):
    store, file, _ = ehr
    assert str(store.root).encode() not in contents(file)
    assert RARE.lower().encode() not in contents(file).lower()
    assert b"north" in contents(file)
    cox = immunolake.load_model(file, "coxph")
    assert cox.spec.genotypes["ancestry"]["marks"] == [0]
    for part in cox.parts.values():
        assert part.estimator.outcome_.days.tolist() == [1825]
        people = part.profile["people"]
        flags = [term.centre * people for term in part.estimator.outcome_.terms if term.kind != "number"]
        assert np.allclose((np.array([people, *flags]) + 1) % 25, 1)


@pytest.mark.parametrize("name", RISK_MODELS)
def test_the_files_models_score_as_the_stored_ones(ehr, name):
    store, file, _ = ehr
    project = immunolake.Project(store.root)
    features = project.features("s")
    home, away = (
        model.score(features) for model in (project.model("s", name), immunolake.load_model(file, name))
    )
    same = ["person_id", "score", "predicted", "score_with_genotypes"]
    assert_frame_equal(away[same], home[same], abs_tol=1e-9, rel_tol=0)
    assert (away["feature_1"] == home["feature_1"]).mean() > 0.9


def test_a_model_that_reads_covariates_never_opens_the_file_that_it_names(ehr, empty):
    _, file, other = ehr
    shutil.copy(other["covariates"], "clinics.csv")
    with pytest.raises(ConfigError, match=r"reads clinic\. Give a table of those as --covariates"):
        immunolake.validate(file, other["omop"], "out")


def test_sql_in_the_file_reads_no_file(ehr, empty):
    _, file, other = ehr
    state = archive.read(file)
    state["spec"]["settings"]["sql"]["visits"] = (
        f"SELECT 1 AS entry, count(*) AS value FROM '{other['covariates']}'"
    )
    archive.write(empty / "edited.model", state)
    with pytest.raises(ConfigError, match="may read no file"):
        command("score", "edited.model", other["omop"], "--covariates", other["covariates"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: state["spec"]["genotypes"]["sites"][0].update(pos="1 OR true"),
        lambda state: state["spec"]["cohort"]["sets"]["index"].update(ids=["1) OR (true"]),
        lambda state: state["spec"]["cohort"]["sets"]["index"].update(entries="omop.person"),
        lambda state: state["models"]["lasso"]["ehr"]["estimator"].update(terms=[Term(10**6, "flag")]),
        lambda state: state["models"]["xgboost"]["ehr"]["estimator"].update(booster=b"{}"),
        lambda state: state["models"]["coxph"]["ehr"].update(
            profile={"class": "os:getcwd", "attributes": {}}
        ),
    ],
)
def test_contents_of_the_wrong_type_or_range_are_refused(ehr, tmp_path, edit):
    state = archive.read(ehr[1])
    edit(state)
    archive.write(tmp_path / "edited.model", state)
    with pytest.raises(InputError, match="is damaged"):
        immunolake.load_model(tmp_path / "edited.model")


def test_a_series_gives_the_figures_of_home(expression, empty):
    store, file, source = expression
    command("validate", file, source.path, "--samples", source.samples, "-o", "out")
    home, away = assert_as_at_home(store, empty / "out")
    assert len(away) == len(home)
    assert set(away["model"]) == {*MODELS, "three"}
    assert away.filter(metric="auc")["value"].min() < 1
    ids = pl.read_csv(source.samples, separator="\t")
    assert_safe(empty / "out", empty.parents[1], *ids[:, 0], *ids["subject"])


def test_the_file_holds_no_training_sample_or_batch(expression):
    store, file, _ = expression
    with store.connect() as db:
        samples = db.sql("FROM geo.study_samples WHERE role = 'train'").pl()
    assert not [
        text for text in {*samples["sample_id"], *samples["subject"]} if text.encode() in contents(file)
    ]
    assert immunolake.load_model(file, "boruta_svm").classifier.vectors_.shape[0] == 1
    assert immunolake.load_model(file, "lasso_forest").classifier.trees_.counts.max() == 1
    assert immunolake.load_model(file, "max_logistic").preparation.combat is None


@pytest.mark.parametrize("name", MODELS)
def test_the_file_scores_a_series_as_the_project_does(expression, empty, name):
    store, file, source = expression
    with passing_store(print) as passing:
        away = score_file(passing, file, source.path, model=name)
    assert_frame_equal(away, score(store, "s", source.path, model=name), abs_tol=1e-12, rel_tol=0)
    assert not list(empty.iterdir())


def test_a_sites_own_words_for_the_classes_are_asked_for_and_then_mapped(expression, empty, tmp_path):
    store, _, source = expression
    file = export_models(store, "s", tmp_path, ["max_logistic"])
    table = pl.read_csv(source.samples, separator="\t")
    table.with_columns(pl.col("disease state").replace("SLE", "Lupus")).write_csv(tmp_path / "samples.csv")
    arguments = ["validate", file, source.path, "--samples", tmp_path / "samples.csv", "-o", "out"]
    with pytest.raises(ConfigError, match=r"map to no class \(control, SLE\): 'Lupus'.*--map"):
        command(*arguments)
    assert not list(empty.iterdir())
    command(*arguments, "--label", "Disease State", "--map", "lupus=sle")
    assert_as_at_home(store, empty / "out")
