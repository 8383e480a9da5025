"""When each person died, wherever the extract records it."""

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import among
from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.omop.profile import DAYS_AFTER_DEATH
from immunolake.warehouse.omop.tables import cdm_columns

_IN_PERSON = ("death_datetime", "death_date", "date_of_death", "deceased_date", "dod")
"""CDM 6.0 has no death table, and keeps the first of these in `person`. Sites add the others."""
_DEAD = (434489, 4216643, 4306655)
"""SNOMED's Dead, Patient died and Death."""
_CAUSE_STATUSES = (32891, 32894, 32895, 32897, 32911)
"""Of a condition: a cause of death of any rank, or a diagnosis at death."""
_DEATH_TYPES = (32815, 32885, *range(38003565, 38003572))
"""A death certificate, the Social Security Death Master File, and the older vocabularies' death types."""
_AFFIRMED = (
    "coalesce(value_as_concept_id, 0) NOT IN (4188540, 45878245) AND coalesce(value_as_number, 1) <> 0"
    " AND lower(coalesce(value_as_string, '')) NOT IN ('n', 'no', 'false', '0', 'alive')"
)
"""Of an observation: not a status flag whose value is No."""
_DISCHARGED_DEAD = r"(?i)^\W*(\d+\W+)?(patient\W+)?(died|dead|death|deceased|expired)\b"


def deaths_sql(db: DuckDBPyConnection) -> str:
    """person_id and death_date: the earliest in `death`, else in `person`, else in the clinical records."""
    return _earliest([*_stated(db), f"SELECT person_id, day, 3 FROM ({_signs()}) WHERE refuted IS NULL"])


def alive_sql(db: DuckDBPyConnection) -> str:
    """person_id, alive_from and alive_until of the spans on whose days nobody could have taken someone for dead.

    A NULL is an open end, and someone who never seemed dead has no row.
    """
    return f"""
        WITH signs AS ({_signs()}), spans AS (
            SELECT person_id, NULL::DATE AS alive_from, min(day) AS alive_until FROM signs GROUP BY person_id
            UNION ALL
            SELECT person_id, refuted, lead(day) OVER (PARTITION BY person_id ORDER BY day) FROM signs
            QUALIFY refuted IS NOT NULL
        )
        SELECT person_id, alive_from, least(alive_until, death_date) AS alive_until
        FROM spans FULL JOIN ({_earliest(_stated(db))}) USING (person_id)"""


def _earliest(sources: list[str]) -> str:
    return f"""SELECT person_id, (min((rank, day)))[2] AS death_date
        FROM ({" UNION ALL ".join(sources)}) WHERE day IS NOT NULL GROUP BY person_id"""


def death_columns(db: DuckDBPyConnection) -> list[str]:
    """The columns of `person` that are meant for the date of death."""
    present = {name.lower() for name in db.sql("FROM omop.person").columns}
    return [column for column in _IN_PERSON if column in present]


def _stated(db: DuckDBPyConnection) -> list[str]:
    """Queries for person_id, day and rank, of the columns that are meant for a death."""
    # A column that every person has is filled with a placeholder, such as 1900-01-01, for the living.
    return ["SELECT person_id, death_date AS day, 1 AS rank FROM omop.death"] + [
        f"""SELECT person_id, TRY_CAST({column} AS DATE), 2 FROM omop.person
        WHERE year(TRY_CAST({column} AS DATE)) BETWEEN greatest(year_of_birth, 1901) AND 2998"""
        for column in death_columns(db)
    ]


def _signs() -> str:
    """The days of records that speak of a death. The first visit long after one has `refuted` it."""
    condition, observation = DOMAINS["condition"], DOMAINS["observation"]
    visits = cdm_columns("visit_occurrence")
    return f"""
        SELECT sign.person_id, day, min(visit.visit_start_date) AS refuted FROM (
            SELECT person_id, greatest(visit_start_date, visit_end_date) AS day FROM {visits}
            WHERE {among("discharged_to_concept_id", _DEAD)}
                OR regexp_matches(discharged_to_source_value, '{_DISCHARGED_DEAD}')
            UNION
            SELECT person_id, {condition.date} FROM {condition.rows}
            WHERE {among(condition.concept, _DEAD)} OR {among("condition_type_concept_id", _DEATH_TYPES)}
                OR {among("condition_status_concept_id", _CAUSE_STATUSES)}
            UNION
            SELECT person_id, {observation.date} FROM {observation.rows}
            WHERE ({among(observation.concept, _DEAD)} AND {_AFFIRMED})
                OR {among("observation_type_concept_id", _DEATH_TYPES)}
        ) AS sign
        LEFT JOIN {visits} AS visit ON visit.person_id = sign.person_id
            AND visit.visit_start_date > sign.day + {DAYS_AFTER_DEATH}
        WHERE day IS NOT NULL GROUP BY ALL"""
