"""Cohort and features from a published extract, on a standalone Spark master with one worker and with two.

Each worker has one core. The synthetic extract has 125 lab rows a person, of 200 labs: 50 million rows at scale 1.
Starting the driver and its executors counts. The tables must equal the local ones.
"""

import json
import shutil
from pathlib import Path

from benchmarks import _ehr, _spark, harness

PEOPLE, LABS, LAB_ROWS = 400_000, 200, 125
_DIGEST = "SELECT count(*), sum(hash(c)), (SELECT sum(hash(f)) FROM features.study f) FROM cohorts.study c"


def features(root: str, master: str | None) -> float:
    """Build them in a copy of the store, and leave a digest of both tables."""
    from immunolake.simulate.ehr import DESIGN
    from immunolake.warehouse.spark.settings import Spark, use_cluster
    from immunolake.warehouse.store.store import Store

    use_cluster(Spark(master=master) if master else None)
    seconds = _ehr.build_features(root, DESIGN)
    Path(root, "digest.json").write_text(json.dumps(Store(Path(root)).connect().sql(_DIGEST).fetchall()))
    for folder in Path(root, ".immunolake", "versions").glob("*.study"):
        shutil.rmtree(folder)
    return seconds


def main() -> None:
    """Print the rows of the table."""
    root, people = harness.workspace("spark"), max(round(PEOPLE * min(harness.scale(), 2)), 500)
    harness.call(_ehr.write_extract, root, people, LABS, LAB_ROWS)
    harness.call(_ehr.ingest, root)
    local = harness.call(features, root, None)
    expected, costs = (root / "digest.json").read_text(), []
    for workers in (1, 2):
        with _spark.standalone(root, workers) as cluster:
            costs.append(harness.call(features, root, cluster.master))
        if (root / "digest.json").read_text() != expected:
            raise SystemExit(f"With {workers} workers the tables differ from the local ones.")
    job = f"Cohort and features on two Spark workers, {people * LAB_ROWS:,} lab rows"
    harness.report(job, costs[1], [("one worker", costs[0], 1.5), ("no Spark, two cores", local, None)])


if __name__ == "__main__":
    main()
