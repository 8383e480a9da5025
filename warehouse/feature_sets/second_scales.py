"""Further columns for a lab whose first snapshot chose a scale that most of its results are not on.

To change the lab's unit would let later records alter earlier snapshots, and to leave them out would lose the lab.
"""

from dataclasses import replace

import polars as pl

from immunolake.warehouse.cohorts.concept_sets import concept_names
from immunolake.warehouse.features import labs
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.lab_units import SPELLING, Recorded, choose_scale, conversions
from immunolake.warehouse.features.spec import Feature, slug


def second_scales(draft: Draft) -> list[Feature]:
    """Their features. The rows of `lab_units` that feed them are changed to say so."""
    settings, units = draft.settings.labs, draft.inputs["lab_units"]
    assert settings
    unasked = units.filter(pl.col("concept_id").is_in(list(draft.labs.keys() - settings.units.keys())))
    kept, lost = (_results(unasked.filter(pl.col("factor").is_null() == gone)) for gone in (False, True))
    names = concept_names(draft.db, lossy := [lab for lab in lost if lost[lab] >= kept.get(lab, 0)])
    features = []
    for lab in sorted(lossy):
        taken = _commonest_scale(draft, units.filter(pl.col("factor").is_null(), concept_id=lab), names)
        if taken["results"].sum() >= max(kept.get(lab, 0), 1):
            unit = taken["unit"][0]
            features += [_apart(each, unit) for each in labs.numeric_features(lab, names, unit, settings)]
            changes = taken.select(*SPELLING, "unit", "factor", rule=pl.lit(labs.APART))
            units = units.update(changes, SPELLING, include_nulls=True)
            draft.resolver.notice(
                f"Most results of lab {lab} do not convert to the unit of its first snapshot, so they have"
                f" columns of their own, such as {features[-1].name}. See quality.lab_units."
            )
    draft.inputs["lab_units"] = units
    return features


def _results(units: pl.DataFrame) -> dict[int, int]:
    return dict(units.group_by("concept_id").agg(pl.sum("results")).rows())


def _commonest_scale(draft: Draft, lost: pl.DataFrame, names: dict[int, str]) -> pl.DataFrame:
    """The conversions of those of one lab's spellings that are on it. Results with no unit are a scale too."""
    rows = lost.select(*SPELLING, "recorded_unit", "results").rows()
    recorded = [Recorded(lab, unit, text, name, votes=n, results=n) for lab, unit, text, name, n in rows]
    stated, bare = ([each for each in recorded if bool(each.unit) == has] for has in (True, False))
    some, lab = max(stated, bare, key=lambda side: (sum(each.votes for each in side), len(side))), rows[0][0]
    scale = choose_scale(some, names.get(lab, ""), None, signed=draft.labs[lab].signed)
    return conversions(some, {lab: scale}).drop_nulls("factor")


def _apart(feature: Feature, unit: str | None) -> Feature:
    suffix = f"in_{slug(unit.replace('%', ' percent'))}" if unit else "no_unit"
    description = f"{feature.description}, of the results {f'in {unit}' if unit else 'with no unit'}"
    return replace(feature, name=f"{feature.name}_{suffix}", description=description, key=labs.APART)
