import numpy as np
import polars as pl

from immunolake.modeling.estimators.risk.codebook import Feature, encode
from immunolake.warehouse.features.values import FeatureValues


def test_another_letter_case_is_the_same_level():
    frame = pl.DataFrame({"sex": ["Male", "female", "FEMALE", "other", None], "unseen": ["a"] * 5})
    matrix = encode(frame, [Feature("sex", levels=["female", "male"]), Feature("unseen", levels=[])])
    np.testing.assert_array_equal(matrix[:, 0], [1, 0, 0, np.nan, np.nan])
    assert np.isnan(matrix[:, 1]).all()


def test_every_form_of_a_table_gives_one_matrix():
    frame = pl.DataFrame({"sex": ["male", None, "male"], "lab": [None, 0, 2], "flag": [0.0, 1.0, 0.0]})
    features = [
        Feature("flag"),
        Feature("lacking"),
        Feature("sex", levels=["female", "male"]),
        Feature("lab"),
    ]
    values, nan = FeatureValues.of_frame(frame), np.nan
    pandas = frame.to_pandas().fillna(nan)
    for table in (
        values,
        values.sparse_frame(),
        values.frame({"flag"}),
        pandas,
        frame.cast(pl.String).to_arrow(),
    ):
        np.testing.assert_array_equal(
            encode(table, features), [[0, nan, 1, nan], [1, nan, nan, 0], [0, nan, 1, 2]]
        )
