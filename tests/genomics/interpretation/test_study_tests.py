"""A study of several series of counts, from its files to its report."""

import numpy as np
import polars as pl
import pytest

from immunolake.assets.expression_features import expression_feature_step
from immunolake.assets.interpretation import interpretation_step
from immunolake.assets.series import series_step
from immunolake.genomics.expression.data import load_series
from immunolake.genomics.expression.settings import ExpressionDesign
from immunolake.genomics.interpretation.settings import Interpretation
from immunolake.genomics.series.settings import SeriesSource
from immunolake.modeling.reports.expression import meta_analysis
from immunolake.modeling.reports.figures.canvas import render, styled
from immunolake.modeling.reports.published import Published
from immunolake.warehouse.store.runner import run_steps
from tests.genomics.expression.examples import write_table
from tests.genomics.interpretation.contrasts import crowded_counts

GENES = ["SYN-RAISED", "SYN-AGED", *(f"SYN{at:03d}" for at in range(198)), "SYN-GLOBIN"]


def counted_series(root, name, size, random):
    case = np.arange(size) % 2 == 1
    age, counts = random.normal(40 + 12 * case, 8).round(), crowded_counts(random, case, 200)
    depth = counts[:, 2:-1].mean(axis=1)
    counts[:, :2] = (depth * 2 ** random.normal([1.5 * case, (age - 40) / 8], 0.3)).T.round()
    ids = [f"{name}{at}" for at in range(size)]
    write_table(root, f"{name}.tsv", GENES, ids, counts.T)
    fields = {"id": ids, "state": np.where(case, "case", "control"), "age": age}
    pl.DataFrame(fields).write_csv(root / f"{name}.csv")
    return series_step(root, name, SeriesSource(path=f"{name}.tsv", samples=f"{name}.csv"))


def test_only_the_raised_gene_and_the_globin_differ_and_each_series_is_drawn(store):
    sizes, entry = {"north": 20, "south": 30, "east": 40, "west": 24}, {"label": "state"}
    random = np.random.default_rng(0)
    series = [counted_series(store.root, name, size, random) for name, size in sizes.items()]
    design = ExpressionDesign.model_validate(
        {
            "classes": ["control", "case"],
            "train": dict.fromkeys(["north", "south", "east"], entry),
            "validate": {"west": entry},
            "adjust": ["age"],
        }
    )
    section = Interpretation.model_validate({"interpretation": {"genes": GENES[:2]}})
    features = expression_feature_step(store.root, "s", design)
    versions = run_steps(
        store, [*series, features, interpretation_step(store.root, "s", design, section, [])]
    )
    with store.connect(versions["interpretation/s"]) as db, styled():
        for clear in (
            "differential_expression WHERE fdr < 0.001",
            "meta_analysis WHERE common_fdr < 0.001 AND series_count = 3",
        ):
            found = db.sql(f"SELECT gene FROM results.{clear} ORDER BY gene").fetchall()
            assert found == [("SYN-GLOBIN",), ("SYN-RAISED",)]
        [(shift,)] = db.sql("SELECT median(log_fc) FROM results.differential_expression").fetchall()
        ranked = db.sql("SELECT feature FROM results.group_comparisons WHERE fdr < 0.001").fetchall()
        charts = meta_analysis.section(Published(db, "s", list(versions.values()))).blocks[2:-1]
        svg, _ = render(charts[0].axes)
    assert shift == pytest.approx(0, abs=0.04)
    assert ranked == [("SYN-RAISED",)]
    drawn = svg.decode()
    assert all(text in drawn for text in ("north (10 vs 10)", "Pooled", "Validation: west"))


@pytest.mark.parametrize(("scale", "total"), [("counts", 1 + 14e6 / 20), ("linear", 14)])
def test_sequenced_rows_that_share_a_symbol_are_summed(store, scale, total):
    rows = ["ENSG00000115415", "ENSG00000115415.2", "ENSG00000115415.3", "ENSG00000157601"]
    write_table(store.root, "rnaseq.tsv", rows, ["S1"], np.array([[10.0], [4], [0], [6]]))
    step = series_step(store.root, "x", SeriesSource(path="rnaseq.tsv", scale=scale))
    version = run_steps(store, [step])["geo/x"]
    assert 2 ** load_series(version, ["STAT1"], summed=True).values[0, 0] == pytest.approx(total)
    assert 2 ** load_series(version, ["STAT1"], summed=False).values[0, 0] < total / 2
