"""Reading stored calls for chosen people, a site at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from immunolake.genomics.variants.dosages import NO_DOSAGE, expected_copies
from immunolake.genomics.variants.loci import bare_contig
from immunolake.genomics.variants.packing import unpacked

_SITES_PER_BATCH = 32


class StoredSite(NamedTuple):
    """A site on a bare contig. `codes` has a place in `genotypes` for each person; place 0 is missing."""

    chrom: str
    pos: int
    ref: str
    alleles: list[str]
    genotypes: list[str | None]
    phased: list[str | None]
    codes: np.ndarray
    dosages: dict[str, np.ndarray] | None = None
    """Each allele's expected copies, at an imputed site."""

    def diploid_copies(self, allele: str) -> np.ndarray:
        """Dosages or else calls, with NaN where missing. A haploid call counts twice, as in plink2."""
        if self.dosages:
            scale = np.array([2 / (text.count("/") + 1) if text else 1 for text in self.genotypes])
            return self.dosages.get(allele, 0 * self.dosages[self.ref]) * scale[self.codes]
        copies = copies_by_code(tuple(self.genotypes), allele)
        return np.where(copies < 0, np.nan, copies)[self.codes]

    def as_diploid(self) -> StoredSite:
        """With each haploid call as a homozygous one."""
        return self._replace(
            genotypes=[f"{text}/{text}" if text and "/" not in text else text for text in self.genotypes],
            dosages=self.dosages and {allele: self.diploid_copies(allele) for allele in self.dosages},
        )


@lru_cache(maxsize=4096)
def copies_by_code(genotypes: tuple[str | None, ...], allele: str) -> np.ndarray:
    """The copies of an allele in each genotype, out of two, and -1 for a missing one."""
    called = [text.split("/") if text else [] for text in genotypes]
    return np.array([round(2 * each.count(allele) / len(each)) if each else -1 for each in called], np.int8)


def samples_of(
    db: duckdb.DuckDBPyConnection, person_ids: Sequence[int] | np.ndarray | pl.Series
) -> pl.DataFrame:
    """Each person's row of `variants.samples`, in the given order; NULL for someone with no sample."""
    people = pl.DataFrame({"person_id": pl.Series(person_ids, dtype=pl.Int64)})
    samples = db.sql("SELECT * FROM variants.samples WHERE call_rate > 0").pl()
    return people.join(samples, on="person_id", how="left", maintain_order="left")


def stored_sites(
    db: duckdb.DuckDBPyConnection, positions: set[tuple[str, int]], samples: pl.DataFrame
) -> Iterator[StoredSite]:
    """The sites at some positions, with the calls of `samples`. `db` is busy until the last one is taken."""
    if not positions:
        return
    places = sample_places(samples)
    is_packed = db.sql("FROM information_schema.tables WHERE table_name = 'packed_calls'").fetchall()
    table = "variants.packed_calls" if is_packed else "variants.calls"  # a store in format 1 has plain codes
    listed = ", ".join(f"{pos:d}" for _, pos in positions)
    for batch in db.sql(f"FROM {table} WHERE pos IN ({listed})").to_arrow_reader(_SITES_PER_BATCH):
        sites = (unpacked_site(batch, row, places) for row in range(len(batch)))
        yield from (site for site in sites if (site.chrom, site.pos) in positions)


def sample_places(samples: pl.DataFrame) -> np.ndarray:
    """Each one's place among a site's codes, from 0, and -1 for a person with no sample."""
    return samples["sample_index"].fill_null(0).cast(pl.Int64).to_numpy() - 1


def unpacked_site(batch: pa.RecordBatch, row: int, places: np.ndarray) -> StoredSite:
    """One row of stored calls, for the samples at `places`."""
    chrom, pos, ref, alleles, genotypes, phased = (column[row].as_py() for column in batch.columns[:6])
    genotypes, phased, dosages = [None, *genotypes], [None, *phased], None
    if "codes" in batch.column_names:
        codes = batch["codes"][row].values.to_numpy()[places] * (places >= 0)
    else:
        codes = unpacked(batch["words"][row].values.to_numpy(), batch["bits"][row].as_py(), places)
        codes *= places >= 0
        if len(units := batch["dosages"][row].values.to_numpy()):
            units = np.where(places >= 0, units.reshape(len(alleles) - 1, -1)[:, places], NO_DOSAGE)
            dosages = expected_copies(alleles, genotypes, codes, units)
    return StoredSite(bare_contig(chrom), pos, ref, alleles, genotypes, phased, codes, dosages)
