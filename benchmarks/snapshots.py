"""36 monthly snapshots of each lab's latest result, beside Feast's offline store on DuckDB.

The synthetic extract has 10 labs, and 125 results a person over ten years: 50 million at scale 1. Each side starts
from its own Parquet layout and writes Parquet. Feast is timed on one person in 20, after a warm-up, and scaled. Only
ours finds who is under observation, converts units, drops placeholders and runs checks, all of which is timed.
"""

import json
import shutil
import time
from pathlib import Path

from benchmarks import _ehr, harness

LABS = range(2_000_000_001, 2_000_000_011)
SAMPLED = 20
SETTINGS = {
    "dates": {"every": "month", "from": "2021-01-01", "until": "2023-12-01"},
    "features": {"labs": {"aggregates": ["last"]}},
}
_COLUMNS = ", ".join(f"lab_{lab}_last" for lab in LABS)


def write_extract(root: str, people: int) -> None:
    """Nobody has two results on one day, of which the two sides could each pick another."""
    import duckdb

    ids = f"range(1, {people + 1}) AS people(person_id)"
    tables = {
        "person": f"SELECT person_id, 8532 AS gender_concept_id, 1940 + person_id % 60 AS year_of_birth FROM {ids}",
        "observation_period": f"""SELECT person_id, DATE '2014-01-01' AS observation_period_start_date,
            DATE '2023-12-31' AS observation_period_end_date FROM {ids}""",
        "measurement": f"""SELECT n AS measurement_id, n // 125 + 1 AS person_id,
                {LABS[0]} + (hash(n, 1) % {len(LABS)})::BIGINT AS measurement_concept_id,
                DATE '2014-01-01' + (n % 125 * 29 + hash(n, 2) % 29)::INT AS measurement_date,
                (1 + hash(n, 3) % 5000) / 10 AS value_as_number, 8751 AS unit_concept_id
            FROM range({people * 125}) AS results(n)""",
    }
    Path(root, "omop").mkdir()
    for name, query in tables.items():
        duckdb.execute(f"COPY ({query}) TO '{root}/omop/{name}.parquet'")
    Path(root, "feast").mkdir()
    duckdb.execute(
        f"CREATE TABLE sample AS FROM '{root}/omop/measurement.parquet' WHERE person_id % {SAMPLED} = 0"
    )
    for lab in LABS:
        rows = f"""SELECT person_id, measurement_date::TIMESTAMP AS measured, value_as_number AS lab_{lab}_last
            FROM sample WHERE measurement_concept_id = {lab}"""
        duckdb.execute(f"COPY ({rows}) TO '{root}/feast/{lab}.parquet'")


def ours(root: str) -> float:
    """From the published extract to published snapshots, imports and checks included."""
    started = time.perf_counter()
    from immunolake.assets.feature_sets import feature_set_step
    from immunolake.assets.omop import omop_step
    from immunolake.warehouse.feature_sets.settings import FeatureSet
    from immunolake.warehouse.omop.settings import OmopSource
    from immunolake.warehouse.store.runner import run_steps
    from immunolake.warehouse.store.store import Store

    source = omop_step(Path(root), OmopSource.model_validate("omop"))
    run_steps(Store(Path(root)), [source, feature_set_step(Path(root), "monthly", FeatureSet(**SETTINGS))])
    return time.perf_counter() - started


def feast(root: str, people: int) -> float:
    """A feature view for each lab, with no time to live."""
    import pandas as pd
    import pyarrow.parquet as pq
    from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
    from feast.data_format import ParquetFormat
    from feast.types import Float64

    folder = Path(root, "feast")
    config = {"project": "labs", "provider": "local", "registry": "registry.db", "online_store": None}
    (folder / "feature_store.yaml").write_text(json.dumps(config | {"offline_store": {"type": "duckdb"}}))
    store, person = FeatureStore(str(folder)), Entity(name="person_id", value_type=ValueType.INT64)
    views = [
        FeatureView(
            name=f"lab_{lab}",
            entities=[person],
            schema=[Field(name=f"lab_{lab}_last", dtype=Float64)],
            source=FileSource(
                path=f"{folder}/{lab}.parquet", file_format=ParquetFormat(), timestamp_field="measured"
            ),
            online=False,
        )
        for lab in LABS
    ]
    store.apply([person, *views])
    months = pd.date_range("2021-01-01", "2023-12-01", freq="MS", tz="UTC")
    keys = [range(SAMPLED, people + 1, SAMPLED), months]
    asked = pd.MultiIndex.from_product(keys, names=["person_id", "event_timestamp"]).to_frame(index=False)
    features = [f"lab_{lab}:lab_{lab}_last" for lab in LABS]

    def retrieve(rows: pd.DataFrame) -> float:
        started = time.perf_counter()
        pq.write_table(store.get_historical_features(rows, features).to_arrow(), folder / "snapshots.parquet")
        return time.perf_counter() - started

    retrieve(asked[:1])
    fixed = retrieve(asked[:1])
    return fixed + max(retrieve(asked) - fixed, 0) * SAMPLED  # what any request costs is not scaled


def check_values_agree(root: Path, people: int) -> None:
    """The times compare only if both sides gave the same values."""
    from immunolake.warehouse.store.store import Store

    db = Store(root).connect()
    mine = f"SELECT person_id, index_date, {_COLUMNS} FROM features.monthly WHERE person_id % {SAMPLED} = 0"
    theirs = f"""SELECT person_id, make_timestamp(epoch_us(event_timestamp))::DATE, {_COLUMNS}
        FROM '{root}/feast/snapshots.parquet'"""
    [(alike,)] = db.sql(f"SELECT count(*) FROM ({mine} INTERSECT {theirs})").fetchall()
    if alike != people // SAMPLED * 36:
        raise SystemExit("Feast gave other values")


def main() -> None:
    """Time both on one extract."""
    people, root = max(200, round(400_000 * harness.scale())), harness.workspace("snapshots")
    harness.call(write_extract, root, people)
    harness.call(_ehr.ingest, root)
    cost, theirs = harness.call(ours, root), harness.call(feast, root, people, python=harness.PEER_PYTHON)
    check_values_agree(root, people)
    job = f"36 monthly snapshots of {people:,} people, {people * 125:,} lab rows"
    harness.report(job, cost, [(f"Feast on DuckDB, scaled from 1 person in {SAMPLED}", theirs, 2)])
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
