"""Survey answers: the latest category or number, or a flag for questions with several answers."""

from collections.abc import Mapping, Sequence
from typing import Literal

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import among, concept_names
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.features.deciding import marked
from immunolake.warehouse.features.draft import MOST_LEVELS, Draft
from immunolake.warehouse.features.family_history import family_history
from immunolake.warehouse.features.lab_results import is_placeholder, moment, number_in, stated
from immunolake.warehouse.features.non_answers import is_non_answer, refusal_codes
from immunolake.warehouse.features.settings import Question
from immunolake.warehouse.features.spec import EDITION, FamilyHistory, Feature, Spec, inline, levels_sql
from immunolake.warehouse.features.survey_concepts import (
    FAMILY_QUESTIONS,
    FAMILY_SCREENS,
    SELF_ANSWERS,
)
from immunolake.warehouse.omop.tables import cdm_columns
from immunolake.warehouse.shards import by_person
from immunolake.warehouse.sql import literal

_NO_SIGN, _OPEN, _NO, _YES = range(4)
"""What an answer can say of a flag. The strongest counts, and one that leaves it open gives no value."""
_SELF = literal(r"(?i)(^|[-:] |_)self$")


def _rows(questions: Mapping[int, Sequence[int]], edition: int, *, skipped: bool = False) -> str:
    """The observations that answer, or else skip, each slot's questions. Many questions are non-standard concepts."""
    asked = [(slot, concept) for slot, listed in questions.items() for concept in listed]
    concepts = {concept for _, concept in asked}
    texts = ["text"] if edition == 1 else ["value_as_string", "value_source_value"]
    unanswered = is_non_answer(("value_source_concept_id", "value_as_concept_id"), texts, edition)
    return f"""
        SELECT * EXCLUDE (number), CASE WHEN NOT {is_placeholder("number", edition)} THEN number END AS number FROM (
            SELECT person_id, slot, question, observation_date AS day,
                {moment("observation_date", "observation_datetime")} AS moment,
                coalesce(nullif(value_source_concept_id, 0), nullif(value_as_concept_id, 0)) AS answer,
                nullif(value_as_concept_id, 0) AS standard_answer,
                coalesce({stated("value_as_string")}, {stated("value_source_value")}) AS text,
                coalesce(value_as_number, CASE WHEN answer IS NULL THEN {number_in("text")} END) AS number
            FROM (
                SELECT *,
                    unnest(list_distinct([observation_source_concept_id, observation_concept_id])) AS question
                FROM {cdm_columns("observation")}
                WHERE {among("observation_source_concept_id", concepts)}
                    OR {among("observation_concept_id", concepts)}
            ) JOIN {inline("slot INTEGER, question BIGINT", asked)} USING (question)
            WHERE {unanswered} = {skipped}
        )"""


def define(draft: Draft) -> list[Feature]:
    """A feature for each question, whose kind follows from the answers given up to the cutoffs."""
    db, named = draft.db, draft.settings.surveys
    if not named:
        return []
    rows = _rows({slot: question.questions for slot, question in enumerate(named.values())}, EDITION)
    counts = f"""SELECT slot, answer, text, number IS NOT NULL AS numeric,
            CASE WHEN number < 0 THEN number END AS negative, number NOT IN (-1, 0, 1) AS beyond_one,
            count(*) FILTER (decides) AS known
        FROM ({marked(db, rows, "slot")}) GROUP BY ALL"""
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE survey_tally AS
        SELECT * EXCLUDE (known), sum(known) AS known FROM ({by_person(db, counts)}) GROUP BY ALL"""
    )
    tallied = {concept for (concept,) in db.sql("SELECT DISTINCT answer FROM survey_tally").fetchall()}
    names = concept_names(db, (tallied - {None}).union(*(each.questions for each in named.values())))
    features = [_feature(draft, slot, name, names) for slot, name in enumerate(named)]
    recorded = draft.resolver.recorded("observation")
    unscreened = {
        each.name: absent
        for each in features
        if (absent := set(each.screens) - recorded) and not recorded.isdisjoint(named[each.name].questions)
    }
    if unscreened:
        screens = ", ".join(map(str, sorted(set().union(*unscreened.values()))))
        draft.resolver.notice(
            f"In {', '.join(unscreened)}, people with no family history have no value, and 0 means that only"
            f" the participant has had the condition. Export the survey questions {screens} too."
        )
    return features


def _feature(draft: Draft, slot: int, name: str, names: dict[int, str]) -> Feature:
    question = draft.settings.surveys[name]
    recorded = draft.resolver.recorded("observation")
    history = None if question.answers else family_history(question.questions)
    if not history or recorded.isdisjoint(history.older):
        unmatched = [str(concept) for concept in question.questions if concept not in recorded]
        draft.resolver.report(f"features.surveys.{name}", "observation", unmatched)
    tally = draft.db.sql(
        f"SELECT answer, text, numeric, known FROM survey_tally WHERE slot = {slot} ORDER BY ALL"
    )
    rows = tally.fetchall()
    known = [row for row in rows if row[3]]
    levels = {answer: text for answer, text, _, _ in reversed(known) if answer and text}
    levels = dict(sorted((levels | {row[0]: names[row[0]] for row in rows if row[0] in names}).items()))

    wording = next(
        (names[concept] for concept in question.questions if concept in names), name.replace("_", " ")
    )
    family = set(question.questions) & set(FAMILY_QUESTIONS) or "who in your family" in wording.lower()
    numbers = sum(count for answer, _, numeric, count in known if numeric)
    others = sum(count for answer, text, numeric, count in known if not numeric and (answer or text))
    kind: Literal["number", "flag", "category"] = "number" if numbers > others else "category"
    if family or question.answers:
        kind, wording = "flag", f"{wording} ({'a listed answer' if question.answers else 'any relative'})"
    elif kind == "category" and len({text for answer, text, _, _ in known if not answer}) > MOST_LEVELS:
        raise InputError(
            f"features.surveys.{name} has over {MOST_LEVELS} different answers in free text, which may name"
            " people and makes no category. Remove it from the study."
        )
    concept = question.questions[0] if len(question.questions) == 1 else None
    aggregate = "ever" if kind == "flag" else "last"
    screens = tuple(
        screen
        for screen, following in FAMILY_SCREENS.items()
        if not question.answers and set(following) & set(question.questions)
    )
    return Feature(
        name,
        "surveys",
        kind,
        wording,
        concept,
        aggregate,
        levels=levels,
        screens=screens,
        family=history,
        refusals=_refusals(draft, slot, name),
    )


def _refusals(draft: Draft, slot: int, name: str) -> tuple[int, ...]:
    given = draft.settings.surveys[name].non_answers
    negatives, beyond_one = draft.db.sql(
        f"""SELECT coalesce(list(DISTINCT negative) FILTER (negative < 0), []), bool_or(beyond_one)
        FROM survey_tally WHERE slot = {slot} AND known > 0"""
    ).fetchall()[0]
    three_point = bool(negatives) and not beyond_one and -1 not in given
    if three_point:
        draft.resolver.notice(
            f"features.surveys.{name} is read as a scale of -1, 0 and 1. If -1 means no answer there, write"
            " {questions: [...], non_answers: [-1]}."
        )
    return refusal_codes(negatives, signed=three_point) + given


def queries(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """One scan for all questions. Several answers given at once are one category."""
    features = spec.slots("surveys")
    if not features:
        return []
    questions = {slot: spec.settings.surveys[feature.name] for slot, feature in features.items()}
    kinds = inline("slot INTEGER, kind VARCHAR", ((slot, feature.kind) for slot, feature in features.items()))
    refusals = inline(
        "slot INTEGER, number DOUBLE",
        ((slot, code) for slot, each in features.items() for code in each.refusals),
    )
    asked = {
        slot: {*questions[slot].questions, *each.screens, *(each.family.older if each.family else ())}
        for slot, each in features.items()
    }
    evidence = "".join(
        f"WHEN slot = {slot} THEN {_evidence(feature, questions[slot])} "
        for slot, feature in features.items()
        if feature.kind == "flag"
    )
    rows = _rows({slot: sorted(each) for slot, each in asked.items()}, spec.edition)
    older = {slot: each.family.older for slot, each in features.items() if each.family and spec.edition > 2}
    return [
        f"""WITH answers AS (
            SELECT *, coalesce(label, CASE WHEN answer IS NULL THEN text END, answer::TEXT, number::TEXT)
                AS said
            FROM ({rows}) JOIN asked USING (person_id) JOIN {kinds} USING (slot)
            ANTI JOIN {refusals} USING (slot, number)
            LEFT JOIN {levels_sql(features)} USING (slot, answer)
            WHERE day <= cutoff AND said IS NOT NULL AND NOT {is_non_answer((), ["said"], spec.edition)}
                AND (kind <> 'number' OR number IS NOT NULL)
            QUALIFY kind = 'flag' OR moment = max(moment) OVER (PARTITION BY place, slot)
        ), weighed AS (
            SELECT *, CASE {evidence} WHEN false THEN 0 END AS evidence FROM answers
            UNION ALL BY NAME  -- the relative who was skipped may be the one who had it
            SELECT place, slot, day, {_OPEN} AS evidence
            FROM ({_rows(older, spec.edition, skipped=True)}) JOIN asked USING (person_id) WHERE day <= cutoff
        )
        SELECT place, slot, max(day) AS latest,
            coalesce(max(number) FILTER (kind = 'number'), (nullif(max(evidence), {_OPEN}) = {_YES})::INT) AS value,
            string_agg(DISTINCT said, ' + ' ORDER BY said) FILTER (kind = 'category') AS category
        FROM weighed GROUP BY place, slot"""
    ]


def _evidence(feature: Feature, question: Question) -> str:
    """What one answer says of a flag."""
    if question.answers:
        listed = f"list_has_any([answer, standard_answer], {list(question.answers)})"
        return f"CASE WHEN {listed} THEN {_YES} ELSE {_NO} END"
    family = feature.family or FamilyHistory((), (), ())
    return f"""CASE
        WHEN {among("question", feature.screens)} THEN if({among("answer", family.ticks)}, {_OPEN}, {_NO_SIGN})
        WHEN {among("question", family.older)}
            THEN if({among("answer", family.relatives)}, {_YES}, {_NO_SIGN if family.relatives else _OPEN})
        WHEN {among("answer", SELF_ANSWERS)} OR regexp_matches(said, {_SELF}) THEN {_NO}
        ELSE {_YES} END"""
