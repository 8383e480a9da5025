"""The ways of scoring samples that a model has not seen, and the papers' way of scoring those that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from immunolake.genomics.expression.data import ExpressionData, Samples
from immunolake.modeling.signatures.model import SignatureModel, shared_probabilities
from immunolake.modeling.signatures.settings import Evaluation
from immunolake.modeling.signatures.training import Fit, Trainer, class_numbers
from immunolake.modeling.validation.folds import held_out_masks, held_out_share, subject_codes
from immunolake.modeling.validation.parallel import run_all
from immunolake.warehouse.errors import InputError

NESTED, HOLDOUT = "nested_cv", "holdout"
LEAST_SUBJECTS = 4
"""Of each class, for cross-validation: nested validation splits them twice."""
_COPIES = 4
"""A fit holds about this many copies of its matrix at once."""


@dataclass(frozen=True)
class Scored:
    """Samples and their probabilities of each class, with what each fold's model chose."""

    samples: Samples
    probabilities: np.ndarray
    fold: np.ndarray | None = None
    signatures: list[list[str]] = field(default_factory=list)
    fallbacks: list[list[str]] = field(default_factory=list)
    refits: list[np.ndarray] = field(default_factory=list)
    """The probabilities that each fold's model gives all of the samples, for the intervals."""
    calls: bool = True
    """Whether the most probable class is called."""
    by_size: dict[int | None, Scored] = field(default_factory=dict)
    """The same cross-validation with other values of `max_genes`."""

    def take(self, rows: np.ndarray) -> Scored:
        """Some samples' probabilities."""
        refits = [each[rows] for each in self.refits]
        return Scored(self.samples.take(rows), self.probabilities[rows], refits=refits, calls=self.calls)


def subjects_by_class(samples: Samples, classes: Sequence[str]) -> dict[str, int]:
    """How many subjects each class has."""
    return {name: len(np.unique(samples.group[samples.label == name])) for name in classes}


def cohorts(study: ExpressionData, evaluation: Evaluation) -> tuple[Samples, dict[str, Samples]]:
    """The samples to train on, and those of each validation, with any hold-out among them."""
    train, share = study.train, evaluation.holdout
    if not share:
        return train, dict(study.validations)
    labels = class_numbers(train, study.classes)
    aside = held_out_share(
        labels, train.group, np.random.default_rng([evaluation.seed, 1]), share, train.batch
    )
    if not aside.any():
        raise InputError(f"A holdout of {share:g} holds no subject. Raise it, or remove it.")
    return train.take(~aside), study.validations | {HOLDOUT: train.take(aside)}


def outer_folds(samples: Samples, classes: Sequence[str], folds: int, seed: int) -> list[np.ndarray]:
    """The samples that each outer fold holds out. They are the same for every model of a study."""
    labels, rng = class_numbers(samples, classes), np.random.default_rng(seed)
    return held_out_masks(labels, samples.group, rng, folds=folds, batches=samples.batch)


def series_folds(samples: Samples, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Each series whose absence, with that of its subjects, leaves enough of every class to train on."""
    masks = {str(name): samples.series == name for name in np.unique(samples.series)}
    ids = without_values(samples)
    return {
        name: mask
        for name, mask in masks.items()
        if min(subjects_by_class(_others(ids, mask), classes).values()) >= LEAST_SUBJECTS
    }


def cross_validate(
    trainer: Trainer, samples: Samples, folds: list[np.ndarray], sizes: Sequence[int | None] = ()
) -> Scored:
    """Refit every step without each fold's subjects, and score the fold with the frozen result."""
    every = list(dict.fromkeys([trainer.method.options.max_genes, *sizes]))

    def score(held_out: np.ndarray) -> list[tuple[np.ndarray, list[str], list[str]]]:
        fits = trainer.fit_sizes(_others(samples, held_out), every)
        found = shared_probabilities([fit.model for fit in fits], samples)
        return [
            (own, fit.model.signature, fit.trace.fallbacks()) for own, fit in zip(found, fits, strict=True)
        ]

    by_fold = run_all(score, folds, bytes_each=_COPIES * samples.values.nbytes)
    fold = np.sum([number * held_out for number, held_out in enumerate(folds, 1)], axis=0)
    kept, by_size = np.flatnonzero(fold), {}
    for size, results in zip(every, zip(*by_fold, strict=True), strict=True):
        everyone, chosen, fallbacks = map(list, zip(*results, strict=True))
        own, refits = np.array(everyone)[fold[kept] - 1, kept], [each[kept] for each in everyone]
        by_size[size] = Scored(without_values(samples).take(kept), own, fold[kept], chosen, fallbacks, refits)
    return replace(by_size[every[0]], by_size=by_size if sizes else {})


def validate(model: SignatureModel, samples: Samples) -> Scored:
    """Score with the frozen model the samples that measure enough of it."""
    kept = model.scorable(samples.values)
    probabilities = model.probabilities(samples.values, samples.batch, samples.series)
    return Scored(without_values(samples).take(kept), probabilities[kept])


def judged(model: SignatureModel, samples: Samples) -> tuple[Scored, str | None]:
    """`validate`, with calls only where the model's threshold holds, and what the user should know of that."""
    calls, note = model.judge(samples.values, samples.batch, samples.series)
    return replace(validate(model, samples), calls=calls), note


def panel_alone(model: SignatureModel, samples: Samples) -> Samples:
    """The samples as a file of only the signature and its reference genes would give them."""
    measured = np.isin(model.genes, [*model.signature, *model.reference_genes])
    return replace(samples, values=np.where(measured, samples.values, np.nan))


def local_samples(
    samples: Samples, classes: Sequence[str], wanted: int | Sequence[str], rng: np.random.Generator
) -> tuple[Samples, Samples]:
    """Those listed, or one each of so many random subjects of each class; and the other subjects' samples."""
    if isinstance(wanted, int):
        rows: list[int] = []
        for name in classes:
            own = rng.permutation(np.flatnonzero(samples.label == name))
            firsts = own[np.sort(np.unique(samples.group[own], return_index=True)[1])]
            if len(firsts) <= wanted:
                raise InputError(
                    f"`recalibrate` takes {wanted} subjects of each class, and {name} has {len(firsts)}. Lower it."
                )
            rows += sorted(firsts, key=lambda row: samples.group[row] not in samples.group[rows])[:wanted]
        local = np.isin(np.arange(len(samples)), rows)
    else:
        if absent := set(wanted) - set(samples.sample_id):
            raise InputError(f"{len(absent)} of the samples under `recalibrate` are not in this validation.")
        local = np.isin(samples.sample_id, wanted)
    if not len(rest := _others(samples, local)):
        raise InputError("`recalibrate` leaves no subject to test on. List fewer samples.")
    return samples.take(local), rest


def paper_protocol(paper: Trainer, samples: Samples, folds: list[np.ndarray]) -> tuple[Fit, Scored]:
    """Correct and select on all samples, and only then estimate the last step as the paper does."""
    fit = paper.fit(samples, leaking=True)
    probabilities = paper.method.paper_probabilities(fit.model.classifier, fit.data, folds)
    return fit, Scored(without_values(samples), probabilities)


def shuffled(samples: Samples, rng: np.random.Generator) -> Samples:
    """With labels exchanged among the subjects of a batch, or among the samples of a subject who has several.

    That keeps whatever the batches say of the class, and each subject's likeness to themselves.
    """
    subjects, label = subject_codes(samples.group, len(samples)), samples.label.copy()
    first = np.unique(subjects, return_index=True)[1]
    mixed = np.bincount(subjects, samples.label != samples.label[first][subjects]) > 0
    drawn = samples.label[first]
    for batch in np.unique(samples.batch):
        alike = ~mixed & (samples.batch[first] == batch)
        drawn[alike] = rng.permutation(drawn[alike])
    label[:] = drawn[subjects]
    for subject in np.flatnonzero(mixed):
        label[subjects == subject] = rng.permutation(samples.label[subjects == subject])
    return replace(samples, label=label)


def without_values(samples: Samples) -> Samples:
    """What is known of the samples, without the matrix."""
    return replace(samples, values=np.empty((len(samples), 0)))


def _others(samples: Samples, held_out: np.ndarray) -> Samples:
    return samples.take(~np.isin(samples.group, samples.group[held_out]))
