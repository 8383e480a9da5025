import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.genotypes import genotype_step
from immunolake.assets.omop import omop_step
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.modeling.ehr.extracts import frozen_features
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.simulate.genotypes import simulate_genotypes
from immunolake.warehouse.errors import BlockedError, ConfigError
from immunolake.warehouse.features import groups, past, pivot, staging
from immunolake.warehouse.features.demographics import races
from immunolake.warehouse.features.extraction import cohort_of, index_dates
from immunolake.warehouse.features.load import load_values
from immunolake.warehouse.features.meds import export_meds
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.features.spec import SpecFacts
from immunolake.warehouse.omop.describe import describe_omop
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.omop.tables import CDM, CORE
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store

VCF = GenotypeSource.model_validate(
    {"path": "calls.vcf.gz", "regions": ["ERAP1", "HLA-B27"], "engine": "cyvcf2"}
)
EVERYTHING = DESIGN["features"] | {
    "labs": {"aggregates": ["mean", "count"]},
    "demographics": ["race"],
    "drugs": "all",
    "covariates": "own.csv",
    "genotypes": ["ERAP1"],
}


def run_study(store, name, *, omop="omop", cohort=None, features=None):
    design = {"cohort": DESIGN["cohort"] | (cohort or {}), "features": features or {}}
    steps = ehr_feature_steps(store.root, name, EhrDesign.model_validate(design), VCF)
    sources = [omop_step(store.root, OmopSource.model_validate(str(omop)))]
    sources += [genotype_step(store.root, VCF)] if "genotypes" in design["features"] else []
    return run_steps(store, [*sources, *steps])[f"features/{name}"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("project"))
    truth = simulate_ehr(store.root / "omop", people=600, seed=3)
    simulate_genotypes(people=600, seed=3, sites=20).write_vcf(store.root / VCF.path, range(1, 300))
    (store.root / "own.csv").write_text(
        "person_id,BMI,site\n" + "".join(f"{n},{n / 10},s{n % 2}\n" for n in range(500))
    )
    return store, truth, run_study(store, "back-pain", features=EVERYTHING)


def test_the_cohort_has_the_planted_cases(project):
    store, truth, _ = project
    cohort = store.connect().sql('FROM cohorts."back-pain"').pl().join(truth.people, "person_id")
    assert len(cohort) > 480
    assert cohort["index_date"].equals(cohort["index_date_right"])
    assert cohort["event"].to_list() == cohort["case"].to_list()


def test_the_features_give_back_the_planted_hazard(project):
    store, truth, _ = project
    features = load_values(store.connect(), "back-pain").frame().join(truth.people, "person_id")
    terms = [(*name.partition("=")[::2], effect) for name, effect in truth.log_hazard_ratios.items()]
    predictor = sum(
        effect * (pl.col(name) == level if level else pl.col(name)) for name, level, effect in terms
    )
    error = features.select(predictor - pl.col("log_hazard")).to_series().drop_nulls()
    assert len(error) > 300
    assert error.abs().mean() < 0.1 < 0.7 < features["log_hazard"].std()


def test_scoring_and_sql_reproduce_the_stored_features(project):
    store, _, version = project
    db, spec = store.connect(), SpecFacts.of(version).spec
    stored, cohort = load_values(db, "back-pain").frame(), cohort_of(db, spec)
    assert_frame_equal(cohort, db.sql('FROM cohorts."back-pain"').pl())
    assert cohort.join(index_dates(db, spec), ["person_id", "index_date"], "anti").is_empty()
    assert_frame_equal(frozen_features(db, spec, cohort, store.root, print).frame(), stored, check_exact=True)

    long = db.sql("""WITH mine AS (FROM cohorts."back-pain") FROM features."back-pain_at"('mine')""").pl()
    assert long["feature"].n_unique() == len(spec.features)
    for (name,), rows in long.sort("person_id").group_by("feature"):
        assert rows["category" if stored[name].dtype == pl.String else "value"].equals(stored[name])


def test_the_dictionary_and_the_lab_account_match_the_table(project):
    db = project[0].connect(project[2])
    stored = load_values(db, "back-pain").frame()
    assert db.sql("SELECT feature FROM meta.features").pl()["feature"].to_list() == stored.columns[2:]
    assert db.sql(
        "SELECT source, aggregate, unit FROM meta.features WHERE feature = 'creatinine_3016723_mean'"
    ).fetchall() == [("labs", "mean", "mg/dL")]
    assert set(stored["race"]) == {"White", "Black or African American", "Asian"}
    kept = db.sql('SELECT count(value) FROM labs."back-pain"').fetchall()[0][0]
    assert kept == stored.select(pl.sum_horizontal("^.*_count$")).sum().item()


def test_a_table_written_in_many_blocks_is_the_same(project, monkeypatch):
    monkeypatch.setattr(pivot, "_CELLS_AT_ONCE", 10_000)
    run_study(project[0], "blocks", features=EVERYTHING)
    db = project[0].connect()
    assert_frame_equal(
        load_values(db, "blocks").frame(), load_values(db, "back-pain").frame(), check_exact=True
    )


def test_a_long_table_loads_as_the_wide_one(project, monkeypatch):
    store = project[0]
    wide = load_values(store.connect(), "back-pain").frame()
    for module in (staging, groups):
        monkeypatch.setattr(module, "WIDE_LIMIT", 10)
    with store.scratch() as other:
        run_study(other, "long", features=EVERYTHING)
        assert other.connect().sql("FROM features.long").columns == [
            "person_id",
            "index_date",
            "feature",
            "value",
            "category",
        ]
        db = other.connect()
        assert_frame_equal(load_values(db, "long").frame(), wide)
        db.execute("CREATE TEMP VIEW entries AS FROM cohorts.long")
        dated = "FROM meta.features WHERE source NOT IN ('genotypes', 'ancestry', 'sql')"
        assert_frame_equal(
            db.sql("FROM features.long_at('entries')").pl(),
            db.sql(f"FROM features.long SEMI JOIN ({dated}) USING (feature)").pl(),
            check_row_order=False,
        )


def test_a_query_that_sees_past_the_cutoff_is_blocked(project, monkeypatch):
    honest = groups._with
    monkeypatch.setattr(
        groups, "_with", lambda *given: honest(*given).replace("- 14 AS cutoff", "- 13 AS cutoff")
    )
    with pytest.raises(BlockedError, match="no_future"):
        run_study(project[0], "leaky", features={"gap_days": 14, "labs": {}})
    assert not {"cohorts/leaky", "features/leaky"} & set(project[0].published())


def test_an_empty_cohort_names_the_criterion(project):
    with pytest.raises(BlockedError, match="Aged 99 or more"):
        run_study(project[0], "nobody", cohort={"age": [99, None]})


def test_a_covariate_may_not_shadow_a_feature(project):
    (project[0].root / "clash.csv").write_text("person_id,AGE\n1,3\n2,3\n3,4\n")
    with pytest.raises(ConfigError, match="'AGE' is taken"):
        run_study(project[0], "clash", features={"covariates": "clash.csv"})


def test_meds_has_labels_and_nothing_after_the_cutoff(project, tmp_path):
    db = project[0].connect()
    export_meds(db, "back-pain", tmp_path)
    (tmp_path / "labels/mine.parquet").write_text("mine")
    export_meds(db, "back-pain", tmp_path)
    assert (tmp_path / "labels/mine.parquet").read_text() == "mine"
    cohort = db.sql('SELECT person_id AS subject_id, * FROM cohorts."back-pain"').pl()
    events = pl.read_parquet(tmp_path / "data/*/*.parquet").join(cohort, "subject_id")
    assert (events["index_date"] - events["time"].dt.date()).dt.total_days().min() == 14
    assert pl.read_parquet(tmp_path / "labels/*/*.parquet")["boolean_value"].sum() == cohort["event"].sum()
    labels = pl.read_parquet(tmp_path / "labels/*/*.parquet").join(cohort, "subject_id")
    assert set((labels["index_date"] - labels["prediction_time"].dt.date()).dt.total_days()) == {14}
    assert set(pl.read_parquet(tmp_path / "metadata/codes.parquet")["code"]) == set(events["code"])
    means = events.filter(code="LAB//3016723//mg/dL").group_by("subject_id").agg(pl.mean("numeric_value"))
    stored = load_values(db, "back-pain").frame()["creatinine_3016723_mean"].drop_nulls()
    assert means.sort("subject_id")["numeric_value"].to_list() == pytest.approx(stored.to_list())

    shutil.rmtree(tmp_path / "metadata")
    with pytest.raises(ConfigError, match="not from an earlier export"):
        export_meds(db, "back-pain", tmp_path)


def test_eunomia_gives_the_counts_of_the_book_of_ohdsi(store, shared_data):
    cohort = {
        "index": {"domain": "drug", "concepts": [1118084, 1124300]},
        "outcome": [192671],
        "washout_days": 364,
        "risk_days": [1, 365],
        "require": [],
    }
    extract = shared_data / "omop/gibleed_5.3_parquet"
    run_study(store, "bleed", omop=extract, cohort=cohort, features={"conditions": "all"})
    counts = store.connect().sql("SELECT count(*), count(label), sum(label) FROM cohorts.bleed")
    assert counts.fetchall() == [(2630, 2578, 479)]


@pytest.mark.slow
def test_synthea_as_csv_and_as_parquet_give_the_same_features(store, shared_data):
    cohort = {"index": [4112343, 40481087], "washout_days": 0, "require": []}
    features = {"labs": {"aggregates": ["mean", "last", "trend"]}, "conditions": "all", "drugs": "all"}
    found = []
    for name in ("Synthea27Nj_5.4.zip", "Synthea27NjParquet_5.4.zip"):
        run_study(
            store, "s", omop=shared_data / "omop/synthea27nj_5.4" / name, cohort=cohort, features=features
        )
        found.append(load_values(store.connect(), "s").frame())
    assert found[0]["hemoglobin_3000963_mean"].count() > 3
    assert_frame_equal(*found)


def test_an_extract_without_a_hierarchy_gets_a_notice(project, tmp_path):
    def told(store, **cohort):
        run_study(store, "plain", cohort=cohort)
        return "concept_ancestor" in " ".join(store.published()["cohorts/plain"].notices)

    shutil.copytree(project[0].root / "omop", tmp_path / "omop")
    store = Store(tmp_path)
    for path in (tmp_path / "omop").iterdir():
        if path.name.lower().startswith("concept_ancestor"):
            path.unlink()
    assert told(store) and not told(project[0])
    exact = {
        name: {"concepts": [n], "descendants": False} for name, n in (("index", 194133), ("outcome", 437082))
    }
    assert not told(store, **exact)


def everything_from(store):
    """What each route gives for the extract in a store's folder, with the gates' counts."""
    features = {name: value for name, value in EVERYTHING.items() if name not in ("covariates", "genotypes")}
    cohort = {"enrolment": "surveys", "exclude": {"sacral": {"codes": ["M53"]}}}
    version = run_study(store, "s", cohort=cohort, features=features)
    db, spec = store.connect(), SpecFacts.of(version).spec
    export_meds(db, "s", store.root / "meds")
    queries = ["cohorts.s", "features.s", "labs.s", "features.s_at('cohorts.s')", "meta.features"]
    found = [db.sql(f"FROM {query} ORDER BY ALL").pl() for query in queries]
    found += [pl.read_parquet(path) for path in sorted((store.root / "meds").rglob("*.parquet"))]
    found += [
        frozen_features(db, spec, index_dates(db, spec), store.root, print).frame(),
        races(db).sort("person_id"),
    ]
    checks = [check for version in store.published().values() for check in version.checks]
    return [*found, describe_omop(db), pl.DataFrame(checks, infer_schema_length=None)]


@pytest.mark.parametrize("absent", [(), ("concept", "observation_period")])
@pytest.mark.slow
def test_extra_columns_named_like_our_own_change_nothing(tmp_path, absent):
    source = " ".join(path.read_text() for path in Path(groups.__file__).parents[1].rglob("*.py"))
    names = {
        *re.findall(r"\bAS ([a-z_]+)\b", source),
        *re.findall(r"\b([a-z_]+) (?:INT|BIGINT|VARCHAR)", source),
        *(column.name for table in CORE for column in table.columns),
    }
    assert {"day", "question", "cutoff", "slot", "born", "time"} < names
    names -= {"death_date", "death_datetime"}  # these are read as dates of death
    plain, wide = Store(tmp_path / "plain"), Store(tmp_path / "wide")
    simulate_ehr(plain.root / "omop", people=120, seed=1, labs=4, lab_rows=8)
    (wide.root / "omop").mkdir(parents=True)
    for path in list((plain.root / "omop").iterdir()):
        if path.stem in absent:
            path.unlink()
            continue
        # In All of Us's ds_survey these two are the wording, which stands in for a vocabulary.
        meant = {"question", "answer"} if path.stem == "observation" and absent else set()
        extras = sorted(names - meant - {column.name for column in CDM[path.stem].columns})
        table = pl.read_csv(path, infer_schema=False)
        table.with_columns(pl.lit("7").alias(name) for name in extras).write_csv(
            wide.root / "omop" / path.name
        )
    for expected, found in zip(everything_from(plain), everything_from(wide), strict=True):
        assert_frame_equal(found, expected, check_exact=True)


def test_the_synthetic_family_survey_has_its_opening_questions(project):
    store, _, version = project
    assert not any("family history" in notice for notice in version.notices)
    features = load_values(store.connect(), "back-pain").frame()
    assert features["family_arthritis"].count() >= 0.98 * features["ever_smoked"].count()
    assert features["family_arthritis"].mean() == pytest.approx(0.15, abs=0.05)


def test_the_preset_and_own_sql_are_published_unless_the_sql_was_shown_the_future(project, monkeypatch):
    store, _, _ = project
    own = {"sql": {"visits": "SELECT entry, count(*) AS value FROM visit_occurrence GROUP BY entry"}}
    run_study(store, "ohdsi", features={"preset": "ohdsi", **own})
    with store.connect() as db:
        expected = db.sql(
            """SELECT person_id, count(*) FROM cohorts.ohdsi JOIN omop.visit_occurrence USING (person_id)
            WHERE visit_start_date <= index_date GROUP BY 1"""
        ).fetchall()
        assert expected
        assert dict(load_values(db, "ohdsi").frame()["person_id", "visits"].drop_nulls().rows()) == dict(
            expected
        )

    cut = past.as_it_stood
    monkeypatch.setattr(past, "as_it_stood", lambda *given: cut(*given).replace("cutoff", "cutoff + 99"))
    with pytest.raises(BlockedError, match="no_future"):
        run_study(store, "leaky", features=own)
