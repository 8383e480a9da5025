"""An ATLAS definition with its counts and known dates, beside its stock SQL on the same DuckDB and files.

The synthetic extract has 400,000 people at scale 1. Both times include writing the SQL, and are medians of five.
"""

import json
import shutil
import time
from pathlib import Path

from benchmarks import _ehr, harness

RUNS = 5


def timed(root: str, stock: bool) -> float:
    """Either contender, on the published extract."""
    from duckcdm.circe import build_cohort_query
    from duckcdm.sqlrender import render, translate

    from immunolake.simulate.atlas_study import definition
    from immunolake.warehouse.phenotypes.frozen import Frozen
    from immunolake.warehouse.phenotypes.generation import generate
    from immunolake.warehouse.store.store import Store

    db, text = Store(Path(root)).connect(), json.dumps(definition())
    started = time.perf_counter()
    if stock:
        columns = "cohort_definition_id INT, subject_id BIGINT, cohort_start_date DATE, cohort_end_date DATE"
        db.execute(f"CREATE TEMP TABLE made ({columns})")
        query = build_cohort_query(text, cdm_schema="omop", target_table="made", cohort_id=1)
        db.execute(translate(render(query), "duckdb"))
    else:
        generate(db, Frozen("timed", atlas=text), print)
    return time.perf_counter() - started


if __name__ == "__main__":
    people, folder = max(200, round(400_000 * harness.scale())), harness.workspace("phenotypes")
    harness.call(_ehr.write_extract, folder, people, 20, 5)
    (folder / "project.yaml").write_text("sources: {omop: omop}\n")
    harness.command(harness.IMMUNOLAKE, "-C", folder, "run")
    runs = [[harness.call(timed, folder, stock) for stock in (False, True)] for _ in range(RUNS)]
    ours, theirs = (
        sorted(each, key=lambda cost: cost.seconds)[RUNS // 2] for each in zip(*runs, strict=True)
    )
    harness.report(f"An ATLAS definition, {people:,} people", ours, [("Its stock SQL", theirs, 1)])
    shutil.rmtree(folder)
