"""What a source's files list beside their calls: where its named markers are, and SNPs across the genome."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched

import polars as pl

from immunolake.genomics.variants import hla
from immunolake.genomics.variants.engines import plink, vcf
from immunolake.genomics.variants.header import Header
from immunolake.genomics.variants.loci import AUTOSOMES
from immunolake.genomics.variants.regions import Interval

BACKGROUND_SITES = 30_000
FEWEST_BACKGROUND_SITES = 5_000
FEWEST_SAMPLES = 50
COMMON = 0.05
_COLUMNS = dict.fromkeys(("chrom", "pos", "id", "ref", "alt", "frequency"), pl.String)


def located(headers: Sequence[Header], ids: Collection[str], *, hla_alleles: bool = False) -> pl.DataFrame:
    """`id`, `chrom` and `pos` of the markers with those ids, in lower case, and of each imputed HLA allele."""
    name = pl.col("id")
    wanted = name.is_in(pl.Series(list(ids), dtype=pl.String).implode())
    if hla_alleles:
        wanted |= name.str.contains(hla.POSSIBLE_ID)
    found = [
        markers.select("chrom", "pos", name.str.to_lowercase().str.split(";")).explode("id").filter(wanted)
        for markers in _markers(headers)
    ]
    empty = pl.DataFrame(schema={"chrom": pl.String, "pos": pl.Int64, "id": pl.String})
    return pl.concat([empty, *found]).filter(pl.col("pos") > 0).unique(maintain_order=True)


def named_regions(headers: Sequence[Header], names: Sequence[str]) -> dict[str, list[Interval]]:
    """The positions of those of `names` that the files carry: rs ids, HLA alleles, or HLA for all of those."""
    if not names:
        return {}
    regions: dict[str, list[Interval]] = {}
    for chrom, pos, marker in located(
        headers, [name.lower() for name in names], hla_alleles=True
    ).iter_rows():
        allele = hla.allele_name(marker)
        for name in names:
            if name.lower() == marker or (allele and hla.selects(name, allele)):
                regions.setdefault(name, []).append(Interval(chrom, pos, pos))
    return {name: sorted(set(intervals)) for name, intervals in regions.items()}


def background(headers: Sequence[Header], fewest: int | None = None) -> list[Interval]:
    """Evenly thinned autosomal SNPs, common ones where INFO tells. By default, none if too few to show ancestry."""
    usable = (
        pl.col("chrom").is_in(AUTOSOMES) & (pl.col("pos") > 0),
        pl.col("ref", "alt").str.contains("^[ACGT]$"),
        pl.col("frequency").is_between(COMMON, 1 - COMMON).fill_null(True),
    )
    found = [
        markers.filter(pl.all_horizontal(usable)).select("chrom", "pos") for markers in _markers(headers)
    ]
    if sum(map(len, found)) < (fewest or FEWEST_BACKGROUND_SITES):
        return []
    sites = pl.concat(found).unique().sort("chrom", "pos")
    thinned = sites.gather_every(-(-len(sites) // BACKGROUND_SITES))
    return [Interval(chrom, pos, pos) for chrom, pos in thinned.iter_rows()]


def _markers(headers: Sequence[Header]) -> Iterator[pl.DataFrame]:
    for header in headers:
        if header.is_fileset:
            yield plink.markers(header)
            continue
        for rows in batched(vcf.fixed_columns(header), 2**16, strict=False):
            numbers = {"pos": pl.Int64, "frequency": pl.Float64}
            yield pl.DataFrame(rows, _COLUMNS, orient="row").cast(numbers, strict=False)  # type: ignore[arg-type]
