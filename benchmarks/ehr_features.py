"""CSV files to published features, checks included, beside DuckDB's bare copy of the lab file to Parquet.

At scale 1 the synthetic extract has 50 million lab rows, 900 labs and 400,000 people.
"""

import json
import shutil
from pathlib import Path

from benchmarks import _ehr, harness


def bare_copy(root: str) -> None:
    """The floor: no checks, no cohort and no features."""
    import duckdb

    duckdb.execute(f"COPY (FROM read_csv('{root}/omop/measurement.csv')) TO '{root}/copy.parquet'")


def write_project(root: Path) -> None:
    """JSON is YAML."""
    from orchestration.simulate.ehr import DESIGN

    (root / "project.yaml").write_text("sources: {omop: omop}\n")
    (root / "studies").mkdir()
    (root / "studies" / "axspa.yaml").write_text(json.dumps({"kind": "ehr", **DESIGN, "models": ["xgboost"]}))


def main() -> None:
    """Time both on one extract."""
    people, root = max(200, round(400_000 * harness.scale())), harness.workspace("ehr_features")
    harness.call(_ehr.write_extract, root, people, 900, 125)
    write_project(root)
    floor = harness.call(bare_copy, root)
    ours = harness.command(harness.IMMUNOLAKE, "-C", root, "run", "--until", "features")
    job = f"Files to features, {people * 125:,} lab rows"
    harness.report(job, ours, [("DuckDB's copy of the lab file", floor, 1 / 3)])
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
