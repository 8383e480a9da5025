"""An EHR study's cohort and features."""

from collections.abc import Iterable, Iterator
from functools import partial

from immunolake.expectations.suite import Count, Rule, Suite, between, expect, holds, warning
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.sql import qualified
from immunolake.warehouse.store.build import Build

_OUR_FAULT = "This is a fault in Immunolake and not in the data. Please report it."
VALUE_RULES = [
    Rule("no_future", "No record later than the cutoff fed a value", detail=_OUR_FAULT),
    Rule("finite", "Every number is finite", detail="Look for inf in the covariates."),
    warning(
        "units_convert",
        "Lab results can be brought to their lab's unit",
        tolerated=0.05,
        detail="quality.lab_units says which labs lose results, and why. Correct their units in the extract.",
    ),
]
"""Of a study's features, and of a feature set's."""
_FEATURES = [
    *VALUE_RULES,
    Rule("same_people", "The people are the cohort's", detail=_OUR_FAULT),
    warning("features_recorded", "Someone has a record for each feature"),
]


def cohort_suite(study: str) -> Suite:
    """The cohort has entries, each once, whose labels and times agree."""
    cohort = qualified(f"cohorts.{study}")
    sizes = f"""SELECT unnest([count(DISTINCT person_id) FILTER (label = 1),
        count(DISTINCT person_id) FILTER (label = 0)]) AS people FROM {cohort}"""

    def emptied(build: Build) -> str:
        query = "SELECT criterion, removed FROM results.attrition WHERE study = ? AND people = 0 ORDER BY step LIMIT 1"
        return "".join(
            f"None of {safe_count(removed)} people passes '{criterion}'. Change that part of the study's cohort."
            for criterion, removed in build.db.execute(query, [study]).fetchall()
        )

    def one_sided(build: Build) -> str:
        cases, controls = (safe_count(people) for (people,) in build.db.sql(sizes).fetchall())
        remedy = "Check the outcome's concepts, risk_days and min_follow_up_days."
        return f"The cohort has {cases} cases and {controls} controls. {remedy}"

    rules = [
        Rule(
            "not_empty",
            "Someone meets every criterion",
            expect("table_row_count_to_be_between", min_value=1),
            rows=f"SELECT person_id FROM {cohort}",
            detail=emptied,
        ),
        Rule(
            "unique_people",
            "Nobody is there twice with one index date",
            holds("once"),
            rows=f"SELECT count(*) OVER (PARTITION BY person_id, index_date) = 1 AS once FROM {cohort}",
            detail=_OUR_FAULT,
        ),
        Rule(
            "label_agrees",
            "Label, event and times agree",
            holds("agrees"),
            rows=f"SELECT (event = coalesce(label, 0) AND duration_days >= entry_days) IS TRUE AS agrees FROM {cohort}",
            detail=_OUR_FAULT,
        ),
        warning(
            "both_classes",
            "There are cases and controls",
            between("people", 1),
            rows=sizes,
            detail=one_sided,
        ),
    ]
    return Suite(f"cohorts.{study}", rules)


def feature_suite(study: str) -> Suite:
    """No value saw the future, each is finite, and each entry has its row."""
    return Suite(f"features.{study}", _FEATURES, partial(_profile, study))


def _profile(study: str, build: Build) -> Iterator[Count]:
    from immunolake.warehouse.features.extraction import VALUES
    from immunolake.warehouse.features.spec import SpecFacts

    spec = SpecFacts.of(build.staged).spec
    features, cohort = qualified(f"features.{study}"), qualified(f"cohorts.{study}")
    # The cutoff is worked out afresh from the published cohort, and not taken from the feature query.
    [(values, late, infinite, slots)] = build.db.sql(
        f"""SELECT count(*), count(*) FILTER (latest > index_date - {spec.settings.gap_days}),
            count(*) FILTER (NOT isfinite(value)), list(DISTINCT slot)
        FROM {VALUES} JOIN (
            SELECT (row_number() OVER (ORDER BY person_id, index_date) - 1)::INT AS place, index_date
            FROM {cohort}
        ) USING (place)"""
    ).fetchall()
    yield Count("no_future", late, values)
    yield Count("finite", infinite, values)
    [(unmatched, people)] = build.db.sql(
        f"""SELECT count(*) FILTER (member.person_id IS NULL OR featured.person_id IS NULL), count(*)
        FROM {cohort} AS member FULL JOIN (SELECT DISTINCT person_id, index_date FROM {features}) AS featured
            ON member.person_id = featured.person_id AND member.index_date = featured.index_date"""
    ).fetchall()
    yield Count("same_people", unmatched, people)
    filled = set(slots or ())
    names = [feature.name for slot, feature in enumerate(spec.features) if slot not in filled]
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    yield Count(
        "features_recorded",
        len(names),
        len(spec.features),
        f"Nobody has a record before the gap for {listed}.",
    )
    if spec.labs:
        yield count_unconverted(build, study, spec.labs)


def count_unconverted(build: Build, study: str, labs: Iterable[int]) -> Count:
    """The results of some labs that were lost to their units."""
    query = """SELECT coalesce(sum(results) FILTER (factor IS NULL), 0), coalesce(sum(results), 0)
        FROM quality.lab_units WHERE study = ? AND list_contains(?, concept_id)"""
    return Count("units_convert", *build.db.execute(query, [study, list(labs)]).fetchall()[0])
