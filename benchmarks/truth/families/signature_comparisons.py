"""Figures within batches, and paired differences, on 96 samples of 30 genes. A batch has its own offsets, and holds
about 20% or 80% cases. The score is the mean of two changed genes, and the model is `lasso_forest` with few trees.
The truth is the figure on new samples of one batch, or 0.5 where nothing differs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.truth.families.expression_models import METHOD
from benchmarks.truth.trials import Scenario, Trial, intervals
from immunolake.genomics.expression.data import Samples
from immunolake.modeling.signatures.comparison import paired
from immunolake.modeling.signatures.measures import HEADLINES, Measured
from immunolake.modeling.signatures.training import Trainer
from immunolake.modeling.signatures.validation import (
    Scored,
    cross_validate,
    outer_folds,
    validate,
    without_values,
)
from immunolake.modeling.validation.metrics import auc
from tests.modeling.signatures.studies import samples_of, study_of

GENES, CHANGED, SAMPLES, CHANGE = 30, 5, 96, 0.35
CLASSES = ("control", "case")


def _samples(
    random: np.random.Generator, n: int, shares: list[float], change: float, offset: float = 0
) -> Samples:
    batch = np.arange(n) % len(shares)
    case = (random.random(n) < np.array(shares)[batch]).astype(int)
    values = random.normal(8, 0.5, (n, GENES)) + random.normal(0, offset, (len(shares), GENES))[batch]
    values[:, :CHANGED] += change * case[:, None]
    return samples_of(values, np.array(CLASSES)[case], batch=batch)


def _score(samples: Samples, change: float = 0) -> Scored:
    margin = samples.values[:, :2].mean(axis=1) - 8 - change / 2
    return Scored(without_values(samples), np.outer(margin, [-1, 1]))


def _figures(scored: Scored) -> dict[str, float]:
    case, called = scored.samples.label == "case", scored.probabilities.argmax(axis=1)
    return {"auc": auc(case, scored.probabilities[:, 1]), "balanced_accuracy": auc(case, called)}


def frozen(shares: list[float], batch_auc: float) -> Scenario:
    """A score that knows only the batch, and one that knows the class too."""

    def scenario(random: np.random.Generator) -> Iterator[Trial]:
        noise = Measured(_score(_samples(random, SAMPLES, shares, 0, offset=0.5)), CLASSES)
        truth = dict.fromkeys(HEADLINES, 0.5) | {"batch_auc": batch_auc}
        yield from intervals("noise", noise.metrics(names=HEADLINES) + noise.batch_metrics(), truth)
        signal = Measured(_score(_samples(random, SAMPLES, shares, CHANGE), CHANGE), CLASSES)
        truth = _figures(_score(_samples(random, 5000, [0.5], CHANGE), CHANGE))
        yield from intervals("signal", signal.metrics(names=HEADLINES), truth)

    return scenario


def model_less_score(random: np.random.Generator) -> Iterator[Trial]:
    """In cross-validation, where the curve by size is measured too, and on a validation."""
    train, test = (_samples(random, SAMPLES, [0.2, 0.8], CHANGE) for _ in range(2))
    new = replace(_samples(random, 2000, [0.5], CHANGE), batch=np.full(2000, "new"))
    trainer = Trainer(METHOD.capped(3), study_of(train), None)
    nested, model = (
        cross_validate(trainer, train, outer_folds(train, trainer.study.classes, 5, trainer.method.seed)),
        trainer.fit(train).model,
    )
    own, other = _figures(validate(model, new)), _figures(_score(new, CHANGE))
    gain = {name: own[name] - other[name] for name in HEADLINES}
    yield from intervals("nested", Measured(nested, CLASSES).metrics(names=HEADLINES), own)
    yield from intervals("nested less score", paired(nested, _score(train, CHANGE), CLASSES), gain)
    test = replace(test, batch=np.char.add("new", test.batch))
    yield from intervals(
        "validation less score", paired(validate(model, test), _score(test, CHANGE), CLASSES), gain
    )


SCENARIOS = {
    "4 uneven batches": frozen([0.2, 0.8] * 2, 0.8),
    "24 even batches": frozen([0.5] * 24, 0.5),
    "Three genes": model_less_score,
}
