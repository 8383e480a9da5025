"""The terms of a ridge or unpenalised model: as many as a fit can bear, and free of copies."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from immunolake.modeling.estimators.compiled import summing_kernel
from immunolake.modeling.estimators.risk.candidates import Candidates, candidates
from immunolake.modeling.estimators.risk.codebook import Feature, Rows, unnamed
from immunolake.modeling.estimators.risk.filters import FeatureFilter
from immunolake.modeling.estimators.risk.products import products
from immunolake.modeling.estimators.risk.terms import MISSING, Term, as_list, coded, design_of, offsets
from immunolake.warehouse.features.matrix import FeatureMatrix

MOST_TERMS = 300
CASES_PER_GENOTYPE_TERM = 10
PRIOR_SDS = (0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 2.0)
"""The ridge penalties, strongest first, as the standard deviation of a normal prior on each coefficient."""
REPEATS, WEAK = "repeats other covariates", "not among the strongest"


class Covariates(TransformerMixin, BaseEstimator):
    """Chooses among the `candidates`. `tails` is the share at each end of a number that is pulled in."""

    def __init__(
        self, features: list[Feature] | None = None, *, completeness: float = 0.0, tails: float = 0.0
    ) -> None:
        self.features = features
        self.completeness = completeness
        self.tails = tails

    def fit(self, X: Rows, y: np.ndarray) -> Self:
        """`y` marks the cases. It chooses among the terms when there are more than a fit can bear."""
        X = FeatureMatrix.of(X)
        features = self.features or unnamed(X.shape[1])
        self.filter_ = FeatureFilter(features, self.completeness).fit(X, y)
        found = candidates(X, y, features, self.filter_.get_support(), self.tails)
        is_site = np.array([feature.source == "genotypes" for feature in features])[found.table["column"]]
        chosen, copies = _choose(X, found, is_site, max(5, int(y.sum()) // CASES_PER_GENOTYPE_TERM))
        self.terms_ = as_list(found.table[chosen])
        self.ranked_ = np.argsort(-found.strength[chosen], kind="stable")
        reasons = np.where(found.rare, 0, np.where(found.constant, 1, 3))
        reasons[copies] = 2
        self._left_out = np.delete(found.table, chosen), np.delete(reasons, chosen)
        return self

    def dropped(self) -> list[tuple[Term, str]]:
        """Each column and term that `fit` left out, and why."""
        columns, (table, reasons) = np.flatnonzero(~self.filter_.get_support()).tolist(), self._left_out
        words = np.array(["too rare", "constant", REPEATS, WEAK])[reasons].tolist()
        filtered = [(Term(column, "number"), self.filter_.reason(column)) for column in columns]
        return filtered + list(zip(as_list(table), words, strict=True))

    def strongest(self, count: int) -> np.ndarray:
        """The places in `terms_` of those that are most associated with the outcome, each taken alone."""
        return np.sort(self.ranked_[:count])

    def strongest_terms(self, count: int) -> list[Term]:
        """The terms in those places."""
        return [self.terms_[place] for place in self.strongest(count)]

    def transform(self, X: Rows) -> np.ndarray:
        """One dense, centred and scaled column for each of `terms_`."""
        return design_of(X, self.terms_)


def term_counts(fitted: list[Covariates]) -> list[int]:
    """The sizes that an inner search tries. A ridge penalty alone cannot silence hundreds of noise terms."""
    most = max(len(covariates.terms_) for covariates in fitted)
    return [*(count for count in (4, 12, 36, 108) if count < 0.75 * most), 2 * MOST_TERMS]


def _choose(
    X: FeatureMatrix, found: Candidates, is_site: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the terms to keep, with at most `room` sites, and of those that only repeat them."""

    def strongest(places: np.ndarray, count: int) -> np.ndarray:
        return places[np.argsort(-found.strength[places], kind="stable")[:count]]

    sites, others = found.usable[is_site[found.usable]], found.usable[~is_site[found.usable]]
    others = np.sort(strongest(others, MOST_TERMS))
    others = others[np.argsort(found.table["kind"][others] == MISSING, kind="stable")]
    if linked := len(sites) > room:
        sites = strongest(sites, min(10 * room, MOST_TERMS))
    tried = np.concatenate([others, sites])
    table, independent = found.table[tried], np.zeros(len(tried), bool)
    centred = products(coded(X, table).tocsr(), np.ones(len(X))) - len(X) * np.outer(
        offsets(table), offsets(table)
    )
    # Sites travel in haplotypes, so one that others explain at r2 > 0.8 makes room for the next.
    _mark_independent(centred, np.where(is_site[tried] & linked, 0.2, 1e-7), independent)
    surplus = is_site[tried] & (np.cumsum(independent & is_site[tried]) > room)
    return tried[independent & ~surplus], tried[~independent]


@summing_kernel
def _mark_independent(factor: np.ndarray, least: np.ndarray, independent: np.ndarray) -> None:
    """In order, the columns of whose variance the earlier marked ones leave more than `least` unexplained.

    `factor` starts as their products, and its lower triangle becomes Cholesky's factor.
    """
    for column in range(len(least)):
        row = factor[column]
        whole = row[column]
        for earlier in range(column + 1):
            rest = row[earlier]
            for k in range(earlier):
                rest -= row[k] * factor[earlier, k]
            if earlier < column:
                row[earlier] = rest / factor[earlier, earlier] if independent[earlier] else 0.0
            elif rest > least[column] * whole:
                row[column], independent[column] = np.sqrt(rest), True
