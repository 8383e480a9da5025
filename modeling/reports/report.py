"""Draws a study's report and its checklist from its published tables."""

from pathlib import Path

from immunolake.modeling.kinds import StudyKind
from immunolake.modeling.registry import KINDS
from immunolake.modeling.reports import tripod
from immunolake.modeling.reports.blocks import Block, Chart, Link, Section, Summary
from immunolake.modeling.reports.facts import ReportFacts
from immunolake.modeling.reports.figures.canvas import styled
from immunolake.modeling.reports.page import write_page
from immunolake.modeling.reports.provenance import methods_section, quality_section
from immunolake.modeling.reports.published import Published
from immunolake.warehouse.disclosure import safe_count

LIBRARIES = ("duckdb", "great-expectations", "numpy", "scipy", "scikit-learn")
PROJECT_PAGES = (Link("Data Docs", "data_docs/index.html"), Link("All studies", "index.html"))

type _Contents = tuple[Summary, list[Section], dict[str, str]]
"""The summary, the sections, and the checklist's answers."""


def write_report(directory: Path, published: Published, kind: StudyKind, *, synthetic: bool) -> ReportFacts:
    """Write the page, and in the study's folder its figures, its tables and the checklist."""
    study = published.study
    with styled():
        told, sections, answers = _ehr(published) if kind == "ehr" else _expression(published)
        exhibits = write_page(
            directory,
            study,
            sections,
            title=told.title,
            subtitle=f"Immunolake report on the study {study}",
            synthetic=synthetic,
            links=[Link("TRIPOD+AI checklist", f"{study}/{tripod.NAME}.html"), *PROJECT_PAGES],
        )
    tripod.write_checklist(directory / study, published, told, answers, exhibits, synthetic)
    key_plots: dict[str, list[str]] = {}
    for block, exhibit in exhibits.items():
        for model in block.key_for if isinstance(block, Chart) else ():
            key_plots.setdefault(model, []).append(f"{study}/{exhibit.name}.png")
    return ReportFacts(
        key_plots=key_plots,
        title=told.title,
        question=told.question,
        headline=told.headline,
        synthetic=synthetic,
    )


def _libraries(study: StudyKind) -> dict[str, None]:
    return dict.fromkeys([*LIBRARIES, *(kind.library for kind in KINDS.values() if kind.study == study)])


def _take(sections: list[Section], prefix: str) -> list[Block]:
    """Move out, for the summary, the first figure whose name starts so."""
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Chart) and block.name.startswith(prefix):
                section.blocks.remove(block)
                return [block]
    return []


def _ehr(published: Published) -> _Contents:
    from immunolake.modeling.reports.ehr import (
        answer,
        checklist,
        cohort,
        explanation,
        genetics,
        odds_ratios,
        performance,
        survival,
    )
    from immunolake.modeling.reports.ehr.evaluations import evaluations

    evaluated, explained = evaluations(published), explanation.effects(published)
    told = answer.summary(published, evaluated, explained)
    sections = [
        cohort.section(published),
        *performance.sections(published, evaluated),
        explanation.section(published, explained),
        odds_ratios.section(published),
        survival.section(published),
        genetics.section(published),
        quality_section(published, safe_count),
        methods_section(published, (*_libraries("ehr"), "xgboost-cpu", "shap")),
    ]
    opening = answer.section(published, told, evaluated, _take(sections, "roc_"))
    return told, [opening, *sections], checklist.answers(published, evaluated)


def _expression(published: Published) -> _Contents:
    from immunolake.modeling.reports.expression import (
        answer,
        cells,
        checklist,
        enrichment,
        genes,
        meta_analysis,
        models,
        samples,
        signature,
    )

    told = answer.summary(published)
    sections = [
        samples.section(published),
        signature.section(published),
        *models.sections(published),
        genes.changed_section(published),
        meta_analysis.section(published),
        enrichment.section(published),
        cells.fractions_section(published),
        cells.single_cell_section(published),
        quality_section(published, "{:,}".format),
        methods_section(published, (*_libraries("expression"), "numba")),
        Section("Not analysed", [answer.not_run(published)]),
    ]
    key = [*_take(sections, "roc_"), *_take(sections, "signature_")]
    return told, [answer.section(published, told, key), *sections], checklist.answers(published)
