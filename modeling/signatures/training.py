"""From labelled samples to a model: every learned step, and nothing but the samples given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from immunolake.genomics.expression.data import ExpressionData, Samples
from immunolake.genomics.expression.study_genes import match_names
from immunolake.modeling.estimators.base import class_weights
from immunolake.modeling.estimators.forest.portable import WithinSampleScale
from immunolake.modeling.signatures.cohorts import ClassAxis
from immunolake.modeling.signatures.model import LEAST_BACKGROUND, SignatureModel
from immunolake.modeling.signatures.preparation import Correction, Preparation
from immunolake.modeling.signatures.recipes.method import Method, Training
from immunolake.modeling.signatures.references import References
from immunolake.modeling.signatures.trace import Trace
from immunolake.warehouse.errors import ConfigError, InputError, choices

LEAST_COMPLETENESS = 0.8
"""A candidate feature is measured in at least this share of the training samples."""


class Fit(NamedTuple):
    """A model, what its steps did, and its training samples as its classifier saw them."""

    model: SignatureModel
    trace: Trace
    data: Training


@dataclass(frozen=True)
class Trainer:
    """A method, applied to a study's kind of data. `fixed` genes take the place of selection."""

    method: Method
    study: ExpressionData
    fixed: tuple[str, ...] | None

    def scaler(self) -> Any:
        """What scales each sample alone, if anything does."""
        if not can_be_ranked(self.study):
            return None
        kind = WithinSampleScale if self.method.portable else self.method.paper_scaler
        return kind and kind()

    def correction(self, *, leaking: bool = False) -> Correction:
        """Only paper_protocol may adjust a sample by its own label."""
        wanted = "frozen" if self.method.portable else self.method.paper_correction
        return "frozen" if wanted == "with_labels" and not leaking else wanted

    def fit(self, samples: Samples, *, leaking: bool = False) -> Fit:
        """Prepare, select and classify."""
        return self.fit_sizes(samples, [self.method.options.max_genes], leaking=leaking)[0]

    def fit_sizes(self, samples: Samples, sizes: Sequence[int | None], *, leaking: bool = False) -> list[Fit]:
        """A model for each `max_genes`. They share their preparation and selection."""
        study, labels, selection = self.study, class_numbers(samples, self.study.classes), Trace()
        preparation = Preparation(self.scaler())
        x = preparation.fit_transform(samples, labels, self.correction(leaking=leaking))
        references = None if preparation.scaler is None else self._references(samples.values, x)
        columns = self._candidates(samples.values)
        selected = Training(
            _filled(x.take(columns, axis=1)), columns, labels, samples, study.classes, study.scale
        )
        del x
        if self.fixed is None:
            selected = self.method.select(selected, selection)
        else:
            selection.step("fixed", len(study.genes), len(columns))

        def fit(size: int | None) -> Fit:
            method, trace = self.method.capped(size), Trace()
            trace.include(selection)
            data = method.shortened(selected, trace, ranked=self.fixed is None)
            classifier, data, importances = method.classify(data, trace)
            model = SignatureModel(
                study.classes,
                study.genes,
                study.level,
                study.scale,
                preparation,
                data.columns,
                importances,
                data.x.mean(axis=0),
                np.atleast_2d(np.cov(data.x, rowvar=False)),
                classifier,
                references=references and self._beside(references, data),
                sums_rows=True,
                axes=[ClassAxis.of(data.x, labels, label) for label in np.unique(labels)[1:]],
            )
            return Fit(model, trace, data)

        return [fit(size) for size in sizes]

    def _references(self, values: np.ndarray, prepared: np.ndarray) -> References:
        """Those that the study lists, or else the candidates."""
        wanted, genes, usable = (
            self.method.options.reference_genes,
            self.study.genes,
            usable_columns(self.study, values),
        )
        candidates = References.among(values, prepared, usable)
        if isinstance(wanted, int):
            return candidates.steady(genes)
        names = [genes[column] for column in usable]
        matched = match_names(wanted, names, self.study.level)
        for name in (name for name, match in zip(wanted, matched, strict=True) if match is None):
            raise ConfigError(
                f"{name}, under `reference_genes`, is not measured in the training samples, or is sex-linked. "
                + choices(name, names, most=3)
            )
        return candidates.take(np.array([name in matched for name in names]))

    def _beside(self, candidates: References, data: Training) -> References:
        wanted = self.method.options.reference_genes
        if not isinstance(wanted, int):
            return candidates
        level = np.average(data.x.mean(axis=1), weights=class_weights(data.labels, balanced=True))
        return candidates.nearest(float(level), wanted, data.columns)

    def _candidates(self, values: np.ndarray) -> np.ndarray:
        if self.fixed is not None:
            position = {gene: at for at, gene in enumerate(self.study.genes)}
            return np.array([position[gene] for gene in self.fixed])
        return usable_columns(self.study, values)


def class_numbers(samples: Samples, classes: Sequence[str]) -> np.ndarray:
    """Each sample's class, as its position in the study's list."""
    return (samples.label[:, None] == np.array(classes)).argmax(axis=1)


def can_be_ranked(study: ExpressionData) -> bool:
    """Betas are shares, which mean the same on any platform, and are left as they are."""
    return len(study.genes) >= LEAST_BACKGROUND and study.scale != "beta"


def usable_columns(study: ExpressionData, values: np.ndarray) -> np.ndarray:
    """The genes that a model may choose from, given the training values."""
    complete = (~np.isnan(values)).mean(axis=0) >= LEAST_COMPLETENESS
    usable = complete & (np.fmax.reduce(values) > np.fmin.reduce(values))
    usable &= ~np.isin(study.genes, study.sex_linked)
    if not usable.any():
        raise InputError(
            f"No feature both varies and is measured in {LEAST_COMPLETENESS:.0%} of the training samples. "
            "Check the series' values."
        )
    return np.flatnonzero(usable)


def _filled(x: np.ndarray) -> np.ndarray:
    """With each column's mean in its gaps, in place."""
    gappy = np.flatnonzero(np.isnan(x).any(axis=0))
    values = x[:, gappy]
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    x[:, gappy] = np.where(np.isnan(values), means, values)
    return x
