"""OMOP from PostgreSQL on loopback to checked Parquet, beside `psql`'s own copy of the lab table to a file.

The tables have the CDM's columns, and at scale 1 there are 10 million synthetic lab rows. The server shares the
cores. Great Expectations' import, a fixed cost, is not timed. Times are medians of three, taken in turn.
"""

import os
import shutil
from pathlib import Path

from benchmarks import _ehr, _postgres, harness
from benchmarks.ingest import ingest

SOURCE = {"database": "CDM_URL", "schema": "cdm"}
_TYPES = {"BIGINT": "integer", "DOUBLE": "numeric"}
"""As OHDSI's own DDL has them."""


def fill(server: _postgres.Server, folder: Path) -> None:
    """The people and their labs."""
    from immunolake.warehouse.omop.tables import CDM

    server.psql("CREATE SCHEMA cdm")
    for table in ("person", "measurement"):
        columns = ", ".join(f"{name} {_TYPES.get(kind, kind)}" for name, kind, _ in CDM[table].columns)
        with (path := folder / f"{table}.csv").open() as file:
            header = file.readline().strip()
        server.psql(
            f"CREATE TABLE cdm.{table} ({columns});\n\\copy cdm.{table} ({header}) FROM '{path}' CSV HEADER"
        )
    server.psql("VACUUM ANALYZE; CHECKPOINT")


def main() -> None:
    """Time a first load, and a second that finds nothing changed."""
    people, root = max(200, round(80_000 * harness.scale())), harness.workspace("database")
    harness.call(_ehr.write_extract, root, people, 900, 125)
    with _postgres.server() as server:
        fill(server, root / "omop")
        os.environ["CDM_URL"] = server.address()
        copy = f"\\copy cdm.measurement TO '{root}/copy.csv' CSV"
        rounds = []
        for _ in range(3):
            shutil.rmtree(root / ".immunolake", ignore_errors=True)
            copied = harness.command(f"{_postgres.PROGRAMS}/psql", server.address(), "-Xc", copy)
            rounds.append([copied, *(harness.call(ingest, root, SOURCE) for _ in range(2))])
    floor, first, second = (
        sorted(costs, key=lambda cost: cost.seconds)[1] for costs in zip(*rounds, strict=True)
    )
    job = f"PostgreSQL to checked Parquet, {people * 125:,} lab rows"
    harness.report(job, first, [("psql's copy of the lab table", floor, 1 / 1.5)])
    harness.report("Finding that no row has changed", second, [("The first load", first, None)])
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
