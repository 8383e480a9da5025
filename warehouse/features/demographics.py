"""Age, sex, race and ethnicity, and the index date's place in the calendar."""

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import concept_names
from immunolake.warehouse.cohorts.people import age_sql, people_sql
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.non_answers import is_non_answer
from immunolake.warehouse.features.spec import EDITION, Feature, Spec, levels_sql

_CALENDAR = {"index_year": "year", "index_month": "month"}
_NAMES = {
    8515: "Asian",
    8516: "Black or African American",
    8527: "White",
    8557: "Native Hawaiian or Other Pacific Islander",
    8657: "American Indian or Alaska Native",
    38003563: "Hispanic or Latino",
    38003564: "Not Hispanic or Latino",
    38003615: "Middle Eastern or North African",
    2000000001: "Another single population",
    2000000008: "More than one population",
    2100000001: "None Indicated",
}


def _level_names(db: DuckDBPyConnection, name: str) -> dict[int, str]:
    """The names of the recorded races or ethnicities. All of Us's ds_person has one beside each id."""
    beside = f"min({name}::TEXT)" if name in map(str.lower, db.sql("FROM omop.person").columns) else "NULL"
    recorded = dict(
        db.sql(
            f"""SELECT {name}_concept_id, {beside} FROM omop.person
            WHERE {name}_concept_id <> 0 GROUP BY 1 ORDER BY 1"""
        ).fetchall()
    )
    names = recorded | _NAMES | concept_names(db, recorded)
    return {concept: names[concept] for concept in recorded if names[concept]}


def races(db: DuckDBPyConnection) -> pl.DataFrame:
    """person_id and race in words, of those who stated one."""
    return stated(db, "race")


def stated(db: DuckDBPyConnection, name: str) -> pl.DataFrame:
    """person_id and `race` or `ethnicity` in words, of those who stated one."""
    skipped = is_non_answer([name], (), EDITION)
    answers = db.sql(
        f"SELECT person_id, {name} FROM ({people_sql(db)}) WHERE {name} IS NOT NULL AND NOT {skipped}"
    ).pl()
    unnamed = pl.format("concept {}", name)
    return answers.with_columns(
        pl.col(name).replace_strict(_level_names(db, name), default=unnamed, return_dtype=pl.String)
    )


def define(draft: Draft) -> list[Feature]:
    """Age and sex, and the others on request."""
    features = [
        Feature("age", "demographics", "number", "Completed years on the index date", unit="years"),
        Feature("sex", "demographics", "category", "Sex at birth where recorded, else gender"),
    ]
    for name in dict.fromkeys(draft.settings.demographics):
        if name in _CALENDAR:
            features.append(
                Feature(name, "demographics", "number", f"The {_CALENDAR[name]} of the index date")
            )
            continue
        levels = _level_names(draft.db, name)
        features.append(Feature(name, "demographics", "category", f"Recorded {name}", levels=levels))
    return features


def queries(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """Their values, which no dated record feeds."""
    if not (features := spec.slots("demographics")):
        return []
    columns = {"age": (age_sql("index_date"), "NULL"), "sex": ("NULL", "sex")}
    columns |= {name: (f"{part}(index_date)", "NULL") for name, part in _CALENDAR.items()}
    for slot, feature in features.items():
        label = f"(SELECT label FROM {levels_sql({slot: feature})} WHERE answer = {feature.name})"
        skipped = is_non_answer([feature.name], [label] if spec.edition > 1 else [], spec.edition)
        answer = f"CASE WHEN NOT {skipped} THEN coalesce({label}, {feature.name}::TEXT) END"
        columns.setdefault(feature.name, ("NULL", answer))
    values, categories = zip(*(columns[feature.name] for feature in features.values()), strict=True)
    return [
        f"""SELECT place, unnest({list(features)}) AS slot, unnest([{", ".join(values)}]) AS value,
            unnest([{", ".join(categories)}]) AS category
        FROM asked JOIN ({people_sql(db)}) USING (person_id)"""
    ]
