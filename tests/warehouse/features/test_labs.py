import math
from datetime import datetime

import duckdb
import polars as pl
import pytest

from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features import lab_results
from immunolake.warehouse.features.extraction import unit_notices, values_at
from immunolake.warehouse.features.labs import audit_sql
from immunolake.warehouse.features.spec import EDITION, from_json, to_json
from tests.warehouse.features.extracts import (
    AXSPA,
    CREATININE,
    CRP,
    G_DL,
    G_L,
    HEMOGLOBIN,
    MG_DL,
    MG_L,
    UMOL_L,
    answer,
    condition,
    extract,
    lab,
    on,
    patient,
    row,
    run,
)


def mean_and_unit(rows, **labs):
    result = run([*patient(1), *rows], {"gap_days": 14, "labs": labs})
    feature = result.spec.features[2]
    return result.features()[1][feature.name], feature.unit


def test_creatinine_in_two_units():
    rows = [
        lab(1, CREATININE, -20, 1.0, MG_DL),
        *(lab(1, CREATININE, -day, 88.4, UMOL_L) for day in (30, 40)),
    ]
    assert mean_and_unit(rows) == (pytest.approx(1.0), "mg/dL")
    assert mean_and_unit(rows, units={CREATININE: "µmol/L"}) == (pytest.approx(88.4), "µmol/L")
    with pytest.raises(ConfigError, match="none of those converts"):
        mean_and_unit(rows, units={CREATININE: "%"})


def test_a_lab_in_one_unit_keeps_it():
    assert mean_and_unit([lab(1, HEMOGLOBIN, -20, 140.0, G_L)]) == (140, "g/L")


def test_a_unit_given_only_as_text():
    rows = [lab(1, HEMOGLOBIN, -20, 12.0, G_DL), lab(1, HEMOGLOBIN, -30, 140.0, 0, unit_source_value="G/L")]
    assert mean_and_unit(rows) == (pytest.approx(13), "g/dL")


def test_a_unit_that_does_not_convert_is_left_out():
    rows = [lab(1, 77, -20, 2.0, MG_DL), lab(1, 77, -21, 40.0, MG_L), lab(1, 77, -22, 500.0, UMOL_L)]
    assert mean_and_unit(rows) == (30, "mg/L")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([(12, None), (14, None)], (13, None)),
        ([(12, G_DL), (14, None)], (13, "g/dL")),
        ([(12, G_DL), (140, None)], (12, "g/dL")),
        ([(12, G_DL), (140, G_L), (15, None)], (13, "g/dL")),
        ([(12, G_DL), (130, None), (150, None)], (140, None)),
        ([(12, G_DL), *[(12, None)] * 9, (120, None)], (12, "g/dL")),
    ],
)
def test_results_with_no_unit(results, expected):
    rows = [lab(1, HEMOGLOBIN, -20 - n, float(value), unit) for n, (value, unit) in enumerate(results)]
    assert mean_and_unit(rows) == pytest.approx(expected)


def test_placeholders_repeats_limits_and_the_gap_are_accounted_for():
    values = [
        (-20, 5.0),
        (-21, 7.0),
        (-21, 7.0),
        (-22, 9999999.0),
        (-23, float("nan")),
        (-24, None),
        (-13, 90.0),
    ]
    rows = [lab(1, CRP, day, value, MG_L, measurement_id=n) for n, (day, value) in enumerate(values)]
    rows += [lab(2, CRP, -20, 5.0, MG_L, operator_concept_id=4171756)]
    rows += [lab(2, CRP, -21, None, MG_DL, value_source_value="< 0,3")]
    result = run([*patient(1), *patient(2), *rows], {"gap_days": 14, "labs": None})
    assert [each["crp_3020460_mean"] for each in result.features().values()] == [6, 4]
    assert result.inputs["lab_units"].select("factor", "results", "bounds", "sentinels").rows() == [
        (1, 4, 1, 2),
        (10, 1, 1, 0),
    ]
    result.db.register("cohort", result.cohort)
    audit = audit_sql(result.spec, "cohort", "FROM given_lab_units")
    assert result.db.sql(
        f"SELECT value, rule FROM ({audit}) WHERE person_id = 1 ORDER BY measurement_id"
    ).fetchall() == [
        (5, "kept"),
        (7, "kept"),
        (None, "left out: repeated"),
        (None, "left out: placeholder"),
        (None, "left out: placeholder"),
        (None, "left out: no result"),
        (None, "left out: after the cutoff"),
    ]


def test_the_cutoff_day_counts():
    rows = [lab(1, CRP, -day, value, MG_L) for day, value in [(15, 1.0), (14, 3.0), (13, 50.0), (0, 70.0)]]
    assert mean_and_unit(rows) == (2, "mg/L")


def test_the_time_of_day_decides_the_last_result():
    times = [(9.0, datetime(2020, 5, 1, 8)), (2.0, datetime(2020, 5, 1, 17))]
    rows = [lab(1, CRP, -31, value, MG_L, measurement_datetime=time) for value, time in times]
    assert mean_and_unit(rows, aggregates="last") == (2, "mg/L")


def test_later_records_do_not_choose_the_unit():
    """Not by their own units, and not by taking out of the cohort someone whose earlier results voted."""
    rows = [
        lab(1, 77, -20, 10.0, MG_L),
        *patient(2),
        lab(2, 77, -20, 1.0, MG_DL),
        lab(2, 77, -21, 1.0, MG_DL),
    ]
    assert mean_and_unit(rows) == (1, "mg/dL")
    assert mean_and_unit([*rows, *(lab(1, 77, day, 5.0, MG_L) for day in range(-13, 9))]) == (1, "mg/dL")
    assert mean_and_unit([*rows, condition(2, AXSPA, -5)]) == (1, "mg/dL")


def test_another_extract_gets_the_frozen_columns_and_units(tmp_path):
    spec = run(
        [*patient(1), lab(1, HEMOGLOBIN, -20, 14.0, G_DL), lab(1, CRP, -9, 1.0, MG_L)], {"labs": {}}
    ).spec
    other = extract(
        [*patient(7), lab(7, HEMOGLOBIN, 5, 120.0, 0, unit_source_value="g/l"), lab(7, 88, -5, 1.0)]
    )
    people = pl.DataFrame({"person_id": [7, 7], "index_date": [on(5), on(4)]})
    features = values_at(other, spec, people, tmp_path).frame()
    assert features.columns[2:] == ["age", "sex", "hemoglobin_3000963_mean", "crp_3020460_mean"]
    assert features[:, 4:].rows() == [(pytest.approx(12), None), (None, None)]


def test_another_extract_is_told_of_the_results_that_its_units_cost(tmp_path):
    spec = run([*patient(1), lab(1, HEMOGLOBIN, -20, 14.0, G_DL), lab(1, CRP, -9, 1.0)], {"labs": {}}).spec
    rows = [lab(7, HEMOGLOBIN, -5, 120.0, G_L), lab(7, HEMOGLOBIN, -6, None, unit_source_value="%")]
    other = extract([*patient(7), *rows, lab(7, CRP, -5, 50.0, MG_L), lab(7, 88, -5, 1.0)])
    features = values_at(
        other, spec, pl.DataFrame({"person_id": [7], "index_date": [on(0)]}), tmp_path
    ).frame()
    assert features[:, 4:].rows() == [(pytest.approx(12), None)]
    [notice] = unit_notices(other, spec)
    assert notice.endswith("count as missing: lab 3020460 with mg/L where the model has no unit.")


def test_categorical_results():
    rows = [*patient(1), *patient(2), row("concept", 55, "HLA-B27 [Presence] in Blood")]
    rows += [lab(1, 55, -30, None, value_as_concept_id=9189), lab(1, 55, -20, None, value_as_concept_id=9191)]
    rows += [
        lab(2, 55, -20, None, value_source_value=" NEGATIVE"),
        lab(2, 55, 1, None, value_as_concept_id=9191),
    ]
    rows += [lab(1, CRP, -day, 1.0, MG_L) for day in range(20)] + [
        lab(1, CRP, -1, None, value_source_value="lost")
    ]
    features = run(rows, {"labs": {}}).features()
    assert list(features[1])[2:] == ["crp_3020460_mean", "hla_b27_in_blood_55_result"]
    assert [each["hla_b27_in_blood_55_result"] for each in features.values()] == ["positive", "negative"]


def test_labs_can_be_limited_and_unmapped_ones_are_never_pooled():
    rows = [
        *patient(1),
        row("concept", 66, "Body weight"),
        *(lab(1, c, -9, 1.0) for c in (0, 66, CRP, 3022621)),
    ]

    def concepts(**labs):
        return [feature.concept_id for feature in run(rows, {"labs": labs}).spec.features[2:]]

    assert concepts() == [66, CRP, 3022621]
    assert concepts(specimens=["blood", "urine"]) == [CRP, 3022621]
    assert concepts(concepts=[66]) == [66]


@pytest.mark.parametrize(
    ("concept", "value", "mean"),
    [(7, 1e7, 14), (7, 9999.99, 14), (7, 8888888.0, 14), (7, 999.0, 506.5), (HEMOGLOBIN, 999.0, 14)],
)
def test_placeholders_in_any_lab(concept, value, mean):
    assert mean_and_unit([lab(1, concept, -20, 14.0, G_DL), lab(1, concept, -30, value, G_DL)])[0] == mean


def test_each_listed_placeholder_is_known_and_its_neighbours_are_not():
    listed = [float(each) for each in lab_results._SENTINELS + lab_results._FILLERS]
    numbers = pl.DataFrame({"number": [*listed, *(math.nextafter(each, 0) for each in listed)]})
    found = duckdb.from_arrow(numbers).filter(lab_results.is_placeholder("number", EDITION)).fetchall()
    assert [number for (number,) in found] == listed


def test_ten_million_is_real_as_a_limit():
    assert mean_and_unit([lab(1, 7, -20, None, value_source_value=">10000000")])[0] == 1e7


@pytest.mark.parametrize(
    ("name", "unit", "mean"),
    [
        ("Lactate [Moles/volume] in Blood", "mmol/L", 8),
        ("Body weight", "kg", 8),
        ("", "ng/mL", 8),
        ("", "X10-3/UL", 8),
        ("", "mmol/L", 3),
        ("Base excess in Blood by calculation", "mmol/L", 3),
        ("Anion gap [Moles/volume] in Serum", "mmol/L", 3),
        ("DXA Hip [T-score] Bone density", "", 3),
        ("Central venous pressure", "mm[Hg]", 3),
    ],
)
def test_only_impossible_negatives_are_left_out(name, unit, mean):
    rows = [lab(1, 7, day, value, unit_source_value=unit) for day, value in ((-20, 8.0), (-30, -2.0))]
    assert mean_and_unit([*rows, row("concept", 7, name)])[0] == mean


@pytest.mark.parametrize(("concept", "unit"), [(3000905, "10*3/uL"), (7, "K/uL"), (HEMOGLOBIN, "g/L")])
def test_g_a_litre_is_giga_only_in_a_count(concept, unit):
    rows = [
        lab(1, concept, -20, 6.0, unit_source_value=unit),
        lab(1, concept, -30, 8.0, unit_source_value="G/L"),
    ]
    assert mean_and_unit(rows)[0] == 7


def test_a_spec_from_the_first_edition_reads_as_it_did():
    rows = [*patient(1), lab(1, 3024929, -20, 8.0, 8848), lab(1, 3024929, -21, -2.0, 8848)]
    rows += [
        lab(1, 3024929, -22, 2.0, unit_source_value="BILL/L"),
        answer(1, 5, -9, value_as_string="Refused"),
    ]
    found = run(rows, {"labs": {}, "surveys": {"q": [5]}})
    assert list(found.features()[1].values())[2:] == [5, None]
    stored = to_json(found.spec)
    del stored["edition"], stored["labs"]["3024929"]["signed"]
    found.spec = from_json(stored)
    assert list(found.features()[1].values())[2:] == [3, "Refused"]
