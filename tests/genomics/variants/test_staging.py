import pytest

from immunolake.assets.genotypes import genotype_step
from immunolake.genomics.variants import packing
from immunolake.genomics.variants.ancestry import read_ancestry
from immunolake.genomics.variants.describe import describe_genotypes
from immunolake.genomics.variants.records import ModelSite
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.errors import BlockedError, InputError
from immunolake.warehouse.read.source import Source
from immunolake.warehouse.store.runner import run_steps
from tests.genomics.variants.reference import write_vcf


def ingest(store, path, *, frozen=None, **settings):
    frozen = frozen and [ModelSite(*site) for site in frozen]
    step = genotype_step(store.root, GenotypeSource(path=str(path), **settings), frozen=frozen)
    return run_steps(store, [step])[step.key]


def test_the_real_exome_gives_its_erap1_genotypes(store, shared_data):
    ingest(store, shared_data / "vcf/erap1/Pfeiffer.vcf.gz", regions=["ERAP1"])
    db = store.connect()
    rows = db.sql(
        "SELECT variant_id, genotype FROM variants.genotypes JOIN variants.sites USING (pos)"
    ).fetchall()
    assert len(rows) == 18
    assert {("rs27044", "C/G"), ("rs26653", "C/G"), ("rs72773968", "A/G")} <= set(rows)
    assert "rs30187" not in dict(rows)
    assert describe_genotypes(db).rows() == [("ERAP1", "GRCh37", 18, 18, 0, 0, 1, 1.0)]


def test_a_region_with_no_site_is_an_error_but_for_scoring(store, shared_data):
    path, regions = shared_data / "vcf/erap1/Pfeiffer.vcf.gz", ["ERAP1", "HLA-B27"]
    with pytest.raises(InputError, match=r"no site in HLA-B27 \(6:31344583-.*\) on GRCh37"):
        ingest(store, path, regions=regions)
    assert "no site in HLA-B27" in ingest(store, path, regions=regions, frozen=()).notices[-1]


def test_sites_keep_their_order_and_calls_over_many_parts(store, monkeypatch):
    monkeypatch.setattr(packing, "_CALLS_PER_ROW_GROUP", 6)
    calls = {pos: [(pos // 3**place) % 3 for place in range(3)] for pos in range(1, 28)}
    rows = [f"1 {pos} C T . . GT {' '.join(('0/0', '0/1', '1/1')[n] for n in calls[pos])}" for pos in calls]
    version = ingest(store, write_vcf(store.root / "a.vcf", rows[::-1]).name)
    assert len(version.parts("variants.packed_calls")) == 3
    stored = store.connect().sql("SELECT pos, genotype FROM variants.genotypes").fetchall()
    assert stored == [(pos, ("C/C", "C/T", "T/T")[n]) for pos in calls for n in calls[pos]]


def test_tables_and_warnings(store):
    rows = ["5 96788627 C T,G . . GT 1|0 ./. 2/2", "5 96788700 A C q10 . GT 0/1 0/1 0/1"]
    path = write_vcf(store.root / "a.vcf", rows, samples=("9007199254740993", "NA12878", "-4"))
    version = ingest(store, path.name, build="GRCh38")
    db = store.connect()
    assert db.sql("FROM variants.genotypes WHERE pos = 96788627 ORDER BY 1").fetchall() == [
        ("-4", "chr5", 96788627, "C", "G/G", None),
        ("9007199254740993", "chr5", 96788627, "C", "C/T", "T|C"),
        ("NA12878", "chr5", 96788627, "C", None, None),
    ]
    assert db.sql(
        "SELECT * EXCLUDE (chrom, pos, ref, quality, has_dosages, provisional) FROM variants.sites ORDER BY pos"
    ).fetchall() == [
        ("rs30187", ["C", "G", "T"], [0.25, 0.5, 0.25], 2 / 3, None),
        (None, ["A", "C"], None, 0, "q10"),
    ]
    samples = db.sql("SELECT person_id, call_rate FROM variants.samples ORDER BY sample_index").fetchall()
    assert samples == [(9007199254740993, 0.5), (None, 0), (-4, 0.5)]
    assert {check.name: check.failed for check in version.checks if not check.passed} == {
        "named_by_person_id": 1,
        "sample_call_rate": 3,
        "site_call_rate": 2,
        "passes_filter": 1,
        "known_reference_alleles": 1,
    }


def test_two_samples_of_one_person_block(store):
    path = write_vcf(store.root / "a.vcf", ["5 1 C T . . GT 0/0 0/1"], samples=("007", "7"))
    with pytest.raises(BlockedError, match="one person_id"):
        ingest(store, path)


@pytest.mark.parametrize(
    "text",
    [
        "PC2,person_id,Ancestry,PC1\n0.5,1.0,afr,-0.25\n1.5,2,EUR,0.125\n1.5,2,eur,0.125\n",
        "person_id;ancestry;PC1;PC2\n1;afr;-0,25;0,5\n2;eur;0,125;1,5\n",
        "#FID\tIID\tPC1\tPC2\tancestry\n0\t1\t-0.25\t0.5\tafr\n0\t2\t0.125\t1.5\teur\n",
        "research_id\tancestry_pred\tpca_features\n1\tafr\t[-0.25, 0.5]\n2\teur\t[0.125, 1.5]\n",
        '"","sample_id","ancestry","PC1","PC2"\n"7","1","afr",-0.25,0.5\n"9","2","eur",0.125,1.5\n',
    ],
    ids=["untidy", "decimal commas", "plink", "all of us", "r"],
)
def test_ancestry_tables(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert read_ancestry(Source.of_path(tmp_path / "a.txt")).rows() == [
        ("1", "afr", [-0.25, 0.5]),
        ("2", "eur", [0.125, 1.5]),
    ]


@pytest.mark.parametrize("space", [" ", "\t"])
def test_an_eigenvec_file_needs_no_header(tmp_path, space):
    (tmp_path / "a.eigenvec").write_text("7 7 -2.5e-05 0.5\nF 8 0.125 1.5\n".replace(" ", space))
    assert read_ancestry(Source.of_path(tmp_path / "a.eigenvec")).rows() == [
        ("7", None, [-2.5e-05, 0.5]),
        ("8", None, [0.125, 1.5]),
    ]


def test_an_arrays_indels_are_left_out_and_counted(store):
    rows = [f"5 {pos} {alleles} . . GT 0/0 0/1 1/1" for pos, alleles in enumerate(["C T", "- T", "I D"], 1)]
    version = ingest(store, write_vcf(store.root / "a.vcf", rows))
    assert store.connect().sql("SELECT pos FROM variants.sites").fetchall() == [(1,)]
    assert version.notices[-1].endswith("(such as - or I): 2.")


@pytest.mark.parametrize(
    ("first", "second", "third"),
    [("7", "1e+05", "1001"), ("7_7", "100,000", "0_1001"), ("007", "100000.0", "1 001")],
)
def test_tables_name_samples_in_any_spelling_of_their_ids(store, first, second, third):
    (store.root / "a.tsv").write_text(f"IID\tPC1\n{first}\t0.5\n{second}\t1.5\n{third}\t2.5\n")
    (store.root / "k.tsv").write_text(
        f"ID1\tID2\tKinship\n{first}\t{second}\t0.25\n{second}\t{third}\t0.25\n"
    )
    path = write_vcf(store.root / "a.vcf", ["5 1 C T . . GT 0/0 0/1 1/1"], samples=("007", "100000", "1001"))
    ingest(store, path, ancestry="a.tsv", kinship="k.tsv")
    query = "SELECT person_id, components[1], family FROM variants.samples JOIN variants.families USING (person_id)"
    assert sorted(store.connect().sql(query).fetchall()) == [(7, 0.5, 7), (1001, 2.5, 7), (100000, 1.5, 7)]


def test_row_names_are_ids_and_samples_with_no_row_are_told(store):
    (store.root / "a.csv").write_text('"","PC1","PC2"\n"3",0.5,1\n"1",0.25,2\n')
    version = ingest(store, write_vcf(store.root / "a.vcf", ["5 1 C T . . GT 0/0 0/1 1/1"]), ancestry="a.csv")
    stored = store.connect().sql("SELECT components FROM variants.samples ORDER BY sample_id").fetchall()
    assert stored == [([0.25, 2],), (None,), ([0.5, 1],)]
    assert "ancestry table lacks" in version.notices[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,group\n1,a\n", "no column `ancestry`"),
        ("id,ancestry\n1,a\n1,b\n", "different rows"),
        ("id,PC1\n1,high\n2,low\n", "PC1.*high.* not a number"),
        ("id,ancestry\n8,a\n9,b\n", "No id in the table"),
        (",eid,ancestry\n0,3,a\n1,2,b\n2,1,c\n", "may only number the rows"),
        ('"","id","PC1"\n"1",3,0.5\n"3",1,0.25\n', "may only number the rows"),
        (",PC1,PC2\n0,0.5,1\n1,0.25,2\n", "may only number the rows"),
    ],
)
def test_bad_ancestry_tables(store, text, message):
    (store.root / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        ingest(store, write_vcf(store.root / "a.vcf", ["5 1 C T . . GT 0/0 0/1 1/1"]), ancestry="a.csv")
