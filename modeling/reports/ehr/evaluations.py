"""Each EHR model's held-out predictions, with the rule for what may be said of them."""

from dataclasses import dataclass
from functools import cached_property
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
READS = {
    "ehr": "health records",
    "genotypes": "genotypes",
    "both": "health records and genotypes",
    "ancestry": "ancestry",
}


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
    person: np.ndarray | None = None
    """Whose each row is, where someone may have several."""

    @property
    def method(self) -> str:
        """Such as `Boosted trees`."""
        return self.about["description"].partition(" on ")[0]

    @property
    def reads(self) -> str:
        """What it predicts from."""
        return READS[self.about["inputs"]]

    @property
    def unit(self) -> str:
        """What its rows are."""
        return "people" if self.people_in(np.ones_like(self.case)) == len(self.case) else "entries"

    @property
    def model(self) -> str:
        """The model's name."""
        return self.about["model"]

    @property
    def cases(self) -> int:
        """The exact count, which is never shown."""
        return int(self.case.sum())

    @cached_property
    def too_few(self) -> bool:
        """With few cases or few controls, even an AUC tells about single people."""
        if not len(self.case):
            return is_small(self.about["cases"]) or is_small(self.about["n"] - self.about["cases"])
        return any(is_small(self.people_in(side)) for side in (self.case, ~self.case))

    def people_in(self, rows: np.ndarray) -> int:
        """The exact count of those who have one of some rows."""
        return int(rows.sum()) if self.person is None else len(np.unique(self.person[rows]))

    def hides_few(self, rows: np.ndarray) -> bool:
        """Whether rows that are many enough to count belong to too few people."""
        return is_small(self.people_in(rows)) and not is_small(rows.sum())

    def counts(self) -> list[str]:
        """Its labelled rows and its cases. An evaluation by c-index alone has no labels."""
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
        right = self.case == self.called
        if self.hides_few(among & right) or self.hides_few(among & ~right):
            return WITHHELD
        person = None if self.person is None else self.person[among]
        effect = design_effect(right[among], self.weight[among], person)
        hits, misses = (int((among & side).sum()) for side in (right, ~right))
        return safe_rate(value, hits, misses, interval=interval, effect=effect)

    def bins(self, most: int, least: int = STEP) -> Bins | None:
        """Its curves' points."""
        return (
            None
            if self.too_few
            else binned(self.case, self.risk, self.weight, most=most, least=least, person=self.person)
        )


def evaluations(published: Published) -> list[Evaluation]:
    """Every model in every evaluation that has metrics, the headline first."""
    keys = ["model", "evaluation", *published.entry]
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
            unrepresented = case.sum() < (labelled["label"] == "1").sum()
            person = rows["person_id"].to_numpy()
            found.append(Evaluation(about, name, own, case, called, risk, weight, unrepresented, person))
    return found
