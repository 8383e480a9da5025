"""A frozen signature model. Cross-validation, validation and scoring all go through it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy.special import softmax

from immunolake.genomics.expression.data import Samples, StoredScale
from immunolake.genomics.series.settings import Level
from immunolake.modeling.estimators.base import Classifier
from immunolake.modeling.estimators.forest.portable import WithinSampleScale
from immunolake.modeling.estimators.max_logistic.classifier import MaxLogistic
from immunolake.modeling.signatures.cohorts import ClassAxis, Verdict, local_cut, log_odds
from immunolake.modeling.signatures.frames import FrameScale, frame_values
from immunolake.modeling.signatures.preparation import Preparation
from immunolake.modeling.signatures.references import References
from immunolake.modeling.stored import load_state
from immunolake.modeling.validation.parallel import blocks
from immunolake.warehouse.errors import InputError

if TYPE_CHECKING:
    import shap

KIND = "signature"
LEAST_BACKGROUND = 100
"""Ranks among fewer genes than this say too little, and the signature's own genes would set them."""
LEAST_LOCAL = 2
"""Samples of each class for a recalibration. Controls alone would not show how far the cases lie from them."""


def _warn(text: str) -> None:
    warnings.warn(f"The frame: {text}", stacklevel=4)


@dataclass
class SignatureModel:
    """Scores each sample alone, from its values of `genes`."""

    classes: Sequence[str]
    genes: Sequence[str]
    level: Level
    scale: StoredScale
    preparation: Preparation
    columns: np.ndarray
    """The signature's positions in `genes`, in the classifier's order."""
    importances: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    """Of the signature's prepared training values, from which missing ones are estimated."""
    classifier: Classifier
    references: References | None = None
    """What a sample is read against if it measures too few genes to rank."""
    axes: Sequence[ClassAxis] = ()
    """Where the training classes lie, by which a cohort is judged."""
    cuts: np.ndarray | None = None
    """Of a recalibrated model: the log odds against the reference class that are taken from each class's."""
    sums_rows: bool = False
    """Whether its training summed the sequenced rows that share a symbol, where others average them."""

    @property
    def signature(self) -> list[str]:
        """Its features, in the classifier's order."""
        return [self.genes[column] for column in self.columns]

    @property
    def reference_genes(self) -> list[str]:
        """Those that a file of the signature alone must hold too."""
        return [] if self.references is None else [self.genes[column] for column in self.references.columns]

    def probabilities(self, values: np.ndarray, batch: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Samples by classes, however many values are missing."""
        return self._classify(self.prepared(values, batch), series)

    def prepared(self, values: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Samples by the signature's features, as the classifier reads them."""
        return self._completed(_transformed(self.preparation, values, batch, self.columns), values)

    def _completed(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self.references and (narrow := self._narrow(values)).any():
            x[narrow] = values[narrow][:, self.columns] - self.references.shifts(values[narrow])[:, None]
        for sample in (x[row] for row in np.flatnonzero(np.isnan(x).any(axis=1))):
            self._fill(sample)
        return x

    def _classify(self, x: np.ndarray, series: np.ndarray) -> np.ndarray:
        by_series = (series,) if isinstance(self.classifier, MaxLogistic) else ()
        found = self.classifier.predict_proba(x, *by_series)
        return found if self.cuts is None else softmax(log_odds(found) - self.cuts, axis=1)

    def _fill(self, sample: np.ndarray) -> None:
        """Ridge regression on the sample's other signature features. The mean would pull it to the majority."""
        known = ~np.isnan(sample)
        among = self.covariance[np.ix_(known, known)]
        ridge = (self.covariance.diagonal().mean() or 1.0) * np.eye(len(among))
        pull = np.linalg.solve(among + ridge, (sample - self.centre)[known])
        sample[~known] = self.centre[~known] + self.covariance[np.ix_(~known, known)] @ pull

    def scorable(self, values: np.ndarray) -> np.ndarray:
        """Which samples measure more than half of the signature, by count and by importance."""
        known = ~np.isnan(values[:, self.columns])
        enough = (known.mean(axis=1) > 0.5) & (known @ self.importances >= self.importances.sum() / 2)
        if self.references is None:
            return enough & ~self._narrow(values)
        failed = np.fmin.reduce(values, axis=1) == np.fmax.reduce(values, axis=1)  # undetermined throughout
        return enough & ~(self._narrow(values) & (failed | np.isnan(self.references.shifts(values))))

    def _narrow(self, values: np.ndarray) -> np.ndarray:
        return (~np.isnan(values)).sum(axis=1) < self._background()

    def _background(self) -> int:
        if isinstance(self.preparation.scaler, WithinSampleScale):
            return max(
                min(LEAST_BACKGROUND, len(self.genes) // 2), min(3 * len(self.columns), len(self.genes) // 2)
            )
        return 0 if self.preparation.scaler is None else len(self.genes) // 2

    def check(self, values: np.ndarray, name: str) -> list[str]:
        """Notices about what the samples lack. It is an error if none of them can be scored."""
        scorable, absent = self.scorable(values), np.isnan(values[:, self.columns]).all(axis=0)
        lacking = [self.signature[at] for at in np.argsort(-self.importances, kind="stable") if absent[at]]
        listed = f"{len(lacking)} of the signature's {len(absent)} features ({_some(lacking)})"
        if not scorable.any():
            measured = int((~np.isnan(values)).sum(axis=1).max(initial=0))
            if measured < self._background() and absent.mean() < 0.5:
                named = ", ".join(self.reference_genes)
                references = named and f", or most of its reference genes {named}"
                raise InputError(
                    f"{name} measures only {measured} of the model's features, and the model reads each sample "
                    f"against others. Beside the signature, give it the whole profile{references}."
                )
            raise InputError(
                f"{name} lacks {listed if lacking else 'most values'}, and a sample needs more than half of the "
                "signature. If its rows are probes, give it a platform. If it measures fewer genes, list it under "
                "`validate` and train with `genes: shared`."
            )
        notices = [f"{name} lacks {listed}. They are estimated from the others."] if lacking else []
        if self.references and self._narrow(values).all():
            gaps = np.isnan(values[:, self.references.columns]).all(axis=0)
            if unmeasured := list(compress(self.reference_genes, gaps)):
                notices.append(f"{name} lacks the reference genes {_some(unmeasured)}.")
        if not scorable.all():
            notices.append(f"{name}: {(~scorable).sum()} samples lack too many values, and get no score.")
        return notices

    def check_scale(self, scale: StoredScale, name: str) -> None:
        """Refuse methylation for a model of expression, and the reverse."""
        if (scale == "beta") != (self.scale == "beta"):
            raise InputError(
                f"{name} holds values on the {scale} scale, and the model was trained on the {self.scale} scale. "
                "Score data of the same kind, or correct `scale:` in project.yaml."
            )

    def judge(self, values: np.ndarray, batch: np.ndarray, series: np.ndarray) -> Verdict:
        """Whether the threshold holds in a cohort, as far as that shows without labels."""
        kept = self.scorable(values)
        return self._judge(self.prepared(values, batch)[kept], series[kept])

    def _judge(self, x: np.ndarray, series: np.ndarray) -> Verdict:
        if self.cuts is not None or not self.axes or not len(x):
            return Verdict()
        called = self._classify(x, series).argmax(axis=1)
        return min(
            (axis.judge(x, called) for axis in self.axes), key=lambda each: (each.calls, not each.note)
        )

    def recalibrated_on(self, samples: Samples) -> SignatureModel:
        """The model with its threshold moved for the place where these labelled samples were measured."""
        return self._recalibrated(samples.values, samples.batch, samples.series, samples.label)

    def recalibrated(self, frame: Any, labels: Any, *, scale: FrameScale = None) -> SignatureModel:
        """The same from a frame, as `score` takes it, and the class of each row. Five of each class will do."""
        values, unseen = self._values(frame, scale), np.full(len(frame), "")
        return self._recalibrated(values, unseen, unseen, np.asarray(labels, str))

    def _recalibrated(
        self, values: np.ndarray, batch: np.ndarray, series: np.ndarray, labels: np.ndarray
    ) -> SignatureModel:
        if len(labels) != len(values) or not set(labels) <= set(self.classes):
            raise InputError(f"Recalibration needs one of {', '.join(self.classes)} for each sample.")
        members = [(labels == name) & self.scorable(values) for name in self.classes]
        if min(map(np.sum, members)) < LEAST_LOCAL:
            found = ", ".join(f"{own.sum()} {name}" for own, name in zip(members, self.classes, strict=True))
            raise InputError(
                f"Recalibration needs {LEAST_LOCAL} scored samples of each class, and has {found}."
            )
        odds = log_odds(replace(self, cuts=None).probabilities(values, batch, series)).T
        if not np.ptp(odds[1:], axis=1).all():
            raise InputError(
                "The model gives all samples for recalibration one score, so no threshold divides them."
            )
        cuts = [
            local_cut(own[members[0]], own[cases]) for own, cases in zip(odds[1:], members[1:], strict=True)
        ]
        return replace(self, cuts=np.array([0.0, *cuts]))

    def score_samples(self, samples: Samples, notify: Callable[[str], None] = _warn) -> pl.DataFrame:
        """`sample_id`, and the columns of `score`."""
        scores = self._scores(samples.values, samples.batch, samples.series, notify)
        return scores.insert_column(0, pl.Series("sample_id", samples.sample_id))

    def score(self, frame: Any, *, scale: FrameScale = None) -> pl.DataFrame:
        """Score a pandas or Polars frame of samples by features: log2 values, betas, or as `scale` says.

        Columns are matched by name, alias or id, and those of one gene are averaged. The result has `score`,
        the probability of not being in the reference class, `predicted`, and `missing_features`, the number
        of the signature's features that were estimated. More than two classes add a `p_<class>` for each.
        Where no mix of the training classes explains the frame, `predicted` is null, and a warning says why.
        """
        values, unseen = self._values(frame, scale), np.full(len(frame), "")
        return self._scores(values, unseen, unseen, _warn)

    def explain(self, frame: Any, *, scale: FrameScale = None) -> shap.Explanation:
        """Each signature feature's share of each sample's `score`, against the average training sample.

        The values are estimated from permutations. With the base value, they sum to the score exactly.
        """
        import shap

        def score(x: np.ndarray) -> np.ndarray:
            return self._classify(x, np.full(len(x), ""))[:, 1:].sum(axis=1)

        values, generator = self._values(frame, scale), np.random.get_state()  # noqa: NPY002
        explainer = shap.PermutationExplainer(score, self.centre[None], feature_names=self.signature, seed=0)
        x = self.prepared(values, np.full(len(values), ""))
        explanation = explainer(x, max_evals=max(500, 2 * len(self.columns) + 1), silent=True)
        np.random.set_state(generator)  # noqa: NPY002 (shap seeds the generator that the caller may be using)
        explanation.values[~self.scorable(values)] = np.nan
        return explanation

    def _values(self, frame: Any, scale: FrameScale) -> np.ndarray:
        # Only ranks are the same on any scale.
        ranked = np.inf if self.preparation.scaler is None else self._background()
        values = frame_values(
            frame,
            self.genes,
            self.level,
            scale,
            beta=self.scale == "beta",
            ranked=ranked,
            typical=self.centre.mean(),
        )
        self.check(values, "The frame")
        return values

    def _scores(
        self, values: np.ndarray, batch: np.ndarray, series: np.ndarray, notify: Callable[[str], None]
    ) -> pl.DataFrame:
        x, kept = self.prepared(values, batch), self.scorable(values)
        probabilities, verdict = self._classify(x, series), self._judge(x[kept], series[kept])
        columns = {
            "score": probabilities[:, 1:].sum(axis=1),
            "predicted": np.array(self.classes)[probabilities.argmax(axis=1)],
        }
        if len(self.classes) > 2:
            columns |= {f"p_{name}": probabilities[:, at] for at, name in enumerate(self.classes)}
        scorable, missing = pl.Series(kept), np.isnan(values[:, self.columns]).sum(axis=1)
        scores = pl.DataFrame(columns).select(pl.when(scorable).then(pl.all()).name.keep())
        if verdict.note:
            notify(verdict.note)
        if not verdict.calls:
            scores = scores.with_columns(predicted=pl.lit(None, pl.String))
        return scores.with_columns(missing_features=missing)

    def state(self) -> dict[str, Any]:
        """What is stored."""
        return vars(self) | {"genes": "\n".join(self.genes).encode()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> SignatureModel:
        """The inverse of `state`."""
        return cls(**state | {"genes": state["genes"].decode().split("\n")})


def shared_probabilities(models: Sequence[SignatureModel], samples: Samples) -> list[np.ndarray]:
    """The `probabilities` of models that have one preparation, which is the slow part."""
    columns = np.unique(np.concatenate([model.columns for model in models]))
    x = _transformed(models[0].preparation, samples.values, samples.batch, columns)
    return [
        model._classify(
            model._completed(x[:, columns.searchsorted(model.columns)], samples.values), samples.series
        )
        for model in models
    ]


def _transformed(
    preparation: Preparation, values: np.ndarray, batch: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    parts = blocks(len(values), max(1, 2**22 // values.shape[1]))
    return np.vstack([preparation.transform(values[at], batch[at])[:, columns] for at in parts])


def load(directory: Path) -> SignatureModel:
    """The model stored in a folder."""
    kind, state = load_state(directory)
    if kind != KIND:
        raise InputError(f"{directory} holds a model of kind '{kind}', not a gene signature.")
    return SignatureModel.from_state(state)


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
