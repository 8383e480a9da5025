import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.filters import FeatureFilter
from immunolake.modeling.estimators.risk.lasso import LassoRisk
from immunolake.modeling.estimators.risk.logistic import LogisticRisk
from immunolake.modeling.validation.survival import follow_up


class CoxOfAnyTarget(CoxRisk):
    """The checks give a plain `y`, so follow-up is made up for its rows."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._followed(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._followed(y))

    def _followed(self, y):
        rows = np.arange(len(np.asarray(y)))
        return follow_up(rows % 4 < 3, 1 + rows * 7 % 11)


def departures(estimator):
    if isinstance(estimator, FeatureFilter):
        return {}
    found = {
        f"check_sample_weight_equivalence_on_{kind}_data": "A weighted row is one person in one inner fold"
        for kind in ("dense", "sparse")
    }
    if is_classifier(estimator):
        found["check_classifiers_train"] = (
            "The class is called at a tuned threshold, and not at a risk of 0.5"
        )
    return found


@parametrize_with_checks(
    [FeatureFilter(), LogisticRisk(), LassoRisk(), BoostedRisk(depths=(1,)), CoxOfAnyTarget()],
    expected_failed_checks=departures,
)
def test_the_scikit_learn_contract(estimator, check):
    check(estimator)
