import numpy as np
import pytest

from immunolake.genomics.variants.stored_calls import samples_of
from immunolake.modeling.ehr.associations import b27_carriers
from tests.genomics.variants.test_filesets import IMPUTED, write_named
from tests.genomics.variants.test_staging import ingest

TAGS = ["rs4349859 6 10 G A q10 . GT 1/1 1/1 1/1", "rs13202464 6 20 A G . . GT 0/0 0/1 ./."]
ALLELES = [
    "HLA_B*27:02 6 30 A T . R2=0.9 GT:DS 0/1:0.9 0/0:0 0/0:0.1",
    "HLA_B*27:05 6 31 A T . R2=0.9 GT:DS 0/0:0 0/0:0.2 1/1:1.8",
    "HLA_B*27:09 6 32 A T . R2=0.1 GT:DS 0/0:0 0/1:0.6 0/0:0",
]


@pytest.mark.parametrize(
    ("rows", "carriers", "words"),
    [
        (TAGS + ALLELES, [1, 0, 1], "carrying HLA-B27"),
        (TAGS, [0, 1, np.nan], "carrying HLA-B27 (rs13202464-G)"),
    ],
)
def test_carriers_of_b27_are_known_from_what_is_well_called(store, rows, carriers, words):
    ingest(store, write_named(store.root / "a.vcf", rows, meta=IMPUTED))
    db = store.connect()
    np.testing.assert_equal(b27_carriers(db, samples_of(db, [1, 2, 3])), (np.array(carriers), words))
