"""The CDM's era tables, for an extract that lacks them."""

from collections.abc import Callable

from duckdb import DuckDBPyConnection

from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.tables import cdm_columns

PERSISTENCE_DAYS = 30
"""By the CDM's convention, records that lie up to this many days apart are of one era."""

_CONDITIONS = f"""
    SELECT person_id, condition_concept_id AS concept, condition_start_date AS first_day,
        greatest(first_day, coalesce(condition_end_date, first_day + 1)) AS last_day
    FROM {cdm_columns("condition_occurrence")} WHERE condition_concept_id <> 0"""
_INGREDIENTS = f"""
    SELECT person_id, concept, drug_exposure_start_date AS first_day,
        greatest(first_day, coalesce(drug_exposure_end_date,
            first_day + nullif(days_supply, 0)::INT, first_day + 1)) AS last_day
    FROM {cdm_columns("drug_exposure")} JOIN (
        WITH ingredient AS (SELECT concept_id AS concept FROM omop.concept WHERE concept_class_id = 'Ingredient')
        SELECT concept, descendant_concept_id AS drug_concept_id
        FROM ingredient JOIN omop.concept_ancestor ON ancestor_concept_id = concept
        UNION SELECT concept, concept FROM ingredient
    ) USING (drug_concept_id)"""


def _eras(domain: str, spans: str, count: str) -> str:
    """`idle` is the days between a record and the end of those before it."""
    return f"""
        WITH spaced AS (
            SELECT *, first_day - max(last_day) OVER (
                PARTITION BY person_id, concept ORDER BY first_day, last_day
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS idle, coalesce(idle > {PERSISTENCE_DAYS}, true) AS opens
            FROM ({spans}) WHERE first_day IS NOT NULL
        ), numbered AS (
            SELECT *, sum(opens::INT) OVER (PARTITION BY person_id, concept ORDER BY first_day, last_day) AS era
            FROM spaced
        )
        SELECT row_number() OVER (ORDER BY person_id, concept, era) AS {domain}_era_id, person_id,
            concept AS {domain}_concept_id, min(first_day) AS {domain}_era_start_date,
            max(last_day) AS {domain}_era_end_date, count(*) AS {count},
            coalesce(sum(idle) FILTER (idle > 0 AND NOT opens), 0) AS gap_days
        FROM numbered GROUP BY person_id, concept, era"""


DERIVED = {
    "condition_era": _eras("condition", _CONDITIONS, "condition_occurrence_count"),
    "drug_era": _eras("drug", _INGREDIENTS, "drug_exposure_count"),
}
"""A query for each table that can be derived."""


def derived(db: DuckDBPyConnection, name: str, table: str, notice: Callable[[str], None]) -> str:
    """The query for a table that the phenotype `name` reads and the extract lacks."""
    ingredients = "SELECT 1 FROM omop.concept WHERE concept_class_id = 'Ingredient' LIMIT 1"
    if table == "drug_era" and not db.sql(ingredients).fetchall():
        raise InputError(
            f"The phenotype {name} uses drug eras. The extract has none, and no ingredients to derive them"
            " by. Export drug_era, or give `sources.omop.vocabulary`."
        )
    notice(f"The extract has no {table}, so it was derived from the records.")
    return DERIVED[table]
