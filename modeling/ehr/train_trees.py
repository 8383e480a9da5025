"""The `xgboost` entry of a study: the trees, their baseline, and the comparison of EHR with genotypes."""

from typing import Any

import xgboost

from modeling.ehr import evaluation, explanations
from modeling.ehr.evaluation import NESTED, TRAINING, Nested, Scored
from modeling.ehr.logistic import LogisticRisk
from modeling.ehr.model import Trained, freeze
from modeling.ehr.paper import record_paper_trees
from modeling.ehr.people import People
from modeling.ehr.results import Results
from modeling.ehr.settings import XgboostOptions
from modeling.ehr.short_follow_up import learned_follow_up
from modeling.ehr.trees import BoostedRisk
from modeling.ehr.variants import Study, Variant, plan_variants
from modeling.metrics import Statistics, ranking

_PAIRS = (("xgboost", "logistic"), ("xgboost_both", "xgboost_ehr"), ("xgboost_both", "xgboost_genotypes"))


def train_trees(study: Study, options: XgboostOptions, results: Results) -> Trained:
    """Evaluate and fit every model, and add their rows to `results`."""
    variants = plan_variants(study, "xgboost", options.people, ("ehr", "genotypes", "both"), "label")
    baseline = variants[0]._replace(name="logistic", role="baseline")
    fitted: dict[str, Nested[Any]] = {}
    ranked: dict[str, Statistics] = {}
    for variant in [*variants, baseline]:
        study.progress(f"cross-validating {variant.name}")
        everyone = variant.of(study.people)
        repeats = variant.role == "comparison" and variant.inputs == variants[0].inputs == "both"
        nested = (
            fitted["xgboost"]
            if repeats
            else _cross_validate(variant, everyone.labelled(), options, study.seed)
        )
        fitted[variant.name] = nested
        scored = _evaluate(results, study, variant, nested, everyone)
        ranked[variant.name] = ranking(scored.label == 1, scored.risk)
        if variant is not baseline:
            explanations.record_shap(results, variant.name, nested)
        if variant.role == "headline":
            explanations.record_thresholds(results, variant.name, nested, options.thresholds)
        if variant.role == "headline" or variant.inputs == "genotypes":
            record_paper_trees(results, variant.name, study, everyone, nested.final, options)
            if options.elimination:
                study.progress(f"eliminating the features of {variant.name}")
                explanations.record_elimination(results, variant.name, nested)
    for pair in _PAIRS:
        if pair[0] in fitted:
            weight = fitted[pair[0]].people["label_weight"]
            evaluation.record_difference(results, "auc", weight, {name: ranked[name] for name in pair})
    state = freeze({variant: fitted[variant.name] for variant in variants})
    misled = learned_follow_up(fitted["xgboost"], variants[0].of(study.people))
    return Trained(state, study.window.end, _methods(study, options, fitted), misled)


def _cross_validate(variant: Variant, people: People, options: XgboostOptions, seed: int) -> Nested[Any]:
    estimator: Any = BoostedRisk(
        people.features, depths=options.depths, completeness=options.completeness, random_state=seed
    )
    if variant.role == "baseline":
        estimator = LogisticRisk(people.features, completeness=min(options.completeness), random_state=seed)
    return evaluation.cross_validate(estimator, people, people["label"] == 1, people["label_weight"])


def _evaluate(
    results: Results, study: Study, variant: Variant, nested: Nested[Any], everyone: People
) -> Scored:
    people, final, name = nested.people, nested.final, variant.name

    def scored(some: People, risk: Any, threshold: Any) -> Scored:
        return Scored(some, some["label"].astype(float), some["label_weight"], risk, threshold)

    def record(kind: str, found: Scored, cohort: People) -> None:
        evaluation.record(results, name, kind, found)
        label, day = cohort["label"].astype(float), study.window.follow_up
        evaluation.record_subgroups(results, found, cohort, label, day, model=name, evaluation=kind)

    held_out = scored(
        people,
        nested.held_out(lambda model, X: model.risk(X)),
        nested.held_out(lambda model, _: model.threshold_),
    )
    record(NESTED, held_out, everyone)
    evaluation.record_predictions(
        results, name, TRAINING, scored(everyone, final.risk(everyone.X), final.threshold_)
    )
    for validation, others in evaluation.validation_sets(study, variant):
        record(validation, scored(others, final.risk(others.X), final.threshold_), others)
        if variant.role == "headline":
            evaluation.warn_of_one_class(study, validation, others["label"])
    method = "Ridge logistic regression" if variant.role == "baseline" else "Boosted trees"
    evaluation.record_model(
        results,
        variant,
        nested,
        int(people["label"].sum()),
        description=variant.describe(method),
        horizon_days=study.window.end,
    )
    return held_out


def _methods(study: Study, options: XgboostOptions, fitted: dict[str, Nested[Any]]) -> str:
    headline = fitted["xgboost"]
    chosen = headline.final.chosen()
    text = (
        f"Boosted trees (XGBoost {xgboost.__version__}) were fitted with balanced class weights and with "
        f"missing values left missing, and evaluated by {len(headline.folds)}-fold nested cross-validation "
        f"(seed {study.seed}). Within each fold, three inner folds chose the depth, the number of trees and "
        "the completeness required of labs, and gave the scores for Platt calibration and for the "
        f"threshold of highest balanced accuracy. The final model has {chosen['rounds']} trees of depth "
        f"{chosen['depth']}, and labs measured in at least {chosen['completeness']:.0%} of people. A ridge "
        "logistic regression was evaluated on the same folds. Calibration and metrics were weighted for "
        "control sampling and for censoring, and intervals come from bootstrapping people."
    )
    if "xgboost_both" in fitted:
        text += (
            " EHR features, genotypes and both were compared in the same sequenced people and folds, "
            "weighted for the rate of sequencing in each class, with the site filters fitted in each fold."
        )
    if options.elimination:
        text += (
            " Features were recursively eliminated by SHAP-AUC, SHAP-Recall and gain within each training "
            "fold, and each subset was measured on the held-out fold."
        )
    return text
