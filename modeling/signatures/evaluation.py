"""Training one model of an expression study, with every evaluation that the study asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from immunolake.genomics.expression.data import ExpressionData, Samples
from immunolake.modeling.result_rows import ResultRows, Row
from immunolake.modeling.signatures import tables
from immunolake.modeling.signatures.measures import Measured
from immunolake.modeling.signatures.model import SignatureModel
from immunolake.modeling.signatures.recipes.max_logistic import POOLED, mark_signs
from immunolake.modeling.signatures.recipes.method import Method
from immunolake.modeling.signatures.recording import scored_rows, size_rows, stability_rows, unscored_rows
from immunolake.modeling.signatures.settings import SIZES, Evaluation
from immunolake.modeling.signatures.training import Trainer
from immunolake.modeling.signatures.validation import (
    HOLDOUT,
    LEAST_SUBJECTS,
    NESTED,
    Scored,
    cohorts,
    cross_validate,
    judged,
    local_samples,
    outer_folds,
    panel_alone,
    paper_protocol,
    series_folds,
    shuffled,
    subjects_by_class,
    validate,
)
from immunolake.modeling.tables import METRICS, SIGNATURES
from immunolake.warehouse.errors import InputError


class StudyRun:
    """After `run`: the `model`, the `results` as rows by table, and `notices` for the user."""

    model: SignatureModel
    fallbacks: list[str]
    """The stored model's steps that too few features passed."""
    folds: int
    """Of nested_cv. There are no more than subjects."""

    def __init__(
        self,
        study: ExpressionData,
        method: Method,
        evaluation: Evaluation,
        progress: Callable[[str], None] = lambda _: None,
        recalibrate: Mapping[str, int | Sequence[str]] | None = None,
    ) -> None:
        self.study, self.evaluation, self.progress = study, evaluation, progress
        self.trainer = Trainer(method, study, study.fixed)
        self.train, self.validations = cohorts(study, evaluation)
        self.recalibrate = recalibrate or {}
        self.held_out: dict[str, tuple[str, Scored]] = {}
        """For comparisons with other models: each evaluation's cohort and scores."""
        self.results = ResultRows()
        self.notices: list[str] = []
        self.unscored: dict[str, str] = {}
        """Why, for each validation that measures too little of the signature."""

    def run(self) -> StudyRun:
        """Fit the stored model, and run each evaluation."""
        with threadpool_limits(1, "blas"):
            remedy = "Add samples, or lower `holdout`" if self.evaluation.holdout else "Add samples"
            self._require_subjects(self.train, "Training", remedy)
            self._final()
            for name, samples in self.validations.items():
                self._validate(name, samples)
            folds = self._folds(self.train)
            self._nested(folds)
            self._leave_series_out()
            if self.evaluation.paper_protocol:
                self._paper(folds)
        for fit_name in ("final", "paper_protocol"):
            mark_signs(
                [row for row in self.results.rows[tables.FACTOR_COEFFICIENTS] if row["fit"] == fit_name]
            )
        return self

    def metrics(self, evaluation: str) -> dict[str, Row]:
        """An evaluation's rows of results.metrics, by metric."""
        return {row["metric"]: row for row in self.results.rows[METRICS] if row["evaluation"] == evaluation}

    def _folds(self, samples: Samples) -> list[np.ndarray]:
        return outer_folds(samples, self.study.classes, self.evaluation.folds, self.evaluation.seed)

    def _require_subjects(self, samples: Samples, purpose: str, remedy: str) -> None:
        counts = subjects_by_class(samples, self.study.classes)
        if min(counts.values()) < LEAST_SUBJECTS:
            found = ", ".join(f"{count} {name}" for name, count in counts.items())
            raise InputError(
                f"{purpose} needs {LEAST_SUBJECTS} subjects of each class, and has {found}. {remedy}."
            )

    def _final(self) -> None:
        self.progress(f"fitting on {len(self.train)} samples and {len(self.study.genes):,} features")
        self.model, trace, _ = self.trainer.fit(self.train)
        self.results.include(trace, fit="final")
        importances, signature = self.model.importances, self.model.signature
        ranked = enumerate(np.argsort(-importances, kind="stable"), 1)
        rows = (
            {"feature": signature[at], "rank": rank, "importance": importances[at]} for rank, at in ranked
        )
        self.results.add(SIGNATURES, rows)
        self._name_references()
        self.fallbacks = trace.fallbacks()
        if self.fallbacks:
            self.notices.append(
                f"Too few features passed {' and '.join(self.fallbacks)}, so the next best were added."
            )
        if self.trainer.method.portable and self.study.scale != "beta" and self.trainer.scaler() is None:
            self.notices.append(
                f"{len(self.study.genes)} features are too few to rank within a sample, so their values are used "
                "as they are. The threshold will hold only for samples measured and normalised in the same way."
            )

    def _name_references(self) -> None:
        if references := self.model.references:
            columns = zip(self.model.reference_genes, references.levels, references.spreads, strict=True)
            rows = (dict(zip(("feature", "level", "spread"), row, strict=True)) for row in columns)
            self.results.add(tables.REFERENCE_GENES, rows)
        elif not isinstance(self.trainer.method.options.reference_genes, int):
            self.notices.append("This model reads values as they are, so `reference_genes` is not used.")

    def _validate(self, name: str, samples: Samples) -> None:
        """A validation that cannot be scored gets no figures, and takes no other result with it."""
        if cause := self._score(name, name, self.model, samples, told=True):
            self.unscored[name] = cause
            return
        is_panel = self.trainer.method.options.max_genes or self.study.fixed
        if is_panel and self.model.references and name != HOLDOUT:
            self._score(f"{name}_panel", name, self.model, panel_alone(self.model, samples))
        if name in self.recalibrate:
            self._recalibrate(name, samples)
        if name in self.evaluation.refit:
            self._refit(name)

    def _score(
        self, evaluation: str, cohort: str, model: SignatureModel, samples: Samples, *, told: bool = False
    ) -> str | None:
        """Record a frozen model's figures, or else return why there are none. `told` names what is lacking."""
        try:
            lacking = model.check(samples.values, f"The validation {cohort}")
        except InputError as refusal:
            return self._refuse(evaluation, samples, refusal)
        self.notices += lacking * told
        scored, note = judged(model, samples)
        self._record(evaluation, scored, cohort, samples, note)
        return None

    def _refuse(self, evaluation: str, samples: Samples, refusal: InputError) -> str:
        self.results.include(unscored_rows(len(samples), str(refusal)), evaluation=evaluation)
        self.notices.append(f"{evaluation} was not scored. {refusal}")
        return str(refusal)

    def _recalibrate(self, name: str, samples: Samples) -> None:
        """The local samples' subjects are left out of the figure."""
        evaluation, rng = f"{name}_recalibrated", np.random.default_rng([self.evaluation.seed, 3])
        try:
            local, rest = local_samples(samples, self.study.classes, self.recalibrate[name], rng)
            self._score(evaluation, name, self.model.recalibrated_on(local), rest)
        except InputError as refusal:
            self._refuse(evaluation, samples, refusal)

    def _nested(self, folds: list[np.ndarray]) -> None:
        self.folds, own = len(folds), self.trainer.method.options.max_genes
        self.progress(f"nested cross-validation in {len(folds)} folds")
        scored = cross_validate(self.trainer, self.train, folds, self._sizes())
        self._record(NESTED, scored, NESTED)
        self.results.add(tables.PANEL_SIZES, size_rows(scored, self.study.classes, own))
        self.results.add(tables.STABILITY, stability_rows(scored, self.model.signature))
        if fallen := sum(map(bool, scored.fallbacks)):
            self.notices.append(
                f"In {fallen} of {len(folds)} folds too few features passed a step, and the next best were added."
            )
        self._judge_batches(self.metrics(NESTED))
        if self.evaluation.permutations and (auc := self.metrics(NESTED).get("auc")):
            self._permute(auc["value"])

    def _sizes(self) -> list[int | None]:
        method, sizes = self.trainer.method, self.evaluation.sizes
        if sizes is None:
            wanted = method.options.max_genes or (method.portable and method.quick_to_classify)
            sizes = SIZES if wanted else ()
        return [*sizes, None] if sizes else []

    def _judge_batches(self, metrics: dict[str, Row]) -> None:
        alone, within = metrics.get("batch_auc"), metrics.get("auc")
        if alone and within and alone["value"] >= 0.6:
            verdict = (
                "which may be no better than chance: the batch predicts the label, and the features are not shown to"
                if within["ci_low"] <= 0.5
                else "so it does not rest on the batch alone"
            )
            self.notices.append(
                f"The batch alone gives an AUC of {alone['value']:.2f}. The model's, which is within batches, is "
                f"{within['value']:.2f} ({within['ci_low']:.2f} to {within['ci_high']:.2f}), {verdict}."
            )

    def _paper(self, folds: list[np.ndarray]) -> None:
        """The paper's own model, which calls every sample, as the papers do."""
        self.progress("repeating the paper's protocol")
        method = self.trainer.method
        paper = replace(self.trainer, method=replace(method.capped(None), portable=False))
        paper = paper if method.portable else self.trainer
        fit, scored = paper_protocol(paper, self.train, folds)
        self.results.include(fit.trace, fit="paper_protocol")
        self._record("paper_protocol", scored)
        self.progress("nested cross-validation of the paper's model")
        nested = cross_validate(paper, self.train, folds) if method.portable else self.held_out[NESTED][1]
        self._record(f"paper_{NESTED}", nested)
        for name, samples in self.validations.items():
            try:
                fit.model.check(samples.values, f"The validation {name}")
            except InputError as refusal:
                self._refuse(f"paper_{name}", samples, refusal)
            else:
                self._record(f"paper_{name}", validate(fit.model, samples), offered=samples)

    def _permute(self, observed: float) -> None:
        aucs, total = [], self.evaluation.permutations
        for number in range(1, total + 1):
            self.progress(f"label permutation {number} of {total}")
            samples = shuffled(self.train, np.random.default_rng([self.evaluation.seed, 2, number]))
            scored = cross_validate(self.trainer, samples, self._folds(samples))
            aucs.append(Measured(scored, self.study.classes).auc())
        self.results.add(
            tables.PERMUTATIONS, ({"permutation": at, "auc": auc} for at, auc in enumerate(aucs, 1))
        )
        p = (1 + sum(auc >= observed for auc in aucs)) / (1 + total)
        self.results.add(METRICS, [{"metric": "permutation_p", "value": p}], evaluation=NESTED)

    def _leave_series_out(self) -> None:
        every = np.unique(self.train.series).tolist()
        if len(every) < 2:
            return
        folds = series_folds(self.train, self.study.classes)
        if needed := [name for name in every if name not in folds]:
            self.notices.append(
                f"leave_series_out omits {', '.join(needed)}: the rest has too few of some class."
            )
        if folds:
            self.progress(f"leaving out each of {len(folds)} series")
            scored = cross_validate(self.trainer, self.train, list(folds.values()))
            self._record("leave_series_out", scored, NESTED)

    def _refit(self, name: str) -> None:
        samples, evaluation = self.validations[name], f"{name}_refit"
        samples = samples.take(self.model.scorable(samples.values))
        self._require_subjects(samples, f"Refitting on {name}", "Remove it from `refit`")
        self.progress(f"refitting the signature on {name}")
        method = self.trainer.method.for_refit(self.model.classifier)
        trainer = replace(self.trainer, method=method, fixed=tuple(self.model.signature))
        self._record(
            evaluation,
            cross_validate(trainer, samples, self._folds(samples)),
        )
        coefficients = trainer.fit(samples).trace.rows[tables.FACTOR_COEFFICIENTS]
        pooled = (row for row in coefficients if row["cohort"] == POOLED)
        self.results.add(tables.FACTOR_COEFFICIENTS, pooled, cohort=evaluation, fit="final")

    def _record(
        self,
        evaluation: str,
        scored: Scored,
        cohort: str | None = None,
        offered: Samples | None = None,
        note: str | None = None,
    ) -> None:
        """An evaluation with a `cohort` is compared with other models'."""
        found = scored_rows(scored, self.study.classes, len(offered or scored.samples), note)
        self.results.include(found, evaluation=evaluation)
        if note := found.rows[tables.EVALUATIONS][0]["note"]:
            self.notices.append(f"{evaluation}: {note}")
        if cohort:
            self.held_out[evaluation] = cohort, scored
