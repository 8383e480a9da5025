"""The feature groups, and the one query that training, scoring and SQL users all get their values from.

A group is a module with `define(draft)`, which decides its columns, and `queries(db, spec)`. A query reads
`asked` (place, person_id, index_date, cutoff) and gives place, slot, value or category, and `latest`: the
date of the latest record that fed the value.
"""

from collections import Counter
from collections.abc import Mapping

from duckdb import DuckDBPyConnection

from warehouse.errors import ConfigError
from warehouse.features import covariates, demographics, flags, labs, surveys
from warehouse.features.draft import Draft
from warehouse.features.settings import RESERVED
from warehouse.features.spec import Feature, Spec, inline
from warehouse.sql import qualified

GROUPS = (demographics, labs, flags, surveys, covariates)


def define_features(draft: Draft) -> tuple[Feature, ...]:
    """Every group's columns."""
    return tuple(feature for group in GROUPS for feature in group.define(draft))


def check_names(names: list[str]) -> None:
    """Refuse names that clash, which DuckDB would number silently."""
    counts = Counter(name.casefold() for name in (*RESERVED, *names))
    if clashes := [name for name in names if counts[name.casefold()] > 1]:
        raise ConfigError(
            f"The feature name '{clashes[-1]}' is taken, ignoring case."
            " Rename it in the study file or in the covariate table."
        )


def _common_tables(db: DuckDBPyConnection, spec: Spec, people: str, inputs: Mapping[str, str]) -> str:
    values = " UNION ALL BY NAME ".join(f"({query})" for group in GROUPS for query in group.queries(db, spec))
    return f"""
        WITH asked AS MATERIALIZED (
            SELECT *, index_date - {spec.settings.gap_days} AS cutoff FROM ({people})
        ), {"".join(f"{name} AS ({query}), " for name, query in inputs.items())}found AS (
            SELECT place::INT AS place, slot::INT AS slot, value::DOUBLE AS value,
                category::TEXT AS category, latest
            FROM ({values} UNION ALL BY NAME (SELECT NULL::DATE AS latest WHERE false))
            WHERE value IS NOT NULL OR category IS NOT NULL
        )"""


def values_sql(db: DuckDBPyConnection, spec: Spec, people: str, inputs: Mapping[str, str]) -> str:
    """place, slot, value, category and latest, given a query for place, person_id and index_date."""
    return f"{_common_tables(db, spec, people, inputs)} FROM found"


def macro_sql(db: DuckDBPyConnection, spec: Spec, name: str, inputs: Mapping[str, str]) -> str:
    """The statement for a macro that takes the name of a table of person_id and index_date."""
    people = """
        SELECT row_number() OVER ()::INT AS place, * FROM (
            SELECT DISTINCT person_id::BIGINT AS person_id, index_date::DATE AS index_date
                FROM query_table(people_table)
        ) SEMI JOIN omop.person USING (person_id) WHERE index_date IS NOT NULL"""
    columns = ((slot, each.name, int(each.zero_when_absent)) for slot, each in enumerate(spec.features))
    return f"""CREATE OR REPLACE MACRO {qualified(name)}(people_table) AS TABLE
        {_common_tables(db, spec, people, inputs)}
        SELECT person_id, index_date, feature, coalesce(value, CASE WHEN zero = 1 THEN 0 END) AS value,
            category
        FROM asked CROSS JOIN {inline("slot INTEGER, feature VARCHAR, zero INTEGER", columns)}
        LEFT JOIN found USING (place, slot)"""
