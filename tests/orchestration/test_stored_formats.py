"""Projects that earlier releases stored. Each archive is synthetic, and is never made again."""

import json
import tarfile
from pathlib import Path

import pytest

import immunolake
from tests.orchestration.command_line import command


@pytest.fixture
def root(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize(
    ("study", "model", "evaluation", "key"),
    [
        ("pain", "xgboost", "training", "person_id"),
        ("pain", "coxph", "training", "person_id"),
        *(
            ("genes", model, "second", "sample_id")
            for model in ("lasso_forest", "boruta_svm", "max_logistic")
        ),
    ],
)
def test_format_1_models_give_their_stored_scores(root, study, model, evaluation, key):
    project = immunolake.Project(root)
    stored = project.sql(f"FROM results.predictions WHERE (model, evaluation) = ('{model}', '{evaluation}')")
    again = project.score(study, "second" if study == "genes" else None, model=model)
    both = stored.join(again, key)
    assert len(both) == len(stored) > 0
    assert both["score_right"].to_list() == pytest.approx(both["score"].to_list(), rel=1e-6)


def test_format_1_opens_whole(root):
    project = immunolake.Project(root)
    manifests = [json.loads(path.read_text()) for path in root.glob(".immunolake/versions/*/*/manifest.json")]
    for name in {name for manifest in manifests for name in manifest["tables"]}:
        rows = sum(manifest["tables"].get(name, {}).get("rows", 0) for manifest in manifests)
        assert project.sql(f"SELECT count(*) FROM {name}").item() == rows, name
    stored = project.sql("FROM cohorts.pain JOIN features.pain USING (person_id) ORDER BY person_id")
    assert project.features("pain").equals(stored)
    assert "models/pain/coxph" in command(root, "status").stdout


def test_a_newer_project_or_model_is_refused(root):
    (model,) = root.glob(".immunolake/versions/models.pain.coxph/*/model.json")
    for path, status, arguments in (
        (model, 1, ("score", "pain", "--model", "coxph")),
        (root / ".immunolake/state.json", 2, ("status",)),
    ):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
        assert "Upgrade Immunolake" in command(root, *arguments, status=status).stderr
