"""Reading through Hail, which runs in a child process so that its JVM ends with the job."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from immunolake.genomics.variants.engines.sample_fields import FIELDS, apply_fields, fields_that_count
from immunolake.genomics.variants.header import Header, minimal_header
from immunolake.genomics.variants.records import Record, Variant, parse_call
from immunolake.genomics.variants.regions import Interval
from immunolake.warehouse import resources
from immunolake.warehouse.errors import ImmunolakeError, InputError
from immunolake.warehouse.spark.java import NEWEST, OLDEST, java_problem
from immunolake.warehouse.spark.settings import Spark

_SUFFIXES = {"none": ".vcf", "gzip": ".vcf.gz", "bgzip": ".vcf.bgz"}
_SHORT_JOB_BYTES = 2**21


@dataclass(frozen=True)
class Task:
    """One MatrixTable or VDS, or VCF files with the same samples. The results go to `directory`."""

    name: str
    kind: Literal["vcf", "matrix"]
    paths: Sequence[str]
    intervals: Sequence[Interval] | None
    directory: Path
    has_block_lengths: bool = False
    thin: bool = False
    """Whether a MatrixTable also gives SNPs across the genome."""

    def outcome(self) -> dict[str, Any]:
        """`samples`, `build` and `has_phase_sets`, as far as Hail read them."""
        outcome = json.loads((self.directory / "outcome.json").read_bytes())
        if "error" in outcome:
            remedy = "`engine: cyvcf2` reads more forms of VCF, and names a bad record."
            raise InputError(
                f"Hail cannot read {self.name}: {outcome['error']}.\n"
                + (remedy if self.kind == "vcf" else "Check that Hail opens it, and export it again.")
            )
        return outcome

    def records(self, samples: int) -> Iterator[Record]:
        """Hail lists the samples that have each entry, but for the commonest, a plain 0/0."""
        with (self.directory / "records.jsonl").open("rb") as file:
            for row in map(json.loads, file):
                codes = np.zeros(samples, np.int32)
                for code, places in enumerate(row["places"], 1):
                    codes[places] = code
                try:
                    records = _over_entries(row)
                except ValueError:
                    raise InputError(
                        f"{self.name} has a malformed genotype at {row['chrom']}:{row['pos']}."
                    ) from None
                for variant, calls, by_entry, ends, _ in records:
                    if self.thin or variant.within(self.intervals):
                        yield Record(variant, calls, by_entry[codes], None if ends is None else ends[codes])


def _over_entries(row: dict[str, Any]) -> list[Record]:
    """A row's records, as if each distinct entry were a sample."""
    fixed = row["chrom"], row["pos"], row["id"], row["alleles"], ";".join(row["filters"] or ())
    variant = Variant.of(*fixed, row["end"], bool(row["provisional"]))
    entries = [{"GT": "0/0"}, *row["entries"]]
    calls = tuple(parse_call(entry["GT"] or ".") for entry in entries)
    present = [name for name in FIELDS if any(entry.get(name) for entry in entries)]
    fields = {
        name: np.array([entry.get(name) or "." for entry in entries])
        for name in fields_that_count(variant, present)
    }
    return apply_fields(Record(variant, calls, np.arange(len(calls), dtype=np.int32)), fields)


def vcf_task(headers: Sequence[Header], intervals: Sequence[Interval] | None, directory: Path) -> Task:
    """Hail goes by a file's suffix and expands patterns in its name, so it is given links."""
    directory.mkdir()
    links = []
    for number, header in enumerate(headers):
        if header.is_bcf:
            raise InputError(f"Hail cannot read BCF, such as {header.path.name}. Set `engine: cyvcf2`.")
        links.append(directory / f"{number}{_SUFFIXES[header.compression]}")
        links[-1].symlink_to(header.path.resolve())
    # Hail would take another program's PR=0.5 for the flag.
    flags = ["PR"] if any(header.from_plink for header in headers) else []
    (directory / "header.vcf").write_text(minimal_header(len(headers[0].samples), ("GTGT", *FIELDS), flags))
    name = headers[0].path.name + (" or a shard beside it" if len(headers) > 1 else "")
    lengths = any(header.has_block_lengths for header in headers)
    return Task(name, "vcf", [f"file://{link}" for link in links], intervals, directory, lengths)


def matrix_task(
    path: Path | str, intervals: Sequence[Interval] | None, directory: Path, *, thin: bool = False
) -> Task:
    """A MatrixTable or VDS, local or at an address."""
    directory.mkdir()
    address = f"file://{path.resolve()}" if isinstance(path, Path) else path.rstrip("/")
    thin = thin and not address.endswith(".vds")
    return Task(Path(address).name, "matrix", [address], intervals, directory, thin=thin)


def run_hail(tasks: Sequence[Task], spark: Spark | None, scratch: Path) -> None:
    """Do all tasks in one JVM. Its logs and temporary files stay in `scratch`."""
    if problem := java_problem():
        raise ImmunolakeError(f"{problem}. Install one of those, or set JAVA_HOME to it.")
    spark = spark or Spark(master=f"local[{resources.threads()}]")
    environment = spark.driver_environment() | {"TMPDIR": str(scratch)}
    job = {
        "master": spark.master,
        "conf": {"spark.driver.extraJavaOptions": _java_options(tasks)} | spark.driver_conf(),
        "tmp_dir": spark.tmp_dir or f"file://{scratch}",
        "tasks": [asdict(task) for task in tasks],
    }
    (scratch / "job.json").write_text(json.dumps(job, default=str))
    # The child ends when its standard input closes, so that killing this process leaves no JVM behind.
    command = [sys.executable, "-P", "-m", "immunolake.genomics.variants.engines.hail_job"]
    with (
        (scratch / "hail.out").open("wb") as log,
        subprocess.Popen(
            command, cwd=scratch, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as child,
    ):
        child.wait()
    if child.returncode:
        said = (scratch / "hail.out").read_text(errors="replace").splitlines()
        cause = next(
            (line for line in reversed(said) if "Error" in line or "Exception" in line), "it was killed"
        )
        raise ImmunolakeError(
            f"Hail did not run on {spark.master}: {cause.strip()[:200]}\n"
            f"Check that Java is version {OLDEST} to {NEWEST}, and the `spark` key in project.yaml."
        )


def _java_options(tasks: Sequence[Task]) -> str:
    """A short job ends before Java's optimising compiler pays for the core that it takes."""
    size = sum(link.stat().st_size for task in tasks for link in task.directory.iterdir())
    short = size < _SHORT_JOB_BYTES and all(task.kind == "vcf" for task in tasks)
    limits = f"-XX:ActiveProcessorCount={resources.threads()} -XX:-UsePerfData"
    return f"{limits} -XX:TieredStopAtLevel=1" if short else limits
