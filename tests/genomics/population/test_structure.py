import numpy as np
import polars as pl
import pytest

from immunolake.genomics.population import components, kinship
from immunolake.genomics.population.independent_sites import unlinked
from immunolake.genomics.population.kinship_table import read_kinship
from immunolake.simulate.population import simulate_population
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.source import Source
from tests.genomics.population import plink
from tests.genomics.population.plink import whole


def pairs_of(copies, least):
    return kinship.related_pairs(kinship.bit_planes(whole(copies), *copies.shape), least)


def test_kinship_at_real_sites_agrees_with_plink(real_vcf, tool):
    names, copies = plink.copies_in(real_vcf)
    table = plink.run(tool("plink2"), real_vcf, "--make-king-table")("kin0")
    theirs = {frozenset(row[:2]): row[2] for row in table["#IID1", "IID2", "KINSHIP"].rows()}
    first, second, ours = pairs_of(np.tile(copies, (12, 1)), -np.inf)  # repeats leave the ratio as it is
    assert len(ours) > 4500
    assert ours == pytest.approx(
        [theirs[frozenset((names[a], names[b]))] for a, b in zip(first, second, strict=True)], abs=1e-4
    )


def test_siblings_are_found_and_strangers_of_one_ancestry_are_not():
    drawn = simulate_population(families=60, siblings=3, sites=2500, seed=0, fst=0.2, missing=0.03)
    first, second, values = pairs_of(drawn.copies, kinship.DEGREES["second"])
    assert kinship.families(first, second, 180).tolist() == drawn.family.tolist()
    assert len(values) == 180 and values.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("real", [True, False])
def test_components_agree_with_plink(real, real_vcf, tool, tmp_path):
    drawn = simulate_population(families=150, sites=2000, seed=1, populations=3, frequencies=(0.3, 0.5))
    vcf = real_vcf if real else drawn.write_vcf(tmp_path / "a.vcf")
    names, copies = plink.copies_in(vcf)
    frequency, loadings = components.fit_loadings(copies)
    ours = components.project(whole(copies), frequency, loadings, len(names))
    theirs = plink.run(tool("plink2"), vcf, "--pca", "2", "meanimpute")("eigenvec")
    assert real or ours.shape[1] == 2
    for place in range(2):
        assert abs(np.corrcoef(ours[:, place], theirs[f"PC{place + 1}"])[0, 1]) > (0.99 if real else 0.99999)


def test_new_samples_with_half_the_sites_land_in_their_population():
    drawn = simulate_population(families=400, sites=4000, seed=2)
    fitted = components.fit_loadings(drawn.copies[:, :300])
    old = components.project(whole(drawn.copies[:, :300]), *fitted, 300)
    new = components.project([(np.arange(2000), drawn.copies[:2000, 300:])], *fitted, 100)
    for side in (0, 1):
        assert new[side::2].mean() == pytest.approx(old[side::2].mean(), rel=0.1)
    assert np.isnan(components.project([(np.arange(50), drawn.copies[:50])], *fitted, 400)).all()


def test_one_population_has_no_component():
    drawn = simulate_population(families=200, sites=3000, seed=3, populations=1)
    assert components.fit_loadings(drawn.copies)[1].shape == (3000, 0)


def test_of_linked_sites_one_is_kept():
    copies = simulate_population(families=300, sites=40, seed=4, fst=0.01, frequencies=(0.2, 0.5)).copies
    assert unlinked(copies.repeat(3, axis=0)) == list(range(0, 120, 3))


@pytest.mark.parametrize(
    "text",
    [
        "FID1\tID1\tFID2\tID2\tN_SNP\tHetHet\tIBS0\tKinship\nf\t1\tg\t2\t900\t0.2\t0.01\t0.25\n",
        "FID\tID1\tID2\tN_SNP\tZ0\tPhi\tHetHet\tIBS0\tKinship\tError\nf\t1\t2\t900\t1\t0\t0.2\t0.01\t0.25\t1\n",
        "#IID1\tIID2\tNSNP\tHETHET\tIBS0\tKINSHIP\n1\t2\t900\t0.2\t0.01\t0.25\n1\t3\t0\t0\t0\t-inf\n",
        "i.s\tj.s\tkin\n1\t2\t0.25\n2\t2\t0.5\n",
        "ID1 ID2 HetHet IBS0 Kinship\n1 2 0.2 0.01 0.25\n",
        "  FID1  IID1  FID2  IID2 RT  PI_HAT\n     f     1     g     2 UN  0.5000\n",
        "id1;id2;kinship\n1;2;0,25\n",
    ],
)
def test_kinship_tables(tmp_path, text):
    (tmp_path / "a.kin0").write_text(text)
    assert read_kinship(Source.of_path(tmp_path / "a.kin0")).rows() == [("1", "2", 0.25)]


def test_a_table_with_no_pair_is_of_strangers(tmp_path):
    (tmp_path / "a.kin0").write_text("#IID1\tIID2\tNSNP\tHETHET\tIBS0\tKINSHIP\n")
    assert read_kinship(Source.of_path(tmp_path / "a.kin0")).schema == {
        "sample_id": pl.String,
        "relative_id": pl.String,
        "kinship": pl.Float64,
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,b,c\n1,2,0.25\n", "ID1, ID2 and Kinship"),
        ("ID1,ID2,kin\n1,2,25\n", "over 0.75"),
        ("ID1,ID2,kin\n1,2,\n", "no value"),
    ],
)
def test_bad_kinship_tables(tmp_path, text, said):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=said):
        read_kinship(Source.of_path(tmp_path / "a.csv"))
