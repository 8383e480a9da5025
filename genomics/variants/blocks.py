"""Stored calls as blocks of sites by people, for statistics over many sites."""

from collections.abc import Iterator
from typing import NamedTuple

import duckdb
import numba
import numpy as np
import polars as pl

from immunolake.genomics.variants.regions import bare_contigs
from immunolake.genomics.variants.stored_calls import copies_by_code, sample_places, unpacked_site

_CELLS_PER_BLOCK = 8_000_000
_SITES = "SELECT *, false AS background FROM variants.sites UNION ALL SELECT *, true FROM variants.background_sites"
_COUNTED = f"""
SELECT chrom, pos, ref, variant_id, alleles[place] AS allele, ref AS other, frequencies[place] AS frequency,
       call_rate, quality, len(alleles) = 2 AND len(ref) = 1 AND alleles[2] IN ('A', 'C', 'G', 'T') AS is_snp,
       provisional, background
FROM (SELECT *, coalesce(list_position(frequencies[2:], list_max(frequencies[2:])), 1) + 1 AS place FROM ({_SITES}))
WHERE len(alleles) > 1
"""


class Block(NamedTuple):
    """`copies` has a row for each of `rows`, which are places among the sites asked for."""

    rows: np.ndarray
    copies: np.ndarray


def counted_alleles(db: duckdb.DuckDBPyConnection) -> pl.DataFrame:
    """Each stored site on its bare contig, with its commonest alternative `allele` and the `other`."""
    return bare_contigs(db.sql(_COUNTED).pl()).sort(pl.col("chrom").str.zfill(2), "pos", "ref")


def has_dosages(db: duckdb.DuckDBPyConnection) -> bool:
    """Whether any site has imputed dosages."""
    return bool(db.sql(f"SELECT 1 FROM ({_SITES}) WHERE has_dosages LIMIT 1").fetchall())


def allele_blocks(
    db: duckdb.DuckDBPyConnection,
    sites: pl.DataFrame,
    samples: pl.DataFrame | None = None,
    *,
    dosages: bool = False,
) -> Iterator[Block]:
    """The copies of `allele` at those of `sites` (`chrom`, `pos`, `allele`, `other`) that are stored.

    They are int8, and -1 where missing; with `dosages`, float32 and NaN. A haploid call counts twice.
    `samples` are rows of `variants.samples`, by default all. `db` is busy until the last block is taken.
    """
    found = _stored_places(db, sites)
    if found.is_empty():
        return
    everyone = db.sql("SELECT sample_index FROM variants.samples ORDER BY 1").pl()
    places = sample_places(everyone if samples is None else samples)
    in_order = np.array_equal(places, np.arange(len(places)))
    stored, rows, alleles = found["stored"].to_numpy(), found["row"].to_numpy(), found["allele"].to_list()
    columns = "*" if dosages else "genotypes, bits, words"
    start = 0
    query = db.sql(f"SELECT {columns} FROM variants.packed_calls")
    for batch in query.to_arrow_reader(max(_CELLS_PER_BLOCK // len(everyone), 1)):
        first, last = np.searchsorted(stored, [start, start + len(batch)])
        chosen, start = stored[first:last] - start, start + len(batch)
        if first == last:
            continue
        genotypes = batch["genotypes"].to_pylist()
        meanings = [
            copies_by_code((None, *genotypes[at]), allele)
            for at, allele in zip(chosen.tolist(), alleles[first:last], strict=True)
        ]
        copies = np.empty((len(chosen), len(places)), np.int8)
        _unpack(
            batch["words"].values.to_numpy().view(np.uint8),
            8 * batch["words"].offsets.to_numpy()[chosen].astype(np.int64),
            batch["bits"].to_numpy()[chosen],
            np.concatenate(meanings),
            np.cumsum([0, *map(len, meanings)]),
            len(everyone),
            places[:0] if in_order else places,
            copies,
        )
        if dosages:
            copies = np.where(copies < 0, np.float32("nan"), copies)
            for at in np.flatnonzero(batch["dosages"].value_lengths().to_numpy()[chosen]).tolist():
                site = unpacked_site(batch, int(chosen[at]), places)
                copies[at] = site.diploid_copies(alleles[first + at])
        yield Block(rows[first:last], copies)


def _stored_places(db: duckdb.DuckDBPyConnection, sites: pl.DataFrame) -> pl.DataFrame:
    """`row` in `sites`, and `stored`, the place of the site that has both its alleles.

    Or it has one of them alone, as where one patient is homozygous in a gVCF or a .bed.
    """
    stored = (
        db.sql("SELECT chrom, pos, ref, alleles FROM variants.packed_calls").pl().with_row_index("stored")
    )
    wanted = sites.select("chrom", pl.col("pos").cast(pl.Int64), "allele", "other").with_row_index("row")
    listed = pl.col("alleles").list
    shared = pl.sum_horizontal(listed.contains(pl.col(name)) for name in ("allele", "other"))
    return (
        bare_contigs(wanted)
        .join(bare_contigs(stored), on=["chrom", "pos"])
        .filter(shared >= listed.len().clip(upper_bound=2))
        .sort(shared < 2, pl.col("ref") != pl.col("other"), "stored")
        .unique("row", keep="first")
        .sort("stored", "row")
        .cast({"stored": pl.Int64, "row": pl.Int64})
    )


@numba.njit(cache=True, nogil=True)
def _unpack(
    data: np.ndarray,
    starts: np.ndarray,
    widths: np.ndarray,
    meanings: np.ndarray,
    bounds: np.ndarray,
    samples: int,
    places: np.ndarray,
    copies: np.ndarray,
) -> None:
    """No `places` stands for the first samples, in order. Place -1 is a person with no sample."""
    quads = np.empty(samples // 4 + 2, np.uint32)
    row, by_byte = quads.view(np.int8), np.empty(256, np.uint32)
    for site in range(len(starts)):
        bits, meaning = np.int64(widths[site]), meanings[bounds[site] : bounds[site + 1]]
        source, target = data[starts[site] :], copies[site]
        if bits == 2:  # nearly every site, so a byte's four calls are looked up at once
            cells = by_byte.view(np.int8)
            for cell in range(1024):
                cells[cell] = meaning[min(cell >> 2 >> 2 * (cell & 3) & 3, len(meaning) - 1)]
            for at in range((samples + 3) // 4):
                quads[at] = by_byte[source[at]]
        elif bits == 16:
            for at in range(samples):
                row[at] = meaning[source[2 * at] + 256 * source[2 * at + 1]]
        else:
            for at in range(samples):
                row[at] = meaning[source[at * bits >> 3] >> (at * bits & 7) & (1 << bits) - 1]
        row[-1] = -1
        if len(places):
            for at in range(len(target)):
                target[at] = row[places[at]]
        else:
            for at in range(len(target)):
                target[at] = row[at]
