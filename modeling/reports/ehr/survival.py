"""The Cox model: hazard ratios, and observed risks by held-out risk."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr.tables import FAR_VALUE, HAZARD_RATIOS, MODELS, WILD_VALUES
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section, text_first
from immunolake.modeling.reports.ehr.binned import near_multiples, running_people
from immunolake.modeling.reports.ehr.evaluations import READS
from immunolake.modeling.reports.ehr.names import with_names
from immunolake.modeling.reports.figures import plots
from immunolake.modeling.reports.figures.canvas import log_x
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import NESTED, capital, direction, p_value, significant, time_unit
from immunolake.modeling.tables import PREDICTIONS
from immunolake.modeling.validation.survival import aalen_johansen, follow_up
from immunolake.warehouse.cohorts.names import span
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.disclosure import SMALL, is_small, rounded, safe_count, safe_steps

LEADING, CURVE_POINTS, DAY_STEPS = 15, 12, 60
DIVISIONS = (
    {"Lowest third": 0, "Middle third": 1 / 3, "Highest third": 2 / 3},
    {"Lower half": 0, "Upper half": 1 / 2},
    {"Lower four fifths": 0, "Highest fifth": 4 / 5},
)
"""Risk groups by the quantile at which each starts. The first whose groups all have enough events is used."""


def section(published: Published) -> Section:
    """For each Cox model."""
    blocks: list[Block] = []
    for model in distinct(published.rows(HAZARD_RATIOS)["model"]):
        about = published.rows(MODELS, model=model).row(0, named=True)
        blocks += _ratio_blocks(published, about)
        if about["role"] == "headline":
            blocks += _curve_blocks(published, model)
    return Section("Time to the outcome", text_first(blocks))


def _observed_risk(people: pl.DataFrame, days: np.ndarray) -> np.ndarray:
    """By each of `days`, with each person at risk only after entry, and deaths within the risk window."""
    people = people.with_columns(died=pl.col("died") & pl.col("label").is_not_null())
    *ending, weight = (
        people[name].to_numpy() for name in ("event", "duration_days", "entry_days", "died", "weight")
    )
    return aalen_johansen(follow_up(*ending), weight, days)


def raising(published: Published) -> list[str]:
    """The terms of a headline model that clearly raise the hazard, the clearest first."""
    return [
        term["raised"]
        for about in published.rows(MODELS, role="headline").to_dicts()
        for term in _terms(published, about)
        if term["hazard_ratio"] > 1 and _is_clear(term) and not term["term"].endswith("(missing)")
    ]


def _terms(published: Published, about: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that may be shared, the clearest first."""
    fitted = published.rows(HAZARD_RATIOS, model=about["model"]).drop_nulls(
        ["hazard_ratio", "ci_low", "ci_high"]
    )
    terms = with_names(
        published, [row for row in fitted.sort("p_value", "term").to_dicts() if _shareable(row, about)]
    )
    for row in terms:
        row["marks"] = ("*" if row["approximate"] else "") + ("\N{DAGGER}" if _has_outliers(row) else "")
        logs = np.log10(np.clip([row["hazard_ratio"], row["ci_low"], row["ci_high"]], 1e-300, 1e300))
        row["ends"] = 10 ** np.clip(logs * (row["sd"] or 1), -3, 3)
        row["ratio"] = "{:.2f} ({:.2f}\N{EN DASH}{:.2f})".format(*row["ends"])
    return terms


def _ratio_blocks(published: Published, about: dict[str, Any]) -> Iterator[Block]:
    model, terms = about["model"], _terms(published, about)
    if not terms:
        yield f"No term of {model} rests on enough people to share its hazard ratio."
        return
    clear = [row for row in terms if row["p_value"] < 0.05][:LEADING]
    drawn = sorted(clear or terms[:5], key=lambda row: -row["ends"][0])
    ends = np.array([[significant(end, 3) for end in row["ends"]] for row in drawn])
    names = [row["label"] + row["marks"] for row in drawn]
    ratios = [row["ratio"] for row in drawn]
    axes = plots.forest(names, ends, ratios, "Hazard ratio (95% CI)", null=1)
    log_x(axes, 4)
    which = "The clearest terms with p < 0.05" if clear else "No term has p < 0.05. These are the nearest"
    star = ""
    if any(row["approximate"] for row in terms):
        star += " * A penalty or selection makes the interval approximate."
    if any(map(_has_outliers, terms)):
        star += " \N{DAGGER} Extreme values weigh on the ratio. Check them before quoting it."
    keys = [about["trained_by"]] if about["role"] == "headline" else []
    caption = f"From {READS[about['inputs']]}, in {about['people']} people. {which}, mutually "
    caption += f"adjusted. Above 1, the outcome comes sooner.{star}"
    yield Chart(f"hazard_ratios_{model}", f"Hazard ratios in {model}", caption, axes, keys)
    rows = [
        [
            row["name"] + row["marks"],
            direction(row["hazard_ratio"], clear=_is_clear(row)),
            row["ratio"],
            *(p_value(row[test]) for test in ("p_value", "q_value", "ph_p_value")),
        ]
        for row in terms
    ]
    header = ["Term", "Direction", "Hazard ratio (95% CI)", "p", "FDR", "p of proportional hazards"]
    note = "Terms that rest on few people or few cases are left out. SD is standard deviation. "
    note += f"A direction is uncertain where the false discovery rate (FDR) is 0.05 or more.{star}"
    yield Grid(f"All hazard ratios in {model}", header, rows, note, supplementary=True)


def _is_clear(term: dict[str, Any]) -> bool:
    return (term["p_value"] if term.get("q_value") is None else term["q_value"]) < 0.05


def _has_outliers(term: dict[str, Any]) -> bool:
    return any(note in (term["note"] or "") for note in (FAR_VALUE, WILD_VALUES))


def _shareable(term: dict[str, Any], model: dict[str, Any]) -> bool:
    people, cases = term["n"] or 0, term["cases"] or 0
    others = () if term["sd"] else (model["n"] - people, model["cases"] - cases)
    return not any(is_small(count) for count in (people, cases, model["cases"], *others))


def _curve_blocks(published: Published, model: str) -> Iterator[Block]:
    scores = (
        published.rows(PREDICTIONS, model=model, evaluation=NESTED)
        .select(*published.entry, "score")
        .drop_nulls()
    )
    people = published.cohort.join(scores, on=published.entry).filter(
        pl.col("duration_days") > pl.col("entry_days")
    )
    groups = _risk_groups(people.sort("score", *ENTRY))
    if not groups:
        yield "There are too few events to share the cumulative incidence by risk group."
        return
    # The last day is one that many people reach, so that it is no single person's.
    reached = people.group_by("person_id").agg(pl.col("duration_days").max())["duration_days"]
    longest = reached.top_k(SMALL + 1).to_numpy().min()
    shared = (reached == longest).sum() > SMALL
    days = np.unique(
        np.linspace(0, longest if shared else significant(longest), DAY_STEPS + 1).round().astype(int)
    )
    unit, length = time_unit(days[-1])
    shared_curves = {name: curve for name, group in groups.items() if (curve := _shared_curve(group, days))}
    axes = plots.lines({name: (x / length, y) for name, (x, y) in shared_curves.items()}, marked=True)
    axes.set(xlabel=f"{capital(unit)} after the index date", xlim=(0, days[-1] / length * 1.02))
    axes.set(ylabel="Share with the outcome", ylim=(0, None))
    caption = (
        f"The Aalen-Johansen estimate, by the held-out risk from {model}. Points are far enough "
        "apart that none shows a single event, and straight lines join them. Death competes with the outcome."
    )
    yield Chart(f"incidence_{model}", "Cumulative incidence by risk group", caption, axes)
    years = range(0, days[-1] + 1, 365 * math.ceil(days[-1] / 365 / 6) or 1)
    marks = years if unit == "years" else np.unique(days[np.linspace(0, len(days) - 1, 6).astype(int)])
    rows = [[name, *(safe_count(_at_risk(group, day)) for day in marks)] for name, group in groups.items()]
    header = ["Risk group", *(f"After {span(int(day))}" if day else "At the start" for day in marks)]
    yield Grid("People at risk", header, rows, f"By the held-out risk from {model}.")


def _risk_groups(people: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """`people` come in order of risk."""
    for division in DIVISIONS:
        share = (pl.col("weight").cum_sum() - pl.col("weight")) / pl.col("weight").sum()
        ends = [*list(division.values())[1:], 2]
        groups = {
            name: people.filter(share.is_between(start, end, closed="left"))
            for (name, start), end in zip(division.items(), ends, strict=True)
        }
        if all(group.filter(event=1)["person_id"].n_unique() > SMALL for group in groups.values()):
            return groups
    return {}


def _shared_curve(group: pl.DataFrame, days: np.ndarray) -> tuple[np.ndarray, list[float]] | None:
    cases = group.filter(event=1).sort("duration_days")
    when, who = cases["duration_days"].to_numpy(), cases["person_id"].to_numpy()
    events = np.searchsorted(when, days, side="right")
    people = running_people(np.searchsorted(days, when), who, len(days))
    points = near_multiples(events, CURVE_POINTS)
    points = points[safe_steps(people[points].tolist())]
    shares = [
        significant(share * (rounded(count) or 0) / max(count, 1))
        for share, count in zip(_observed_risk(group, days)[points], events[points], strict=True)
    ]
    return (days[points], np.minimum(np.maximum.accumulate(shares), 1).tolist()) if shares else None


def _at_risk(group: pl.DataFrame, day: int) -> int:
    return group.filter(pl.col("entry_days") <= day, pl.col("duration_days") >= day)["person_id"].n_unique()
