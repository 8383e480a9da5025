"""`lasso`: L1 logistic regression, and its odds ratios."""

from functools import partial
from typing import TYPE_CHECKING, Any

from immunolake.modeling.ehr.methods.options import RiskOptions, Share
from immunolake.modeling.ehr.tables import ODDS_RATIOS
from immunolake.modeling.kinds import ModelKind, Trained

if TYPE_CHECKING:
    from immunolake.modeling.ehr.comparisons import Study
    from immunolake.modeling.result_rows import ResultRows

_METHODS = (
    "For the lasso, missing values were given the median or the commonest value, with an indicator. Numbers were "
    "divided by two standard deviations, and flags were not scaled. Within each fold, three inner folds chose the "
    "penalty of least held-out deviance, and gave the scores for Platt calibration and for the threshold of highest "
    "balanced accuracy."
)


class LassoOptions(RiskOptions):
    """Logistic regression with an L1 penalty, on every feature."""

    completeness: Share = 0.0
    """The share of people in whom a lab must be measured to be a covariate."""


def train(study: Study, options: LassoOptions, results: ResultRows) -> Trained:
    """Evaluate and fit every model, and add their rows to `results`."""
    from immunolake.modeling.ehr.classifiers import train_classifier
    from immunolake.modeling.estimators.risk.lasso import LassoRisk

    def explain(name: str, model: Any) -> None:
        results.add(ODDS_RATIOS, model.odds_ratios(), model=name)

    estimator = partial(LassoRisk, completeness=options.completeness, random_state=study.seed)
    state, facts = train_classifier(
        study, results, "lasso", "Lasso logistic regression", estimator, options.people, explain
    )
    return Trained(state, facts.model_copy(update={"methods": f"{facts.methods} {_METHODS}"}))


KIND = ModelKind(
    name="lasso",
    study="ehr",
    options=LassoOptions,
    train=train,
    classes={"lasso": "immunolake.modeling.estimators.risk.lasso:LassoRisk"},
    library="numba",
)
