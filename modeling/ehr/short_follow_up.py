"""Whether a classifier has learned who is followed only briefly, in place of who falls ill.

Of such people only the cases have a label. So a feature that marks them, such as a survey that began
recently, predicts the label without predicting the outcome, and no weight that ignores features undoes that.
"""

from typing import Any

import numpy as np

from modeling.ehr.evaluation import Nested
from modeling.ehr.people import People
from modeling.metrics import bootstrap, ranking

_HARMLESS = 0.02  # of AUC
_REPLICATES = 200


def learned_follow_up(nested: Nested[Any], everyone: People) -> bool:
    """Whether the held-out AUC falls further than it should when the censored count as controls too."""
    case, known = everyone["label"] == 1, ~np.isnan(everyone["label"].astype(float))
    if known.all():
        return False
    risk = np.zeros(len(everyone))
    for out, model in nested.folds:
        rows = everyone["fold"] == nested.people["fold"][out][0]
        risk[rows] = model.risk(everyone.X[rows])
    weight, area = everyone["weight"], ranking(case, risk, auprc=False)
    # Some of the censored would have become cases, and a sound model rightly ranks those high.
    hidden = np.average(~known[~case], weights=weight[~case]) * np.average(
        case, weights=everyone["label_weight"]
    )

    def excess(resamples: np.ndarray) -> dict[str, np.ndarray]:
        labelled = area(resamples * known)["auc"]
        return {"fall": labelled - area(resamples)["auc"] - hidden * (labelled - 0.5)}

    rows = bootstrap(excess, len(risk), weight=weight, replicates=_REPLICATES)
    return any(row["ci_low"] > _HARMLESS for row in rows)
