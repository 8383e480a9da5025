"""CSV files to published features, checks included, beside DuckDB's bare copy of the lab file to Parquet.

Then a delivery of 1% more lab rows: its time, what it adds to the store, and whether a fresh build agrees.
The synthetic extract has 900 labs, and 125 lab rows a person: 10 and 50 million rows at scale 1, and 100 million at 10.
"""

import json
import shutil
from functools import partial
from pathlib import Path

from benchmarks import _ehr, harness


def bare_copy(root: str) -> None:
    """The floor: no checks, no cohort and no features."""
    import duckdb

    duckdb.execute(f"COPY (FROM read_csv('{root}/omop/measurement.csv')) TO '{root}/copy.parquet'")


def write_project(root: Path) -> None:
    """JSON is YAML."""
    from immunolake.simulate.ehr import DESIGN

    (root / "project.yaml").write_text("sources: {omop: omop}\n")
    (root / "studies").mkdir()
    (root / "studies" / "axspa.yaml").write_text(json.dumps({"kind": "ehr", **DESIGN, "models": ["xgboost"]}))


def write_delivery(root: str) -> None:
    """A second lab file: a repeat of every hundredth test, a week later and under a new id."""
    import duckdb

    labs = f"read_csv('{root}/omop/measurement.csv')"
    duckdb.execute(f"""
        COPY (
            SELECT * REPLACE (
                measurement_id + (SELECT max(measurement_id) FROM {labs}) AS measurement_id,
                measurement_date + 7 AS measurement_date
            )
            FROM {labs} WHERE measurement_id % 100 = 0
        ) TO '{root}/omop/measurement_2.csv'
    """)


def contents(root: Path) -> dict[str, object]:
    """The rows and an order-free digest of each table of data, and the verdicts that need no earlier version."""
    from immunolake.warehouse.sql import qualified
    from immunolake.warehouse.store.store import Store

    store, found = Store(root), dict[str, object]()
    with store.connect() as db:
        for key, version in store.published().items():
            found[f"checks of {key}"] = [
                each for each in version.checks if not each.name.startswith("no_sharp")
            ]
            for table in version.tables.keys() - {"quality.checks"}:
                if not table.startswith("meta."):
                    found[table] = db.sql(
                        f"SELECT count(*), sum(hash(row)) FROM {qualified(table)} AS row"
                    ).fetchall()
    return found


def stored_bytes(root: Path) -> int:
    """Of the whole store, with a file that has several links counted once."""
    files = (path.stat() for path in (root / ".immunolake").rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())


def compare(people: int) -> None:
    """Time the copy, a first run and a delivery on one extract, and then build it all afresh."""
    root = harness.workspace("ehr_features")
    harness.call(_ehr.write_extract, root, people, 900, 125)
    write_project(root)
    run = partial(harness.command, harness.IMMUNOLAKE, "-C", root, "run", "--until", "features")
    floor, first = harness.call(bare_copy, root), run()
    job = f"Files to features, {people * 125:,} lab rows"
    harness.report(job, first, [("DuckDB's copy of the lab file", floor, 1 / 2)])
    harness.call(write_delivery, root)
    before, refresh = stored_bytes(root), run()
    growth, refreshed = stored_bytes(root) / before - 1, contents(root)
    harness.report("The same after a delivery of 1% more", refresh, [("The first run", first, 3)])
    print(
        f"| The store's growth by it | {growth:.1%} | | | | 15%: {'met' if growth <= 0.15 else '**missed**'} |"
    )
    shutil.rmtree(root / ".immunolake")
    run()
    if differing := [name for name, fresh in contents(root).items() if refreshed.get(name) != fresh]:
        raise SystemExit(f"A fresh build differs from the refreshed one in {', '.join(differing)}.")
    print("| Its tables and checks | Those of a fresh build | | | | met |", flush=True)
    shutil.rmtree(root)


if __name__ == "__main__":
    compare(max(200, round(80_000 * harness.scale())))
    if harness.scale() == 1:
        compare(400_000)
