"""Age, sex, race and ethnicity."""

from duckdb import DuckDBPyConnection

from warehouse.cohorts.concept_sets import concept_names
from warehouse.cohorts.people import age_sql, people_sql
from warehouse.features.draft import Draft
from warehouse.features.spec import Feature, Spec, levels_sql
from warehouse.features.survey_concepts import NON_ANSWERS

_NAMES = {
    8515: "Asian",
    8516: "Black or African American",
    8527: "White",
    38003563: "Hispanic or Latino",
    38003564: "Not Hispanic or Latino",
}


def define(draft: Draft) -> list[Feature]:
    """Age and sex, and the others on request."""
    features = [
        Feature("age", "demographics", "number", "Completed years on the index date", unit="years"),
        Feature("sex", "demographics", "category", "Sex at birth where recorded, else gender"),
    ]
    for name in dict.fromkeys(draft.settings.demographics):
        recorded = draft.db.sql(f"SELECT DISTINCT {name}_concept_id FROM omop.person ORDER BY 1").fetchall()
        names = _NAMES | concept_names(draft.db, [concept for (concept,) in recorded])
        levels = {concept: names[concept] for (concept,) in recorded if concept and concept in names}
        features.append(Feature(name, "demographics", "category", f"Recorded {name}", levels=levels))
    return features


def queries(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """Their values, which no dated record feeds."""
    features = spec.slots("demographics")
    skipped = ", ".join(map(str, NON_ANSWERS))
    columns = {"age": (age_sql("index_date"), "NULL"), "sex": ("NULL", "sex")}
    for slot, feature in features.items():
        label = f"(SELECT label FROM {levels_sql({slot: feature})} WHERE answer = {feature.name})"
        answer = (
            f"CASE WHEN {feature.name} NOT IN ({skipped}) THEN coalesce({label}, {feature.name}::TEXT) END"
        )
        columns.setdefault(feature.name, ("NULL", answer))
    values, categories = zip(*(columns[feature.name] for feature in features.values()), strict=True)
    return [
        f"""SELECT place, unnest({list(features)}) AS slot, unnest([{", ".join(values)}]) AS value,
            unnest([{", ".join(categories)}]) AS category
        FROM asked JOIN ({people_sql(db)}) USING (person_id)"""
    ]
