"""Which stored sites a study's regions stand for."""

from collections.abc import Sequence
from typing import Any

import duckdb

from immunolake.genomics.variants import allotypes, hla
from immunolake.genomics.variants.loci import SNPS, bare_contig
from immunolake.genomics.variants.regions import Interval, marker_id, merged, resolve
from immunolake.warehouse.errors import ConfigError, InputError


def regions_read(db: duckdb.DuckDBPyConnection) -> tuple[str | None, dict[str, list[Interval]]]:
    """The build, and the intervals of each region."""
    rows = db.sql("SELECT region, build, chrom, first_pos, last_pos FROM variants.regions").fetchall()
    named: dict[str, list[Interval]] = {}
    for region, _, chrom, first, last in rows:
        if region is not None:
            named.setdefault(region, []).append(Interval(bare_contig(chrom), first, last))
    return rows[0][1], named


def sites_in(
    region: str, listed: list[tuple[Any, ...]], build: str | None, named: dict[str, list[Interval]]
) -> tuple[str, list[tuple[Any, ...]]]:
    """A region's usual spelling, and its rows of `listed`. An id goes before a position."""

    def is_allele(site: tuple[Any, ...]) -> bool:
        return (
            hla.is_marker(site[2])
            and "*" in site[2]
            and hla.selects(region.strip(), hla.marker_name(site[2]))
        )

    if (name := marker_id(region)) and not (build and name in SNPS):
        found = [site for site in listed if is_allele(site) or name in (site[4] or "").lower().split(";")]
        if not found and name not in named:
            raise ConfigError(
                f"The study asks for {name}, and no site that was read has that id.\n"
                f"Add {name} to sources.genotypes.regions in project.yaml, or take it out of the study."
            )
        if found:
            return name, found
    name, intervals = resolve(region, build, named)
    _require_read(name, intervals, build, named)
    return name, [
        site for site in listed if is_allele(site) or any(each.holds(*site[:2]) for each in intervals)
    ]


def _require_read(
    region: str, intervals: Sequence[Interval], build: str | None, named: dict[str, list[Interval]]
) -> None:
    """Half a gene must not pass for the gene."""
    read = merged(named)
    for chrom, first, last in intervals if named else ():
        if not any(each.holds(chrom, first) and each.holds(chrom, last) for each in read):
            raise ConfigError(
                f"The study asks for {region}, but only {', '.join(named)} were read ({build}).\n"
                f"Add {region} to sources.genotypes.regions in project.yaml."
            )


def allotype_sites(sites: list[tuple[Any, ...]], build: str) -> list[tuple[Any, ...]]:
    """The nine SNPs as they are defined, whichever way the file spells them."""
    snps = {name: SNPS[name] for name in allotypes.RESIDUES}
    listed = {(pos, ref): alleles for _, pos, ref, alleles, *_ in sites}
    if lacking := [name for name, snp in snps.items() if all(pos != snp.pos(build) for pos, _ in listed)]:
        raise InputError(
            f"ERAP1 allotypes need nine SNPs, and the genotype source lacks {', '.join(lacking)}.\n"
            "An absent site is not a reference call: export these sites, or use another encoding."
        )
    return [
        (
            snp.chrom,
            snp.pos(build),
            snp.ref,
            listed.get((snp.pos(build), snp.ref), [snp.ref, snp.alt]),
            None,
            False,
            False,
        )
        for snp in snps.values()
    ]
