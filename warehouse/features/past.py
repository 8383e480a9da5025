"""The OMOP tables as they stood at each entry's cutoff."""

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.omop.fields import VOCABULARY
from immunolake.warehouse.omop.tables import CDM

BEGINS = {
    "person": None,
    "observation_period": "observation_period_start_date",
    "death": "death_date",
    **{domain.table.removeprefix("omop."): domain.date for domain in DOMAINS.values()},
    "visit_detail": "visit_detail_start_date",
    "note": "note_date",
    "specimen": "specimen_date",
    "payer_plan_period": "payer_plan_period_start_date",
}
"""The date from which a record exists. Eras and episodes are left out, because later records shape them."""
AT_THE_END = ("discharged_to_", "stop_reason")
"""Columns that are filled in when a record ends."""
_UNDATED = (*sorted(VOCABULARY), "care_site", "provider")


def personal(db: DuckDBPyConnection) -> list[str]:
    """The extract's tables that can be cut at a date."""
    return [name for name in BEGINS if name in _loaded(db)]


def impersonal(db: DuckDBPyConnection) -> list[str]:
    """The extract's tables that tell of no patient."""
    return [name for name in _UNDATED if name in _loaded(db)]


def _loaded(db: DuckDBPyConnection) -> set[str]:
    listed = db.sql("SELECT table_name FROM information_schema.tables WHERE table_schema = 'omop'")
    return {name for (name,) in listed.fetchall()}


def dates(table: str) -> list[str]:
    """Its columns of dates and times."""
    return [name for name, kind, _ in CDM[table].columns if kind in ("DATE", "TIMESTAMP")]


def as_it_stood(table: str, records: str, entries: str) -> str:
    """A query for the `records` of `table` that each of `entries` (place, person_id, index_date, cutoff) had.

    An extract's own columns are left out, since nothing says when they were filled in.
    """
    begins, dated = BEGINS[table], dates(table)
    ends = next((name for name in dated if name.endswith("_end_date")), None)

    def shown(name: str) -> str:
        since = name if name in dated else ends if name.startswith(AT_THE_END) else None
        return f"CASE WHEN {since}::DATE <= cutoff THEN {name} END AS {name}" if since else name

    return f"""SELECT place AS entry, index_date, {", ".join(shown(each.name) for each in CDM[table].columns)}
        FROM {records} JOIN {entries} USING (person_id) {f"WHERE {begins} <= cutoff" if begins else ""}"""
