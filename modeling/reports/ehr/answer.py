"""How an EHR report opens: the question, the people, what was found, and what limits that."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from immunolake.modeling.ehr.tables import COMPARISONS, VALIDATION_DRIFT
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Points, Section, Summary
from immunolake.modeling.reports.ehr import genetics, odds_ratios, survival
from immunolake.modeling.reports.ehr.cohort import counted
from immunolake.modeling.reports.ehr.evaluations import Evaluation
from immunolake.modeling.reports.ehr.explanation import Effects
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.provenance import warnings_of
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import (
    NESTED,
    NOTHING,
    PAPER,
    capital,
    estimate,
    evaluation_name,
    figure,
    glossary,
    how_well,
    is_validation,
    listing,
    number,
)
from immunolake.warehouse.cohorts.names import briefly, named, window

SHARING = (
    "This report is made to be shared. It holds no one's id or data point. Counts of people are rounded to "
    "the nearest twenty-five (~), small ones are given only as ≤20, and percentages and curves come from the "
    "rounded counts. The warehouse has the exact values."
)
ENOUGH_CASES = 100
"""The usual minimum for validating a risk model (Collins, Ogundimu and Altman 2016)."""
METRICS = {"auc": "AUC", "c_index": "c-index"}
MOST_NAMED = 4


def summary(published: Published, evaluated: Sequence[Evaluation], explained: Sequence[Effects]) -> Summary:
    """The study in a few sentences."""
    db, rules = published.db, published.cohort_rules
    when, index = window(rules), briefly(db, rules.index)
    after = f"{when} of {index}" if when.startswith("within") else f"after {index}"
    record = (
        f"{'the end of ' if rules.index.at == 'end' else ''}{'any' if rules.entries == 'all' else 'a first'}"
    )
    headlines = [each for each in evaluated if each.about["role"] == "headline" and each.name != PAPER]
    performance = [_performance(each) for each in headlines]
    gains = dict[str, list[str]]()
    for verdict, figures in _genotype_gains(published, evaluated):
        gains.setdefault(verdict, []).append(figures)
    genotypes = [f"{verdict}. In sequenced people, {'; and '.join(each)}." for verdict, each in gains.items()]
    return Summary(
        title=f"Predicting {briefly(db, rules.outcome)} {after}",
        question=f"After {record} record of {named(db, rules.index)}, who will have "
        f"{named(db, rules.outcome)} {when}?".replace("will have death", "will die"),
        people=_people(published),
        findings=[*performance, *genotypes, *genetics.findings(published), *_raisers(published, explained)],
        headline=" ".join([*performance[:1], *genotypes[:1]]),
        limits=list(_limits(published, headlines, evaluated)),
    )


def section(
    published: Published, told: Summary, evaluated: Sequence[Evaluation], key: list[Block]
) -> Section:
    """The summary. `key` has the figure that goes beside that of performance."""
    main = [each for each in evaluated if each.about["role"] != "comparison"]
    metrics = {
        name: words for name, words in METRICS.items() if any(name in e.metrics["metric"] for e in main)
    }
    rows = [
        [
            f"{each.method} ({each.model})",
            evaluation_name(each.name),
            *each.counts(),
            *(each.estimate(name) if name in each.metrics["metric"] else NOTHING for name in metrics),
        ]
        for each in main
    ]
    header = ["Model", "Evaluation", capital(published.unit), "Cases"]
    header += [f"{capital(words)} (95% CI)" for words in metrics.values()]
    return Section(
        "Summary",
        [
            told.opening("People"),
            *_overview(evaluated),
            *key,
            glossary(*metrics, "interval", NESTED),
            Grid("Performance of the models", header, rows, "Only those whose status is known are counted."),
            Points("What limits these figures", told.limits),
            SHARING,
        ],
    )


def _people(published: Published) -> str:
    cohort = published.cohort
    cases, unknown = cohort.filter(label=1), cohort.filter(pl.col("label").is_null())
    text = f"{counted(published, cohort)}. The outcome followed in {counted(published, cases)}"
    text += (
        f"; {counted(published, unknown)} were not followed for long enough to tell." if len(unknown) else "."
    )
    if published.cohort_rules.controls:
        text += " Those without it are a random sample, and the results are weighted to the whole cohort."
    return text


def _performance(each: Evaluation) -> str:
    who = f"{each.method} ({each.model})"
    where = "in cross-validation" if each.name == NESTED else f"in the validation {each.name}"
    if each.too_few:
        return f"There are too few people to share how {each.model} did {where}."
    known = [metric for metric in METRICS if metric in each.metrics["metric"]]
    if not known:
        return f"How well {each.model} ranks people cannot be measured {where}."
    reached = [f"{METRICS[metric]} {each.estimate(metric, interval='95% CI ')}" for metric in known]
    return (
        f"{who}, from {each.reads}, picked out those who had the outcome {how_well(each.metrics, known[0])} "
        f"{where}: {listing(reached)}."
    )


def _genotype_gains(published: Published, evaluated: Sequence[Evaluation]) -> Iterator[tuple[str, str]]:
    """From the paired comparisons of a model that reads genotypes and records with one that reads records."""
    nested = {each.model: each for each in evaluated if each.name == NESTED and not each.too_few}
    for row in published.rows(COMPARISONS, evaluation=NESTED).drop_nulls("ci_low").sort("metric").to_dicts():
        both, plain, metric = nested.get(row["model"]), nested.get(row["reference"]), row["metric"]
        if both and plain and (both.about["inputs"], plain.about["inputs"]) == ("both", "ehr"):
            verdict = "Genotypes are not shown to improve the prediction"
            if row["ci_low"] > 0 or row["ci_high"] < 0:
                verdict = f"Genotypes made the prediction {'better' if row['ci_low'] > 0 else 'worse'}"
            before, after = (number(figure(each.metrics, metric)) for each in (plain, both))
            yield (
                verdict,
                f"they took the {METRICS[metric]} of {both.about['trained_by']} from {before} to {after}, a "
                f"difference of {estimate(pl.DataFrame([row]), metric, interval='95% CI ')}",
            )


def _raisers(published: Published, explained: Sequence[Effects]) -> Iterator[str]:
    headline = next((each for each in explained if each.about["role"] == "headline"), None)
    if (
        raising := headline.raising()
        if headline
        else odds_ratios.raising(published) or survival.raising(published)
    ):
        yield f"A higher predicted risk went most with: {'; '.join(raising[:MOST_NAMED])}."


def _overview(evaluated: Sequence[Evaluation]) -> Iterator[Chart]:
    shown = [
        each
        for each in evaluated
        if each.name != PAPER and not each.too_few and figure(each.metrics, "auc", "ci_low") >= 0
        if each.name == NESTED or each.about["role"] == "headline"
    ]
    if len(shown) < 2:
        return
    shown.sort(key=lambda each: (each.about["people"] != "all", each.about["trained_by"]))
    labels = list(map(_label, shown))
    ends = [[figure(each.metrics, "auc", end) for end in ("value", "ci_low", "ci_high")] for each in shown]
    axes = plots.forest(labels, np.round(ends, 2), [each.estimate("auc") for each in shown], "AUC", 0.5)
    axes.set_xlim(min(0.47, np.min(ends) - 0.02), 1.01)
    caption = "With 95% intervals. The dotted line is chance."
    if any(each.about["role"] == "comparison" for each in shown):
        caption += " * In sequenced people only, so that these can be compared with each other."
    yield Chart("performance", "How well each model predicts", caption, axes)


def _label(each: Evaluation) -> str:
    if each.about["role"] == "comparison":
        reads = each.reads.removeprefix("health ") + (
            ", unadjusted" if each.model.endswith("_unadjusted") else ""
        )
        return f"{each.about['trained_by']}: {reads}*"
    return each.model if each.name == NESTED else f"{each.model}, on {each.name}"


def _limits(
    published: Published, headlines: Sequence[Evaluation], every: Sequence[Evaluation]
) -> Iterator[str]:
    if not any(is_validation(each.name) for each in headlines):
        yield "No later period or other site has tested the models. Expect them to do less well elsewhere."
    for each in headlines:
        if each.too_few:
            continue
        who = each.model if each.name == NESTED else f"{each.model} (validation {each.name})"
        if each.unrepresented:
            yield f"The figures of {who} leave out a kind of people who are all but never followed for long enough."
        if len(published.rows(VALIDATION_DRIFT, model=each.model, evaluation=each.name, drifted=True)):
            yield f"Some features of {who} differ from the training people's. Check their units and coding."
        if figure(each.metrics, "auc", "ci_low") <= 0.5:
            yield f"{who} is not shown to do better than chance."
        if each.people_in(each.case) < ENOUGH_CASES:
            yield f"{who} was tested on few cases, so its figures are rough."
        low, high = (figure(each.metrics, "calibration_slope", end) for end in ("ci_low", "ci_high"))
        if high < 1 or low > 1:
            slope = number(figure(each.metrics, "calibration_slope"))
            fault = "extreme" if high < 1 else "modest"
            yield f"The risks of {who} are too {fault}: calibration slope {slope}."
    baselines = {each.model for each in every if each.about["role"] == "baseline" and not each.too_few}
    for row in published.rows(COMPARISONS, evaluation=NESTED, metric="auc").drop_nulls("ci_low").to_dicts():
        if row["reference"] in baselines and row["ci_low"] <= 0:
            yield f"{row['model']} is not shown to do better than the simpler {row['reference']} model."
    if any(each.name == PAPER for each in every):
        yield "The paper's protocol is optimistic. It is there only to compare with published figures."
    if warnings_of(published):
        yield "Some checks of the data gave warnings: see Data quality."
    yield "Outcomes are what was recorded in care. A feature that predicts one need not cause it."
