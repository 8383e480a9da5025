import gzip
import json
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from immunolake.genomics.variants import reading
from immunolake.genomics.variants.engines.hail import vcf_task
from immunolake.genomics.variants.header import read_header
from immunolake.genomics.variants.inputs import data_paths
from immunolake.genomics.variants.loci import ASSEMBLIES, CONTIG_LENGTHS, shown_contig
from immunolake.genomics.variants.regions import Interval, merged, resolve
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.errors import ConfigError, InputError
from tests.genomics.variants.reference import write_vcf

GRCH37 = "##contig=<ID=chr5,assembly=x,length=180915260>"


def plan(folder, meta=(), **settings):
    write_vcf(folder / "a.vcf", [], meta=meta)
    return reading.plan_reading(folder, GenotypeSource(path="a.vcf", **settings))


def test_contig_lengths_are_those_that_hail_ships():
    with zipfile.ZipFile(Path(find_spec("hail").origin).parent / "backend" / "hail-all-spark.jar") as jar:
        for place, build in enumerate(ASSEMBLIES):
            contigs = json.loads(jar.read(f"reference/{build.lower()}.json"))["contigs"]
            ours = {shown_contig(name, build): lengths[place] for name, lengths in CONTIG_LENGTHS.items()}
            assert ours == {contig["name"]: contig["length"] for contig in contigs[:24]}


@pytest.mark.parametrize(
    ("meta", "given", "build"),
    [
        ([GRCH37], None, "GRCh37"),
        ([GRCH37, "##reference=hg38.fa"], "hg19", "GRCh37"),
        (["##reference=file:///Homo_sapiens_assembly38.fasta"], None, "GRCh38"),
        (["##reference=hg19.fa"], 38, "GRCh38"),
        ([], None, None),
    ],
)
def test_build(tmp_path, meta, given, build):
    assert plan(tmp_path, meta, build=given).build == build


def test_the_other_builds_lengths_are_refused_and_a_gene_needs_a_build(tmp_path):
    with pytest.raises(InputError, match=r"a\.vcf has the contig lengths of GRCh37, but .* GRCh38"):
        plan(tmp_path, [GRCH37], build="GRCh38")
    with pytest.raises(ConfigError, match=r"sources\.genotypes\.build"):
        plan(tmp_path, regions=["ERAP1"])


@pytest.mark.parametrize(
    ("region", "intervals"),
    [
        ("erap1", [("5", 96760810, 96808100)]),
        ("HLA-B*27", [("6", pos, pos) for pos in (31376806, 31377139, 31398010)]),
        ("chr6:31,398,010 - 31,398,020", [("6", 31398010, 31398020)]),
        ("chrM:7", [("MT", 7, 7)]),
        ("chrx", [("X", 1, 2**31 - 1)]),
    ],
)
def test_regions(region, intervals):
    assert resolve(region, "GRCh38", {})[1] == intervals


def test_wrong_regions():
    with pytest.raises(ConfigError, match="Did you mean 'IL23R'"):
        resolve("IL23", "GRCh38", {})
    with pytest.raises(ConfigError, match="ends before it starts"):
        resolve("5:9-3", None, {})


def test_overlapping_regions_are_read_once():
    regions = {
        "a": [Interval("5", 1, 10), Interval("6", 2, 3)],
        "b": [Interval("5", 4, 6), Interval("5", 12, 20)],
    }
    assert merged(regions) == [("5", 1, 10), ("5", 12, 20), ("6", 2, 3)]


@pytest.mark.parametrize(
    "text",
    [
        "track name=genes\nchr19\t99\t150\tTYK2\nchr19 120 200 TYK2\nchr1\t0\t5\tOTHER\n",
        '#!x\n19\thavana\tgene\t100\t200\t.\t-\t.\tgene_id "E1"; gene_name "TYK2";\n',
        "chr19\tRefSeq\tgene\t100\t200\t.\t-\t.\tID=gene-1;Name=TYK2\n",
        "NC_000019.10\tCurated Genomic\tgene\t100\t200\t.\t-\t.\tID=gene-1;Name=TYK2\n",
    ],
    ids=["bed", "gtf", "gff3", "refseq"],
)
@pytest.mark.parametrize(
    ("name", "pack"), [("a.gz", gzip.compress), ("a.bgz", gzip.compress), ("a.gz", bytes)]
)
def test_other_genes_come_from_a_gene_file(tmp_path, text, name, pack):
    (tmp_path / name).write_bytes(pack(text.encode()))
    assert plan(tmp_path, regions=["tyk2"], genes=name).regions == {"TYK2": [("19", 100, 200)]}


@pytest.mark.parametrize(
    ("header", "build", "other"),
    [
        ("#!genome-build GRCh38.p14", "GRCh38", "GRCh37"),
        ("##description: the human genome (GRCh38), version 44, mapped to GRCh37", "GRCh37", "GRCh38"),
    ],
)
def test_a_gene_file_of_the_other_build_is_refused(tmp_path, header, build, other):
    (tmp_path / "a.gtf").write_text(f'{header}\n19\tx\tgene\t100\t200\t.\t-\t.\tgene_name "TYK2";\n')
    assert plan(tmp_path, regions=["TYK2"], genes="a.gtf", build=build).regions
    with pytest.raises(InputError, match=f"a.gtf says {build}, but the genotypes are on {other}"):
        plan(tmp_path, regions=["TYK2"], genes="a.gtf", build=other)


def test_a_gene_file_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"chr19\t99\t200\tTYK2\n")[:-10])
    with pytest.raises(InputError, match="incomplete or damaged"):
        plan(tmp_path, regions=["TYK2"], genes="a.gz")


@pytest.mark.parametrize(
    ("settings", "java", "engine", "reason"),
    [
        ({}, "17.0.15", "cyvcf2", "faster"),
        ({"engine": "hail"}, "17.0.15", "hail", "local Spark"),
        ({"spark": "yarn"}, "21", "hail", "on yarn"),
        ({"engine": "hail"}, None, "cyvcf2", "Java 17 to 21, and no Java was found"),
        ({"engine": "hail"}, "1.8.0_292", "cyvcf2", "Java 8 was found"),
        ({"engine": "hail"}, "11.0.2", "cyvcf2", "Java 11 was found"),
        ({"engine": "hail"}, "22-ea", "cyvcf2", "Java 22 was found"),
    ],
)
def test_the_engine_is_chosen_and_named(tmp_path, monkeypatch, settings, java, engine, reason):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    if java:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{java}\" 2025-04-15' >&2\n")
        (tmp_path / "bin/java").chmod(0o755)
    planned = plan(tmp_path, **settings)
    assert planned.engine == engine
    assert reason in planned.reason


def test_hail_says_that_it_reads_no_bcf(shared_data, tmp_path):
    with pytest.raises(InputError, match=r"Hail cannot read BCF.*engine: cyvcf2"):
        vcf_task([read_header(shared_data / "vcf/cyvcf2/test.snpeff.bcf")], None, tmp_path / "task")


@pytest.mark.parametrize("path", ["wgs", "wgs/*", "wgs/*.vcf.gz"])
def test_shards_are_found_without_their_companions(tmp_path, path):
    root = tmp_path / "[project]"
    (root / "wgs").mkdir(parents=True)
    for name in ("1.vcf.gz", "1.vcf.gz.tbi", "._1.vcf.gz", "2.vcf.gz", "manifest.txt"):
        (root / "wgs" / name).touch()
    assert [file.name for file in data_paths(root, GenotypeSource(path=path))] == ["1.vcf.gz", "2.vcf.gz"]
    with pytest.raises(InputError, match=r"no VCF.* at nowhere"):
        data_paths(root, GenotypeSource(path="nowhere"))
