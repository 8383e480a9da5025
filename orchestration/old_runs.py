"""Keeps Dagster's records in the project's folder small beside its data."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import dagster as dg

from immunolake.warehouse.store.store import Store

FEWEST_KEPT = 5
_DATA_BYTES_PER_RUN = 10 * 2**20
"""A run's records take up to about 1 MiB, so they stay within a tenth of the data."""
_EMPTY_LOG_BYTES = 2**18
_PASSED_CHECKS = """DELETE FROM asset_check_executions WHERE run_id = ? AND execution_status = 'SUCCEEDED'
    AND id NOT IN (SELECT max(id) FROM asset_check_executions GROUP BY asset_key, check_name)"""


def delete_old_runs(store: Store, instance: dg.DagsterInstance) -> None:
    """One that holds what an asset's page shows now loses only its log. Those recorded elsewhere are left alone.

    Dagster keeps each run's log in a file, and a copy of what the assets' pages need in an index.
    """
    sizes = (size for head in store.listed(store.state().heads) for size, *_ in head.contents.values())
    kept = max(FEWEST_KEPT, sum(sizes) // _DATA_BYTES_PER_RUN)
    logs = store.home / "dagster" / "history" / "runs"
    old = [run for run in instance.get_run_ids()[kept:] if (logs / f"{run}.db").exists()]
    shown = _shown_runs(instance) if old else set()
    for run_id in old:
        if not ((run := instance.get_run_by_id(run_id)) and run.is_finished):
            continue
        if run_id not in shown:
            instance.delete_run(run_id)
            _tidy(logs / "index.db", _PASSED_CHECKS, run_id)  # Dagster never deletes those
            for path in logs.glob(f"{run_id}.db*"):  # it empties the file, but leaves it at its size
                path.unlink(missing_ok=True)
        elif (log := logs / f"{run_id}.db").stat().st_size > _EMPTY_LOG_BYTES:
            _tidy(log, "DELETE FROM event_logs")
            _tidy(log, "VACUUM")


def _tidy(database: Path, statement: str, *values: str) -> None:
    """It only saves room, so a busy or full database is no failure."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database, autocommit=True)) as db:
        db.execute(statement, values)


def _shown_runs(instance: dg.DagsterInstance) -> set[str | None]:
    runs: set[str | None] = set()
    for entry in (record.asset_entry for record in instance.get_asset_records()):
        events = [entry.last_materialization, *instance.fetch_observations(entry.asset_key, limit=1).records]
        runs |= {entry.last_run_id, *(event.run_id for event in events if event)}
    return runs
