"""`xgboost` of one depth in three folds, on the people of `cox_models`, with its difference from `logistic` and the
end of its elimination curve."""

from collections.abc import Iterator

import numpy as np

from benchmarks.truth.cohorts import EFFECTS, POPULATION, Population, drawn_study, rows_of
from benchmarks.truth.trials import Scenario, Trial, intervals
from immunolake.modeling.ehr import classifiers, evaluation, explanations, tables
from immunolake.modeling.ehr.comparisons import ModelInputs
from immunolake.modeling.ehr.elimination import eliminate, sizes
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.logistic import LogisticRisk
from immunolake.modeling.result_rows import ResultRows
from immunolake.modeling.tables import METRICS
from immunolake.modeling.validation.metrics import auc, ranking
from immunolake.warehouse.features.matrix import FeatureMatrix


def trees(signal: float) -> Scenario:
    """`xgboost`, its difference from `logistic`, and the last point of an elimination curve."""

    def scenario(random: np.random.Generator) -> Iterator[Trial]:
        study, results = drawn_study(random, signal, 3), ResultRows()
        people, everyone = study.people, Population.drawn(random, POPULATION, signal)
        boosted = classifiers.cross_validate(BoostedRisk(depths=(1,)), people)
        ridge = classifiers.cross_validate(LogisticRisk(), people)
        given = ModelInputs("xgboost", "headline", "ehr", "all")
        ranked = {
            "xgboost": classifiers.evaluate(results, study, given, boosted, ""),
            "logistic": [ranking(people.label == 1, risk) for risk in classifiers.held_out(ridge).risks],
        }
        truth = everyone.truth(boosted.final.risk(everyone.X), boosted.final.threshold_)
        yield from intervals("nested", rows_of(results, METRICS), truth)

        evaluation.record_difference(results, "auc", boosted, ranked)
        gain = truth["auc"] - auc(*everyone.both_ways(ridge.final.risk(everyone.X)))
        yield from intervals("less logistic:", rows_of(results, tables.COMPARISONS), {"auc": gain})

        explanations.record_elimination(results, "xgboost", boosted)
        known = boosted.weight > 0
        training = people.X[known], people.label[known] == 1, boosted.weight[known]
        scored = FeatureMatrix.of(everyone.X)
        last = eliminate(boosted.final, *training, scored, sizes(len(EFFECTS)))["gain"][-1]
        found = rows_of(results, tables.ELIMINATION, method="gain", features=1)
        yield from intervals("one feature left:", found, {"auc": auc(*everyone.both_ways(last.margin))})

    return scenario


SCENARIOS: dict[str, Scenario] = {"Trees, null": trees(0), "Trees, planted": trees(1)}
