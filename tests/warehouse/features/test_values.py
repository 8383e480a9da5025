from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from immunolake.warehouse import sql
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.load import read_features
from immunolake.warehouse.features.pivot import Shape
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.output import write_frames

KEYS = pl.DataFrame({"person_id": [7, 3, 3, 5], "index_date": [date(2020, 1, day) for day in (1, 3, 2, 1)]})
FRAME = KEYS.with_columns(
    flag=pl.Series([0.0, 1, 0, 0]),
    lab=pl.Series([None, 0.0, 13.2, None]),
    blank=pl.Series([None] * 4, dtype=pl.Float64),
    sex=pl.Series(["male", None, "female", "female"]),
    call=pl.Series(["C/T"] * 4),
)
SHAPES = [Shape(each.name, each.dtype == pl.String, each.name == "flag") for each in FRAME.drop(KEYS.columns)]


@pytest.fixture
def values():
    return FeatureValues.of_frame(FRAME)


def test_a_long_table_has_a_labs_zero_and_not_a_flags(values):
    rows = pl.concat(values.long_frames({"flag"})).filter(pl.col("category").is_null())
    assert rows["feature", "value", "if_absent"].rows() == [
        ("flag", 1, 0),
        ("lab", 0, None),
        ("lab", 13.2, None),
    ]


@pytest.mark.parametrize("long", [False, True])
def test_either_table_reads_back_in_the_order_asked_for(values, long):
    rows = pl.concat(values.long_frames({"flag"})).drop("if_absent") if long else FRAME
    with sql.connect() as db:
        db.register("stored", rows.reverse().to_arrow())
        assert_frame_equal(read_features(db, "stored", KEYS, SHAPES).frame(), FRAME, check_exact=True)


def test_the_compact_frames_hold_the_same(values):
    assert_frame_equal(values.frame(packed={"flag"}), FRAME.cast({"flag": pl.Boolean}))
    sparse = values.sparse_frame()
    assert sparse["flag"].sparse.density == 0.25
    np.testing.assert_array_equal(
        sparse[["flag", "lab", "blank"]].sparse.to_dense(), FRAME["flag", "lab", "blank"]
    )
    assert_frame_equal(values.at(KEYS[[2, 0]]).frame(), FRAME[[2, 0]])


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_written_in_parts_is_one_table(tmp_path, form):
    write_frames(FRAME.iter_slices(3), form, tmp_path / "a")
    found = (
        pl.read_csv(tmp_path / "a", schema=FRAME.schema) if form == "csv" else pl.read_parquet(tmp_path / "a")
    )
    assert_frame_equal(found, FRAME)


def test_a_frame_that_cannot_fit_is_refused_but_comes_in_parts(monkeypatch):
    values = FeatureValues.of_frame(pl.select(person_id=pl.int_range(200_000), flag=0.0))
    monkeypatch.setenv("IMMUNOLAKE_MEMORY_MIB", "1")
    with pytest.raises(InputError, match=r"resources\.memory_gb"):
        values.frame()
    assert sum(map(len, values.frames())) == 200_000
