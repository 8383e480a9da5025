import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.matrix import FeatureMatrix


@pytest.mark.parametrize("seed", range(30))
def test_every_operation_gives_what_the_dense_array_does(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 12, 2)
    shares = random.dirichlet([0.4] * 4, width)
    dense = np.column_stack([random.choice([0, np.nan, 1, -2.5], height, p=each) for each in shares])
    X = FeatureMatrix.of(dense)
    rows, columns = random.integers(height, size=5), random.permutation(width)[: width // 2]
    for key in (rows, random.random(height) < 0.5, slice(1, 4), (slice(None), columns), (rows, 0)):
        assert_array_equal(np.asarray(X[key]), dense[key])
    assert_array_equal(X.missing(), np.isnan(dense).sum(axis=0))
    assert_array_equal(X.extremes(), (np.fmin.reduce(dense), np.fmax.reduce(dense)))
    assert_array_equal(np.asarray(FeatureMatrix.beside([X, X[:, columns]])), np.c_[dense, dense[:, columns]])
    other = random.choice([0, np.nan, 1], width).astype(np.float32)
    assert_array_equal(np.asarray(X.with_absent(other)), dense)
    filled = np.where(np.isnan(dense), other, dense)
    assert_array_equal(np.asarray(X.filled(other)), filled)
    assert_array_equal(X.filled(other).with_absent(np.zeros(width)).entries, (filled != 0).sum(axis=0))
    assert_array_equal(X.with_absent(np.full(width, np.nan)).entries, (~np.isnan(dense)).sum(axis=0))


def test_a_dense_table_that_cannot_fit_is_refused_with_its_size():
    X = FeatureMatrix.of(sparse.csr_array((1_000_000, 20_000)))
    with pytest.raises(InputError, match=r"needs about 74\.6 GiB"):
        np.asarray(X)
