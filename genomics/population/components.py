"""Principal components of ancestry: their loadings from unrelated samples, and anyone's projection."""

from collections.abc import Iterable

import numpy as np
from sklearn.utils.extmath import randomized_svd

from immunolake.genomics.population.independent_sites import frequencies, standardised

MOST_COMPUTED = 10
FEWEST_CALLS = 1_000
_ABOVE_NOISE = 1.05
_LEAST_REFERENCE_SHARE = 0.25


def fit_loadings(copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From sites by samples: each site's frequency, and its loading on each component that is not noise.

    Noise ends at the edge of the Marchenko-Pastur law. A component below it would set apart only the
    samples that it was fitted on.
    """
    frequency = frequencies(copies)
    values = standardised(copies, frequency)
    loadings, singular, _ = randomized_svd(values, MOST_COMPUTED, n_iter=8, random_state=0)
    variance = np.einsum("sn,sn->s", values, values).sum(dtype=float) / values.size
    edge = variance * np.sqrt(values.shape).sum() ** 2
    return frequency, loadings[:, singular**2 > _ABOVE_NOISE * edge]


def project(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], frequency: np.ndarray, loadings: np.ndarray, samples: int
) -> np.ndarray:
    """Samples by components, from blocks of the sites' rows and their copies. NaN with too few calls.

    A sample is scaled by the share of the loadings that it has calls for, or gaps would draw it to the centre.
    Copies are of the alternative allele. A sample with far too few reference calls is NaN too: it comes from a file
    of variants alone, whose gaps are no accident.
    """
    sums, shares = np.zeros((2, loadings.shape[1], samples))
    calls, references, expected = np.zeros((3, samples))
    for rows, copies in blocks:
        weights = loadings[rows].T.astype(float)
        sums += weights @ standardised(copies, frequency[rows].astype(float))
        shares += weights**2 @ (copies >= 0)
        calls += np.count_nonzero(copies >= 0, axis=0)
        references += np.count_nonzero(copies == 0, axis=0)
        expected += (1 - frequency[rows]) ** 2 @ (copies >= 0)
    shares[:, calls < min(FEWEST_CALLS, len(loadings) / 2)] = np.nan
    shares[:, references < _LEAST_REFERENCE_SHARE * expected] = np.nan
    # Rounded, so that a sample's last digits do not depend on who else is in the file.
    return (sums / shares / np.sqrt(len(loadings))).T.round(6)
