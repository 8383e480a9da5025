import json
import subprocess

import numpy as np
import polars as pl
import pytest

from immunolake.assets.genotypes import genotype_step
from immunolake.genomics.variants import features
from immunolake.genomics.variants.allotypes import RESIDUES
from immunolake.genomics.variants.loci import SNPS
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.genomics.variants.site_quality import site_quality
from immunolake.simulate.genotypes import simulate_genotypes
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.genomics.variants.reference import write_vcf

ALLOTYPES = {"region": "ERAP1", "encoding": "allotypes"}
TRAINING = [
    "chr5 96788627 T C . . GT 0/1 1/1 0/0",
    "chr5 96788700 A G,C . . GT 0/1 1/2 ./.",
    "chr5 96788700 AT A . . GT 0/0 0/1 0/0",
]


def ingest(root, **settings):
    store = Store(root)
    run_steps(store, [genotype_step(root, GenotypeSource(**{"path": "a.vcf", "build": "GRCh38"} | settings))])
    return store.connect()


def database(root, rows, samples=("1", "2", "3"), **settings):
    root.mkdir(exist_ok=True)
    write_vcf(root / "a.vcf", rows, samples=samples)
    return ingest(root, **settings)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    db = database(tmp_path_factory.mktemp("trained"), TRAINING, regions=["ERAP1"])
    spec = features.freeze_genotypes(db, ["erap1", {"region": "rs30187", "encoding": "dosage"}])
    return db, json.loads(json.dumps(spec))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    root, truth = tmp_path_factory.mktemp("simulated"), simulate_genotypes(people=700, seed=5, sites=150)
    truth.write_vcf(root / "a.vcf.gz", np.arange(600, 0, -1))
    truth.write_ancestry(root / "ancestry.tsv")
    return root, truth, ingest(root, path="a.vcf.gz", ancestry="ancestry.tsv")


def test_features_follow_the_people_asked_for(trained):
    db, spec = trained
    frame = features.genotype_features(db, spec, [3, 99, 2, 3])
    assert frame.to_dict(as_series=False) == {
        "person_id": [3, 99, 2, 3],
        "ERAP1_rs30187": ["T/T", None, "C/C", "T/T"],
        "ERAP1_rs30187_C_dosage": [0, None, 2, 0],
        "ERAP1_96788700": [None, None, "C/G", None],
        "ERAP1_96788700_2": ["AT/AT", None, "A/AT", "AT/AT"],
    }
    assert [row["feature"] for row in features.genotype_dictionary(spec)] == frame.columns[1:]
    assert features.genotype_notices(db, spec) == []


def test_scoring_a_file_with_a_new_allele_and_without_a_site(trained, tmp_path):
    rows = ["5 96788627 T A,C . . GT 0/1 2/0 0/0", "5 96788700 A ACC . . GT 0/0 0/0 0/1"]
    db = database(tmp_path, rows[:1], samples=("9", "8", "7"))
    assert features.genotype_features(db, trained[1], [7, 8, 9]).rows() == [
        (7, "T/T", 0, None, None),
        (8, "C/T", 1, None, None),
        (9, None, None, None, None),
    ]
    lacking, novel = features.genotype_notices(db, trained[1])
    assert "lacks 2 of the model's 3 sites" in lacking
    assert novel.startswith("1 of 3 sites")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("5 96788627 C T . . GT 0/0 0/1 1/1", ["C/C", "C/T", "T/T"]),
        ("5 96788627 TG T,CG . . GT 2/2 0/2 0/1", ["C/C", "C/T", None]),
        ("5 96788627 TG T . . GT 0/0 0/0 0/1", [None, None, None]),
    ],
    ids=["swapped by plink", "joined with a deletion", "only a deletion"],
)
def test_a_snp_is_found_however_it_is_spelt(trained, tmp_path, row, expected):
    frame = features.genotype_features(database(tmp_path, [row]), trained[1], [1, 2, 3])
    assert frame["ERAP1_rs30187"].to_list() == expected


def test_what_the_source_cannot_serve(trained, tmp_path):
    db, spec = trained
    with pytest.raises(ConfigError, match=r"Add ERAP2 to sources\.genotypes\.regions"):
        features.freeze_genotypes(db, ["ERAP2"])
    with pytest.raises(ConfigError, match=r"sources\.genotypes\.ancestry"):
        features.freeze_genotypes(db, ["ancestry"])
    with pytest.raises(InputError, match="lacks rs3734016"):
        features.freeze_genotypes(db, [ALLOTYPES])
    with pytest.raises(InputError, match="Lift the file over to GRCh38"):
        features.genotype_features(database(tmp_path, TRAINING, build="GRCh37"), spec, [1])


def test_allotypes_need_phase_only_with_two_heterozygous_sites(tmp_path):
    calls = {
        "rs26653": "0/1 1|0 1|0 0/1 0/0 0/0",
        "rs27044": "0/0 0|1 1|0 0|1 0/0 ./.",
    }
    rows = [
        f"5 {snp.grch38} {snp.ref} {snp.alt} . . GT {calls.get(name, '0/0 ' * 6)}"
        for name, snp in SNPS.items()
        if name in RESIDUES
    ]
    db = database(tmp_path, rows, samples="123456")
    frame = features.genotype_features(db, features.freeze_genotypes(db, [ALLOTYPES]), range(1, 7))
    found = [
        {name[15:]: n for name, n in row.items() if n != 0} for row in frame.drop("person_id").to_dicts()
    ]
    assert found[:3] == [{"1": 1, "2": 1}, {"1": 1, "3": 1}, {"2": 1, "other": 1}]
    assert found[4] == {"2": 2}
    assert set(found[3].values()) == set(found[5].values()) == {None}


def test_the_simulators_truth_comes_back(simulated):
    _, truth, db = simulated
    spec = features.freeze_genotypes(db, [ALLOTYPES, "ERAP1", "HLA-B27", "ancestry"])
    frame = features.genotype_features(db, spec, np.arange(1, 701)).cast({pl.Enum: pl.String})
    copies = frame.select(f"ERAP1_allotype_{number}" for number in range(1, 11)).to_numpy()
    known = ~np.isnan(copies[:, 0])
    assert 560 < known.sum() == known[:600].sum() < 600
    assert (copies[known] == (truth.allotypes[:, :, None] == np.arange(10)).sum(axis=1)[known]).all()
    tag, snp = (pl.col(name) for name in truth.planted)
    carrier, risk = tag.str.contains("A"), snp.str.count_matches("T")
    hazard = (
        frame.select(2.0 * carrier + (0.25 + 0.39 * carrier) * risk).to_numpy().ravel() - truth.log_hazard
    )
    assert np.nanstd(hazard) < 1e-9
    assert np.corrcoef(frame["ancestry_pc1"][:600], truth.european[:600])[0, 1] > 0.9
    assert features.sequenced_people(db)["person_id"].to_list() == list(range(1, 601))


def test_site_quality_matches_plink_in_one_ancestrys_controls(simulated, tool):
    root, truth, db = simulated
    people = pl.DataFrame({"person_id": np.arange(1, 701), "label": np.arange(700) % 3 == 0}).cast(pl.Int64)
    quality = site_quality(db, features.freeze_genotypes(db, ["ERAP1"]), "s", people)
    chosen = people.filter(truth.european & (people["label"] == 0).to_numpy())
    chosen.select(pl.col("person_id").alias("#IID")).write_csv(root / "keep.txt")
    options = (
        "--vcf a.vcf.gz --keep keep.txt --max-alleles 2 --var-filter --hardy cols=pos,gcounts,p --memory 700"
    )
    subprocess.run(
        [tool("plink2"), *options.split(), "--threads", "1"], cwd=root, check=True, capture_output=True
    )
    plink = pl.read_csv(root / "plink2.hardy", separator="\t").rename({"#POS": "pos"})
    both = quality.filter(ancestry="eur").join(plink, on="pos")
    both = both.filter(controls=pl.sum_horizontal("HOM_A1_CT", "HET_A1_CT", "TWO_AX_CT"))  # PLINK ignores FT
    assert len(both) > 130
    assert both["hwe_p"].min() < 0.05
    np.testing.assert_allclose(both["hwe_p"], both["P"], rtol=1e-4)
    assert quality.filter(pl.col("ancestry").is_null())["hwe_p"].is_null().all()


def test_site_quality_by_hand(trained):
    people = pl.DataFrame({"person_id": [1, 2, 3, 4], "label": [0, 1, 0, 0]})
    rows = site_quality(*trained, "s", people).drop("study", "chrom", "ancestry").rows()
    assert rows[:2] == [(96788627, "T", 3, 1, 0.5, 0.5, 2, 1), (96788700, "A", 3, 2 / 3, 0.75, 0.5, 1, 1)]


def test_calls_that_cannot_fit_are_refused_before_any_is_read(trained, monkeypatch):
    monkeypatch.setenv("IMMUNOLAKE_MEMORY_MIB", "1")
    with pytest.raises(InputError, match=r"sites of ~200,000 people as features needs about 0\.1 GiB"):
        features.genotype_features(*trained, np.arange(200_000))
