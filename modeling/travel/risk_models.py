"""An EHR study's fitted models, less all that tells of few people. The risks stay as they are.

A share with all its digits gives its count back, so every share is rounded as counts are in a report. That
moves only the average person against whom contributions are measured, and the bins of drift.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from immunolake.modeling.ehr.model import EhrModel, Part
from immunolake.modeling.estimators.risk.boosted import BoostedRisk
from immunolake.modeling.estimators.risk.codebook import Feature, sealed
from immunolake.modeling.estimators.risk.cox import CoxRisk
from immunolake.modeling.estimators.risk.hazards import Hazard
from immunolake.modeling.estimators.risk.linear import LinearRisk
from immunolake.modeling.estimators.risk.terms import Term
from immunolake.modeling.travel.horizon_risk import HorizonRisk
from immunolake.warehouse.disclosure import STEP, rounded, safe_steps
from immunolake.warehouse.errors import ConfigError

type RareLevels = Mapping[str, Collection[str]]
"""For each category of the user's own texts, those that few people have."""


def shareable_parts(model: EhrModel, rare: RareLevels) -> dict[str, Any]:
    """Its `parts`, as they are stored."""
    return {inputs: _part(part, rare) for inputs, part in model.parts.items()}


def _part(part: Part, rare: RareLevels) -> dict[str, Any]:
    people = rounded(part.profile["people"]) or STEP
    return {
        "name": part.name,
        "features": [tuple(_feature(each, rare.get(each.name, ()))) for each in part.features],
        "estimator": _estimator(part, STEP / people),
        "profile": _profile(part, people),
    }


def _feature(feature: Feature, rare: Collection[str]) -> Feature:
    levels = feature.levels and [sealed(level) if level in rare else level for level in feature.levels]
    return feature._replace(levels=levels)


def _estimator(part: Part, grain: float) -> dict[str, Any] | HorizonRisk:
    """`grain` is the share of the training people to which shares are rounded."""
    model = part.estimator
    if isinstance(model, BoostedRisk):
        booster = json.loads(model.booster_.save_raw("json"))
        for tree in booster["learner"]["gradient_booster"]["model"]["trees"]:
            tree |= _tree_statistics(tree, grain)
        return model.state() | {"booster": json.dumps(booster).encode()}
    if isinstance(model, CoxRisk):
        return HorizonRisk.of(
            model, _hazard(model.outcome_, grain), model.death_ and _hazard(model.death_, grain)
        )
    if isinstance(model, LinearRisk):
        terms, slopes, added = _terms(model.terms_, model.coef_, grain)
        return model.state() | {"terms": terms, "coefficients": slopes, "intercept": model.intercept_ + added}
    raise ConfigError(f"{part.name} cannot be exported: it is not known to hold no person's row.")


def _terms(terms: list[Term], coefficients: np.ndarray, grain: float) -> tuple[list[Term], np.ndarray, float]:
    """Terms in their own units about rounded centres, and what must then be added to the linear predictor."""
    slopes = coefficients / [term.scale for term in terms]
    grains = np.array([grain * (min(1, term.high - term.low) or 1) for term in terms])
    exact = np.array([term.centre for term in terms])
    centres = np.round(exact / grains) * grains
    moved = [term._replace(centre=float(at), scale=1.0) for term, at in zip(terms, centres, strict=True)]
    return moved, slopes, float(slopes @ (centres - exact))


def _hazard(hazard: Hazard, grain: float) -> Hazard:
    terms, slopes, added = _terms(hazard.terms, hazard.coefficients, grain)
    return Hazard(terms, slopes, hazard.days, hazard.baseline * np.exp(added))


def _tree_statistics(tree: dict[str, Any], grain: float) -> dict[str, list[float]]:
    """XGBoost keeps the weight of the people in each node, and SHAP needs their rough proportions."""
    left, right, cover = tree["left_children"], tree["right_children"], np.array(tree["sum_hessian"])
    cover = np.maximum(np.round(cover / max(cover[0], 1e-12) / grain), 0.5)
    for node in reversed(range(len(left))):
        if left[node] != -1:
            cover[node] = cover[left[node]] + cover[right[node]]
    return {
        "sum_hessian": (cover / cover[0]).tolist(),
        "loss_changes": [0.0] * len(left),
        "base_weights": np.where(np.array(left) == -1, tree["split_conditions"], 0.0).tolist(),
    }


def _profile(part: Part, people: int) -> dict[str, Any]:
    profile, edges, shares = part.profile, [], []
    for column, cuts, exact in zip(profile["columns"], profile["edges"], profile["shares"], strict=True):
        counts = np.array(exact) * profile["people"]
        if part.features[column].levels is None and len(cuts) > 1:  # a rare lab's deciles are people's values
            running = np.r_[0, counts[:-1].cumsum()]
            kept = safe_steps(running.round().tolist()) or [0, len(running) - 1]
            cuts, counts = [cuts[at - 1] for at in kept[1:-1]], np.r_[np.diff(running[kept]), counts[-1]]
        coarse = np.round(counts / STEP)
        coarse[counts.argmax()] = max(coarse.max(), 1)
        edges.append(cuts)
        shares.append((coarse / coarse.sum()).tolist())
    return {"columns": profile["columns"], "edges": edges, "shares": shares, "people": people}
