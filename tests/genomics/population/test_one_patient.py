"""A model's ancestry components and sites, in each kind of file that one new patient may come in."""

from types import SimpleNamespace

import pytest

from immunolake.assets.ehr_sources import Sources
from immunolake.genomics.variants.features import freeze_genotypes, genotype_features, genotype_notices
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.simulate.population import simulate_population
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.store.store import Store
from tests.genomics.variants.reference import write_vcf
from tests.genomics.variants.test_filesets import IMPUTED, plink2
from tests.genomics.variants.test_staging import ingest

DRAWN = simulate_population(families=200, sites=2600, seed=0, fst=0.15, frequencies=(0.2, 0.5))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("cohort"))
    ingest(store, DRAWN.write_vcf(store.root / "all.vcf"))
    spec = freeze_genotypes(store.connect(), ["ancestry"])
    return store, spec, genotype_features(store.connect(), spec, [5])["ancestry_pc1"].item()


def scored(store, spec, path, person=5):
    given = Sources(store.root, None, GenotypeSource(path=str(path)))
    with given.opened(store, [], print, SimpleNamespace(genotypes=spec)) as db:
        return genotype_features(db, spec, [person]).row(0)[1:], " ".join(genotype_notices(db, spec))


def patient(path, reference_call):
    """Person 5, with each reference call's line rewritten."""
    lines = DRAWN.write_vcf(path, people=slice(4, 5)).read_text().splitlines(keepends=True)
    path.write_text("".join(reference_call(line) if line.endswith("0/0\n") else line for line in lines))
    return path


def test_a_gvcfs_reference_blocks_count(trained, tmp_path):
    store, spec, joint = trained
    path = patient(
        tmp_path / "a.vcf",
        lambda line: line.replace("G\t.\tPASS\t.", f"<NON_REF>\t.\t.\tEND={line.split()[1]}"),
    )
    assert scored(store, spec, path) == ((pytest.approx(joint, abs=2e-6),), "")


def test_a_bed_that_names_only_the_alleles_seen_counts_them(trained, tmp_path, tool):
    store, spec, joint = trained
    path = patient(tmp_path / "a.vcf", str)
    plink2(tool, tmp_path, "--vcf", path, "--export", "ped", "--out", "a")
    plink2(tool, tmp_path, "--pedmap", "a", "--make-bed", "--out", "a")
    assert "\t.\tG\n" in (tmp_path / "a.bim").read_text()
    assert scored(store, spec, tmp_path / "a.bed") == ((pytest.approx(joint, abs=2e-6),), "")


def test_a_vcf_of_variants_alone_places_nobody(trained, tmp_path):
    store, spec, _ = trained
    assert (DRAWN.copies[:, 4] > 0).sum() > 1200
    values, told = scored(store, spec, patient(tmp_path / "a.vcf", lambda _: ""))
    assert list(values) == spec["ancestry"]["typical"] and "median ancestry" in told


def test_reference_blocks_fill_no_site_whose_reference_was_plinks_choice(store):
    ingest(
        store,
        write_vcf(store.root / "a.vcf", ["1 10 G A . PR GT 0/0 0/1 1/1", "1 20 C T . . GT 0/0 0/1 1/1"]),
    )
    spec = freeze_genotypes(store.connect(), ["1:1-30"])
    path = write_vcf(store.root / "b.vcf", ["1 5 T <NON_REF> . END=25 GT 0/0"], samples=["5"])
    values, told = scored(store, spec, path)
    assert values == (None, "C/C") and "lacks 1 of the model's 2 sites" in told


@pytest.mark.parametrize(("man", "values"), [("1/1:2", ("G/G", 1.5)), ("1:1", ("G", 0.75))])
def test_a_mans_x_is_counted_as_in_training(store, man, values):
    rows = [f"X 5000000 A G . . GT:DS 0/0:0.25 0/1:1 {man}"]
    ingest(store, write_vcf(store.root / "a.vcf", rows, meta=IMPUTED))
    spec = freeze_genotypes(store.connect(), ["X", {"region": "X", "encoding": "dosage"}])
    path = write_vcf(store.root / "b.vcf", ["X 5000000 A G . . GT:DS 1:0.75"], samples=["5"], meta=IMPUTED)
    assert scored(store, spec, path) == (values, "")


def test_a_model_of_haploid_calls_refuses_a_fileset(store, tool):
    path = write_vcf(store.root / "a.vcf", ["X 5000000 A G . . GT 0/0 0/1 1"])
    ingest(store, path)
    spec = freeze_genotypes(store.connect(), ["X"])
    (store.root / "sexes").write_text("#IID SEX\n1 2\n2 2\n3 1\n")
    plink2(tool, store.root, "--vcf", path, "--update-sex", "sexes", "--make-bed", "--out", "a")
    with pytest.raises(InputError, match="haploid"):
        scored(store, spec, store.root / "a.bed", person=3)
