"""The demo, and the manual's examples on top of it."""

import re
from pathlib import Path

import pytest

import immunolake
from docs.examples import MANUAL, examples, execute, outputs
from docs.generate import DOCS, PAGES
from tests.orchestration.command_line import IMMUNOLAKE


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    assert "SYNTHETIC" in execute(folder, IMMUNOLAKE, "demo")
    return folder


@pytest.mark.slow
def test_the_demo_scores_six_studies_from_three_sources(folder, tool):
    project = immunolake.Project(folder / "demo")
    best = project.sql(
        "SELECT study, max(value) AS auc, max(ci_low) AS low FROM results.metrics "
        "WHERE (evaluation, metric) = ('nested_cv', 'auc') GROUP BY study"
    )
    assert len(best) == 6
    assert best["low"].min() > 0.5
    # The ATLAS study reads no genotypes, which carry most of the planted risk.
    assert best.filter(best["study"] != "new_back_pain")["auc"].min() > 0.7
    assert all((project.root / "reports" / f"{study}.html").exists() for study in best["study"])
    tool("java")
    assert (
        "Hail reads"
        in project.sql("SELECT notice FROM meta.notices WHERE step = 'variants/genotypes'")["notice"]
        .str.join()
        .item()
    )


@pytest.mark.parametrize("page", ["sql.md", "features.md"])
@pytest.mark.slow
def test_sql_examples_return_rows(folder, page):
    project = immunolake.Project(folder / "demo")
    assert min(len(project.sql(code)) for language, code in blocks(page) if language == "sql") > 0


@pytest.mark.parametrize("page", [page for page in MANUAL if examples(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_and_print_the_columns_that_are_shown(folder, page):
    """The last digits can differ between processors, and with them the order of rows."""
    for block, printed in outputs(folder, page):
        assert len(printed.splitlines()) == len(block["output"].splitlines()) > 0
        assert re.findall("[a-z_]{3,}", printed.splitlines()[0]) == re.findall(
            "[a-z_]{3,}", block["output"].splitlines()[0]
        )


@pytest.mark.parametrize("page", PAGES)
def test_references_are_current(page):
    assert (DOCS / page).read_text() == PAGES[page](), "run `make docs`"


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = Path(page.parent, target) if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
