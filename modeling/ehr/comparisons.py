"""Which features and which people each model of a study gets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from immunolake.modeling.ehr.ancestry import Ancestry, ancestry_of
from immunolake.modeling.ehr.people import People, Window
from immunolake.modeling.estimators.risk.codebook import encode
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.matrix import FeatureMatrix

FEWEST_PER_CLASS = 10
MOSTLY = 0.8
INPUTS = {"ehr": "EHR features", "genotypes": "genotypes", "both": "EHR features and genotypes"}
_GENETIC = {"ehr": (False,), "genotypes": (True,), "both": (False, True), "ancestry": ()}


@dataclass(frozen=True)
class Study:
    """What a model's step is given."""

    people: People
    validations: Mapping[str, People]
    window: Window
    seed: int
    notice: Callable[[str], None] = lambda _: None
    progress: Callable[[str], None] = lambda _: None
    open_cohort: pl.DataFrame | None = None
    """The cohort with no end to the risk window, where the study asks for the paper's protocol."""


class ModelInputs(NamedTuple):
    """One model name. Only the sequenced teach a model genotypes, so having a sample predicts nothing."""

    name: str
    role: str
    inputs: str
    people: str
    ancestry: Ancestry = Ancestry()
    """What it reads beyond its `inputs`, for the sake of a comparison."""

    @property
    def words(self) -> str:
        """What it reads."""
        recorded = "recorded " if self.ancestry.recorded else ""
        beyond = [f"{recorded}ancestry"] if self.ancestry.names else []
        return " with ".join([*([INPUTS[self.inputs]] if self.inputs in INPUTS else []), *beyond])

    @property
    def scores(self) -> bool:
        """Whether it may be stored, to score new people."""
        return self.inputs in ("ehr", "both") and not self.ancestry.names

    def of(self, people: People) -> People:
        """Its rows and columns."""
        people = people.sequenced() if self.people == "sequenced" else people
        columns = [
            place
            for place, feature in enumerate(people.features)
            if feature.genetic in _GENETIC[self.inputs] or feature.name in self.ancestry.features
        ]
        X, features = people.X[:, columns], [people.features[place] for place in columns]
        if stand_ins := self.ancestry.stand_ins:
            X = FeatureMatrix.beside([X, encode(self.ancestry.values(people.cohort), stand_ins)])
        return replace(people, X=X, features=features + stand_ins)

    def same_as(self, other: ModelInputs) -> bool:
        """Whether both read the same features of the same people, so that one fit serves both."""
        return (self.inputs, self.people, self.ancestry) == (other.inputs, other.people, other.ancestry)


def plan_models(
    study: Study, name: str, wanted: str, compared: tuple[str, ...], outcome: str
) -> list[ModelInputs]:
    """The headline model, then the comparisons that the sequenced people allow.

    `outcome` is the cohort's column that the model learns: `label` or `event`.
    """
    people = study.people
    known = people[outcome] if outcome == "event" else np.where(people["label_weight"], people.label, np.nan)
    # A person counts once in each class, however often they enter: folds divide people.
    classes = people.cohort.select("person_id", "sequenced", known=known).unique()
    _require_classes(classes["known"].to_numpy(), name, "people")
    sources = {feature.source for feature in people.features}
    on_everyone = ModelInputs(name, "headline", "ehr", "all")
    if not any(feature.genetic for feature in people.features):
        if wanted == "sequenced":
            raise InputError(f"{name}.people is `sequenced`, but the study has no `features.genotypes`.")
        return [on_everyone]
    sequenced = classes.filter("sequenced")["known"].to_numpy()
    only_genetic = sources <= {"demographics", "genotypes", "ancestry"}
    if wanted == "sequenced":
        _require_classes(sequenced, name, "sequenced people")
    if not has_classes(sequenced):
        study.notice(
            f"No {name} model reads genotypes: the sequenced people hold {_classes(sequenced)}, and each "
            f"class needs {FEWEST_PER_CLASS}. A sample's name in the genotype file must be its person_id."
        )
        return [on_everyone]
    genetic = wanted == "sequenced" or (
        wanted == "auto" and (only_genetic or people["sequenced"].mean() >= MOSTLY)
    )
    headline = ModelInputs(name, "headline", "both", "sequenced") if genetic else on_everyone
    beside = "" if genetic else f", and `{name}_both` adds their genotypes"
    study.notice(
        f"`{name}` reads {INPUTS[headline.inputs]} in {headline.people} people. "
        f"{safe_count(people.count(people['sequenced']))} of {safe_count(people.count())} are sequenced{beside}."
    )
    planned = [headline, *_comparisons(people, name, compared)]
    # New people may have no components, and race is in no stored model unasked.
    unstored = [each for each in ("ehr", "both") if not any(p.scores and p.inputs == each for p in planned)]
    return planned + [
        ModelInputs(f"{name}_{each}_unadjusted", "comparison", each, "sequenced") for each in unstored
    ]


def _comparisons(people: People, name: str, compared: tuple[str, ...]) -> Iterator[ModelInputs]:
    """Each reads ancestry, or a site that only tells of ancestry would seem to add to the others."""
    ancestry = ancestry_of(people.cohort.filter("sequenced"), people.features)
    for inputs in compared:
        read = {feature.name for feature in people.features if feature.genetic in _GENETIC[inputs]}
        beyond = ancestry._replace(features=tuple(each for each in ancestry.features if each not in read))
        if read or beyond.names:
            yield ModelInputs(f"{name}_{inputs}", "comparison", inputs, "sequenced", beyond)


def has_classes(outcome: np.ndarray) -> bool:
    """Whether there are enough of each to train on."""
    return min((outcome == 1).sum(), (outcome == 0).sum()) >= FEWEST_PER_CLASS


def _classes(outcome: np.ndarray) -> str:
    return f"{safe_count((outcome == 1).sum())} cases and {safe_count((outcome == 0).sum())} non-cases"


def _require_classes(outcome: np.ndarray, name: str, who: str) -> None:
    if not has_classes(outcome):
        raise InputError(
            f"{name} cannot be trained: the study's {who} hold {_classes(outcome)}, and each class needs at "
            f"least {FEWEST_PER_CLASS}.\nSee results.attrition after `immunolake run --until features`. A "
            "shorter `risk_days` gives more people a label. A case counts only if people like them are "
            "followed throughout."
        )
