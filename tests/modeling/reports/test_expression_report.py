import numpy as np
import polars as pl
import pytest

from immunolake.assets.expression_features import expression_feature_step
from immunolake.assets.expression_models import expression_model_steps
from immunolake.assets.interpretation import interpretation_step
from immunolake.assets.reports import report_step
from immunolake.assets.results import results_step
from immunolake.assets.series import series_step
from immunolake.genomics.expression.settings import ExpressionDesign
from immunolake.genomics.interpretation.facts import InterpretationFacts
from immunolake.genomics.interpretation.settings import Interpretation
from immunolake.genomics.series.settings import SeriesSource
from immunolake.modeling.reports.expression.models import roc_within
from immunolake.modeling.signatures.settings import SignatureModels
from immunolake.simulate.interpretation import simulate_interpretation
from immunolake.simulate.series import simulate_series
from immunolake.warehouse.errors import ImmunolakeError
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.genomics.expression.examples import write_table
from tests.modeling.reports.pages import MARKUP, Page

PLANTED = [f"SYN-IFN{number}" for number in range(12)]
MODELS = {"models": ["lasso_forest", "max_logistic"], "lasso_forest": {"trees": 20, "repeats": 1, "folds": 3}}


def steps_of(root, source, analyses, **design):
    train = {"blood": {"label": "disease state", "subject": "subject", "batch": "batch"}}
    design = ExpressionDesign.model_validate({"classes": ["control", MARKUP], "train": train} | design)
    held = expression_model_steps(
        "s",
        design,
        SignatureModels.model_validate(MODELS | {"evaluation": {"folds": 3, "paper_protocol": True}}),
    )
    section = Interpretation.model_validate({"interpretation": analyses})
    held = [*held, interpretation_step(root, "s", design, section, [step.key for step in held])]
    sources = [series_step(root, "blood", source), expression_feature_step(root, "s", design)]
    return [*sources, *held, results_step("s", held), report_step("s", "expression", True)]


@pytest.fixture(scope="module")
def study(tmp_path_factory, misplaced_labels):
    root = tmp_path_factory.mktemp("expression")
    series = simulate_series(
        root,
        "blood",
        classes={"control": 20, MARKUP: 24},
        effects={MARKUP: [dict.fromkeys(PLANTED, 2.0)]},
        genes=300,
        visits=2,
        form="table",
    )
    analyses = simulate_interpretation(root, root / "more", genes=series.genes, planted=PLANTED, seed=0)
    store = Store(root)
    versions = run_steps(store, steps_of(root, series.source, analyses))
    return store, series, versions, Page(root / "reports/s.html")


def rows(study, query):
    store, _, versions, _ = study
    with store.connect(versions["results/s"]) as db:
        return db.sql(query).pl()


def test_the_area_of_the_roc_curve_is_the_auc_within_batches():
    case, score = np.array([0, 0, 1, 0, 1, 1, 1], bool), np.array([1, 3, 2, 6, 7, 8, 6])
    x, y = roc_within(case, score, np.array(list("aaabbbb")))
    assert np.trapezoid(y, x) == pytest.approx(3.5 / 5)


def test_the_planted_genes_and_pathways_are_found(study):
    changed = rows(study, "FROM results.differential_expression WHERE direction IS NOT NULL")
    assert set(changed["gene"]) == set(PLANTED)
    assert changed["log_fc"].mean() == pytest.approx(2, abs=0.2)
    leading = rows(
        study, "FROM results.enrichment WHERE contrast LIKE '%control' AND direction = 'up' AND rank <= 3"
    )
    assert sorted(leading["method", "gene_set"].rows()) == [
        (method, f"PLANTED_{n}") for method in ("gsea", "ora") for n in (1, 2, 3)
    ]


def test_high_against_low_does_not_repeat_the_classes(study):
    """The planted genes differ between the classes, and vary independently within them."""
    split = rows(study, "FROM results.enrichment WHERE contrast LIKE '%high vs low' AND method = 'gsea'")
    assert split["contrast"].n_unique() == 6
    assert (split.filter(pl.col("gene_set").str.starts_with("PLANTED"))["fdr"] < 0.01).mean() < 0.2


def test_the_cell_type_of_the_planted_genes_rises_and_holds_them(study):
    test = rows(study, "FROM results.group_comparisons WHERE feature = 'Monocytes' AND factor = 'class'").row(
        0, named=True
    )
    assert (test["level_a"], test["n_a"], test["n_b"]) == (MARKUP, 24, 20)
    assert test["median_a"] > test["median_b"]
    assert test["fdr"] < 0.001
    highest = rows(
        study,
        f"SELECT arg_max(cell_type, mean) FROM results.cell_type_expression WHERE gene IN {PLANTED} GROUP BY gene",
    )
    assert set(highest.to_series()) == {"Monocytes"}


def test_correction_removes_the_batches_from_the_components(study):
    quality = rows(study, "FROM results.sample_quality")
    before, after = (
        max(abs(np.corrcoef(stage["batch"] == "blood/1", stage[axis])[0, 1]) for axis in ("pc1", "pc2"))
        for stage in (quality.filter(stage=name) for name in ("before", "after"))
    )
    assert before > 0.9
    assert after < 0.2


def test_every_part_is_drawn(study, misplaced_labels):
    page = study[-1]
    expected = {
        "PCA before batch correction",
        "PCA after batch correction",
        "Sample quality",
        "ROC curves of lasso_forest",
    }
    expected |= {
        "Confusion matrix of lasso_forest",
        "Lasso path",
        "Forest importance",
        "Stability",
        "Subtypes",
        "Heat map",
    }
    expected |= {
        f"Volcano: {MARKUP} vs control",
        "Over-representation: synthetic",
        "GSEA: synthetic",
        "Genes by sex",
    }
    expected |= {"Cell fractions by class", "Cell types", "Signature genes on the embedding"}
    assert expected <= set(page.figures)
    assert "Max-logistic formulas" in page.text
    assert misplaced_labels == []


def test_markup_in_a_sample_field_is_text(study):
    page = study[-1]
    assert f"Can gene expression tell {MARKUP} from control" in page.text
    assert MARKUP in page.labels("Heat map")
    assert not page.tags & {"script"}


def test_the_methods_name_what_ran(study):
    *_, versions, page = study
    for words in (
        "synthetic_signature.txt",
        f"numpy {np.__version__}",
        "seed was 0",
        versions["geo/blood"].id,
    ):
        assert words in page.text


def test_with_nothing_named_each_section_says_how_to_turn_it_on_and_no_model_is_retrained(study):
    store, series, before, _ = study
    after = run_steps(store, steps_of(store.root, series.source, None))
    assert after["models/s/lasso_forest"].id == before["models/s/lasso_forest"].id
    text = Page(store.root / "reports/s.html").text
    assert all(f"interpretation: {{{key}:" in text for key in ("gene_sets", "cell_signature", "single_cells"))


@pytest.mark.parametrize(
    ("analyses", "message"),
    [
        ({"gene_sets": "absent.gmt"}, "absent.gmt, which is not a file"),
        ({"groups": "sexx"}, "Did you mean 'sex'"),
        ({"genes": ["SYN-IFN99"]}, "which the study does not measure"),
        ({"single_cells": "nowhere/*.h5"}, "no .h5, .h5ad or matrix.mtx file"),
    ],
)
def test_a_wrong_setting_is_named(study, analyses, message):
    store, series, *_ = study
    with pytest.raises(ImmunolakeError, match=message):
        run_steps(store, steps_of(store.root, series.source, analyses))


def test_what_the_data_cannot_support_is_said_and_the_rest_is_published(store):
    """Only one batch holds two samples, the signature matrix has other genes, and a cohort has one gene."""
    root, ids = store.root, [f"S{at}" for at in range(12)]
    labels = ["control"] * 6 + [MARKUP] * 6
    values = np.random.default_rng(0).normal(7, 0.3, (4, 12)) + np.outer([3, 3, 3, 0], np.arange(12) > 5)
    genes = ["YBX3", "IFI27", "OAS1", "DDR1"]
    fields = pl.DataFrame({"id": ids, "disease state": labels, "subject": ids, "batch": [*ids[:11], "S0"]})
    fields = fields.with_columns(pl.Series("class", [*"ab"] * 6))
    fields.write_csv(root / "samples.csv")
    write_table(root, "blood.tsv", genes, ids, values)
    write_table(root, "panel.tsv", genes[3:], ids, values[3:])
    (root / "cells.csv").write_text("gene,B,T\nCD19,100,2\nCD3E,3,200\n")
    blood, panel = (SeriesSource(path=f"{name}.tsv", samples="samples.csv") for name in ("blood", "panel"))
    analyses = {"cell_signature": "cells.csv", "genes": ["CSDA"], "groups": ["class"]}
    steps = steps_of(root, blood, analyses, validate={"panel": {"label": "disease state"}})
    versions = run_steps(store, [series_step(root, "panel", panel), *steps])
    text = Page(root / "reports/s.html").text
    assert "Cell fractions were not estimated. The samples measure 0" in text
    assert "max_logistic on panel has no figures: The validation panel lacks" in text
    assert "too few subjects are left to compare" in text
    assert "Volcano" not in text
    assert InterpretationFacts.of(versions["interpretation/s"]).genes == ["YBX3"]
    with store.connect(versions["results/s"]) as db:
        compared = db.sql("SELECT factor, level_b FROM results.group_comparisons ORDER BY 1").fetchall()
    assert compared == [("class", "control"), ("class (field)", "b")]


def test_the_summary_and_methods_claim_no_more_than_was_done(store):
    """Noise in one series, whose last third validates. Two of those samples lack most values."""
    root, ids = store.root, [f"S{at}" for at in range(18)]
    values = np.random.default_rng(0).normal(7, 0.3, (4, 18))
    values[:3, -2:] = np.nan
    write_table(root, "blood.tsv", ["YBX3", "IFI27", "OAS1", "DDR1"], ids, values)
    fields = {"id": ids, "label": ["control", MARKUP] * 9, "part": [*"a" * 12, *"b" * 6]}
    pl.DataFrame(fields).write_csv(root / "samples.csv")
    train, rest = ({"series": "blood", "label": "label", "include": {"part": part}} for part in "ab")
    source = SeriesSource(path="blood.tsv", samples="samples.csv")
    run_steps(store, steps_of(root, source, None, train={"blood": train}, validate={"rest": rest}))
    text = Page(root / "reports/s.html").text
    assert "other subjects of the training series blood, where only 4 of 6 samples had enough" in text
    assert "No independent cohort has tested" in text
    assert "Too few features passed limma" in text[text.index("Of the features with a limma FDR") :]


def test_the_summary_says_when_a_model_fails_on_a_series_left_out(store):
    """The one changed gene rises in one series and falls in the other."""
    root, sources = store.root, {}
    for seed, (name, change) in enumerate({"blood": 3, "other": -3}.items()):
        ids = [f"{name}{at}" for at in range(16)]
        values = np.random.default_rng(seed).normal(7, 0.3, (2, 16)) + np.outer(
            [change, 0], np.arange(16) % 2
        )
        pl.DataFrame({"id": ids, "label": ["control", MARKUP] * 8}).write_csv(root / f"{name}.csv")
        path = write_table(root, f"{name}.tsv", ["IFI27", "OAS1"], ids, values)
        sources[name] = SeriesSource(path=path, samples=f"{name}.csv")
    steps = steps_of(root, sources["blood"], None, train={name: {"label": "label"} for name in sources})
    run_steps(store, [series_step(root, "other", sources["other"]), *steps])
    assert (
        "max_logistic does clearly less well on a series that training" in Page(root / "reports/s.html").text
    )
