"""`lasso` in five folds, on the people of `cox_models`."""

from collections.abc import Iterator

import numpy as np

from benchmarks.truth.cohorts import POPULATION, Population, drawn_study
from benchmarks.truth.trials import Scenario, Trial, intervals
from immunolake.modeling.ehr import classifiers
from immunolake.modeling.estimators.risk.lasso import LassoRisk


def lasso(signal: float) -> Scenario:
    """The nested figures, beside the final model's in the population."""

    def scenario(random: np.random.Generator) -> Iterator[Trial]:
        nested = classifiers.cross_validate(LassoRisk(), drawn_study(random, signal, 5).people)
        everyone = Population.drawn(random, POPULATION, signal)
        truth = everyone.truth(nested.final.risk(everyone.X), nested.final.threshold_)
        yield from intervals("nested", classifiers.held_out(nested).metrics(), truth)

    return scenario


SCENARIOS: dict[str, Scenario] = {"Lasso, null": lasso(0), "Lasso, planted": lasso(1)}
