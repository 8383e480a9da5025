"""Decides a feature set's columns, so that no decision reaches a snapshot from after its cutoff.

A later record may add a column, which is empty in earlier snapshots. What decides a value is settled otherwise
than in a study: a lab's unit, and whether a question has numbers for answers, by the first snapshot that has any.
"""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import polars as pl

from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.cohorts.selection import Definition
from immunolake.warehouse.cohorts.settings import Cohort
from immunolake.warehouse.feature_sets import lab_columns
from immunolake.warehouse.feature_sets.people import ever_present_sql
from immunolake.warehouse.features import labs, surveys
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.groups import GROUPS, check_names
from immunolake.warehouse.features.settings import Features
from immunolake.warehouse.features.spec import EDITION, Feature, Spec

_NO_COHORT = Definition(Cohort.model_construct(), {}, 0)


@dataclass(frozen=True)
class Columns:
    """A feature set, frozen on its extract."""

    spec: Spec
    inputs: dict[str, pl.DataFrame]
    questions: dict[date, dict[str, Feature]]
    """The survey features as each snapshot reads them, with the wordings and refusal codes seen by then."""

    def on(self, day: date) -> Spec:
        """The spec of one snapshot."""
        features = (self.questions[day].get(each.name, each) for each in self.spec.features)
        return replace(self.spec, features=tuple(features))


def decide(resolver: Resolver, settings: Features, days: list[date]) -> Columns:
    """After `find_spans`: the columns of all the snapshots."""
    cutoffs = [day - timedelta(settings.gap_days) for day in days]
    draft = Draft(resolver.db, settings, resolver, spread_days=(days[-1] - days[0]).days)
    draft.db.execute(
        f"""CREATE TEMP TABLE indexed AS
        SELECT DISTINCT person_id, DATE '{cutoffs[-1]}' AS cutoff, person_id IN ({ever_present_sql(days)}) AS member
        FROM omop.person"""
    )
    questions = dict(zip(days, _questions(draft, cutoffs), strict=True))
    ours = {labs: lab_columns.define(draft, cutoffs), surveys: list(questions[days[-1]].values())}
    features = tuple(
        each for group in GROUPS for each in (ours[group] if group in ours else group.define(draft))
    )
    check_names([each.name for each in features])
    return Columns(Spec(_NO_COHORT, settings, features, draft.labs, edition=EDITION), draft.inputs, questions)


def _questions(draft: Draft, cutoffs: list[date]) -> list[dict[str, Feature]]:
    if not draft.settings.surveys:
        return [{} for _ in cutoffs]
    found, first = [], dict[int, Feature]()
    for cutoff in cutoffs:
        draft.db.execute("UPDATE indexed SET cutoff = ?", [cutoff])
        found.append(features := surveys.define(draft))
        answered = "SELECT DISTINCT slot FROM survey_tally WHERE known > 0"
        first = {slot: features[slot] for (slot,) in draft.db.sql(answered).fetchall()} | first
    return [
        {each.name: replace(each, kind=first.get(slot, each).kind) for slot, each in enumerate(features)}
        for features in found
    ]
