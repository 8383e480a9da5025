"""Real Hail. A JVM is slow to start, so one run reads every input of this file but the cluster's."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks._spark import standalone
from immunolake.assets.genotypes import genotype_step
from immunolake.genomics.variants.engines import hail as hail_engine
from immunolake.genomics.variants.facts import GenotypeFacts
from immunolake.genomics.variants.header import read_header
from immunolake.genomics.variants.reading import matrix_panel, plan_reading
from immunolake.genomics.variants.regions import Interval
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.simulate.genotypes import simulate_genotypes
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.store.runner import run_steps
from tests.conftest import SHARED_DATA
from tests.genomics.variants.cases import (
    AWKWARD,
    AWKWARD_GENOTYPES,
    BLOCKS_BEFORE_THE_REGION,
    BLOCKS_GENOTYPES,
    LENGTHS,
    by_site,
)
from tests.genomics.variants.reference import genotypes_of, read, vcf_text, write_vcf

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("hail")]

SHORT_LIVED_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
REGION = [Interval("5", 1, 200)]
REAL = {
    "exome": ["erap1/Pfeiffer.vcf.gz"],
    "shards": [f"hail/samplepart{number}.vcf" for number in (3, 1, 2)],
    "all_of_us": ["gvs_aou_style/expected_extract.vcf"],
    "filters": ["gatk_ft/testVariantFiltration_testGenotypeFilters2.vcf"],
    "gvcf": ["hail/gvcfs/1kg_chr22/HG00187.hg38.g.vcf.gz"],
}
FIELDS = [
    f'##FORMAT=<ID={name},Number={number},Type={kind},Description="">'
    for name, number, kind in map(
        str.split,
        ("GT 1 String", "LGT 1 String", "LA . Integer", "END 1 Integer", "GQ 1 Integer", "FT . String"),
    )
]
PLINK = ["##source=PLINKv1.90"]
DENSE = [
    "chr5 100 C T,G . . GT:FT 1|2:PASS 0/1:LowGQ ./.:.",
    "chr5 101 C T LowQual . GT 0/1 0/0 1/1",
    "chr5 102 C T . . GT 1 0/0 1|0",
    "chr5 500 C T . . GT 0/1 0/1 0/1",
]
SPARSE = [
    "chr5 40 A . . . END:GQ 120:30 105:30 120:0",
    "chr5 100 C G,T . . LGT:LA:GQ:FT . . 0/1:0,2:50:PASS",
    "chr5 110 C T . . LGT:LA:GQ:FT . 1/1:0,1:50:PASS .",
    "chr5 115 C T . . LGT:LA:GQ:FT . 0/1:0,1:50:LowGQ .",
    "chr5 130 C T . . LGT:LA:GQ:FT . . 0/1:0,1:50:PASS",
    "chr5 500 C T . . LGT:LA:GQ:FT . . 0/1:0,1:50:PASS",
]


@pytest.fixture(scope="module", autouse=True)
def java(tool):
    tool("java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", SHORT_LIVED_JVM)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory, java):
    folder = tmp_path_factory.mktemp("hail") / "a folder é"
    folder.mkdir()
    write_vcf(folder / "dense.vcf", DENSE, meta=FIELDS)
    write_vcf(
        folder / "sparse.vcf", SPARSE, meta=[line.replace("FT,Number=.", "FT,Number=1") for line in FIELDS]
    )
    script = Path(__file__).with_name("write_hail_formats.py")
    done = subprocess.run([sys.executable, "-P", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def tasks(folder):
    windows = "\ufeff" + vcf_text(AWKWARD, meta=PLINK).replace("\n", "\r\n") + "\r\n"
    (folder / "windows [1].vcf").write_bytes(gzip.compress(windows.encode()))
    write_vcf(folder / "awkward.vcf.gz", AWKWARD, meta=PLINK)
    write_vcf(folder / "cut.vcf", [*AWKWARD[:2], "chr5 102 C T . . GT 0/1"])
    write_vcf(folder / "blocks.vcf", BLOCKS_BEFORE_THE_REGION, meta=LENGTHS)
    files = {name: [folder / name] for name in ("windows [1].vcf", "awkward.vcf.gz", "cut.vcf", "blocks.vcf")}
    if SHARED_DATA.is_dir():
        files |= {name: [SHARED_DATA / "vcf" / path for path in paths] for name, paths in REAL.items()}
    regions = dict.fromkeys(REAL) | {
        "exome": [Interval("5", 96096521, 96143803)],
        "blocks.vcf": [Interval("X", 50, 200)],
    }
    tasks = {
        name: hail_engine.vcf_task(
            list(map(read_header, paths)), regions.get(name, REGION), folder / f"task{n}"
        )
        for n, (name, paths) in enumerate(files.items())
    }
    for name in ("dense.mt", "sparse.vds"):
        tasks[name] = hail_engine.matrix_task(
            folder / name, [Interval("5", 50, 200)], folder / name.replace(".", "_")
        )
    hail_engine.run_hail(list(tasks.values()), None, folder)
    return tasks


def from_vcf(task, header):
    task.outcome()
    return genotypes_of(
        [(header.samples, task.records(len(header.samples)), header.has_phase_sets)], phased=True
    )


@pytest.mark.parametrize("name", ["awkward.vcf.gz", "windows [1].vcf"])
def test_awkward_records(tasks, folder, name):
    assert by_site(from_vcf(tasks[name], read_header(folder / name))) == AWKWARD_GENOTYPES


def test_each_samples_block_has_its_own_length(tasks, folder):
    assert by_site(from_vcf(tasks["blocks.vcf"], read_header(folder / "blocks.vcf"))) == BLOCKS_GENOTYPES


@pytest.mark.parametrize("name", REAL)
def test_real_files_give_what_cyvcf2_gives(tasks, shared_data, name):
    path = shared_data / "vcf" / ("hail/sample.vcf.gz" if name == "shards" else REAL[name][0])
    expected = read(path, phased=True, regions=["ERAP1"] if name == "exome" else [])
    assert expected
    assert from_vcf(tasks[name], read_header(path)) == expected


def test_a_cut_record_is_refused_without_quoting_calls(tasks):
    with pytest.raises(InputError, match=r"Hail cannot read cut\.vcf: a record is malformed") as error:
        tasks["cut.vcf"].outcome()
    assert "0/1" not in str(error.value)


def test_matrix_table(tasks):
    assert by_site(genotypes_of([matrix_panel(tasks["dense.mt"], "GRCh38")], phased=True)) == {
        (100, "C"): ["T|G", None, None],
        (101, "C"): [None, None, None],
        (102, "C"): ["T", "C/C", "T|C"],
    }


def test_a_vds_is_reference_only_inside_blocks_with_evidence(tasks):
    assert by_site(genotypes_of([matrix_panel(tasks["sparse.vds"], "GRCh38")])) == {
        (100, "C"): ["C/C", "C/C", "C/T"],
        (110, "C"): ["C/C", "T/T", None],
        (115, "C"): ["C/C", None, None],
        (130, "C"): [None, None, "C/T"],
    }


@pytest.mark.parametrize("name", ["dense.mt", "sparse.vds"])
def test_hail_formats_tell_their_build_and_need_hail(folder, name):
    reading = plan_reading(folder, GenotypeSource(path=name, regions=["ERAP1"]))
    assert (reading.engine, reading.build) == ("hail", "GRCh38")
    with pytest.raises(ConfigError, match="cyvcf2 cannot read"):
        plan_reading(folder, GenotypeSource(path=name, engine="cyvcf2"))
    with pytest.raises(InputError, match="contig lengths of GRCh38"):
        plan_reading(folder, GenotypeSource(path=name, build="GRCh37"))


def test_the_jvm_listens_on_loopback_alone(folder):
    listening = (folder / "listening.txt").read_text().replace("::ffff:", "").split()
    assert len(listening) >= 4  # Py4J, Spark's two, and Hail's own
    assert set(listening) == {"127.0.0.1"}


@pytest.fixture
def cluster(tmp_path):
    with standalone(tmp_path, 2) as started:
        yield started.master


def test_a_standalone_cluster_gives_the_same_table(cluster, store, tmp_path):
    whole = simulate_genotypes(people=40, seed=3, sites=120).write_vcf(tmp_path / "whole.vcf.gz")
    lines = gzip.decompress(whole.read_bytes()).decode().splitlines(keepends=True)
    header, records = lines[:-123], lines[-123:]
    for folder in ("shards", "events"):
        (tmp_path / folder).mkdir()
    for start in range(0, 123, 31):
        (tmp_path / "shards" / f"{start}.vcf").write_text("".join(header + records[start : start + 31]))
    conf = {
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "180s",
        "spark.cores.max": 2,
        "spark.eventLog.enabled": True,
        "spark.eventLog.rolling.enabled": False,
        "spark.eventLog.compress": False,
        "spark.eventLog.dir": f"file://{tmp_path}/events",
    }
    tables = {}
    for settings in ({"path": "shards", "spark": {"master": cluster, "conf": conf}}, {"path": whole.name}):
        source = GenotypeSource(regions=["ERAP1", "HLA-B27"], **settings)
        version = run_steps(store, [genotype_step(tmp_path, source)])["variants/genotypes"]
        tables[GenotypeFacts.of(version).engine] = (
            store.connect().sql("FROM variants.genotypes ORDER BY ALL").fetchall()
        )
    assert len(tables["hail"]) == 40 * 123
    assert tables["hail"] == tables["cyvcf2"]
    events = map(json.loads, next((tmp_path / "events").glob("app-*")).read_text().splitlines())
    assert {event["Task Info"]["Executor ID"] for event in events if "Task End Reason" in event} == {"0", "1"}
    assert not list(tmp_path.rglob("hail*.log"))
