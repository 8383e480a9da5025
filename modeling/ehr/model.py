"""A stored EHR model, and the scoring of a table of features with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr import drift
from immunolake.modeling.ehr.comparisons import ModelInputs
from immunolake.modeling.ehr.nested import Nested
from immunolake.modeling.estimators.risk.codebook import Feature, encode, values_of
from immunolake.modeling.stored import CLASSES, load_state
from immunolake.modeling.validation.parallel import blocks
from immunolake.warehouse import progress, resources
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.matrix import FeatureMatrix
from immunolake.warehouse.features.spec import Spec, from_json
from immunolake.warehouse.features.values import FeatureValues

if TYPE_CHECKING:
    import shap

REASONS = 3
_BLOCK_CELLS = 5_000_000
_BYTES_TO_EXPLAIN = 64  # for each cell: the SHAP value, the number, and the Python object that shap shows


def freeze(fitted: Mapping[ModelInputs, Nested[Any]]) -> dict[str, Any]:
    """The models that scoring uses, by what they read. The first is the headline."""
    parts: dict[str, Any] = {}
    for given, nested in fitted.items():
        if given.scores and given.inputs not in parts:
            people, model = nested.people, nested.final
            parts[given.inputs] = {
                "name": given.name,
                "features": [tuple(feature) for feature in people.features],
                "estimator": model.state() if hasattr(model, "state") else model,
                "profile": drift.profile(
                    people.X, people["weight"], people.features, model.columns_, people["person_id"]
                ),
            }
    return parts


@dataclass(frozen=True)
class Part:
    """One fitted model: of EHR features, or of those and genotypes."""

    name: str
    features: list[Feature]
    estimator: Any
    """Has `risk`, `contributions`, `columns_` and `threshold_`."""
    profile: dict[str, Any]

    @cached_property
    def read(self) -> list[Feature]:
        """The features that the estimator reads, and those that tell who is sequenced."""
        columns = set(self.estimator.columns_.tolist())
        return [each for place, each in enumerate(self.features) if place in columns or each.genetic]

    def matrix(self, values: FeatureValues) -> FeatureMatrix:
        """The features in this model's order."""
        if absent := [each.name for each in self.read if each.name not in values and not each.genetic]:
            raise InputError(
                f"The table lacks {len(absent)} of the model's features, such as {', '.join(absent[:3])}.\n"
                "Give each a column, which may be empty, or score from an extract."
            )
        return encode(values, self.features)

    def score(self, X: FeatureMatrix) -> pl.DataFrame:
        """The risk, the call and the largest contributions of each row."""
        step = max(1, _BLOCK_CELLS // max(len(self.estimator.columns_), 1))
        if not len(X):
            return self._score(FeatureMatrix.of(np.full((1, X.shape[1]), np.nan))).clear()
        return pl.concat(self._score(X[rows]) for rows in progress.each("scoring", blocks(len(X), step)))

    def _score(self, X: FeatureMatrix) -> pl.DataFrame:
        risk, (values, _) = self.estimator.risk(X), self.estimator.contributions(X)
        names = pl.Series(
            [self.features[column].name for column in self.estimator.columns_] + [None] * REASONS,
            dtype=pl.String,
        )
        values, rows = np.pad(values, ((0, 0), (0, REASONS))), np.arange(len(X))
        left = np.abs(values)
        columns: dict[str, Any] = {}
        for place in range(1, REASONS + 1):
            largest = left.argmax(axis=1)
            size, left[rows, largest] = pl.Series(values[rows, largest]), -1
            columns[f"feature_{place}"] = pl.when(size != 0).then(names.gather(largest))
            columns[f"contribution_{place}"] = pl.when(size != 0).then(size)
        called = pl.Series(risk >= self.estimator.threshold_).cast(pl.Int8).cast(pl.String)
        return pl.select(model=pl.lit(self.name), score=pl.Series(risk), predicted=called, **columns)


@dataclass(frozen=True)
class EhrModel:
    """The headline model, and its counterpart with or without genotypes where the study has them."""

    parts: dict[str, Part]
    stored_spec: dict[str, Any]

    @cached_property
    def spec(self) -> Spec:
        """The frozen definition of the cohort and the features."""
        return from_json(self.stored_spec)

    @property
    def headline(self) -> Part:
        """The model that results.metrics has under the name in the study file."""
        return next(iter(self.parts.values()))

    def score(self, frame: Any) -> pl.DataFrame:
        """One row for each row of a Polars, pandas or Arrow table with the columns of features.<study>.

        Where the headline model reads genotypes, a person with none is scored by the EHR model, and `model`
        says so. Where it does not, the sequenced also get `score_with_genotypes`.
        """
        values = self._values(frame)
        return pl.DataFrame([*values.entries, *self._score(values)])

    def _values(self, frame: Any) -> FeatureValues:
        return values_of(
            frame, list({each.name: each for part in self.parts.values() for each in part.read}.values())
        )

    def _score(self, values: FeatureValues) -> pl.DataFrame:
        scores = self.parts["ehr"].score(self.parts["ehr"].matrix(values))
        if "both" not in self.parts:
            return scores
        both = self.parts["both"]
        X = both.matrix(values)
        sequenced = pl.Series(_sequenced(X, both.features))
        if both is not self.headline:
            return scores.with_columns(
                score_with_genotypes=pl.when(sequenced).then(pl.Series(both.estimator.risk(X)))
            )
        return pl.select(
            pl.when(sequenced).then(column).otherwise(scores[column.name]) for column in both.score(X)
        )

    def explain(self, frame: Any) -> shap.Explanation:
        """Each row's SHAP values, from the model that gives its `score`.

        With the base value they sum to the logit of the risk, or for Cox to the log hazard ratio.
        """
        import shap

        given, headline, ehr = self._values(frame), self.headline, self.parts["ehr"]
        X, place = headline.matrix(given), {each.name: at for at, each in enumerate(headline.features)}
        own = np.ones(len(X), bool) if headline is ehr else _sequenced(X, headline.features)
        explained = [
            (part, rows, [place[part.features[at].name] for at in part.estimator.columns_])
            for part, rows in ((headline, own), (ehr, ~own))
            if rows.any()
        ]
        used = sorted({column for _, _, columns in explained for column in columns})
        resources.require(_BYTES_TO_EXPLAIN * len(X) * len(used), "The explanation", "explain fewer rows")
        values, base = np.zeros((len(X), len(used))), np.zeros(len(X))
        for part, rows, columns in explained:
            cells = np.ix_(rows, np.searchsorted(used, columns))
            values[cells], base[rows] = part.estimator.contributions(part.matrix(given)[rows])
        names = [headline.features[column].name for column in used]
        shown = pl.DataFrame(
            [given[name] if name in given else pl.Series(name, [None] * len(X)) for name in names]
        )
        return shap.Explanation(values, base, np.asarray(X[:, used]), shown.to_numpy(), feature_names=names)

    def drift(self, frame: Any) -> list[dict[str, Any]]:
        """Rows of results.drift, for the features that the models read. Genotypes are of the sequenced."""
        values = self._values(frame)
        ids = values.entries.get_column("person_id", default=None)
        person = np.arange(len(values)) if ids is None else ids.to_numpy()
        rows: dict[str, dict[str, Any]] = {}
        # The EHR model's rows, of everyone, come last and stand.
        for inputs, part in sorted(self.parts.items()):
            X = part.matrix(values)
            read = _sequenced(X, part.features) if inputs == "both" else np.ones(len(X), bool)
            found = drift.compare(X[read], part.features, part.profile, person=person[read])
            rows |= {row["feature"]: row for row in found}
        return list(rows.values())


def _sequenced(X: FeatureMatrix, features: list[Feature]) -> np.ndarray:
    sites = [feature.source == "genotypes" for feature in features]
    known = np.zeros(len(X), bool)
    for block in X[:, sites if any(sites) else [feature.genetic for feature in features]].column_blocks():
        known |= ~np.isnan(block).all(axis=1)
    return known


def load(directory: Path) -> EhrModel:
    """The model that a step stored in `directory`."""
    return restored(*load_state(directory))


def restored(kind: str, state: Mapping[str, Any]) -> EhrModel:
    """The model of that kind with the stored `parts` and `spec`."""
    parts = {}
    for inputs, part in state["parts"].items():
        features = [Feature(*feature) for feature in part["features"]]
        estimator = part["estimator"]
        if isinstance(estimator, dict):  # its own `state`, of the class that is stored under the model's name
            estimator = resolve_name(CLASSES[kind]).from_state(features, estimator)
        parts[inputs] = Part(part["name"], features, estimator, part["profile"])
    return EhrModel(parts, state["spec"])
