"""An EHR study's models on another site's people: the figures that may leave it, drift and recalibration."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from immunolake.modeling.ehr import drift
from immunolake.modeling.ehr.comparisons import ModelInputs
from immunolake.modeling.ehr.evaluation import metrics_of
from immunolake.modeling.ehr.frozen import c_index, scored_by
from immunolake.modeling.ehr.model import EhrModel, Part
from immunolake.modeling.ehr.nested import Scored
from immunolake.modeling.ehr.people import People
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.validation.bootstrap import Row, difference
from immunolake.modeling.validation.folds import assign_folds, held_out
from immunolake.modeling.validation.metrics import binary_statistics, fit_calibration, fit_intercept
from immunolake.warehouse.disclosure import SMALL, is_small

FOLDS = 5
CALIBRATION = ("brier", "calibration_intercept", "calibration_slope")
_OF_RISKS = ("auc", "auprc", "c_index", *CALIBRATION)


@dataclass(frozen=True)
class Tested:
    """One fitted model on the people that it is for."""

    given: ModelInputs
    part: Part
    scored: Scored

    @property
    def known(self) -> np.ndarray:
        """The rows that have an outcome and a weight."""
        return self.scored.weight > 0

    @property
    def counts(self) -> tuple[int, int]:
        """The cases and the non-cases among them, as people. They are exact, and never shown."""
        people, label = self.scored.people, self.scored.label
        return people.count(self.known & (label == 1)), people.count(self.known & (label == 0))

    @cached_property
    def metrics(self) -> list[Row]:
        """As `validate:` gives them at home."""
        model, scored = self.part.estimator, self.scored
        everyone = np.ones(len(scored.people), bool)
        return metrics_of(scored) + (
            c_index(scored, model.horizon, everyone)[1] if isinstance(model, CoxRisk) else []
        )

    @property
    def shareable(self) -> list[Row]:
        """Those that give away no small count. Together, the rates give every count of right and wrong calls."""
        if any(map(is_small, self.counts)):
            return []
        case, called = self.scored.label == 1, self.scored.risk >= self.scored.threshold
        cells = (self.known & (case == truth) & (called == call) for truth in (0, 1) for call in (0, 1))
        exposed = any(is_small(self.scored.people.count(rows)) for rows in cells)
        return [row for row in self.metrics if row["metric"] in _OF_RISKS or not exposed]

    @cached_property
    def drift(self) -> list[Row]:
        """How the features that it reads differ from those of its training people."""
        people = self.scored.people
        if is_small(people.count()):
            return []
        return list(
            drift.compare(people.X, people.features, self.part.profile, people["weight"], people["person_id"])
        )

    def recalibration(self) -> Recalibration | None:
        """Each fold's risks are corrected by a fit to the other folds. It needs enough people of both kinds."""
        if min(self.counts) <= SMALL:
            return None
        scored, rows = self.scored, self.known
        case, weight, groups = scored.label[rows] == 1, scored.weight[rows], scored.people["group"][rows]
        margin, risk = logit(scored.risk[rows].clip(1e-6, 1 - 1e-6)), scored.risk.copy()
        for out in held_out(assign_folds(case, FOLDS, 0, groups=groups)):
            intercept, slope = _line(case[~out], margin[~out], weight[~out])
            risk[np.flatnonzero(rows)[out]] = expit(intercept + slope * margin[out])
        frozen, corrected = (
            [binary_statistics(case, weight, ["brier"], each[rows])] for each in (scored.risk, risk)
        )
        gain = difference("brier", frozen, corrected, len(case), weight=weight, subjects=groups)
        after = scored._replace(risk=risk).metrics(names=CALIBRATION)
        return Recalibration(after, gain, *_line(case, margin, weight))


@dataclass(frozen=True)
class Recalibration:
    """What a new intercept and slope for the log odds would do."""

    metrics: list[Row]
    gain: list[Row]
    """By how much the Brier score falls."""
    intercept: float
    slope: float
    """Fitted to everybody, for use."""


def tested(models: Mapping[str, EhrModel], people: People) -> Iterator[Tested]:
    """Each fitted model that has people here. Where nobody is sequenced, those that need no genotypes take all."""
    for model in models.values():
        for inputs, part in model.parts.items():
            headline = part is model.headline
            takes_all = inputs == "ehr" and (headline or not people["sequenced"].any())
            role, who = "headline" if headline else "comparison", "all" if takes_all else "sequenced"
            given = ModelInputs(part.name, role, inputs, who)
            if len(own := given.of(people)):
                yield Tested(given, part, scored_by(part.estimator, own))


def _line(case: np.ndarray, margin: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    intercept, slope = fit_calibration(case, margin, weight)
    return (intercept, slope) if np.isfinite(slope) else (fit_intercept(case, margin, weight), 1.0)
