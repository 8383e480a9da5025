"""A stored EHR model, and the scoring of a table of features with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from immunolake.modeling.ehr import drift
from immunolake.modeling.ehr.comparisons import ModelInputs
from immunolake.modeling.ehr.nested import Nested
from immunolake.modeling.estimators.risk.codebook import Feature, encode
from immunolake.modeling.stored import CLASSES, load_state
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.spec import Spec, from_json

if TYPE_CHECKING:
    import shap

REASONS = 3
_BLOCK_CELLS = 20_000_000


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
                "profile": drift.profile(people.X, people["weight"], people.features, model.columns_),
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

    def matrix(self, frame: pl.DataFrame) -> np.ndarray:
        """The frame's features in this model's order."""
        needed, present = [self.features[column] for column in self.estimator.columns_], set(frame.columns)
        if absent := [each.name for each in needed if each.name not in present and not each.genetic]:
            raise InputError(
                f"The table lacks {len(absent)} of the model's features, such as {', '.join(absent[:3])}.\n"
                "Give each a column, which may be empty, or score from an extract."
            )
        return encode(frame, self.features)

    def score(self, X: np.ndarray) -> pl.DataFrame:
        """The risk, the call and the largest contributions of each of at least one row."""
        risk, (values, _) = self.estimator.risk(X), self.estimator.contributions(X)
        names = pl.Series(
            [self.features[column].name for column in self.estimator.columns_] + [None] * REASONS,
            dtype=pl.String,
        )
        values = np.pad(values, ((0, 0), (0, REASONS)))
        columns: dict[str, Any] = {}
        for place, largest in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T[:REASONS], 1):
            size = pl.Series(values[np.arange(len(X)), largest])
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
        frame = pl.DataFrame(frame)
        step = max(1, _BLOCK_CELLS // max(len(part.features) for part in self.parts.values()))
        blocks = [self._score(block) for block in frame.iter_slices(step)]
        scores = pl.concat(blocks) if blocks else self._score(frame.clear(1)).clear()
        keys = [frame[key] for key in ("person_id", "index_date") if key in frame.columns]
        return pl.DataFrame([*keys, *scores])

    def _score(self, frame: pl.DataFrame) -> pl.DataFrame:
        scores = self.parts["ehr"].score(self.parts["ehr"].matrix(frame))
        if "both" not in self.parts:
            return scores
        both = self.parts["both"]
        X = both.matrix(frame)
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

        frame, headline, ehr = pl.DataFrame(frame), self.headline, self.parts["ehr"]
        X, names = headline.matrix(frame), [feature.name for feature in headline.features]
        own = np.ones(len(X), bool) if headline is ehr else _sequenced(X, headline.features)
        place = {name: at for at, name in enumerate(names)}
        values, base, used = np.zeros(X.shape), np.zeros(len(X)), np.zeros(len(names), bool)
        for part, rows in ((headline, own), (ehr, ~own)):
            if rows.any():
                columns = np.array([place[part.features[at].name] for at in part.estimator.columns_], int)
                found = part.estimator.contributions(part.matrix(frame.filter(rows)))
                (values[np.ix_(rows, columns)], base[rows]), used[columns] = found, True
        names = list(compress(names, used))
        shown = pl.concat(
            [frame, pl.DataFrame(schema=[name for name in names if name not in frame])], how="diagonal"
        )
        return shap.Explanation(
            values[:, used], base, X[:, used], shown[names].to_numpy(), feature_names=names
        )

    def drift(self, frame: pl.DataFrame) -> list[dict[str, Any]]:
        """Rows of results.drift, for the features that the models read. Genotypes are of the sequenced."""
        rows: dict[str, dict[str, Any]] = {}
        for inputs, part in sorted(
            self.parts.items()
        ):  # the EHR model's rows, of everyone, come last and stand
            X = part.matrix(frame)
            X = X[_sequenced(X, part.features)] if inputs == "both" else X
            rows |= {row["feature"]: row for row in drift.compare(X, part.features, part.profile)}
        return list(rows.values())


def _sequenced(X: np.ndarray, features: list[Feature]) -> np.ndarray:
    sites = [feature.source == "genotypes" for feature in features]
    return ~np.isnan(X[:, sites if any(sites) else [feature.genetic for feature in features]]).all(axis=1)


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
