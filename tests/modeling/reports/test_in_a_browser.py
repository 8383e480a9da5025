"""A small project's pages as their readers meet them in Chromium: on a screen, on a phone and on paper."""

import csv
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import pytest
import yaml
from PIL import Image
from playwright.sync_api import sync_playwright

from immunolake.expectations import data_docs
from immunolake.orchestration.project_files import read_project
from immunolake.orchestration.steps import project_plan
from immunolake.scaffold import BUNDLED
from immunolake.simulate.demo import write_people
from immunolake.simulate.series import simulate_series
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.orchestration.command_line import write
from tests.orchestration.serving import QUIET_BROWSER

pytestmark = pytest.mark.slow
SCREEN, PHONE, A4 = 1366, 360, 688
"""Widths in pixels. A4's is that between the margins."""
PAGES = ("axspa", "sle", "axspa/tripod", "index", "data_docs/index")
EXPECTATIONS = """
omop.measurement:
  - {expect: column_values_to_be_between, column: value_as_number, max_value: 1, severity: warn,
     where: {measurement_concept_id: 3020460}}
"""
CELLS = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    sources = write_people(root, people=2500, sequenced=900)
    sources["genotypes"]["engine"] = "auto"
    axspa = yaml.safe_load((BUNDLED / "axspa.yaml").read_text())
    axspa |= {"folds": 2, "evaluation": {}, "models": ["xgboost", "coxph", "lasso"]}
    axspa["xgboost"] = {"completeness": [0.4], "depths": [2], "elimination": False}
    changed = {f"SYN-IFN{number}": 1.2 if number % 3 else -1.2 for number in range(24)}
    blood = simulate_series(
        root, "blood", classes={"control": 30, "SLE": 30}, effects={"SLE": [changed]}, genes=200, form="table"
    )
    sle = {
        "kind": "expression",
        "classes": ["control", "SLE"],
        "train": {"blood": {"label": "disease state"}},
        "models": ["lasso_forest"],
        "lasso_forest": {"trees": 20, "repeats": 1, "folds": 3},
        "evaluation": {"folds": 3, "holdout": 0.3},
        "interpretation": {"top_genes": 3},
    }
    sources["series"] = {"blood": blood.source.model_dump(mode="json", exclude_defaults=True)}
    files = {"project": {"synthetic": True, "sources": sources}, "studies/axspa": axspa, "studies/sle": sle}
    write(root, {f"{name}.yaml": yaml.safe_dump(values) for name, values in files.items()})
    write(root, {"expectations.yaml": EXPECTATIONS})
    store = Store(root)
    run_steps(store, list(project_plan(read_project(root), store).steps.values()))
    data_docs.publish(store)
    return store


@pytest.fixture(scope="module")
def visit(store, tool):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=tool("chromium"), args=QUIET_BROWSER)
        page = browser.new_context(offline=True, java_script_enabled=False).new_page()
        page.set_default_timeout(120_000)

        def visit(name, width=SCREEN):
            page.set_viewport_size({"width": width, "height": 768})
            page.emulate_media(media="print" if width == A4 else "screen")
            page.goto((store.root / "reports" / f"{name}.html").as_uri())
            return page

        yield visit


def rows(store, query):
    with store.connect() as db:
        return db.sql(query).fetchall()


def table(page, title):
    """Its rows, by their columns' names."""
    header, *body = page.locator("table", has=page.locator("caption", has_text=title)).first.evaluate(CELLS)
    return [dict(zip(header, row, strict=True)) for row in body]


def test_the_top_has_the_question_the_people_and_the_findings_in_plain_words(store, visit):
    page = visit("axspa")
    top = page.locator("dl").first
    text = f"{page.locator('h1').inner_text()} {top.inner_text()}"
    assert "Low back pain" in text and "Ankylosing spondylitis" in text and "within 5 years" in text
    assert not re.search(r"1,?825|724\.6|1 more", text)
    [(gain,)] = rows(store, "SELECT value FROM results.comparisons WHERE reference = 'xgboost_ehr'")
    finding = top.locator("li", has_text="Genotypes made the prediction better")
    assert f"a difference of {gain:.2f}" in finding.inner_text()
    assert finding.bounding_box()["y"] < 768
    summary = page.locator("section").first
    assert summary.locator("figure").count() == 2
    assert {"AUC", "C-index"} <= set(summary.locator("dt").all_inner_texts())


def test_each_genotype_and_category_is_named_with_its_direction(store, visit):
    page = visit("axspa")
    assert "Other categories" not in page.content()
    for model, part in (("xgboost_genotypes", "ERAP1"), ("xgboost", "Sex"), ("xgboost", "Ever smoked")):
        means = rows(
            store,
            f"""SELECT lower(replace(feature, '_', ' ')), regexp_extract(level, '[^ ]*$'), weighted_avg(shap, weight)
            FROM results.shap JOIN results.weights USING (study, model, person_id, index_date)
            WHERE model = '{model}' AND evaluation = 'nested_cv' AND level IS NOT NULL GROUP BY ALL""",
        )
        truth = {(feature, level): "Raises" if mean > 0 else "Lowers" for feature, level, mean in means}
        shown = {
            (row["Predictor"].lower(), row["Value"]): row["Direction"].split()[0]
            for row in table(page, f"Direction of each predictor in {model}.")
            if row["Predictor"].startswith(part)
            and row["Value"] != "not recorded"
            and row["Direction"] != "Neither"
        }
        assert set(shown.values()) == {"Raises", "Lowers"}, part
        assert shown.items() <= truth.items()


def test_the_flow_says_why_people_left_under_the_whole_definition(store, visit):
    page = visit("axspa")
    drawing = ElementTree.parse(store.root / "reports/axspa/cohort_flow.svg").getroot()
    flow = " ".join(" ".join(drawing.itertext()).split())
    assert re.search(r"Left out: ~\d+ people Observed for less than 1 year before the index date", flow)
    [(steps,)] = rows(store, "SELECT count(*) FROM results.attrition WHERE removed > 0")
    assert flow.count("Left out") == steps
    rules = {row["Part"]: row["Rule"] for row in table(page, "Definition of the study")}
    assert all(code in rules["Index event"] for code in ("Low back pain (194133)", "M53.3", "724.6", "724.7"))
    assert "2 times, at least 30 days apart" in rules["Outcome"]
    assert "14 days before" in rules["Predictors"]


def test_the_whole_signature_has_directions_and_held_out_samples_are_not_training(store, visit):
    page = visit("sle")
    page.get_by_role("link", name="Signature genes").click()
    listed = page.locator(":target table").first.evaluate(CELLS)[1:]
    genes = [
        gene
        for (gene,) in rows(store, "SELECT feature FROM results.signatures WHERE study = 'sle' ORDER BY rank")
    ]
    assert [row[0] for row in listed] == genes and len(genes) > 10
    for gene, direction, *_ in listed:
        if gene.startswith("SYN-IFN"):
            assert direction == ("Higher" if int(gene.removeprefix("SYN-IFN")) % 3 else "Lower")
    assert re.search(
        r"Training used 42 samples .* Another 18 samples .* held out", page.locator("dl").first.inner_text()
    )
    assert "Training used 60" not in page.content()


@pytest.mark.parametrize("study", ["axspa", "sle"])
def test_every_cell_and_figure_prints_on_a4(visit, tool, tmp_path, study):
    page = visit(study, A4)
    page.pdf(path=tmp_path / "page.pdf", prefer_css_page_size=True)
    assert "(A4)" in subprocess.check_output([tool("pdfinfo"), tmp_path / "page.pdf"], text=True)
    printed = subprocess.check_output([tool("pdftotext"), "-raw", tmp_path / "page.pdf", "-"], text=True)
    printed = "".join(printed.split())
    texts = page.locator("td, caption b, figcaption b").all_text_contents()
    assert len(texts) > 200
    assert [text for text in texts if "".join(text.split()) not in printed] == []


@pytest.mark.parametrize("width", [SCREEN, PHONE, A4])
@pytest.mark.parametrize("name", PAGES)
def test_nothing_is_wider_than_its_room_or_too_small_to_read(visit, name, width):
    faults = """elements => elements.filter(each => each.checkVisibility() && (
        each.scrollWidth > each.clientWidth + 1 && each.clientWidth || parseFloat(getComputedStyle(each).fontSize) < 10
    )).map(each => each.textContent.slice(0, 80))"""
    assert visit(name, width).locator("html, .table, td, th, p, li, figure").evaluate_all(faults) == []


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_somewhere(visit, name):
    page = visit(name)
    for address in map(urlparse, page.locator("a").evaluate_all("links => links.map(link => link.href)")):
        target = Path(unquote(address.path)).read_bytes()
        assert not address.fragment or f'id="{address.fragment}"'.encode() in target


@pytest.mark.parametrize("study", ["axspa", "sle"])
def test_each_table_and_figure_links_to_its_files(store, visit, study):
    page, folder = visit(study), store.root / "reports"

    def plain(cells):
        return [[re.sub("[,']", "", cell).replace("\N{MINUS SIGN}", "-") for cell in row] for row in cells]

    for each in page.locator("table").all():
        with (folder / each.get_by_role("link", name="CSV").get_attribute("href")).open(
            encoding="utf-8-sig"
        ) as file:
            assert plain(row[:-1] for row in csv.reader(file)) == plain(each.evaluate(CELLS))
    for each in page.locator("figure").all():
        svg, png = (
            folder / each.get_by_role("link", name=kind).get_attribute("href") for kind in ("SVG", "PNG")
        )
        inches = float(ElementTree.parse(svg).getroot().get("width").removesuffix("pt")) / 72
        with Image.open(png) as image:
            assert (image.info["dpi"][0], image.width / inches) == pytest.approx((300, 300), abs=0.1)


def test_data_docs_open_with_what_warned(visit):
    page = visit("index", PHONE)
    page.get_by_role("link", name="Data Docs").click()
    warning = page.locator("li", has_text="3020460")
    assert warning.locator(".badge").inner_text() == "WARNED"
    assert page.locator(".blocked").count() == 0


def test_the_index_has_each_studys_question_and_headline(visit):
    for at, study in enumerate(("axspa", "sle")):
        page = visit("index")
        question, headline = page.locator("article").nth(at).locator("p").all_inner_texts()[:2]
        page.locator("article").nth(at).get_by_role("link", name="Report").click()
        assert page.url.endswith(f"{study}.html")
        opening = page.locator("dl").first.inner_text()
        assert question in opening and re.search(r"AUC \S+ \(.*?\)", headline)[0] in opening
