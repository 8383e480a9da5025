"""How an expression report opens: the question, the samples, what was found, and what limits that."""

from collections.abc import Iterator

import polars as pl

from immunolake.modeling.ehr.tables import COMPARISONS
from immunolake.modeling.reports.blocks import Block, Grid, Points, Section, Summary
from immunolake.modeling.reports.expression.evaluations import (
    evaluations_of,
    models_and_scores,
    of_paper,
    title,
)
from immunolake.modeling.reports.expression.samples import used
from immunolake.modeling.reports.expression.signature import changes
from immunolake.modeling.reports.provenance import warnings_of
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import (
    NESTED,
    PAPER,
    estimate,
    figure,
    glossary,
    how_well,
    listing,
    number,
)
from immunolake.modeling.signatures.tables import EVALUATIONS, STABILITY
from immunolake.modeling.tables import METRICS

METRIC_NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}
FEW_SUBJECTS = 30
OPTIONAL = {
    "gene_sets": ("Gene sets", "data/h.all.symbols.gmt"),
    "cell_signature": ("Cell fractions", "data/LM22.txt"),
    "single_cells": ("The signature in single cells", "{path: data/10x, cells: cells.xlsx}"),
}


def summary(published: Published) -> Summary:
    """The study in a few sentences."""
    reference, *others = published.design.classes
    measured = "methylation" if published.design.scale == "beta" else "gene expression"
    models, scores = models_and_scores(published)
    limits = [*published.design.cautions, *_notes(published, models)]
    limits += [limit for model in models for limit in _model_limits(published, model)]
    performance = {model: list(_performance(published, model)) for model in models}
    findings = [each for model in models for each in (*performance[model], _signature(published, model))]
    findings += [_score_paragraph(published, score, models) for score in scores]
    task = f"{listing([*others, reference])} apart" if others[1:] else f"{others[0]} from {reference}"
    return Summary(
        title=f"Telling {task} by {measured}",
        question=f"Can {measured} tell {task}, and by which {published.measured}s?",
        people=_people(published),
        findings=findings,
        headline=" ".join(next(iter(performance.values()), findings)[:3]),
        limits=[*limits, *_study_limits(published)],
    )


def section(published: Published, told: Summary, key: list[Block]) -> Section:
    """The summary, around its `key` figures."""
    classes, metrics = published.design.classes, published.rows(METRICS)
    models, scores = models_and_scores(published)

    def rows(*, paper: bool) -> list[list[str]]:
        return [
            [
                model,
                title(published, name, trained=model in models),
                f"{_scored(published, model, name):,}",
                *(estimate(metrics.filter(model=model, evaluation=name), metric) for metric in METRIC_NAMES),
            ]
            for model in [*models, *scores]
            for name in evaluations_of(published, model)
            if of_paper(published, name) == paper
        ]

    note = (
        "With 95% intervals, bootstrapped by subject and, for cross-validation, widened for retraining. "
        "A dash marks what the samples' classes cannot define, or a call that was not made."
    )
    if "batch_auc" in metrics["metric"]:
        note += " Classes are compared within series and batch."
    if len(classes) > 2:
        note += f" AUC is the mean over classes; sensitivity and specificity are of any class against {classes[0]}."
    header = ["Model", "Evaluation", "Samples", *METRIC_NAMES.values()]
    return Section(
        "Summary",
        [
            told.opening("Samples"),
            *key,
            glossary("auc", "balanced_accuracy", "interval", NESTED),
            Grid("Performance of the models", header, rows(paper=False), note),
            Points("What limits these figures", told.limits),
            Grid("Performance of the paper's procedure", header, rows(paper=True), note, supplementary=True),
        ],
    )


def not_run(published: Published) -> Points:
    """The optional analyses that the study file does not ask for, and how to."""
    off = [
        f"{what}: add  interpretation: {{{key}: {example}}}  to the study file."
        for key, (what, example) in OPTIONAL.items()
        if key not in published.interpretation.asked
    ]
    return Points("", off)


def _people(published: Published) -> str:
    def counted(samples: pl.DataFrame) -> str:
        classes = [
            f"{n:,} {name}" for name in published.design.classes if (n := len(samples.filter(label=name)))
        ]
        subjects = samples["subject_group"].n_unique()
        return f"{len(samples):,} samples of {subjects:,} subjects ({', '.join(classes)})"

    train, held = (used(published, role=role) for role in ("train", "holdout"))
    sentences = [f"Training used {counted(train)} from {listing(distinct(train['series']))}."]
    if len(held):
        sentences.append(f"Another {counted(held)} were held out before anything was learned.")
    tests = [
        f"{name}, with {counted(own)}"
        for name in published.design.validations
        if len(own := used(published, role="validate", entry=name))
    ]
    return " ".join([*sentences, f"Validation used {'; and '.join(tests)}."] if tests else sentences)


def _performance(published: Published, model: str) -> Iterator[str]:
    metrics = published.rows(METRICS, model=model)
    for name in (NESTED, "holdout", *published.design.validations):
        rows = metrics.filter(evaluation=name).drop_nulls("value")
        found = [
            f"{words if metric == 'auc' else words.lower()} {estimate(rows, metric, interval='95% CI ')}"
            for metric, words in METRIC_NAMES.items()
            if metric in rows["metric"]
        ]
        did = f"told the classes apart {how_well(rows, 'auc')}:" if "auc" in rows["metric"] else "reached"
        if found:
            yield f"{_where(published, model, name)}, {model} {did} {listing(found[:2])}."


def _signature(published: Published, model: str) -> str:
    _, other, *more = published.design.classes
    genes = changes(published, model, other)
    size = f"The signature of {model} has {len(genes):,} {published.measured}{'' if len(genes) == 1 else 's'}"
    sides = {"higher": genes.filter(pl.col("log_fc") > 0), "lower": genes.filter(pl.col("log_fc") < 0)}
    ways = [
        f"{len(own):,} {way} in {other} ({listing(own['feature'].to_list(), most=4)})"
        for way, own in sides.items()
        if len(own) and not more
    ]
    named = listing(ways) or listing(genes["feature"].to_list(), most=6)
    return f"{size}: {named}." if named else f"{size}."


def _score_paragraph(published: Published, score: str, models: list[str]) -> str:
    sentences = [f"{score} is a published score, evaluated as given."]
    for name in (NESTED, *published.design.validations):
        rows = published.rows(METRICS, model=score, evaluation=name, metric="auc").drop_nulls("value")
        pairs = published.rows(COMPARISONS, reference=score, evaluation=name)
        gains = [
            f"{model} adds {estimate(own, own['metric'][0])}"
            for model in models
            if len(own := pairs.filter(model=model))
        ]
        if len(rows):
            where, added = "the training samples" if name == NESTED else name, f", to which {listing(gains)}"
            sentences.append(f"On {where} it has AUC {estimate(rows, 'auc')}{added if gains else ''}.")
    return " ".join(sentences)


def _scored(published: Published, model: str, evaluation: str) -> int:
    return int(published.rows(EVALUATIONS, model=model, evaluation=evaluation)["scored"].sum())


def _notes(published: Published, models: list[str]) -> Iterator[str]:
    """Why an evaluation lacks scores, calls or figures."""
    for row in published.rows(EVALUATIONS).to_dicts():
        model, name, told = row["model"], row["evaluation"], row["note"]
        if not told and 0 < row["compared"] < row["scored"] and not of_paper(published, name):
            apart = row["scored"] - row["compared"]
            told = f"{apart:,} samples are in batches of one class, and count in no overall figure."
        if told:
            unscored = "" if row["scored"] else " has no figures"
            yield f"{model} on {title(published, name, trained=model in models)}{unscored}: {told}"


def _where(published: Published, model: str, evaluation: str) -> str:
    if evaluation == NESTED:
        return "In cross-validation"
    if evaluation == "holdout":
        return "On the held-out samples"
    given = used(published, role="validate", entry=evaluation)
    cohort = (
        f"On the unseen cohort {evaluation}"
        if _is_independent(published, evaluation)
        else f"On {evaluation}, which is other subjects of the training series {given['series'][0]}"
    )
    scored = _scored(published, model, evaluation)
    if scored < len(given):
        return f"{cohort}, where only {scored:,} of {len(given):,} samples had enough values to score"
    return cohort


def _is_independent(published: Published, validation: str) -> bool:
    own = used(published, role="validate", entry=validation)["series"]
    return set(own).isdisjoint(used(published, role="train")["series"])


def _study_limits(published: Published) -> Iterator[str]:
    evaluations = distinct(published.rows(METRICS).drop_nulls("value")["evaluation"])
    if not any(
        name in evaluations and _is_independent(published, name) for name in published.design.validations
    ):
        yield "No independent cohort has tested the models. Expect them to do less well on another."
    where = (
        pl.when(role="train")
        .then(pl.lit("Training"))
        .when(role="holdout")
        .then(pl.lit("The held-out split"))
        .otherwise("The cohort " + pl.col("entry"))
        .alias("where")
    )
    sizes = (
        used(published).group_by(where, "label", maintain_order=True).agg(pl.col("subject_group").n_unique())
    )
    for (cohort,), classes in sizes.group_by("where", maintain_order=True):
        few = [f"{n} {label}" for _, label, n in classes.iter_rows() if n < FEW_SUBJECTS]
        if len(classes) == 1:
            rate = "specificity" if classes["label"][0] == published.design.classes[0] else "sensitivity"
            yield f"{cohort} has only {classes['label'][0]} samples, so only its {rate} can be measured."
        elif few:
            yield f"{cohort} has only {listing(few)} subjects, so its figures are rough."
    if PAPER in evaluations:
        yield (
            "The paper's protocol chooses features on the samples that then test them, so it is optimistic. "
            "It is there only to compare with published figures, and with the same model's nested figure."
        )
    if warnings_of(published):
        yield "Some checks of the data gave warnings: see Data quality."
    yield "The classes' shares were set by the study's design, so a score is not a risk in any clinic."


def _model_limits(published: Published, model: str) -> Iterator[str]:
    metrics = published.rows(METRICS, model=model)
    nested = metrics.filter(evaluation=NESTED)
    if figure(nested, "auc", "ci_low") <= 0.5:
        yield f"{model} is not shown to do better than chance."
    if figure(nested, "batch_auc") >= 0.6:
        yield (
            f"Batch alone tells the classes apart with AUC {number(figure(nested, 'batch_auc'))}, so only samples of "
            f"one batch are compared. Across batches, {model} would have AUC {estimate(nested, 'pooled_auc')}."
        )
    apart = metrics.filter(evaluation="leave_series_out")
    if figure(apart, "auc") < figure(nested, "auc") - 0.1:
        yield (
            f"{model} does clearly less well on a series that training left out, with AUC "
            f"{estimate(apart, 'auc')}. Expect that figure on a new cohort, not the cross-validated one."
        )
    for name in published.design.validations:
        rows = metrics.filter(evaluation=name)
        if figure(rows, "auc") < figure(nested, "auc") - 0.1:
            yield f"{model} does clearly less well on {name} than in cross-validation."
        elif figure(rows, "balanced_accuracy") < figure(rows, "auc") - 0.2:
            yield f"{model} ranks the samples of {name} far better than its threshold divides them."
    shares = published.rows(STABILITY, model=model, in_signature=True)["share"]
    if (shares < 0.5).sum() > len(shares) / 2:
        yield f"Most features of {model} were chosen in under half of the folds: others would serve too."
