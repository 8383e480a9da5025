"""The sections that every report ends with: the checks, and what ran on which data."""

import platform
from collections.abc import Callable, Sequence
from importlib import metadata

from immunolake.modeling.reports.blocks import Grid, Section
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import listing
from immunolake.warehouse.store.check import Check
from immunolake.warehouse.store.facts import Facts
from immunolake.warehouse.store.version import Version


class _AnyStep(Facts):
    seed: int | None = None


def warnings_of(published: Published) -> list[Check]:
    """The checks that failed without blocking the data."""
    return [check for version in published.versions for check in version.checks if not check.passed]


def quality_section(published: Published, count: Callable[[int], str]) -> Section:
    """The gate's verdicts and the steps' notices. `count` writes a number of rows."""

    def rows(checks: Sequence[Check]) -> list[list[str]]:
        return [
            [
                ", ".join(filter(None, (check.table, check.column))),
                check.description,
                count(check.failed),
                count(check.total),
                *([] if check.passed else [check.detail]),
            ]
            for check in checks
        ]

    header = ["Table", "Expectation", "Breaking it", "Checked"]
    passed = [check for version in published.versions for check in version.checks if check.passed]
    tolerated = [check for check in passed if check.failed]
    warned = warnings_of(published)
    notices = [(version.key, notice) for version in published.versions for notice in version.notices]
    verdict = "Those below gave a warning." if warned else "No check gave a warning."
    return Section(
        "Data quality",
        [
            f"The data passed every check that would have stopped the study. {verdict} "
            "The project's Data Docs list every check.",
            Grid("Checks that gave a warning", [*header, "What it means"], rows(warned)),
            Grid(
                "Decisions made on the way",
                ["Step", "Notice"],
                list(dict.fromkeys(notices)),
                supplementary=True,
            ),
            Grid("Faults that were few enough to pass", header, rows(tolerated), supplementary=True),
        ],
    )


def _numbers(library: str, versions: Sequence[Version]) -> list[str]:
    """The versions of a library that the steps ran with, which under a pin need not be the one installed."""
    recorded = [
        n for each in versions for name, n in each.libraries.items() if name.lower() == library.lower()
    ]
    return list(dict.fromkeys(recorded)) or [found.version for found in metadata.distributions(name=library)]


def methods_section(published: Published, libraries: Sequence[str]) -> Section:
    """Each step's own account of what it did, then the software, seeds and data versions.

    Those of `libraries` that are not installed are left out: XGBoost goes by two names.
    """
    versions = published.versions
    facts = [_AnyStep.of(version) for version in versions]
    accounts = dict.fromkeys(each.methods for each in facts if each.methods)
    software = [f"{name} {number}" for name in libraries for number in _numbers(name, versions)]
    seeds = sorted({str(each.seed) for each in facts if each.seed is not None})
    closing = (
        f"The analysis ran in Immunolake {metadata.version('immunolake')} on Python "
        f"{platform.python_version()}, with {listing(software, most=len(software))}."
    )
    if seeds:
        closing += f" The random seed was {listing(seeds)}."
    steps = [[version.key, version.id] for version in versions]
    note = (
        "A version is a digest of the step's data, settings, code and libraries. "
        "meta.lineage lists each file's digest."
    )
    return Section(
        "Methods",
        [*accounts, closing, Grid("Data versions", ["Step", "Version"], steps, note, supplementary=True)],
    )
