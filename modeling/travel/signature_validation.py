"""A signature on another site's samples: its figures, where the samples lie, and what a local threshold gains."""

from dataclasses import dataclass, replace

import numpy as np

from immunolake.genomics.expression.data import Samples
from immunolake.modeling.result_rows import Row
from immunolake.modeling.signatures.measures import Measured
from immunolake.modeling.signatures.model import SignatureModel
from immunolake.modeling.signatures.recording import scored_rows
from immunolake.modeling.signatures.tables import EVALUATIONS
from immunolake.modeling.signatures.validation import Scored, judged, outer_folds, subjects_by_class
from immunolake.modeling.tables import METRICS
from immunolake.modeling.validation.metrics import binary_metrics

FOLDS = 5
LEAST_SUBJECTS = 5
"""Of a class, for its mean to be shown, and for recalibration in folds."""
_CALIBRATION = ("calibration_intercept", "calibration_slope")
OF_CALLS = ("balanced_accuracy", "sensitivity", "specificity")


@dataclass(frozen=True)
class Tested:
    """One signature on the samples that measure enough of it."""

    name: str
    model: SignatureModel
    samples: Samples
    scored: Scored
    metrics: list[Row]
    """As `validate:` gives them at home."""
    notes: list[str]

    @classmethod
    def of(cls, name: str, model: SignatureModel, samples: Samples) -> Tested:
        """It is an error if no sample can be scored."""
        lacking = model.check(samples.values, "The series")
        scored, note = judged(model, samples)
        found = scored_rows(scored, model.classes, len(samples), note).rows
        notes = [*lacking, *filter(None, [found[EVALUATIONS][0]["note"]])]
        return cls(name, model, samples.take(model.scorable(samples.values)), scored, found[METRICS], notes)

    def calibration(self) -> list[Row]:
        """Of the score, as the probability of being in any class but the first."""
        score, case = (
            self.scored.probabilities[:, 1:].sum(axis=1),
            self.samples.label != self.model.classes[0],
        )
        return binary_metrics(case, score, subjects=self.samples.group, names=_CALIBRATION)

    def class_means(self) -> dict[str, np.ndarray]:
        """Each signature feature's mean as the model reads it, in each class that has enough subjects."""
        samples = self.samples
        x, subjects = (
            self.model.prepared(samples.values, samples.batch),
            subjects_by_class(samples, self.model.classes),
        )
        return {
            name: x[samples.label == name].mean(axis=0)
            for name in subjects
            if subjects[name] >= LEAST_SUBJECTS
        }

    def recalibration(self) -> tuple[list[Row], list[Row]] | None:
        """The metrics of calls by a threshold from the other folds' subjects, and their gain on the frozen one."""
        samples, classes = self.samples, self.model.classes
        if (
            min(subjects_by_class(samples, classes).values()) < LEAST_SUBJECTS
            or not np.ptp(self.scored.probabilities, axis=0).all()
        ):
            return None
        probabilities = np.empty_like(self.scored.probabilities)
        for out in outer_folds(samples, classes, FOLDS, 0):
            local, unseen = self.model.recalibrated_on(samples.take(~out)), samples.take(out)
            probabilities[out] = local.probabilities(unseen.values, unseen.batch, unseen.series)
        after = Measured(replace(self.scored, probabilities=probabilities, calls=True), classes)
        gain = after.less(Measured(self.scored, classes))
        return after.metrics(names=OF_CALLS), [row for row in gain if row["metric"] in OF_CALLS]
