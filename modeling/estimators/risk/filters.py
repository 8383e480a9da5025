"""The features that a fold's training people can support."""

from typing import Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from immunolake.genomics.missing_values import AcceptsMissing
from immunolake.genomics.variants.site_filter import SiteFilter
from immunolake.modeling.estimators.risk.codebook import Feature, Rows, checked, unnamed


class FeatureFilter(SelectorMixin, AcceptsMissing):
    """Drops labs measured in less than `completeness` of people, constant features, and poor sites."""

    def __init__(self, features: list[Feature] | None = None, completeness: float = 0.0) -> None:
        self.features = features
        self.completeness = completeness

    def fit(self, X: Rows, y: np.ndarray | None = None) -> Self:
        """`y` marks the cases, so that Hardy-Weinberg equilibrium is tested in controls."""
        X = checked(self, X, ensure_all_finite=False)
        features = self.features or unnamed(X.shape[1])
        measured, (low, high) = 1 - X.missing() / len(X), X.extremes()
        self.measured_ = np.where([feature.source == "labs" for feature in features], measured, 1.0)
        self.varies_ = (low < high) | ((measured > 0) & (measured < 1))
        self.sound_ = np.ones(X.shape[1], bool)
        if sites := {place: each.calls for place, each in enumerate(features) if each.calls is not None}:
            calls = np.asarray(X[:, list(sites)])
            self.sound_[list(sites)] = SiteFilter(list(sites.values())).fit(calls, y).get_support()
        return self

    def columns(self, completeness: float) -> np.ndarray:
        """The columns kept at any completeness."""
        return np.flatnonzero(self.varies_ & self.sound_ & (self.measured_ >= completeness - 1e-12))

    def reason(self, column: int) -> str:
        """Why a column was dropped."""
        if not self.varies_[column]:
            return "constant"
        return "measured in too few people" if self.sound_[column] else "failed the site filters"

    def _get_support_mask(self) -> np.ndarray:
        return np.isin(np.arange(self.n_features_in_), self.columns(self.completeness))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
