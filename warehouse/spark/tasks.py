"""Runs DuckDB statements as Spark's tasks. Spark schedules and retries them, and no row passes through it."""

import os
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway

from immunolake.warehouse import progress, resources, sql
from immunolake.warehouse.errors import ImmunolakeError
from immunolake.warehouse.spark.java import java_problem
from immunolake.warehouse.spark.settings import Spark

SHARD = "immunolake_shard"
_POLL_SECONDS = 0.5
_LIGHT_JAVA = {
    f"spark.{each}.defaultJavaOptions": "-XX:TieredStopAtLevel=1" for each in ("driver", "executor")
}
"""Java only passes messages here, so its optimizing compiler would take the cores and give nothing back."""


class Task(NamedTuple):
    """A query whose rows go to Parquet, after the statements that make its tables."""

    query: str
    preparation: Sequence[str] = ()
    split: bool = False
    """Whether the rows go to a folder for each value of their column SHARD, less their empty columns."""


@contextmanager
def connected(spark: Spark) -> Iterator[SparkContext]:
    """A driver whose cores go back to the cluster at the end. Its Java ends with this process."""
    if problem := java_problem("Spark"):
        raise ImmunolakeError(
            f"{problem}. Install one of those, or remove resources.spark from project.yaml."
        )
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = SparkConf(loadDefaults=False).setMaster(spark.master).setAppName("immunolake")
    conf.setAll(list((_LIGHT_JAVA | spark.driver_conf()).items()))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    try:
        with _environment(spark):
            gateway = SparkContext._gateway or launch_gateway(conf, quiet)
        with SparkContext(conf=conf, gateway=gateway) as context:
            yield context
    except Py4JError as error:
        cause = str(getattr(error, "java_exception", error)).splitlines()[0]
        raise ImmunolakeError(
            f"Spark did not run on {spark.master}: {cause[:300]}\nCheck resources.spark in project.yaml. Each"
            " worker needs this Python environment and the project's folder, at the same paths."
        ) from None


@contextmanager
def _environment(spark: Spark) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(spark.driver_environment())
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def run_tasks(context: SparkContext, tasks: Sequence[Task], folder: Path, what: str) -> list[Path]:
    """Where each task wrote. `folder` must be one that the workers share."""
    threads = int(context.getConf().get("spark.task.cpus") or 1)
    work = partial(execute, folder=folder, threads=threads, memory_mib=resources.memory_mib())
    with ThreadPoolExecutor(1) as pool, progress.bar(what, len(tasks)) as advance:
        job, shown = pool.submit(context.parallelize(tasks, len(tasks)).map(work).collect), 0
        while wait([job], _POLL_SECONDS).not_done:
            done = max(_completed(context), shown)
            advance(done - shown)
            shown = done
    for message in (outcome for outcome in job.result() if isinstance(outcome, str)):
        raise duckdb.Error(message)
    return list(map(Path, job.result()))


def _completed(context: SparkContext) -> int:
    tracker = context.statusTracker()
    stages = map(tracker.getStageInfo, tracker.getActiveStageIds())
    return sum(stage.numCompletedTasks for stage in stages if stage)


def execute(task: Task, folder: Path, threads: int, memory_mib: int) -> Path | str:
    """On a worker. Each attempt has a name of its own, since one that Spark gave up on may still be writing.

    DuckDB's message can quote a row, so it goes back as a result, and stays out of Spark's logs.
    """
    written = folder / uuid.uuid4().hex
    options = f", PARTITION_BY {SHARD}" if task.split else ""
    try:
        with sql.connect(written.with_suffix(".spill"), threads=threads, memory_mib=memory_mib) as db:
            db.execute("SET preserve_insertion_order = false")
            for statement in task.preparation:
                db.execute(statement)
            query = _without_empty_columns(db, task.query) if task.split else task.query
            db.execute(
                f"COPY ({query}) TO {sql.literal(written)} (FORMAT parquet, WRITE_BLOOM_FILTER false{options})"
            )
    except duckdb.IOException:
        raise  # it names only a file, and another attempt may succeed
    except duckdb.Error as error:
        return str(error)
    return written


def _without_empty_columns(db: duckdb.DuckDBPyConnection, query: str) -> str:
    """Half of a CDM table's columns usually are, and each takes as long to write as any other."""
    counts = db.sql(f"SELECT count(COLUMNS(*)) FROM ({query})")
    filled = (name for name, count in zip(counts.columns, counts.fetchall()[0], strict=True) if count)
    return f"SELECT {', '.join(map(sql.identifier, dict.fromkeys([*filled, 'person_id', SHARD])))} FROM ({query})"
