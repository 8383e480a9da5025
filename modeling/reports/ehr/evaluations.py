"""Each EHR model's held-out predictions, with the rule for what may be said of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr.tables import MODELS, WEIGHTS
from immunolake.modeling.reports import wording
from immunolake.modeling.reports.ehr.binned import Bins, binned, design_effect, safe_rate
from immunolake.modeling.reports.published import Published
from immunolake.modeling.tables import METRICS, PREDICTIONS
from immunolake.warehouse.disclosure import STEP, WITHHELD, is_small, safe_count

ROLES = ("headline", "baseline", "comparison")


@dataclass(frozen=True)
class Evaluation:
    """One model on one set of labelled people."""

    about: dict[str, Any]
    """The model's row of results.ehr_models."""
    name: str
    metrics: pl.DataFrame
    case: np.ndarray
    called: np.ndarray
    risk: np.ndarray
    weight: np.ndarray
    unrepresented: bool
    """Whether some cases have no weight, since nobody like them is followed for long enough."""

    @property
    def model(self) -> str:
        """The model's name."""
        return self.about["model"]

    @property
    def cases(self) -> int:
        """The exact count, which is never shown."""
        return int(self.case.sum())

    @property
    def too_few(self) -> bool:
        """With few cases or few controls, even an AUC tells about single people."""
        people, cases = (
            (len(self.case), self.cases) if len(self.case) else (self.about["n"], self.about["cases"])
        )
        return is_small(cases) or is_small(people - cases)

    def counts(self) -> list[str]:
        """Its labelled people and its cases. An evaluation by c-index alone has no labels."""
        return [safe_count(n) if len(self.case) else wording.NOTHING for n in (len(self.case), self.cases)]

    def estimate(self, metric: str, decimals: int = 2, *, interval: str = "") -> str:
        """A metric that is no ratio of counts, with its interval."""
        return (
            WITHHELD if self.too_few else wording.estimate(self.metrics, metric, decimals, interval=interval)
        )

    def rate(self, metric: str, *, interval: bool = True) -> str:
        """sensitivity, specificity or ppv, from rounded counts."""
        value = wording.figure(self.metrics, metric)
        if self.too_few or np.isnan(value):
            return WITHHELD if self.too_few else wording.NOTHING
        among = {"sensitivity": self.case, "specificity": ~self.case, "ppv": self.called}[metric]
        right = int((among & (self.case == self.called)).sum())
        effect = design_effect((self.case == self.called)[among], self.weight[among])
        return safe_rate(value, right, int(among.sum()) - right, interval=interval, effect=effect)

    def bins(self, most: int, least: int = STEP) -> Bins | None:
        """Its curves' points."""
        return binned(self.case, self.risk, self.weight, most=most, least=least)


def evaluations(published: Published) -> list[Evaluation]:
    """Every model in every evaluation that has metrics, the headline first."""
    keys = ["model", "evaluation", "person_id", "index_date"]
    predictions = (
        published.rows(PREDICTIONS)
        .drop_nulls(["label", "score"])
        .join(published.rows(WEIGHTS), on=keys, how="left")
        .sort(keys)
    )
    found = []
    for about in sorted(published.rows(MODELS).to_dicts(), key=lambda row: ROLES.index(row["role"])):
        metrics = published.rows(METRICS, model=about["model"])
        for name in wording.in_reading_order(metrics["evaluation"]):
            labelled = predictions.filter(model=about["model"], evaluation=name)
            rows = labelled.filter(pl.col("weight").ne_missing(0))
            case, called = (
                (rows[column] == "1").fill_null(False).to_numpy() for column in ("label", "predicted")
            )
            risk, weight = rows["score"].to_numpy(), rows["weight"].fill_null(1).to_numpy()
            own = metrics.filter(evaluation=name)
            found.append(
                Evaluation(
                    about,
                    name,
                    own,
                    case,
                    called,
                    risk,
                    weight,
                    case.sum() < (labelled["label"] == "1").sum(),
                )
            )
    return found
