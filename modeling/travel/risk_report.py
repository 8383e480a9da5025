"""The report of an EHR study's models at another site. Every count in it passes the disclosure layer."""

from collections.abc import Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from immunolake.modeling.ehr.drift import LARGE_SHIFT
from immunolake.modeling.ehr.evaluation import subgroups
from immunolake.modeling.ehr.people import People
from immunolake.modeling.reports import wording
from immunolake.modeling.reports.blocks import Block, Grid, Section, Terms
from immunolake.modeling.reports.ehr import performance
from immunolake.modeling.reports.ehr.evaluations import Evaluation
from immunolake.modeling.reports.figures.canvas import styled
from immunolake.modeling.result_rows import Row
from immunolake.modeling.travel.contents import ModelFile
from immunolake.modeling.travel.page import as_frame, estimate, write_report
from immunolake.modeling.travel.risk_validation import FOLDS, Tested
from immunolake.warehouse.cohorts import names
from immunolake.warehouse.cohorts.settings import Cohort
from immunolake.warehouse.disclosure import SMALL, is_small, safe_count, safe_share

MOST_DRIFTED = 30
_WHO = {"all": "everyone", "sequenced": "people with genotypes"}


def question(db: DuckDBPyConnection, rules: Cohort) -> str:
    """What the study asks, in the words of this extract's vocabulary."""
    index, outcome = names.named(db, rules.index), names.named(db, rules.outcome)
    return f"Among people with {index}, who goes on to {outcome} {names.window(rules)}?"


def write_risk_report(
    folder: Path,
    file: ModelFile,
    asked: str,
    people: People,
    tested: Sequence[Tested],
    notices: Sequence[str],
) -> None:
    """The answer, and then the people, performance and calibration, drift, and recalibration."""
    with styled():
        sections = [_summary(asked, people, tested), _people(people)]
        for who, words in _WHO.items():
            if own := [_evaluation(each, words) for each in tested if each.given.people == who]:
                sections.append(Section(f"Performance and calibration in {words}", performance.blocks(own)))
        sections += [_drift(tested), _recalibration(tested)]
        write_report(folder, file, sections, notices)


def _evaluation(each: Tested, name: str) -> Evaluation:
    scored, rows, given = each.scored, each.known, each.given
    about = given._asdict() | {
        "model": given.name,
        "trained_by": given.name,
        "description": f"Reads {given.words}",
        "threshold": scored.threshold,
        "n": sum(each.counts),
        "cases": each.counts[0],
    }
    case, risk = scored.label[rows] == 1, scored.risk[rows]
    unrepresented = bool(case.sum() < (scored.label == 1).sum())
    metrics, called, person = (
        as_frame(each.metrics),
        risk >= scored.threshold,
        scored.people["person_id"][rows],
    )
    return Evaluation(about, name, metrics, case, called, risk, scored.weight[rows], unrepresented, person)


def _summary(asked: str, people: People, tested: Sequence[Tested]) -> Section:
    cases = people.count(people["event"] == 1)
    who = f"{safe_count(people.count())} people entered the cohort, and {safe_count(cases)} had the outcome."
    opening = Terms("", {"Question": asked, "People": who, "Findings": list(map(_finding, tested))})
    return Section("Summary", [opening, wording.glossary("auc", "c_index", "interval")])


def _finding(each: Tested) -> str:
    name, metrics = f"{each.given.name}, in {_WHO[each.given.people]}", as_frame(each.shareable)
    if metrics.filter(metric="auc").is_empty():
        return f"{name}, has too few cases or non-cases for an AUC that can be shared."
    text = f"{name}, tells cases from others {wording.how_well(metrics, 'auc')}: AUC {wording.estimate(metrics, 'auc')}"
    if metrics.filter(metric="c_index").height:
        text += f", c-index {wording.estimate(metrics, 'c_index')}"
    low, high = (wording.figure(metrics, "calibration_intercept", end) for end in ("ci_low", "ci_high"))
    level = "too low" if low > 0 else "too high" if high < 0 else "about right"
    moved = sum(row["drifted"] for row in each.drift)
    return f"{text}. Its risks are {level} on average. Of its {len(each.drift)} features, {moved or 'none'} drifted."


def _people(people: People) -> Section:
    everyone = people.count()
    groups = [
        ("Had the outcome", people["event"] == 1),
        ("Outcome unknown, as follow-up was too short", people.cohort["label"].is_null().to_numpy()),
        ("Have genotypes", people["sequenced"]),
    ]
    # An ancestry group is the site's own text, and the name of a rare group would tell that somebody is in it.
    groups += [
        (f"{factor.capitalize()}: {level}", rows)
        for factor, level, rows in subgroups(people)
        if factor != "ancestry" and not is_small(people.count(rows))
    ]
    counts = [(name, people.count(rows)) for name, rows in [("In the cohort", slice(None)), *groups]]
    rows = [[name, safe_count(count), safe_share(count, everyone)] for name, count in counts]
    note = "The study's own definition chose them. People who are followed for less time are allowed for by weights."
    return Section("People", [Grid("The cohort at this site", ["Group", "People", "Share"], rows, note)])


def _drift(tested: Sequence[Tested]) -> Section:
    found: dict[str, tuple[Row, int]] = {}
    for each in sorted(tested, key=lambda each: each.given.people == "all"):  # everyone's rows stand
        found |= {row["feature"]: (row, each.scored.people.count()) for row in each.drift}
    ranked = sorted(found.values(), key=lambda each: (not each[0]["drifted"], -each[0]["psi"]))
    rows = [
        [
            row["feature"],
            wording.number(row["psi"], 1) if row["psi"] >= 0.1 else "<0.1",
            "Yes" if row["drifted"] else "No",
            f"{row['missing_in_training']:.0%}",
            safe_share(round(row["missing_now"] * people), people),
        ]
        for row, people in ranked[:MOST_DRIFTED]
    ]
    if not rows:
        return Section("Drift", ["There are too few people to say how they differ from the training data."])
    header = ["Feature", "Shift", "Drifted", "Missing in training", "Missing here"]
    note = (
        f"The shift is the population stability index. A feature has drifted where that is above {LARGE_SHIFT} and "
        "not by chance. Check the units and coding of those before blaming the people."
    )
    moved = sum(row["drifted"] for row, _ in ranked)
    text = f"Of the {len(ranked):,} features that the models read, {moved or 'none'} drifted from the training data."
    return Section("Drift", [text, Grid("The features that shifted most", header, rows, note)])


def _recalibration(tested: Sequence[Tested]) -> Section:
    found = [(each, local) for each in tested if (local := each.recalibration())]
    if not found:
        return Section("Recalibration", [f"It needs more than {SMALL} cases, and as many non-cases."])
    measures = {"brier": ("Brier score", 4), "calibration_intercept": ("Calibration intercept", 2)}
    measures["calibration_slope"] = ("Calibration slope", 2)
    rows = []
    for each, local in found:
        for metric, (name, decimals) in measures.items():
            before, after = (estimate(own, metric, decimals) for own in (each.metrics, local.metrics))
            gain = estimate(local.gain, metric, decimals) if metric == "brier" else ""
            rows.append([each.given.name, name, before, after, gain])
    helped = [each.given.name for each, local in found if any((row["ci_low"] or 0) > 0 for row in local.gain)]
    verdict = (
        f"It would make the risks of {wording.listing(helped)} more accurate"
        if helped
        else "It shows no clear gain"
    )
    lines = [
        [each.given.name, wording.number(local.intercept), wording.number(local.slope)]
        for each, local in found
    ]
    note = (
        f"The people were divided into {FOLDS} folds, and each fold's risks were corrected by a fit to the others. "
        "A gain is a fall in the Brier score, and its interval takes those fits as given."
    )
    use = "The local log odds are the intercept, plus the slope times the log odds of the model's risk."
    blocks: list[Block] = [
        "Recalibration gives a model's log odds a new intercept and slope, which leaves people in the same order. "
        f"{verdict} here.",
        Grid(
            "What recalibration would gain",
            ["Model", "Measure", "Frozen", "Recalibrated", "Gain"],
            rows,
            note,
        ),
        Grid("The correction, fitted to everyone", ["Model", "Intercept", "Slope"], lines, use),
    ]
    return Section("Recalibration", blocks)
