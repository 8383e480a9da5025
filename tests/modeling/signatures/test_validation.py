from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from immunolake.genomics.expression.data import Samples
from immunolake.modeling.signatures import tables
from immunolake.modeling.signatures.evaluation import StudyRun
from immunolake.modeling.signatures.measures import Measured
from immunolake.modeling.signatures.settings import Evaluation
from immunolake.modeling.signatures.validation import Scored, cross_validate, outer_folds, shuffled
from immunolake.modeling.tables import BREAKDOWNS, PREDICTIONS
from immunolake.modeling.validation.folds import held_out_masks, held_out_share
from immunolake.warehouse.errors import InputError
from tests.modeling.signatures.studies import (
    MODELS,
    noise,
    planted,
    quick_method,
    samples_of,
    shifted_classes,
    study_of,
    trainer_of,
)


def run(study, name="lasso_forest", **evaluation):
    settings = Evaluation(**{"folds": 3, "sizes": ()} | evaluation)
    return StudyRun(study, quick_method(name), settings).run()


def rows(done, table, evaluation):
    return [row for row in done.results.rows[table] if row["evaluation"] == evaluation]


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_subjects_whole_and_classes_even(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(np.arange(43).repeat(rng.integers(1, 4, 43)))
    labels = (subjects < 7).astype(int)
    masks = held_out_masks(labels, subjects, rng, folds=5, batches=subjects % 3)
    assert (np.sum(masks, axis=0) == 1).all()
    for mask in masks:
        assert not set(subjects[mask]) & set(subjects[~mask])
        assert len(set(subjects[mask & (labels == 1)])) in (1, 2)
    aside = held_out_share(labels, subjects, rng, 0.3)
    assert not set(subjects[aside]) & set(subjects[~aside])
    assert len(set(subjects[aside])) in (12, 13) and len(set(subjects[aside & (labels == 1)])) in (2, 3)


@pytest.mark.parametrize("procedure", ["portable", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_held_out_labels_and_neighbours_change_no_prediction(name, procedure):
    samples = noise(1, genes=120)
    trainer = trainer_of(study_of(samples), name, procedure)
    fold = outer_folds(samples, trainer.study.classes, 4, trainer.method.seed)[0]
    label, values = samples.label.copy(), samples.values.copy()
    label[fold] = np.where(label[fold] == "case", "control", "case")
    values[np.flatnonzero(fold)[4:]] *= 1.5
    before, after = (
        cross_validate(trainer, each, [fold])
        for each in (samples, replace(samples, label=label, values=values))
    )
    assert before.probabilities[:4].tolist() == after.probabilities[:4].tolist()


def test_noise_is_chance_when_nested_and_far_above_it_by_the_papers_protocol():
    runs = [run(study_of(noise(seed)), paper_protocol=True) for seed in range(6)]
    nested, paper = (
        np.mean([each.metrics(name)["auc"]["value"] for each in runs])
        for name in ("nested_cv", "paper_protocol")
    )
    assert nested == pytest.approx(0.5, abs=0.1)
    assert paper > nested + 0.15
    assert runs[0].metrics("nested_cv")["batch_auc"]["value"] == pytest.approx(0.75)
    assert sum(any("no better than chance" in notice for notice in each.notices) for each in runs) >= 5
    assert any("too few features passed" in notice for notice in runs[0].notices)


@pytest.mark.parametrize("name", MODELS)
def test_results_are_the_same_on_any_number_of_threads(name, monkeypatch):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("IMMUNOLAKE_THREADS", threads)
        results.append(
            run(study_of(noise(2, subjects=24, genes=110)), name, paper_protocol=True).results.rows
        )
    assert results[0] == results[1]


def test_a_real_difference_survives_the_correction_of_unbalanced_batches():
    samples = planted(0, subjects=80, change=3)
    batch = np.where(np.arange(80) < 64, samples.label == "case", samples.label != "case")
    values = samples.values + np.outer(batch, np.random.default_rng(0).normal(0, 1, 200))
    done = run(study_of(replace(samples, values=values, batch=batch.astype(str))))
    assert done.metrics("nested_cv")["balanced_accuracy"]["value"] > 0.97


def test_the_holdout_is_never_trained_on():
    samples = planted(0)
    first = run(study_of(samples), holdout=0.3)
    aside = np.isin(samples.sample_id, [row["sample_id"] for row in rows(first, PREDICTIONS, "holdout")])
    assert aside.sum() == 18 and len(rows(first, PREDICTIONS, "nested_cv")) == 42
    second = run(
        study_of(replace(samples, values=np.where(aside[:, None], samples.values[::-1], samples.values))),
        holdout=0.3,
    )
    assert rows(second, PREDICTIONS, "nested_cv") == rows(first, PREDICTIONS, "nested_cv")
    assert second.model.importances.tolist() == first.model.importances.tolist()


def test_one_class_gets_only_the_metrics_that_it_defines():
    new = planted(1, series="new")
    done = run(study_of(planted(0), cases=new.take(new.label == "case")))
    assert done.metrics("cases")["sensitivity"]["value"] == 1
    assert not {"auc", "specificity", "balanced_accuracy"} & set(done.metrics("cases"))


def test_a_validation_that_lacks_the_signature_is_listed_with_the_cause_and_changes_nothing():
    new = planted(1, series="new")
    new.values[:, :9] = np.nan
    done = run(study_of(planted(0), narrow=new), refit=("narrow",))
    assert "genes: shared" in done.unscored["narrow"]
    assert done.metrics("narrow")["auc"]["value"] is None
    (outcome,) = rows(done, tables.EVALUATIONS, "narrow")
    assert (outcome["samples"], outcome["scored"], outcome["note"]) == (60, 0, done.unscored["narrow"])
    assert done.metrics("nested_cv") == run(study_of(planted(0))).metrics("nested_cv")


def test_series_are_left_out_unless_the_rest_lacks_a_class():
    samples = planted(0)
    series = np.where((samples.label == "case") & (np.arange(60) > 40), "cases", "both")
    done = run(study_of(replace(samples, series=series, batch=series)))
    assert {row["series"] for row in rows(done, PREDICTIONS, "leave_series_out")} == {"cases"}
    assert any("omits both" in notice for notice in done.notices)


def test_stability_counts_the_folds_that_chose_each_gene():
    stability = run(study_of(planted(0))).results.rows[tables.STABILITY]
    assert {row["feature"] for row in stability if row["share"] == 1} >= {f"G{at}" for at in range(12)}
    assert all(row["folds"] == 3 for row in stability)


def test_the_permutation_test():
    done = run(study_of(planted(0)), permutations=4)
    assert done.metrics("nested_cv")["permutation_p"]["value"] == 1 / 5
    assert max(row["auc"] for row in done.results.rows[tables.PERMUTATIONS]) < 0.8


def test_shuffling_keeps_subjects_whole_and_each_batchs_share():
    samples = noise(0)
    mixed = shuffled(samples, np.random.default_rng(0))
    assert (mixed.label != samples.label).any()
    assert (mixed.label[::2] == mixed.label[1::2]).all()
    assert sorted(zip(mixed.batch, mixed.label, strict=True)) == sorted(
        zip(samples.batch, samples.label, strict=True)
    )


def test_a_refit_shows_a_sign_that_reverses_in_another_cohort():
    new = planted(1, changed=1, change=-5, series="new")
    done = run(study_of(planted(0, changed=1, change=5), new=new), "max_logistic", refit=("new",))
    slopes = {
        row["cohort"]: row for row in done.results.rows[tables.FACTOR_COEFFICIENTS] if row["term"] == "G0"
    }
    assert slopes["a"]["coefficient"] > 0 > slopes["new_refit"]["coefficient"]
    assert slopes["a"]["same_sign"] is False
    assert done.metrics("new")["auc"]["value"] < 0.1 < 0.9 < done.metrics("new_refit")["auc"]["value"]


@pytest.mark.parametrize("name", MODELS[:2])
def test_three_classes(name):
    x, y = shifted_classes(0, 75, 40, [2.5] * 6, classes=3)
    classes = ("well", "viral", "bacterial")
    done = run(study_of(samples_of(x, np.array(classes)[y]), classes), name, paper_protocol=True)
    shares = [row["probability"] for row in rows(done, tables.CLASS_PROBABILITIES, "nested_cv")]
    metrics = done.metrics("nested_cv")
    assert metrics["auc"]["value"] == pytest.approx(
        roc_auc_score(y, np.reshape(shares, (-1, 3)), multi_class="ovr")
    )
    right = sum(
        row["samples"]
        for row in rows(done, tables.CONFUSION, "nested_cv")
        if row["label"] == row["predicted"]
    )
    assert metrics["accuracy"]["value"] == pytest.approx(right / 75) and right > 65
    assert {row["level"] for row in rows(done, BREAKDOWNS, "nested_cv")} == set(classes)


@pytest.mark.parametrize("name", MODELS)
def test_four_subjects_a_class_are_enough_and_three_are_refused(name):
    done = run(study_of(planted(0, subjects=8, change=4)), name, folds=5, paper_protocol=True)
    assert len(rows(done, PREDICTIONS, "nested_cv")) == 8
    with pytest.raises(InputError, match="has 4 control, 3 case"):
        run(study_of(planted(0, subjects=7)), name)


def test_batch_metrics_by_hand():
    # Within a, 1 of 2 pairs is in order, and within b 3 of 3.
    label = ["control", "control", "case", "control", "case", "case", "case"]
    score = np.array([0.1, 0.3, 0.2, 0.6, 0.7, 0.8, 0.9])
    scored = Scored(
        samples_of(np.empty((7, 0)), label, batch=list("aaabbbb")), np.column_stack([1 - score, score])
    )
    found = {row["metric"]: row["value"] for row in Measured(scored, ("control", "case")).batch_metrics()}
    # Without both, a case of b and a control of a are in order (6 pairs), the reverse are not, and 5 pairs tie.
    assert found == pytest.approx({"within_batch_auc": 4 / 5, "pooled_auc": 10 / 12, "batch_auc": 8.5 / 12})


def measured(label, score, batch):
    scored = Scored(
        samples_of(np.empty((len(label), 0)), label, batch=batch), np.column_stack([1 - score, score])
    )
    own = Measured(scored, ("control", "case"))
    return {row["metric"]: row["value"] for row in own.metrics() + own.batch_metrics()}


def test_a_score_that_only_knows_the_batch_earns_nothing():
    batch = np.repeat([0, 1], 20)
    label = np.where(np.arange(40) % 20 < np.where(batch, 17, 3), "case", "control")
    found = measured(label, 0.1 + 0.8 * batch, batch)
    assert [found["pooled_auc"], found["batch_auc"]] == pytest.approx([0.85, 0.85])
    for name in ("auc", "auprc", "sensitivity", "specificity", "ppv", "accuracy", "balanced_accuracy"):
        assert found[name] == pytest.approx(0.5), name
    assert found["kappa"] == pytest.approx(0)


def test_classes_that_share_no_batch_are_not_compared():
    case = np.arange(20) % 2
    found = measured(np.array(["control", "case"])[case], 0.1 + 0.8 * case, case)
    assert found.keys() == {"sensitivity", "specificity", "pooled_auc", "batch_auc"}


def test_small_batches_of_random_labels_tell_nothing():
    labels = (rng.permutation(["control", "case"] * 48) for rng in np.random.default_rng(0).spawn(8))
    found = [measured(label, np.full(96, 0.4), np.arange(96) // 4)["batch_auc"] for label in labels]
    assert np.mean(found) < 0.56


def test_the_interval_of_many_small_batches_is_as_wide_as_their_aucs_vary():
    batch, label = np.arange(96) // 4, np.array(["control", "case"] * 48)
    samples, scores = (
        samples_of(np.empty((96, 0)), label, batch=batch),
        np.random.default_rng(0).random((10, 96)),
    )
    rows = [
        Measured(Scored(samples, np.column_stack([1 - each, each])), ("control", "case")).metrics(
            names=["auc"]
        )[0]
        for each in scores
    ]
    error = np.sqrt(5 / 48 / 24)  # Mann and Whitney's variance for two against two, over 24 batches
    assert np.mean([row["ci_high"] - row["ci_low"] for row in rows]) == pytest.approx(
        2 * 2.07 * error, rel=0.1
    )


def test_the_papers_model_has_figures_of_its_own():
    study = study_of(planted(0, change=0.8), new=planted(1, change=0.8, series="new"))
    done = run(study, holdout=0.3, paper_protocol=True)
    own = StudyRun(study, quick_method("lasso_forest", "paper"), Evaluation(folds=3, holdout=0.3)).run()
    for name in ("nested_cv", "holdout", "new"):
        assert done.metrics(f"paper_{name}")["auc"]["value"] == own.metrics(name)["auc"]["value"]
    assert done.metrics("paper_nested_cv")["brier"]["value"] != done.metrics("nested_cv")["brier"]["value"]


def test_a_flawless_result_has_the_interval_of_the_subjects_behind_it():
    """Three classes of four subjects, and only one pair of different classes shares a batch."""
    label, ids = np.repeat(["a", "b", "c"], 4), np.arange(12)
    batch = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 3, 3]).astype(str)
    samples = Samples(np.empty((12, 0)), (), ids.astype(str), np.full(12, "s"), label, label, ids, batch)
    measured = Measured(Scored(samples, np.eye(3)[ids // 4]), ["a", "b", "c"])
    low = {row["metric"]: row["ci_low"] for row in measured.metrics() + measured.batch_metrics()}
    assert low["pooled_auc"] == pytest.approx(0.025 ** (1 / 4))
    assert low["auc"] == pytest.approx(0.025)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_calling_everyone_a_control_is_not_known_exactly(classes):
    count = len(classes)
    samples = samples_of(np.empty((6 * count, 0)), list(classes) * 6)
    rows = Measured(Scored(samples, np.eye(count)[[0] * 6 * count]), list(classes)).metrics()
    (row,) = (row for row in rows if row["metric"] == "balanced_accuracy")
    least = 0.025 ** (1 / 6)  # Clopper and Pearson's lower end for six of six
    expected = (least / count, (1 + (count - 1) * (1 - least)) / count)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected)
