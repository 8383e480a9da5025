"""A study's TRIPOD+AI checklist, filled from what ran. The items' texts, in tripod.yaml, are our own wording."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from immunolake.modeling.reports.blocks import Chart, Grid, Link, Section, Summary
from immunolake.modeling.reports.page import Exhibits, write_page
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import listing
from immunolake.warehouse.store.facts import Facts

NAME = "tripod"
ABOUT = (
    "TRIPOD+AI (Collins and others, BMJ 2024;385:e078378) lists what a paper on a prediction model should report. "
    "Its items are paraphrased here, so send a journal the official form. Figures and tables are numbered as in "
    "the study's report. Nothing that only the author can know is filled in."
)


def write_checklist(
    folder: Path,
    published: Published,
    told: Summary,
    own: Mapping[str, str],
    exhibits: Exhibits,
    synthetic: bool,
) -> None:
    """Write it in the study's folder. `own` has the answers that depend on the kind of study, by item."""
    answers = _answers(published, told) | dict(own)
    items = yaml.safe_load(Path(__file__).with_name("tripod.yaml").read_text(encoding="utf-8"))
    rows = []
    for number, item in items.items():
        filled = " ".join(filter(None, [answers.get(str(number)), _cited(exhibits, item.get("see", ()))]))
        left = item.get("author", "") if filled else "All of it."
        rows.append([number, item["asks"], filled, left])
    table = Grid(
        "TRIPOD+AI checklist", ["Item", "What to report", "From this run", "Left for the author"], rows
    )
    write_page(
        folder,
        NAME,
        [Section("TRIPOD+AI checklist", [ABOUT, table])],
        title=told.title,
        subtitle=f"Reporting checklist for the study {published.study}",
        synthetic=synthetic,
        links=[Link("The report", f"../{published.study}.html")],
    )


def said(published: Published, *stages: str) -> str:
    """What the steps whose keys start so say of their methods."""
    versions = [version for version in published.versions if version.key.startswith(stages)]
    return " ".join(dict.fromkeys(filter(None, (Facts.of(version).methods for version in versions))))


def sentences(text: str, *words: str) -> str:
    """Those of a text that hold any of `words`."""
    every = [f"{each.rstrip('.')}." for each in text.split(". ")]
    return " ".join(dict.fromkeys(each for each in every if any(word in each.lower() for word in words)))


def _answers(published: Published, told: Summary) -> dict[str, str]:
    models, study = said(published, "models/"), published.study
    checks = [check for version in published.versions for check in version.checks]
    warned = "Some gave a warning." if any(not check.passed for check in checks) else "All passed."
    return {
        "1": f"{told.title}: development and evaluation of a prediction model.",
        "2": f"{told.question} {told.people} {told.headline}",
        "4": told.question,
        "7": f"Automated checks ran on the data before any model did. {warned}",
        "10": told.people,
        "11": sentences(said(published, "features/", "models/"), "missing", "imput"),
        "12a": sentences(models, "outer folds", "nested cross-validation", "set aside"),
        "12c": models,
        "12g": "Held-out predictions came from each fold's own model, and any validation's from the stored model.",
        "13": sentences(models, "balanced class", "class-balanced", "platt"),
        "18f": f"The analysis is Immunolake's, and studies/{study}.yaml holds its settings.",
        "22": f"The command  immunolake export {study} --to model  writes the fitted models as one file.",
        "25": " ".join(told.findings),
        "26": " ".join(told.limits),
    }


def _cited(exhibits: Exhibits, starts: Sequence[str]) -> str:
    """The figures and tables whose titles start so."""
    found: dict[Chart | Grid, str] = {
        block: exhibit.label for block, exhibit in exhibits.items() if block.title.startswith(tuple(starts))
    }
    return f"See {listing(list(found.values()), most=len(found))}." if found else ""
