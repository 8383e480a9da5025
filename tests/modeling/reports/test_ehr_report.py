import re

import polars as pl
import pytest

from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.ehr_models import ehr_model_steps
from immunolake.assets.omop import omop_step
from immunolake.assets.reports import report_step
from immunolake.assets.results import results_step
from immunolake.modeling.ehr.settings import EhrModels
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.modeling.reports.pages import MARKUP, SVG, Page

FIRST_ID = 7_654_300_000
RARE_RACE, RARE_CONDITION, CRP, CREATININE = 8657, 99_000_001, "3020460", "3016723"
COUNT = re.compile(r"0|≤20|~(\d{1,3}(,\d{3})*)|\N{EN DASH}")


def reported(root, people, cohort=None, models=("xgboost", "coxph")):
    """A synthetic study with ids that no other number resembles, a race of seven, a rare flag, and markup."""
    truth = simulate_ehr(root / "omop", people=people, seed=1, case_share=0.25, labs=6, lab_rows=12).people
    flagged = (
        truth.filter("case")
        .head(20)
        .select(
            "person_id",
            condition_concept_id=RARE_CONDITION,
            condition_start_date=pl.col("index_date").dt.offset_by("-60d"),
        )
    )
    for path in (root / "omop").glob("*.csv"):
        table = pl.read_csv(path, infer_schema=False)
        if path.stem == "concept":
            named = pl.when(concept_id=CRP).then(pl.lit(MARKUP)).otherwise("concept_name")
            table = table.with_columns(concept_name=named)
        if path.stem == "person":
            rare = (
                pl.when(pl.int_range(pl.len()) < 7).then(pl.lit(str(RARE_RACE))).otherwise("race_concept_id")
            )
            table = table.with_columns(race_concept_id=rare)
        if path.stem == "measurement":
            wild = pl.col("measurement_concept_id").eq(CREATININE) & pl.col("person_id").is_in(
                ["5", "6", "7"]
            )
            table = table.with_columns(
                value_as_number=pl.when(wild).then(pl.lit("90000")).otherwise("value_as_number")
            )
        if path.stem == "condition_occurrence":
            table = pl.concat([table, flagged.cast(pl.String)], how="diagonal")
        if "person_id" in table.columns:
            table = table.with_columns(pl.col("person_id").cast(pl.Int64) + FIRST_ID)
        table.write_csv(path)
    more = {
        "demographics": ["race"],
        "conditions": DESIGN["features"]["conditions"] | {"seldom": [RARE_CONDITION]},
    }
    design = EhrDesign.model_validate(
        {"cohort": DESIGN["cohort"] | (cohort or {}), "features": DESIGN["features"] | more}
    )
    options = EhrModels.model_validate(
        {"models": models, "folds": 3, "xgboost": {"completeness": [0.4], "depths": [2]}}
    )
    models = ehr_model_steps(root, "pain", options, None)
    steps = [
        omop_step(root, OmopSource(path="omop")),
        *ehr_feature_steps(root, "pain", design, None),
        *models,
    ]
    steps += [results_step("pain", models), report_step("pain", "ehr", True)]
    store = Store(root)
    return store, steps, run_steps(store, steps), Page(root / "reports/pain.html")


@pytest.fixture(scope="module")
def study(tmp_path_factory, misplaced_labels):
    return reported(tmp_path_factory.mktemp("ehr"), 1500)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, misplaced_labels):
    return reported(tmp_path_factory.mktemp("tiny"), 90)


@pytest.fixture(scope="module")
def repeated(tmp_path_factory, misplaced_labels):
    """The lasso alone, on every visit."""
    visits = {"index": {"domain": "visit", "concepts": [9202]}, "entries": "all"}
    return reported(tmp_path_factory.mktemp("repeated"), 600, visits, ["lasso"])


@pytest.fixture(params=["study", "tiny", "repeated"])
def either(request):
    return request.getfixturevalue(request.param)


def test_it_opens_with_the_answer(study):
    store, _, _, page = study
    query = """
        SELECT value, ci_low, ci_high FROM results.metrics
        WHERE model = 'xgboost' AND evaluation = 'nested_cv' AND metric = 'auc'
    """
    with store.connect() as db:
        (auc,) = db.sql(query).fetchall()
    opening = page.text[: page.text.index("Cohort flow")]
    assert "in cross-validation: AUC {:.2f} (95% CI {:.2f} to {:.2f})".format(*auc) in opening
    for words in ("For research only", "Synthetic data", "Low back pain", "No later period or other site"):
        assert words in opening


def test_every_figure_is_drawn_saved_and_marked(study):
    store, _, versions, page = study
    assert list(page.figures) == [
        "How well each model predicts",
        "ROC curve in cross-validation",
        "Cohort flow",
        "Calibration in cross-validation",
        "Decision curve in cross-validation",
        "Precision and recall in cross-validation",
        "What moves the risk in xgboost",
        "How few predictors xgboost needs",
        "Hazard ratios in coxph",
        "Cumulative incidence by risk group",
    ]
    assert all("Synthetic data" in page.labels(title) for title in page.figures)
    assert [len(list((store.root / "reports/pain").glob(kind))) for kind in ("*.svg", "*.png")] == [10, 10]
    key_plots = versions["reports/pain"].facts["key_plots"]
    assert set(key_plots) == {"xgboost", "coxph"}
    assert all((store.root / "reports" / plot).is_file() for plots in key_plots.values() for plot in plots)


def test_it_holds_no_person_id(either):
    store, _, _, page = either
    texts = [page.text, *(path.read_text() for path in (store.root / "reports/pain").rglob("*.[cs][sv][vg]"))]
    assert not any(re.search(r"76543\d{5}|7,654,3", text) for text in texts)


def test_a_flag_of_few_people_is_not_named_though_the_model_uses_it(study):
    store, _, _, page = study
    with store.connect() as db:
        assert (
            db.sql("SELECT min(rank) FROM results.signatures WHERE feature = 'seldom'").fetchall()[0][0] <= 15
        )
    assert not any("seldom" in row[0].lower() for table in page.tables for row in table)
    assert "Seldom" not in page.text


def test_it_holds_no_small_or_exact_count(either):
    page = either[-1]
    counts = page.column(
        "People", "Cases", "People called", "Entries", "Entries called", "Breaking it", "Checked"
    )
    (baseline,) = (table for table in page.tables if "With the outcome" in table[0])
    counts += [
        cell.split(" (")[0] for row in baseline[1:] for cell in row[1:] if "%" in cell or row[0] == "People"
    ]
    counts += [
        cell for table in page.tables if table[0][0] == "Risk group" for row in table[1:] for cell in row[1:]
    ]
    nouns = "entries|people|persons?|patients?|cases?|controls?|rows?|records?|events?|labelled|left out"
    counts += re.findall(rf"(?<![\w.,])([~≤]?\d[\d,]*) (?:of \S+ )?(?:{nouns})\b", page.text)
    assert len(counts) > 30
    for count in counts:
        match = COUNT.fullmatch(count)
        assert match, count
        assert int((match[1] or "0").replace(",", "")) % 25 == 0, count


def test_a_group_of_seven_has_no_row(study):
    page = study[-1]
    names = [row[0] for table in page.tables for row in table] + page.labels("Hazard ratios in coxph")
    races = [name for name in names if name.startswith("Race")]
    assert races
    assert not any(str(RARE_RACE) in name or "Alaska" in name for name in races)


def test_a_hazard_ratio_that_rests_on_extreme_values_is_marked(study):
    page = study[-1]
    marked = [name for name in page.column("Term") if name.endswith("\N{DAGGER}")]
    assert [name[:10] for name in marked] == ["Creatinine"]
    assert "\N{DAGGER} Extreme values weigh on the ratio" in page.text


def test_no_figure_has_a_mark_for_each_person(study):
    for title, figure in study[-1].figures.items():
        assert len(list(figure.iter(f"{SVG}use"))) < 50, title
        assert not list(figure.iter(f"{SVG}image")), title


def test_too_few_cases_withhold_every_figure_of_performance(tiny):
    store, _, _, page = tiny
    with store.connect() as db:
        assert 1 <= db.sql("SELECT sum(label) FROM cohorts.pain").fetchall()[0][0] <= 20
    assert list(page.figures) == ["Cohort flow"]
    assert set(page.column("AUC (95% CI)")) == {"withheld"}


def test_markup_in_a_concept_name_is_text(study):
    page = study[-1]
    assert any(row[0].startswith(MARKUP) for table in page.tables for row in table)
    assert any(label.startswith("<script>") for label in page.labels("What moves the risk in xgboost"))
    assert not page.tags & {"script"}
    assert all(
        address.startswith(("#", "data:", "pain/", "index", "data_docs")) for address in page.addresses
    )


def test_no_label_is_clipped_or_covered(study, tiny, repeated, misplaced_labels):
    assert misplaced_labels == []


def test_entries_are_not_called_people(repeated):
    store, _, _, page = repeated
    with store.connect() as db:
        [(entries, people)] = db.sql(
            "SELECT count(*), count(DISTINCT person_id) FROM cohorts.pain"
        ).fetchall()
    assert entries > 1.5 * people
    assert f"In the cohort: {safe_count(entries)} entries of {safe_count(people)} people" in page.text


def test_the_lasso_alone_has_its_terms_with_directions(repeated):
    store, _, _, page = repeated
    with store.connect() as db:
        [(ratio,)] = db.sql("SELECT odds_ratio ** sd FROM results.odds_ratios WHERE term = 'age'").fetchall()
    (terms,) = (table for table in page.tables if table[0] == ["Term", "Direction", "Odds ratio"])
    assert ["Age, per SD", "Lowers the risk", f"{ratio:.2f}"] in terms
    assert "Odds ratios in lasso" in page.figures
    assert "Seldom" not in page.text


def test_the_checklist_is_filled_from_what_ran_and_leaves_the_rest(study):
    store, _, _, page = study
    ((_, *rows),) = Page(store.root / "reports/pain/tripod.html").tables
    items = {item: (filled, left) for item, _, filled, left in rows}
    assert {int(item.rstrip("abcdefg")) for item in items} == set(range(1, 28))
    assert all(filled or left for filled, left in items.values())
    assert items["17"] == ("", "All of it.")
    assert "3-fold nested cross-validation" in items["12a"][0]
    assert items["16"][0] == "No other data tested the models."
    assert f"{items['20a'][0].removeprefix('See ').split(',')[0]}. Cohort flow." in page.text


def test_it_is_redrawn_without_retraining(study):
    store, steps, before, _ = study
    after = run_steps(store, [*steps[:-1], report_step("pain", "ehr", False)])
    assert [
        key for key in after if (after[key].id, after[key].created) != (before[key].id, before[key].created)
    ] == ["reports/pain"]
    assert "Synthetic data" not in Page(store.root / "reports/pain.html").text
