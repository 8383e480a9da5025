"""Weighted sums and products of a design's columns, which are most of the cost of a Newton step."""

import numpy as np
from scipy import sparse

from immunolake.modeling.estimators.compiled import summing_kernel
from immunolake.modeling.validation.parallel import blocks

type Design = np.ndarray | sparse.csr_array
"""People by terms."""

_ROWS_AT_ONCE = 1024
_PAIR_COST, _FILL_COST = 6, 150
"""The time to multiply two entries, and to put one into a dense block, in those of a product in BLAS."""


def products(design: Design, weight: np.ndarray) -> np.ndarray:
    """`design.T @ (weight[:, None] * design)`, with no copy of the design."""
    found = np.zeros((design.shape[1], design.shape[1]))
    if sparse.issparse(design) and _pairs_are_quicker(design):
        _add_pairs(*_entries(design), weight, found)
        return found + found.T - np.diag(found.diagonal())
    # BLAS takes half the time for a block's product with itself.
    for sign, own in ((1, np.flatnonzero(weight >= 0)), (-1, np.flatnonzero(~(weight >= 0)))):
        for rows in blocks(len(own), _ROWS_AT_ONCE):
            block = design[own[rows]] if isinstance(design, np.ndarray) else design[own[rows]].toarray()
            block *= np.sqrt(sign * weight[own[rows], None])
            found += sign * (block.T @ block)
    return found


def sums_by(design: Design, weight: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """For each group, the weighted sum of its rows."""
    if isinstance(design, np.ndarray):
        return sparse.csc_array((weight, group, np.arange(len(group) + 1)), (groups, len(group))) @ design
    found = np.zeros((groups, design.shape[1]))
    _add_rows(*_entries(design), weight, group, found)
    return found


def _pairs_are_quicker(design: sparse.csr_array) -> bool:
    (height, width), entries = design.shape, np.diff(design.indptr)
    return _PAIR_COST * (entries**2.0).sum() < _FILL_COST * design.nnz + height * width**2


def _entries(design: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return design.data, design.indices.astype(np.int32, copy=False).view(np.uint32), design.indptr.astype(int)


@summing_kernel
def _add_rows(
    data: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    weight: np.ndarray,
    group: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in range(len(weight)):
        for at in range(starts[row], starts[row + 1]):
            found[group[row], columns[at]] += weight[row] * data[at]


@summing_kernel
def _add_pairs(
    data: np.ndarray, columns: np.ndarray, starts: np.ndarray, weight: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(weight)):
        values, places = data[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
        for one in range(len(values)):
            target, weighted = found[places[one]], weight[row] * values[one]
            for other in range(one + 1):
                target[places[other]] += weighted * values[other]
