"""A bgzipped VCF of 50,000 samples by 1,528 ERAP1 sites into the store."""

import os
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks import harness

SAMPLES = 50_000
SITES = 1528
_ERAP1 = "chr5:96760810-96808100"


def ours(project: str) -> None:
    """The step as a run does it: read, encode, write, gate and publish."""
    from assets.genotypes import genotype_step
    from genomics.variants.settings import GenotypeSource
    from warehouse.store.runner import run_steps
    from warehouse.store.store import Store

    source = GenotypeSource(path="../wgs.vcf.gz", regions=("ERAP1",))
    run_steps(Store(Path(project)), [genotype_step(Path(project), source)])


def ours_after_imports(project: str) -> float:
    """The same once its libraries are loaded, as for any step of a run but the first."""
    import_module("genomics.variants.staging")
    import_module("expectations.engine").library()
    started = time.perf_counter()
    ours(project)
    return time.perf_counter() - started


def plain_hail(folder: str) -> None:
    """Import, select the gene, spell each genotype, and write a MatrixTable."""
    import hail as hl

    from genomics.variants.hail_job import start
    from warehouse import resources

    os.chdir(folder)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    start(f"local[{resources.threads()}]", {"spark.ui.enabled": "false", "spark.driver.memory": "2g"}, folder)
    table = hl.import_vcf(
        "wgs.vcf.gz", force_bgz=True, reference_genome="GRCh38", min_partitions=resources.threads()
    )
    table = hl.filter_intervals(table, [hl.parse_locus_interval(f"[{_ERAP1}]", "GRCh38")])
    alleles = hl.sorted([table.alleles[table.GT[0]], table.alleles[table.GT[1]]])
    table.select_entries(genotype=hl.delimit(alleles, "/")).write("plain.mt")


def bare_cyvcf2(path: str) -> float:
    """Read each record's calls into an array, and keep nothing."""
    from cyvcf2 import VCF

    from warehouse import resources

    started = time.perf_counter()
    for variant in VCF(path, threads=resources.threads())(_ERAP1):
        variant.genotype.array()
    return time.perf_counter() - started


def main() -> None:
    """Print the rows of the table."""
    from orchestration.simulate.genotypes import simulate_genotypes
    from warehouse import resources

    folder, samples = harness.workspace("genotypes"), max(int(SAMPLES * harness.scale()), 10)
    path = simulate_genotypes(people=samples, seed=1, sites=SITES).write_vcf(folder / "wgs.vcf.gz")
    for project in ("step", "warm", "command"):
        (folder / project).mkdir()
    (folder / "command" / "project.yaml").write_text(
        "sources:\n  genotypes: {path: ../wgs.vcf.gz, regions: [ERAP1]}\n"
    )

    def with_start_up(function: str, argument: Path) -> harness.Cost:
        script = f"import sys; from benchmarks.genotypes import {function}; {function}(sys.argv[1])"
        return harness.command(sys.executable, "-c", script, argument)

    plink = "plink2", "--vcf", path, "--make-pgen", "--threads", str(resources.threads()), "--memory", "2000"
    hail = "plain Hail script", with_start_up("plain_hail", folder), 3.0
    loop = "bare cyvcf2 read loop", with_start_up("bare_cyvcf2", path), 1.0
    floor = "plink2 import (the limit)", harness.command(*plink, cwd=folder), None
    job = f"Genotypes, {samples:,} samples by {SITES:,} sites, into the store, with start-up"
    harness.report(job, with_start_up("ours", folder / "step"), [hail, loop, floor])
    warm = harness.call(ours_after_imports, folder / "warm")
    harness.report(
        "The same once libraries are loaded", warm, [(loop[0], harness.call(bare_cyvcf2, path), 1.0)]
    )
    command = harness.command(harness.IMMUNOLAKE, "-C", folder / "command", "run")
    harness.report("The same by `immunolake run`, with Dagster's start-up", command, [hail, loop])


if __name__ == "__main__":
    main()
