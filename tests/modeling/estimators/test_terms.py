import math

import numpy as np
import pytest
from scipy import sparse

from immunolake.modeling.estimators.risk.candidates import candidates
from immunolake.modeling.estimators.risk.codebook import Feature
from immunolake.modeling.estimators.risk.products import products, sums_by
from immunolake.modeling.estimators.risk.terms import as_list, coded, design_of
from immunolake.warehouse.features.matrix import FeatureMatrix

PEOPLE, TAILS = 200, 0.03


def by_hand(values, levels):
    """Each term's kind and raw values."""
    gaps = np.isnan(values)
    known = np.sort(values[~gaps])
    if levels:
        commonest = np.bincount(known.astype(int)).argmax()
        yield from (("level", values == level) for level in np.unique(known) if level != commonest)
    elif set(known) <= {0, 1}:
        yield "flag", np.where(gaps, known.mean() > 0.5, values)
    else:
        beyond = min(math.ceil(TAILS * len(known)), len(known) // 4)
        beyond *= known[beyond] < known[-1 - beyond]
        yield "number", np.where(gaps, np.median(known), values).clip(known[beyond], known[-1 - beyond])
    if gaps.any():
        yield "missing", gaps


@pytest.mark.parametrize("absent", [0, np.nan])
@pytest.mark.parametrize("seed", range(5))
def test_terms_are_those_worked_out_column_by_column_however_the_matrix_is_stored(seed, absent):
    random, shape = np.random.default_rng(seed), (PEOPLE, 12)
    X = np.hstack([random.integers(4, size=shape), np.ones(shape), random.normal(size=shape).round(1)])
    X[random.random(X.shape) < random.choice([0, 0.3, 0.7, 0.98], 36)] = 0
    X[random.random(X.shape) < random.choice([0, 0.01, 0.3, 0.9], 36)] = np.nan
    X, y = X.astype(np.float32), random.random(PEOPLE) < 0.3
    features = [Feature(str(at), levels=list("abcd") if at < 12 else None) for at in range(36)]
    matrix = FeatureMatrix.of(X, np.full(36, absent, np.float32))
    found = candidates(matrix, y, features, np.ones(36, bool), TAILS)
    kinds, raw = zip(*(term for at in range(36) for term in by_hand(X[:, at], at < 12)), strict=True)
    assert tuple(term.kind for term in as_list(found.table)) == kinds
    raw, number = np.array(raw, float), np.array(kinds) == "number"
    usable = np.where(
        number, np.ptp(raw, axis=1) > 0, np.minimum(raw.sum(axis=1), (1 - raw).sum(axis=1)) >= 5
    )
    assert found.usable.tolist() == np.flatnonzero(usable).tolist()
    raw, table = raw[usable].T, found.table[usable]
    expected = (raw - raw.mean(axis=0)) / np.where(number[usable], 2 * raw.std(axis=0), 1)
    np.testing.assert_allclose(design_of(matrix, table), expected, atol=1e-9)
    correlation = np.abs(np.corrcoef(y, raw.T)[0, 1:])
    np.testing.assert_allclose(found.strength[usable] / PEOPLE**2 / y.std(), correlation, atol=1e-9)
    assert coded(matrix, table[~number[usable]]).count_nonzero(axis=0).max() <= 0.55 * PEOPLE


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_products_and_sums_are_those_of_plain_algebra(density, layout):
    random = np.random.default_rng(0)
    design = random.normal(size=(2500, 30)) * (random.random((2500, 30)) < density)
    weight, group = random.normal(size=2500), random.integers(7, size=2500)
    np.testing.assert_allclose(products(layout(design), weight), (design.T * weight) @ design, atol=1e-9)
    np.testing.assert_allclose(
        sums_by(layout(design), weight, group, 8), (np.eye(8)[group].T * weight) @ design
    )
