"""The filter of genotype sites that is fitted inside each fold."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import ndtri
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from immunolake.genomics.missing_values import AcceptsMissing
from immunolake.genomics.variants import allele_statistics


class SiteFilter(SelectorMixin, AcceptsMissing):
    """Keeps the sites that are well called, not too rare, and without too many heterozygous controls.

    `X` holds category codes from 0, and NaN where missing. `categories[j]` lists the genotypes, such as
    `C/T`, that column j's codes stand for, or is None for a column that is no site and is always kept.

    Hardy-Weinberg is tested on one side. Too many heterozygotes mean a calling error, whereas too few are
    what a mix of ancestries gives at a sound site. Imputed dosages are rounded, which makes too many
    heterozygotes, so they are not tested.
    """

    def __init__(
        self,
        categories: Sequence[Sequence[str] | None] | None = None,
        *,
        min_call_rate: float = 0.9,
        min_frequency: float = 0.01,
        min_hwe_p: float = 1e-6,
    ) -> None:
        self.categories = categories
        self.min_call_rate = min_call_rate
        self.min_frequency = min_frequency
        self.min_hwe_p = min_hwe_p

    def fit(self, X: np.ndarray, y: np.ndarray | None = None) -> Self:
        """Judge each site among the people with any call. Controls have `y` 0, or are everyone."""
        X = validate_data(self, X, ensure_all_finite="allow-nan")
        alike, control = defaultdict(list), np.ones(len(X), bool) if y is None else np.asarray(y) == 0
        for column, labels in enumerate(self.categories or ()):
            if labels is not None:
                alike[tuple(labels)].append(column)
        sites = [column for columns in alike.values() for column in columns]
        sequenced = int((~np.isnan(X)[:, sites]).any(axis=1).sum())
        self.support_ = np.ones(X.shape[1], bool)
        for labels, columns in alike.items():
            self.support_[columns] = bool(labels) and self._passes(labels, X[:, columns], control, sequenced)
        return self

    def _passes(
        self, genotypes: Sequence[str], values: np.ndarray, control: np.ndarray, sequenced: int
    ) -> np.ndarray:
        """For sites that list the same genotypes."""
        calls, codes = [genotype.split("/") for genotype in genotypes], np.rint(values)
        alleles = sorted({allele for call in calls for allele in call})
        copies = np.array([[call.count(allele) for allele in alleles] for call in calls])
        counts, controls = (
            np.column_stack([(own == code).sum(axis=0) for code in range(len(calls))])
            for own in (codes, codes[control])
        )
        controls[(np.abs(values - codes) > 0).any(axis=0)] = 0  # imputed
        found = counts @ copies
        frequency = 1 - found.max(axis=1) / np.maximum(found.sum(axis=1), 1)
        passes = (np.count_nonzero(found, axis=1) > 1) & (frequency + 1e-12 >= self.min_frequency)
        passes &= counts.sum(axis=1) / max(sequenced, 1) >= self.min_call_rate
        commonest, diploid = (
            copies.T[(controls @ copies).argmax(axis=1)],
            controls * (copies.sum(axis=1) == 2),
        )
        people = np.array([(diploid * (commonest == each)).sum(axis=1) for each in range(3)])
        near = (
            _excess(*people) > -ndtri(self.min_hwe_p) / 2 - 1
        )  # no site that is further off fails the exact test
        for site in np.flatnonzero(passes & near):
            passes[site] = allele_statistics.hardy_weinberg(people[:, site].tolist())[1] >= self.min_hwe_p
        return passes

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_


def _excess(none: np.ndarray, one: np.ndarray, two: np.ndarray) -> np.ndarray:
    """Of heterozygotes, in standard deviations, from the people with so many copies of an allele."""
    return (
        np.sqrt(none + one + two)
        * (one**2 - 4 * none * two)
        / np.maximum((2 * none + one) * (2 * two + one), 1)
    )
