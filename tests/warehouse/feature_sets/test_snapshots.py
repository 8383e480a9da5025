import random
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from immunolake.describe import describe_source
from immunolake.export import export_study
from immunolake.project import Project
from immunolake.warehouse.store.store import Store
from tests.warehouse.feature_sets.projects import build, monthly, table
from tests.warehouse.features.extracts import (
    AXSPA,
    CREATININE,
    CRP,
    MG_DL,
    MG_L,
    PAIN,
    UMOL_L,
    answer,
    condition,
    lab,
    on,
    patient,
    period,
    row,
)

DEAD = 4306655
DAYS = [0, 30, 61, 92]
"""The first of June to September."""
AGGREGATES = {"last": lambda values: values[-1], "min": min, "max": max, "count": len}
AGGREGATES["mean"] = lambda values: sum(values) / len(values)
BESIDE_LABS = {
    "conditions": "all",
    "history": {"conditions": {"aggregates": ["count", "recency"], "windows": [20]}},
    "surveys": {"pain": [77]},
    "sql": {
        "periods": "SELECT entry, count(observation_period_end_date) AS value FROM observation_period GROUP BY 1"
    },
}


def some_day(rng):
    return rng.choice([rng.randint(-40, 100), rng.choice(DAYS) + rng.choice([-21, -20, -4, -3, -2, 0, 1])])


@pytest.mark.parametrize(
    ("seed", "aggregates", "window", "gap"),
    [
        (1, ["last", "min", "max", "count"], None, 3),
        (2, ["mean", "last", "count"], None, 2),
        (3, ["max", "count"], 20, 0),
    ],
)
def test_snapshots_equal_a_slow_reference(tmp_path, seed, aggregates, window, gap):
    rng = random.Random(seed)
    spans = {person: [sorted([some_day(rng), some_day(rng)]) for _ in range(2)] for person in range(1, 41)}
    deaths = {person: some_day(rng) for person in rng.sample(sorted(spans), 8)}
    results = sorted({(some_day(rng), rng.randint(1, 40), float(rng.randint(1, 50))) for _ in range(300)})
    codes = [(some_day(rng), rng.randint(1, 40)) for _ in range(80)]
    rows = [row("person", person, 8532, 1980, 7, 1) for person in spans]
    rows += [period(person, *span) for person in spans for span in spans[person]]
    rows += [row("death", person, on(day)) for person, day in deaths.items()]
    rows += [lab(person, CRP, day, value, MG_L) for day, person, value in results]
    rows += [condition(person, PAIN, day) for day, person in codes]
    features = {"gap_days": gap, "labs": {"aggregates": aggregates, "windows": [window]}}
    features["history"] = {"conditions": {"aggregates": "count", "windows": 20}}
    build(tmp_path, rows, features__s=monthly(features))

    expected = []
    for day in DAYS:
        for person in spans:
            if deaths.get(person, day) < day or not any(
                first <= day <= last for first, last in spans[person]
            ):
                continue
            values = [v for d, p, v in results if p == person and 0 <= day - gap - d < (window or 999)]
            labs = [AGGREGATES[how](values) if values or how == "count" else None for how in aggregates]
            recent = sum(p == person and 0 <= day - gap - d < 20 for d, p in codes)
            expected.append((person, on(day), 40 if day else 39, "female", *labs, recent))
    assert table(tmp_path).rows() == [pytest.approx(each) for each in expected]


def history(rng, days):
    """Records on some days. The later they are, the more they would sway any decision that saw them."""
    rows = []
    for day in days:
        person = rng.randint(1, 6)
        if day <= 30:
            rows += [lab(person, CREATININE, day, rng.uniform(60, 90), rng.choice([UMOL_L, UMOL_L, None]))]
            rows += [condition(person, PAIN, day), answer(person, 77, day, value_as_number=rng.randint(1, 9))]
            continue
        rows += [lab(person, CREATININE, day, rng.uniform(0.5, 2), MG_DL) for _ in range(3)]
        rows += [
            lab(person, CREATININE, day, None, value_source_value="high"),
            lab(person, CRP, day, 3.0, MG_L),
        ]
        rows += [condition(person, AXSPA, day), *[answer(person, 77, day, value_as_string="much")] * 3]
    return rows


@pytest.mark.parametrize(
    ("seed", "aggregate"), [(1, "count"), pytest.param(2, "mean", marks=pytest.mark.slow)]
)
def test_later_records_change_no_snapshot_and_reuse_equals_a_fresh_build(tmp_path, seed, aggregate):
    rng, features = random.Random(seed), BESIDE_LABS | {"labs": {"aggregates": ["last", aggregate]}}
    early, late = history(rng, rng.sample(range(-30, 31), 20)), history(rng, rng.sample(range(31, 93), 20))
    first = [each for person in range(1, 7) for each in patient(person, last=31)]
    then = [each for person in range(1, 7) for each in patient(person, last=200)]
    build(tmp_path / "kept", first + early, features__s=monthly(features, until=None))
    before = table(tmp_path / "kept")
    reused = build(tmp_path / "kept", then + early + late, features__s=monthly(features))["features/s"]
    build(tmp_path / "fresh", then + early + late, features__s=monthly(features))
    after = table(tmp_path / "fresh")

    assert before["index_date"].unique().sort().to_list() == [on(0), on(30)]
    old = after.filter(pl.col("index_date") <= on(30))
    assert_frame_equal(old.select(before.columns), before, check_exact=True)
    assert {value for column in old.drop(before.columns) for value in column} == {0, None}
    assert after[f"creatinine_{CREATININE}_last"].min() > 40
    assert reused.shown["computed"] == 2
    assert_frame_equal(table(tmp_path / "kept"), after, check_exact=True)


def test_only_the_snapshots_that_could_differ_are_computed(tmp_path):
    rows = [*patient(1), *patient(2), lab(1, CRP, -5, 1.0, MG_L), lab(2, CRP, 40, 2.0, MG_L)]
    features = {"labs": {"aggregates": ["last", "count"]}}

    def files(until):
        version = build(tmp_path, rows, features__s=monthly(features, until=until))["features/s"]
        return version.shown["computed"], [part.stat().st_ino for part in version.parts("features.s")]

    _, short = files("2020-07-01")
    computed, extended = files("2020-09-01")
    assert (computed, extended[:2]) == (2, short)
    rows += [lab(1, CRP, 93, 9.0, MG_L), *patient(3, first=93)]
    assert files("2020-09-01") == (0, extended)
    rows.append(lab(1, CRP, 30, 3.0, MG_L))
    computed, corrected = files("2020-09-01")
    assert (computed, corrected[0]) == (3, extended[0])
    assert table(tmp_path).filter(person_id=1)[:, 4:].rows() == [(1, 1), (3, 2), (3, 2), (3, 2)]


def test_with_no_periods_a_later_record_does_not_put_someone_under_observation(tmp_path):
    rows = [row("person", 1, 8532, 1980), condition(1, PAIN, -150), condition(1, PAIN, 92)]
    build(tmp_path, rows, features__s=monthly(until=None))
    assert table(tmp_path)["index_date"].to_list() == [on(0), on(30), on(92)]


def test_someone_is_out_from_a_sign_of_death_until_a_visit_refutes_it(tmp_path):
    def snapshots(name, *rows):
        build(tmp_path / name, [*patient(1), condition(1, DEAD, 0), *rows], features__s=monthly())
        return table(tmp_path / name)["index_date"].to_list()

    visit = row("visit_occurrence", person_id=1, visit_concept_id=9202, visit_start_date=on(80))
    assert snapshots("alone") == [on(0)]
    assert snapshots("refuted", visit) == [on(0), on(92)]
    assert snapshots("again", visit, condition(1, DEAD, 70)) == [on(0)]
    assert snapshots("stated", row("death", person_id=1, death_date=on(70))) == [on(0)]


def test_results_that_outnumber_a_labs_first_scale_get_columns_of_their_own(tmp_path):
    rows = [*patient(1), lab(1, CRP, 0, 3.0), lab(1, CRP, 40, 40.0, MG_L), lab(1, CRP, 70, 5.0, MG_DL)]
    version = build(tmp_path, rows, features__s=monthly({"labs": {"aggregates": "last"}}))["features/s"]
    assert table(tmp_path)[:, 4:].to_dict(as_series=False) == {
        f"crp_{CRP}_last": [3, 3, 3, 3],
        f"crp_{CRP}_last_in_mg_l": [None, None, 40, 50],
    }
    assert any(f"crp_{CRP}_last_in_mg_l" in text for text in version.notices)
    build(tmp_path, features__s=monthly({"labs": {"aggregates": "last", "units": {CRP: "mg/L"}}}))
    assert table(tmp_path)[:, 4:].rows() == [(3,), (3,), (40,), (50,)]


def test_a_second_scale_reaches_back_to_its_first_results(tmp_path):
    def stray(day):
        return lab(1, CRP, day, 1.0, unit_source_value="U/mL")

    features = monthly({"labs": {"aggregates": "mean"}})
    rows = [*patient(1), stray(-2), stray(-1), lab(1, CRP, 0, 4.0, MG_L)]
    build(tmp_path, rows, features__s=features)
    assert table(tmp_path)[:, 4:].rows() == [(1,)] * 4
    build(tmp_path, [*rows, lab(1, CRP, 70, 7.0, MG_L), lab(1, CRP, 71, 10.0, MG_L)])
    assert table(tmp_path)[:, 4:].rows() == [(1, 4), (1, 4), (1, 4), (1, 7)]


def test_a_lab_that_began_with_no_unit_takes_the_one_that_its_values_fit(tmp_path):
    rows = [*patient(1), lab(1, CRP, 0, 3.0), lab(1, CRP, 40, 4.0, MG_L), lab(1, CRP, 70, 90.0)]
    build(tmp_path, rows, features__s=monthly({"labs": {"aggregates": "last"}}))
    assert table(tmp_path)[:, 4].to_list() == [3, 3, 4, 90]
    assert Project(tmp_path).sql("SELECT unit FROM meta.features WHERE source = 'labs'").item() == "mg/L"


def test_a_phenotypes_people_count_from_when_it_was_known(tmp_path):
    rows = [*patient(1), *patient(2), condition(1, AXSPA, 20)]
    (tmp_path / "p.sql").write_text(
        "SELECT person_id, condition_start_date AS start_date, condition_start_date AS end_date"
        f" FROM omop.condition_occurrence WHERE condition_concept_id = {AXSPA}"
    )
    project = {"sources": {"omop": "omop"}, "phenotypes": {"p": {"sql": "p.sql", "known_after_days": 11}}}
    build(tmp_path, rows, project=project, features__s=monthly(people={"phenotype": "p"}))
    assert table(tmp_path)[:, :2].rows() == [(1, on(61)), (1, on(92))]


@pytest.mark.parametrize("concepts", [2, 2001])
def test_a_set_is_read_and_exported_with_a_column_for_each_feature(tmp_path, concepts):
    rows = [*patient(1), *patient(2), *(condition(2, 10 + each, 1) for each in range(concepts))]
    build(tmp_path, rows, features__s=monthly({"conditions": "all"}, until="2020-07-01"))
    frame = Project(tmp_path).features("s")
    june, july = date(2020, 6, 1), date(2020, 7, 1)
    assert frame.width == concepts + 5
    expected = [(1, june, 0), (2, june, 0), (1, july, 0), (2, july, 1)]
    assert frame.select("person_id", "index_date", "condition_10").rows() == expected
    assert describe_source(Store(tmp_path), "s", print)["feature"].to_list() == frame.columns[2:]
    assert pl.read_parquet(export_study(Store(tmp_path), "s", "parquet", None)).equals(frame)


def test_a_value_from_the_future_is_blocked(tmp_path, monkeypatch):
    from immunolake.warehouse.errors import BlockedError
    from immunolake.warehouse.features import flags

    honest = flags.queries
    monkeypatch.setattr(
        flags, "queries", lambda *given: [q.replace("<= cutoff", "<= cutoff + 1") for q in honest(*given)]
    )
    with pytest.raises(BlockedError, match="no_future"):
        build(tmp_path, [*patient(1), condition(1, PAIN, 31)], features__s=monthly({"conditions": "all"}))
