"""An OMOP extract to checked Parquet, beside DuckDB's bare copy of its lab file.

At scale 1 the synthetic extract has 10 million lab rows. Great Expectations' import, a fixed cost, is not timed.
"""

import shutil
import time
from pathlib import Path

from benchmarks import _ehr, harness
from benchmarks.ehr_features import bare_copy


def ingest(root: str, source: str | dict[str, str] = "omop") -> float:
    """Digests, reading, the gate and publishing."""
    from immunolake.assets.omop import omop_step
    from immunolake.expectations import engine, worker
    from immunolake.warehouse.omop.settings import OmopSource
    from immunolake.warehouse.store.runner import run_steps
    from immunolake.warehouse.store.store import Store

    worker.call(engine.load)
    started = time.perf_counter()
    run_steps(Store(Path(root)), [omop_step(Path(root), OmopSource.model_validate(source))])
    return time.perf_counter() - started


def main() -> None:
    """Time a first run, and a second after one small table has changed."""
    people, root = max(200, round(80_000 * harness.scale())), harness.workspace("ingest")
    harness.call(_ehr.write_extract, root, people, 900, 125)
    floor = harness.call(bare_copy, root)
    first = harness.call(ingest, root)
    with (root / "omop" / "drug_exposure.csv").open("a") as file:
        file.write("\n")
    second = harness.call(ingest, root)
    job = f"OMOP CSV to checked Parquet, {people * 125:,} lab rows"
    harness.report(job, first, [("DuckDB's copy of the lab file", floor, 1 / 2)])
    harness.report("The same after one small table changes", second, [("The first run", first, None)])
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
