"""Nothing in a model file is trusted. What reaches SQL is typed, and what compiled code follows is in range.

Each function raises one of `archive.MALFORMED` where that does not hold.
"""

import base64
import io
import json
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from immunolake.genomics.variants.loci import Assembly
from immunolake.modeling.ehr.model import EhrModel, restored
from immunolake.modeling.estimators.forest.kernel import LEAF
from immunolake.modeling.estimators.forest.tree_sets import Trees
from immunolake.modeling.registry import KINDS
from immunolake.modeling.signatures.model import SignatureModel
from immunolake.modeling.travel.archive import MOST_BYTES
from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.features.spec import from_json

_MOST_VARIANTS = 50_000_000


class _Site(TypedDict):
    name: str
    chrom: str
    pos: int
    ref: str
    alleles: list[str]
    encodings: list[Literal["category", "dosage", "allotypes"]]


class _Score(TypedDict):
    name: str
    digest: str
    variants: int
    build: Assembly | None
    weights: str


class _Ancestry(TypedDict):
    typical: list[float]
    marks: NotRequired[list[int]]
    loadings: NotRequired[str]


class _Genotypes(TypedDict):
    build: Assembly | None
    sites: list[_Site]
    components: int
    ancestry: NotRequired[_Ancestry]
    scores: NotRequired[list[_Score]]


def checked_risk_models(states: Mapping[str, Any], stored_spec: dict[str, Any]) -> dict[str, EhrModel]:
    """Each kind's model, which has scored a person of whom nothing is known."""
    spec = from_json(stored_spec)
    sets = [*spec.cohort.sets.values(), *(each.records for each in spec.features if each.records)]
    _require(all(not each.entries and (each.phenotype or each.domain in DOMAINS) for each in sets))
    if spec.genotypes is not None:
        genotypes = TypeAdapter(_Genotypes).validate_python(spec.genotypes, strict=True)
        ancestry = genotypes.get("ancestry", _Ancestry(typical=[]))
        _require(genotypes["components"] == len(ancestry["typical"]))
        for table in [ancestry.get("loadings"), *(score["weights"] for score in genotypes.get("scores", ()))]:
            if table is not None:
                _check_table(base64.b64decode(table))
    models = {}
    for kind, parts in states.items():
        _require(KINDS[kind].study == "ehr" and "ehr" in parts and parts.keys() <= {"ehr", "both"})
        for part in parts.values():
            if isinstance(part["estimator"], dict) and "booster" in part["estimator"]:
                _check_booster(json.loads(part["estimator"]["booster"]), len(part["estimator"]["columns"]))
        models[kind] = restored(kind, {"parts": parts, "spec": stored_spec})
        for part in models[kind].parts.values():
            _require(_within(part.estimator.columns_, len(part.features)))
            _require(np.isfinite(part.estimator.risk(np.full((1, len(part.features)), np.nan))).all())
    return models


def checked_signature(state: dict[str, Any]) -> SignatureModel:
    """The model, which has scored one sample."""
    model = SignatureModel.from_state(state)
    if (trees := getattr(model.classifier, "trees_", None)) is not None:
        _check_forest(trees, len(model.columns))
    values, unseen = np.linspace(0, 1, len(model.genes))[None], np.full(1, "")
    _require(model.probabilities(values, unseen, unseen).shape == (1, len(model.classes)))
    return model


def _check_table(packed: bytes) -> None:
    about = pq.read_metadata(io.BytesIO(packed))
    size = sum(about.row_group(number).total_byte_size for number in range(about.num_row_groups))
    _require(size <= MOST_BYTES and about.num_rows <= _MOST_VARIANTS)


def _check_forest(trees: Trees, features: int) -> None:
    splits, size = trees.splits(), len(trees.feature)
    _require(trees.feature.shape == trees.threshold.shape == trees.child.shape == (size,))
    _require(_within(trees.roots, size) and _within(trees.feature[trees.feature != LEAF], features))
    _require(_within(trees.child[splits], size - 1) and (trees.child[splits] > splits).all())


def _check_booster(booster: dict[str, Any], features: int) -> None:
    model = booster["learner"]["gradient_booster"]["model"]
    shape = booster["learner"]["learner_model_param"]
    _require([int(shape[key]) for key in ("num_feature", "num_class", "num_target")] == [features, 0, 1])
    _require(not any(model["tree_info"]))
    _require([tree["id"] for tree in model["trees"]] == list(range(len(model["trees"]))))
    for tree in model["trees"]:
        left, right = np.array([tree["left_children"], tree["right_children"]], int)
        splits = np.flatnonzero(left != -1)
        children = np.r_[left[splits], right[splits]]
        _require(sorted(children) == list(range(1, len(left))) and (children > np.tile(splits, 2)).all())
        _require((np.array(tree["parents"])[children] == np.tile(splits, 2)).all())
        _require(_within(np.array(tree["split_indices"], int)[splits], features))
        _require(int(tree["tree_param"]["size_leaf_vector"]) <= 1)
        _require(_within(np.array(tree["categories_nodes"], int), len(left)))
        starts, sizes = np.array([tree["categories_segments"], tree["categories_sizes"]], int)
        _require(_within(np.r_[starts, sizes, starts + sizes], len(tree["categories"]) + 1))


def _within(places: np.ndarray, size: int) -> bool:
    return places.dtype.kind in "iu" and bool(((places >= 0) & (places < size)).all())


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("The model file's contents do not fit together")
