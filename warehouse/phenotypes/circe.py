"""Runs an ATLAS cohort definition. The SQL is Circe's own, from duckcdm's port of it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from duckcdm.circe import CirceError, build_cohort_query
from duckcdm.sqlrender import render, translate
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.cohorts.periods import periods_sql
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.tables import CDM, cdm_columns
from immunolake.warehouse.phenotypes.eras import DERIVED, derived
from immunolake.warehouse.phenotypes.hindsight import Json

ROWS = "circe_cohort"
_TABLE = re.compile(r"@(?:cdm|vocabulary)_database_schema\.(\w+)")
_LIMITED = re.compile(r"(partition by (pe\.|)person_id order by \2start_date (?:ASC|DESC))\)")
"""Circe leaves it to chance which of one day's events is the first or last, so their number decides."""
_NARROWED = {each.table.removeprefix("omop."): each for name, each in DOMAINS.items() if name != "visit"}
"""Other criteria join visits by id, so all of those are kept."""
_SPARE_IDS = 2**62
_GROUP_TYPES = ("ALL", "ANY", "AT_LEAST", "AT_MOST")
_TEMPORARY = """SELECT 'VIEW', view_name FROM duckdb_views() WHERE temporary AND NOT internal
    UNION ALL SELECT 'TABLE', table_name FROM duckdb_tables() WHERE temporary"""


def omop_tables(db: DuckDBPyConnection) -> set[str]:
    """The CDM's tables that the extract has."""
    query = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'omop'"
    return {name for (name,) in db.sql(query).fetchall()} & CDM.keys()


def lacks(db: DuckDBPyConnection, table: str) -> bool:
    """Whether the extract has no rows of one of the CDM's tables."""
    return table not in omop_tables(db) or not _any(db, f"omop.{table}")


@contextmanager
def generated(
    db: DuckDBPyConnection,
    name: str,
    definition: Json,
    concepts: Mapping[int, Sequence[int]],
    notice: Callable[[str], None],
) -> Iterator[tuple[str, ...]]:
    """Gives the tables that it reads. Within it, ROWS holds the cohort, beside Circe's own working tables.

    `concepts` is added to what this extract's vocabulary makes of each concept set.
    """
    _check_groups(name, definition)
    try:
        template = build_cohort_query(definition, target_table=ROWS, cohort_id=0)
    except CirceError as error:
        raise InputError(
            f"The phenotype {name} is not a whole cohort definition ({error}). Export it from ATLAS again."
        ) from None
    template = _LIMITED.sub(r"\1, \2event_id)", template)
    before = set(db.sql(_TEMPORARY).fetchall())
    try:
        tables = sorted(set(_TABLE.findall(template.lower())))
        for table in tables:
            _provide(db, name, table, definition, notice)
        db.execute(
            f"""CREATE TEMP TABLE {ROWS} (
                cohort_definition_id INT, subject_id BIGINT, cohort_start_date DATE, cohort_end_date DATE)"""
        )
        for statement in db.extract_statements(
            translate(render(_TABLE.sub(r"circe_\1", template)), "duckdb")
        ):
            if "CREATE TEMP TABLE qualified_events" in statement.query:  # the concept sets are ready
                _add_concepts(db, concepts)
                for table in tables:
                    criteria = [body for kind, body in _parts(definition) if _snake(kind) == table]
                    _prepare(db, table, criteria, template)
            if not re.match(r"\s*(ANALYZE|DELETE|DROP)\b", statement.query):
                db.execute(statement)
        yield tuple(CDM[table].name for table in tables)
    finally:
        for kind, table in set(db.sql(_TEMPORARY).fetchall()) - before:
            db.execute(f"DROP {kind} temp.{table}")


def resolved_concepts(db: DuckDBPyConnection) -> dict[int, tuple[int, ...]]:
    """Within `generated`: the concepts of each set."""
    rows = db.sql(
        "SELECT codeset_id, list(concept_id ORDER BY concept_id) FROM Codesets GROUP BY 1 ORDER BY 1"
    )
    return {number: tuple(concepts) for number, concepts in rows.fetchall()}


def rule_counts(db: DuckDBPyConnection, definition: Json) -> list[tuple[str, int, int]]:
    """Within `generated`: the people and events that remain after each inclusion rule."""
    rules = [rule.get("name") or "An unnamed rule" for rule in definition.get("InclusionRules") or ()]
    counts = []
    for passed, rule in enumerate(["Has an entry event", *rules]):
        passing = f"""SELECT person_id FROM inclusion_events WHERE inclusion_rule_id < {passed}
            GROUP BY person_id, event_id HAVING count(*) = {passed}"""
        events = passing if passed else "FROM qualified_events"
        [(people, remaining)] = db.sql(
            f"SELECT count(DISTINCT person_id), count(*) FROM ({events})"
        ).fetchall()
        counts.append((rule, people, remaining))
    return counts


def _add_concepts(db: DuckDBPyConnection, concepts: Mapping[int, Sequence[int]]) -> None:
    for number, ids in concepts.items():
        db.execute(
            "INSERT INTO Codesets SELECT ?, unnest(?::BIGINT[]) EXCEPT FROM Codesets", [number, list(ids)]
        )


def _parts(value: Any) -> Iterator[tuple[str, Json]]:
    """Every object within a definition, with its key."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict):
            yield str(key), inner
        if isinstance(inner, dict | list):
            yield from _parts(inner)


def _check_groups(name: str, definition: Json) -> None:
    """Circe writes no condition for a type of group that it does not know, so that any one criterion would do."""
    for _, part in _parts(definition):
        is_group = "Type" in part and any(
            map(part.get, ("CriteriaList", "DemographicCriteriaList", "Groups"))
        )
        if is_group and str(part["Type"]).upper() not in _GROUP_TYPES:
            raise InputError(
                f"The phenotype {name} has a group of criteria whose Type is {part['Type']!r}."
                f" Make it one of {', '.join(_GROUP_TYPES)}, or export it from ATLAS again."
            )


def _snake(kind: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind).lower()


def _any(db: DuckDBPyConnection, rows: str) -> bool:
    return bool(db.sql(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())


def _provide(
    db: DuckDBPyConnection, name: str, table: str, definition: Json, notice: Callable[[str], None]
) -> None:
    """Make `circe_<table>`, from the extract's own or in its place."""
    if table not in CDM:
        raise InputError(f"The phenotype {name} needs the table {table}, which is not part of CDM 5.4.")
    kind, rows = "VIEW", f"FROM {cdm_columns(table)}"
    lacking = lacks(db, table)
    if table == "observation_period" and (
        lacking or _any(db, "omop.observation_period WHERE observation_period_end_date IS NULL")
    ):
        notice("Observation periods, or their ends, are missing, and were derived from the records.")
        kind = "TABLE"
        rows = f"""SELECT row_number() OVER () AS observation_period_id, person_id, 0 AS period_type_concept_id,
                first_day AS observation_period_start_date, last_day AS observation_period_end_date
            FROM ({periods_sql(db, derive=False)})"""
    elif table == "concept" and (lacking or not _any(db, "omop.concept_ancestor")):
        if not _any(db, "omop.concept_ancestor"):
            notice("The extract has no concept_ancestor, so no descendant of a concept can be found in it.")
        listed = [int(body["CONCEPT_ID"]) for key, body in _parts(definition) if key == "concept"]
        rows += f""" UNION ALL BY NAME (SELECT unnest({listed}::BIGINT[]) AS concept_id
            UNION SELECT descendant_concept_id FROM omop.concept_ancestor)"""
    elif lacking and table in DERIVED:
        kind, rows = "TABLE", derived(db, name, table, notice)
    elif lacking and table == "dose_era":
        raise InputError(f"The phenotype {name} uses dose eras, which are not derived. Export dose_era.")
    elif lacking:
        notice(f"The definition reads {table}, of which the extract has no rows.")
        rows = (
            f"SELECT {', '.join(f'NULL::{each.type} AS {each.name}' for each in CDM[table].columns)} LIMIT 0"
        )
    db.execute(f"CREATE TEMP {kind} circe_{table} AS {rows}")


def _prepare(db: DuckDBPyConnection, table: str, criteria: list[Json], template: str) -> None:
    """Circe reads a table again for each use, so the few rows that its concept sets can match are copied once.

    Nested criteria tell a person's records apart by their ids, which extracts may lack or repeat. Only those
    are replaced, since other records point to a visit by its id.
    """
    rows, domain = f"circe_{table}", _NARROWED.get(table)
    coded = all(
        any(value is not None for key, value in each.items() if key.endswith(("CodesetId", "SourceConcept")))
        for each in criteria
    )
    if domain and coded and _TABLE.findall(template.lower()).count(table) > 1:
        used = [each.name for each in CDM[table].columns if each.name in template.lower()]
        matching = " OR ".join(
            f"{column} IN (SELECT concept_id FROM Codesets)"
            for column in (domain.concept, domain.source_concept)
            if column in used
        )
        _replace(db, rows, f"SELECT {', '.join(used)} FROM {rows} WHERE {matching or 'true'}")
    if table != "death" and any(each.get("CorrelatedCriteria") for each in criteria):
        key, begins = f"{table}_id", next(each.name for each in CDM[table].columns if each.type == "DATE")
        [(distinct,)] = db.sql(f"SELECT count(DISTINCT {key}) = count(*) FROM {rows}").fetchall()
        if not distinct:
            own = f"if(row_number() OVER (PARTITION BY person_id, {key} ORDER BY {begins}) = 1, {key}, NULL)"
            unique = f"coalesce({own}, {_SPARE_IDS} + row_number() OVER ())"
            _replace(db, rows, f"SELECT * REPLACE ({unique} AS {key}) FROM {rows}")


def _replace(db: DuckDBPyConnection, name: str, rows: str) -> None:
    kind = next(kind for kind, each in db.sql(_TEMPORARY).fetchall() if each == name)
    db.execute(
        f"CREATE TEMP TABLE circe_next AS {rows}; DROP {kind} {name}; ALTER TABLE circe_next RENAME TO {name}"
    )
