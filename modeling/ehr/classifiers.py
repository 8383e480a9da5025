"""Nested cross-validation, validations and result rows for any `RiskClassifier` of a study's label."""

from collections.abc import Callable, Sequence
from typing import Any

from immunolake.modeling.ehr import evaluation
from immunolake.modeling.ehr.comparisons import ModelInputs, Study, plan_models
from immunolake.modeling.ehr.evaluation import NESTED, TRAINING
from immunolake.modeling.ehr.frozen import scored_by
from immunolake.modeling.ehr.model import freeze
from immunolake.modeling.ehr.nested import Nested, Scored, fit_folds, fit_models
from immunolake.modeling.ehr.people import People
from immunolake.modeling.kinds import ModelFacts, Trained
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.validation.bootstrap import Statistics
from immunolake.modeling.validation.metrics import ranking

type Estimator = Callable[..., Any]
"""Makes an unfitted classifier from the list of features that it will read."""


def train_classifier(
    study: Study,
    results: ResultRows,
    name: str,
    method: str,
    estimator: Estimator,
    people: str = "auto",
    explain: Callable[[str, Any], object] = lambda *_: None,
) -> Trained:
    """All the training of a classifier. `method` names it in words, and `explain` gets each name and final model."""
    fitted = fit_planned(study, plan_models(study, name, people, ("ehr", "both"), "label"), estimator)
    for given, nested in fitted.items():
        evaluate(results, study, given, nested, method)
        evaluation.record_contributions(results, given.name, nested)
        explain(given.name, nested.final)
    methods = (
        f"{method} was evaluated by {len(nested.folds)}-fold nested cross-validation (seed {study.seed})."
    )
    return trained(study, fitted, methods)


def fit_planned(
    study: Study, planned: Sequence[ModelInputs], estimator: Estimator
) -> dict[ModelInputs, Nested[Any]]:
    """Cross-validate each model on the study's label."""
    return fit_models(study, planned, lambda people: cross_validate(estimator(people.features), people))


def trained(study: Study, fitted: dict[ModelInputs, Nested[Any]], methods: str) -> Trained:
    """The models to store, and the `methods` with a sentence on death and the weights."""
    facts = ModelFacts(methods=f"{methods} {evaluation.WEIGHTING}", horizon_days=study.window.end)
    return Trained(freeze(fitted), facts)


def cross_validate[Model](estimator: Model, people: People) -> Nested[Model]:
    """Fit a classifier in each outer fold, on that fold's own weights, and on all the labelled people."""
    y = people.label == 1
    return fit_folds(estimator, people, y, people["label_weight"], people["fold_weights"])


def held_out(nested: Nested[Any]) -> Scored:
    """Each person's risk from the model that never saw them."""
    return nested.scored(nested.people.label, nested.weight)


def evaluate(
    results: ResultRows, study: Study, given: ModelInputs, nested: Nested[Any], method: str
) -> list[Statistics]:
    """Add the rows of nested_cv and of each validation. Returns the rankings, for comparisons."""
    name, unseen, day = given.name, held_out(nested), study.window.follow_up
    evaluation.record_whole(results, study, given, NESTED, unseen, day)
    evaluation.record_predictions(results, name, TRAINING, scored_by(nested.final, nested.people))
    for validation, others in evaluation.validation_sets(study, given):
        evaluation.record_whole(results, study, given, validation, scored_by(nested.final, others), day)
    evaluation.record_drift(results, study, given, nested)
    evaluation.record_model(results, given, nested, method, study.window.end)
    return [ranking(unseen.label == 1, risk, auprc=False) for risk in unseen.risks]
