"""`nested_cv` of `lasso_forest`, with few trees, on 80 samples of 90 genes in five folds. Eight genes differ between
the classes, or none does. The truth is the final model's figure on 1,000 new samples."""

from collections.abc import Iterator

import numpy as np

from benchmarks.truth.trials import Scenario, Trial, intervals
from immunolake.genomics.expression.data import Samples
from immunolake.modeling.registry import KINDS
from immunolake.modeling.signatures.measures import Measured
from immunolake.modeling.signatures.training import Trainer
from immunolake.modeling.signatures.validation import cross_validate, outer_folds, validate
from immunolake.modeling.validation.metrics import binary_metrics
from tests.modeling.signatures.studies import method_for, samples_of, study_of

GENES, CHANGED = 90, 8
METHOD = method_for("lasso_forest", KINDS["lasso_forest"].options(trees=15, folds=3), 0)


def _samples(random: np.random.Generator, n: int, change: float) -> Samples:
    case = random.integers(2, size=n)
    values = np.random.default_rng(0).normal(8, 1, GENES) + random.normal(0, 0.5, (n, GENES))
    values[:, :CHANGED] += change * case[:, None]
    return samples_of(values, np.array(["control", "case"])[case])


def nested(change: float) -> Scenario:
    """With that difference in log2 expression."""

    def scenario(random: np.random.Generator) -> Iterator[Trial]:
        study = study_of(_samples(random, 80, change))
        trainer = Trainer(METHOD, study, None)
        scored = cross_validate(
            trainer, study.train, outer_folds(study.train, trainer.study.classes, 5, trainer.method.seed)
        )
        new = validate(trainer.fit(study.train).model, _samples(random, 1000, change))
        found = Measured(new, study.classes)
        rows = binary_metrics(found.truth, found.score, found.called, replicates=0)
        truth = {row["metric"]: row["value"] for row in rows}
        return intervals("nested", Measured(scored, study.classes).metrics(), truth)

    return scenario


SCENARIOS = {"Genes, null": nested(0), "Genes, planted": nested(0.4)}
