import gzip
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from immunolake.assets.ehr_features import ehr_feature_steps
from immunolake.assets.ehr_sources import Sources
from immunolake.assets.genotypes import genotype_step
from immunolake.assets.omop import omop_step
from immunolake.assets.polygenic_scores import score_steps
from immunolake.genomics.variants import callset, listing, reading
from immunolake.genomics.variants.features import freeze_genotypes, genotype_features
from immunolake.genomics.variants.scores.matching import placed
from immunolake.genomics.variants.scores.scoring_file import read_scoring_file
from immunolake.genomics.variants.scores.summing import compute_score
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.simulate.ehr import DESIGN, simulate_ehr
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.features.genotype_settings import GenotypeFeature
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.features.spec import SpecFacts
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.runner import run_steps
from tests.genomics.variants.test_filesets import plink2, write_named

CALLS = [
    "rs1 1 10 A G . . GT 0/0 0/1 1/1",
    "rs2 1 20 C T . . GT 0/1 ./. 1/1",
    "rs3 2 30 A T . . GT 1/1 0/1 0/0",
    "rs4 2 40 G A,C . . GT 1/2 0/2 0/0",
    "rs5 3 50 CA C . . GT 0/1 0/0 0/0",
]
COLUMNS = "chr_name chr_position effect_allele other_allele effect_weight"
WEIGHTS = ["1 10 G A 1", "1 20 C T 10", "2 30 T A 100", "2 40 C G 1000", "3 50 C CA 0.5"]
VALUES = [1210.5, 1106, 2]


def write_score(path, rows, columns=COLUMNS, preamble="#format_version=2.0\n#genome_build=GRCh38"):
    lines = ["\t".join(row.split(" ")) for row in (columns, *rows)]
    path.write_bytes(gzip.compress("\n".join(["###PGS CATALOG SCORING FILE", preamble, *lines, ""]).encode()))
    return path


def score(genotypes, file, build="GRCh38"):
    source = reading.open_source(genotypes.parent, GenotypeSource(path=genotypes.name, build=build))
    return compute_score(source, placed(read_scoring_file(file), source), "it", file.parent)


@pytest.fixture(params=["a.vcf", "a.pgen"])
def calls(request, tmp_path, tool):
    plink2(tool, tmp_path, "--vcf", write_named(tmp_path / "a.vcf", CALLS), "--make-pgen", "--out", "a")
    return tmp_path / request.param


@pytest.mark.parametrize(
    ("rows", "values", "told"),
    [
        (WEIGHTS, VALUES, "5 of 5"),
        (["1 10 C T 1", "1 20 G A 10", "2 30 A T 100", "2 40 G T 1000"], [1210, 1106, 2], "other strand: 4"),
        (["1 10 C T 1", *WEIGHTS[1:3], "2 40 A G 1000", WEIGHTS[4]], [1010.5, 6, 2], "unknown strand: 1"),
        (["1 10 C A 1", *WEIGHTS[1:]], [1210.5, 1105, 0], "Other alleles: 1"),
        ([*WEIGHTS, "9 9 A G 7"], VALUES, "Not in the genotypes: 1"),
    ],
)
def test_alleles_and_strands(calls, rows, values, told):
    found = score(calls, write_score(calls.with_name("s.txt.gz"), rows))
    assert found.values["value"].to_list() == pytest.approx(values)
    assert told in found.summary


def test_builds_and_formats(calls):
    path, old = calls.with_name("s.txt.gz"), "# Original Genome Build = hg19"
    cells = [row.split() for row in WEIGHTS]
    harmonised = [f"{chrom} 7 {a} {b} {weight} {chrom} {pos}" for chrom, pos, a, b, weight in cells]
    write_score(path, harmonised, f"{COLUMNS} hm_chr hm_pos", "#genome_build=hg19\n#HmPOS_build=GRCh38")
    assert score(calls, path).values["value"].to_list() == VALUES
    by_id = [f"rs{n} 1 7 {a} {b} {weight}" for n, (_, _, a, b, weight) in enumerate(cells, 1)]
    write_score(path, by_id, f"rsID {COLUMNS}".replace("other_", "reference_"), old)
    assert score(calls, path).values["value"].to_list() == VALUES
    with pytest.raises(InputError, match="positions on GRCh37"):
        score(calls, write_score(path, WEIGHTS, preamble=old))
    with pytest.raises(InputError, match=r"2 of 3 variants.*too little overlap"):
        score(calls, write_score(path, [*WEIGHTS[:2], "9 9 A G 7"]))
    with pytest.raises(InputError, match="chr_position"):
        score(calls, write_score(path, ["1 ten G A 1"]))
    with pytest.raises(InputError, match="is_recessive"):
        score(calls, write_score(path, ["1 10 G A 1 True"], f"{COLUMNS} is_recessive"))


@pytest.mark.parametrize(
    ("vcf", "option"), [("hail/sample.vcf.gz", []), ("hail/small-ds.vcf", ["dosage=DS"])]
)
def test_real_sites_agree_with_plink2(tmp_path, shared_data, tool, vcf, option):
    vcf = shared_data / "vcf" / vcf
    unique = "--set-all-var-ids @:# --rm-dup exclude-all --var-filter --mac 1 --make-pgen --out a"
    plink2(tool, tmp_path, "--vcf", vcf, *option, *unique.split())
    random = np.random.default_rng(1)
    sites = [line.split() for line in (tmp_path / "a.pvar").read_text().splitlines() if line[0] != "#"]
    rows = [
        [c, pos, *random.permutation([ref, alt]), f"{random.normal():.5f}"]
        for c, pos, _, ref, alt, *_ in sites
    ]
    (tmp_path / "weights").write_text(
        "".join(f"{c}:{pos} {allele} {weight}\n" for c, pos, allele, _, weight in rows)
    )
    plink2(tool, tmp_path, "--pfile", "a", "--score", "weights", "cols=scoresums", "--out", "a")
    expected = pl.read_csv(tmp_path / "a.sscore", separator="\t")["SCORE1_SUM"].to_list()
    file = write_score(tmp_path / "s.gz", list(map(" ".join, rows)), preamble="#genome_build=NR")
    for path in (vcf, tmp_path / "a.pgen"):
        assert score(path, file, None).values["value"].to_list() == pytest.approx(expected, abs=1e-3)


def test_a_score_is_a_feature_beyond_the_regions_and_for_one_new_patient(store):
    root = store.root
    simulate_ehr(root / "omop", people=300, seed=3)
    write_named(root / "a.vcf", CALLS)
    write_score(root / "PGS1.txt.gz", WEIGHTS)
    source = GenotypeSource(path="a.vcf", build="GRCh38", regions=["rs1"])
    design = {"cohort": DESIGN["cohort"], "features": {"genotypes": [{"score": "PGS1.txt.gz", "name": "ra"}]}}
    steps = ehr_feature_steps(root, "s", EhrDesign.model_validate(design), source)
    versions = run_steps(
        store, [omop_step(root, OmopSource(path="omop")), genotype_step(root, source), *steps]
    )
    stored = dict(store.connect().sql("SELECT person_id, ra FROM features.s WHERE ra IS NOT NULL").fetchall())
    assert stored
    assert stored.items() <= dict(enumerate(VALUES, 1)).items()

    spec = SpecFacts.of(versions["features/s"]).spec
    gvcf = [
        ". 1 15 T <NON_REF> . END=25 GT 0/0",
        ". 2 30 A T . . GT 0/1",
        ". 2 40 G C . . GT 1/1",
        ". 3 50 CA C . . GT 1/1",
    ]
    write_named(root / "new.vcf", gvcf, samples=["2"])
    # The new patient's file lacks rs1, so the training mean of one copy stands in.
    for given, value in ((source.model_copy(update={"path": "new.vcf"}), 2122), (None, VALUES[1])):
        with Sources(root, None, given).opened(store, versions.values(), print, spec) as db:
            assert genotype_features(db, spec.genotypes, [2])["ra"].to_list() == [value]


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("a.vcf", (reading, "MAX_BYTES_WITHOUT_REGIONS")),
        ("a.vcf", (callset, "MAX_RECORDS")),
        ("a.pgen", (callset, "MAX_RECORDS")),
    ],
)
def test_a_score_needs_no_region_of_a_source_too_large_to_store(store, tool, monkeypatch, path, limit):
    monkeypatch.setattr(*limit, 20)
    monkeypatch.setattr(listing, "BACKGROUND_SITES", 4)
    root, rest = store.root, [f"s{pos} 4 {pos} A G . . GT 0/0 0/1 1/1" for pos in range(1, 31)]
    plink2(tool, root, "--vcf", write_named(root / "a.vcf", CALLS + rest), "--make-pgen", "--out", "a")
    write_score(root / "ra.txt.gz", WEIGHTS)
    source, wanted = GenotypeSource(path=path, build="GRCh38"), [GenotypeFeature(score="ra.txt.gz")]
    versions = run_steps(store, [genotype_step(root, source), *score_steps(root, "s", source, wanted)])
    assert all(check.passed for check in versions["variants/genotypes"].checks)
    assert "only 4 SNPs were read" in versions["variants/genotypes"].notices[-1]
    db = store.connect()
    frozen = freeze_genotypes(db, wanted)
    assert genotype_features(db, frozen, [1, 2, 3])["ra"].to_list() == VALUES
    with pytest.raises(ConfigError, match=r"Add chr4 to sources\.genotypes\.regions"):
        freeze_genotypes(db, ["chr4"])
    with Sources(root, None, source).opened(store, [], print, SimpleNamespace(genotypes=frozen)) as other:
        assert genotype_features(other, frozen, [1, 2, 3])["ra"].to_list() == VALUES
        assert len(other.sql("FROM variants.sites")) < 10


def test_a_large_source_with_nothing_to_thin_needs_regions(store, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES_WITHOUT_REGIONS", 20)
    write_named(store.root / "a.vcf", CALLS[-1:])
    with pytest.raises(InputError, match="too large to read whole"):
        run_steps(store, [genotype_step(store.root, GenotypeSource(path="a.vcf"))])


@pytest.mark.parametrize("path", ["a.vcf", "a.bed"])
@pytest.mark.parametrize(
    "rows",
    [
        ["HLA_DRB1_0404 6 100 P A 1", "HLA_B_27 6 100 A P 10"],
        ["HLA_DRB1*04:04 6 7 T A 1", "HLA_B*27 6 8 A T 10"],
        [". . . HLA-DRB1*04:04 . 1", "HLA_B_27 . . A . 10"],
    ],
)
def test_hla_alleles_count_by_name_though_they_share_a_position(tmp_path, tool, path, rows):
    markers = [
        "HLA_DRB1_0401 6 100 A P . PR GT 1/1 1/1 0/1",
        "HLA_DRB1_0404 6 100 P A . PR GT 1/1 0/1 0/0",
        "HLA_B_27 6 100 A P . PR GT 0/1 0/0 1/1",
    ]
    plink2(tool, tmp_path, "--vcf", write_named(tmp_path / "a.vcf", markers), "--make-bed", "--out", "a")
    found = score(tmp_path / path, write_score(tmp_path / "s.gz", rows, f"rsID {COLUMNS}"))
    assert found.values["value"].to_list() == [10, 21, 2]


@pytest.mark.parametrize("path", ["a.vcf", "a.pgen"])
@pytest.mark.parametrize(
    ("records", "row", "values", "ref"),
    [
        (["a 1 10 AT GT,A . . GT 0/1 0/2 1/1"], "1 10 G A 1", [1, 0, 2], "A"),
        (["a 1 10 ATT AT,A . . GT 0/1 2/2 1/1"], "1 10 A AT 1", [1, 0, 2], "AT"),
        (["a 1 10 ATT AT,A . . GT 0/1 2/2 1/1"], "1 10 A ATT 1", [0, 2, 0], "ATT"),
        (["a 1 10 AT A . . GT 0/0 1/1 0/1", "b 1 10 A G . . GT 0/1 0/0 1/1"], "1 10 A . 1", [1, 2, 0], "A"),
    ],
)
def test_a_variant_beside_a_deletion(tmp_path, tool, path, records, row, values, ref):
    plink2(tool, tmp_path, "--vcf", write_named(tmp_path / "a.vcf", records), "--make-pgen", "--out", "a")
    found = score(tmp_path / path, write_score(tmp_path / "s.gz", [row]))
    assert found.values["value"].to_list() == values
    assert found.sites.select("effect_allele", "ref").rows() == [(row.split()[2], ref)]
