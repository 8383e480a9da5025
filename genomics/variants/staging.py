"""Writing a genotype source into the `variants` tables."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from immunolake.genomics.variants import allele_statistics, hla, tables
from immunolake.genomics.variants.ancestry import read_ancestry
from immunolake.genomics.variants.callset import Callset, Site, TooManyRecordsError
from immunolake.genomics.variants.dosages import NO_DOSAGE
from immunolake.genomics.variants.facts import GenotypeFacts
from immunolake.genomics.variants.loci import bare_contig, known_names, shown_contig
from immunolake.genomics.variants.packing import define_views, write_calls
from immunolake.genomics.variants.reading import Reading, plan_reading, thinned
from immunolake.genomics.variants.records import ModelSite
from immunolake.genomics.variants.regions import Interval, merged, overlaps
from immunolake.genomics.variants.sample_names import as_samples, individual_ids
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.settings import Csv
from immunolake.warehouse.read.source import Source
from immunolake.warehouse.store.build import Build


def stage_genotypes(
    build: Build, source: GenotypeSource, *, frozen: Sequence[ModelSite] | None = None
) -> None:
    """A file that is to be scored is given the `frozen` sites of the model. Some of its regions may have no site."""
    wanted = [site._replace(chrom=bare_contig(site.chrom)) for site in frozen or ()]
    reading = plan_reading(build.root, source, None if frozen is None else wanted)
    ancestry = _ancestry(build, build.root / source.ancestry, source.csv) if source.ancestry else None
    build.notice(reading.reason)
    with (build.scratch / "spool").open("w+b") as spool:
        # Quality is a figure of a whole cohort. In one patient's file it says nothing.
        reading, callset = _gathered(build, reading, spool, source.min_quality if frozen is None else 0)
        if callset.unplaced:
            build.notice(f"Markers left out, as they are unplaced (at position 0): {callset.unplaced:,}.")
        if callset.left_out:
            build.notice(
                f"Records left out, as their reference allele is not bases (such as - or I): {callset.left_out:,}."
            )
        if callset.poorly_imputed:
            build.notice(
                f"Records whose calls are missing, as their imputation quality is under {source.min_quality:g}:"
                f" {callset.poorly_imputed:,}."
            )
        regions = merged(reading.regions) if frozen is None and reading.intervals else None
        figures = _Figures(reading.build, len(callset.samples), regions)
        wanted = [site for site in wanted if not hla.is_marker(site.ref)]
        sites = map(figures.count, callset.sites(reading.build, reading.intervals, wanted))
        parts = write_calls(build, sites, reading.build, len(callset.samples))
    counted = figures.sites if regions else figures.sites + figures.background
    _require_sites(build, reading, counted, partial=frozen is not None)
    build.add(tables.PACKED_CALLS, *parts)
    build.write(tables.SITES, _with_known_names(figures.sites, reading.build))
    build.write(tables.BACKGROUND_SITES, figures.background)
    if not figures.sites:
        build.notice(
            f"{source.path} is too large to store whole, so only {len(counted):,} SNPs were read, for ancestry and"
            " kinship. Scores read their own sites. To query or test others, name sources.genotypes.regions."
        )
    elif figures.background:
        build.notice(
            f"{len(figures.background):,} SNPs across the genome were read too, for ancestry and kinship."
        )
    build.write(tables.REGIONS, _region_rows(reading))
    _write_samples(
        build,
        reading,
        list(callset.samples),
        figures.called / len(counted),
        ancestry,
        scored=frozen is not None,
    )
    define_views(build, len(callset.samples))
    _add_lineage(build)
    methods = _methods(reading, any(site["quality"] is not None for site in figures.sites))
    GenotypeFacts(engine=reading.engine, build=reading.build, methods=methods).add_to(build.staged)
    build.metadata |= {
        "engine": reading.engine,
        "build": reading.build or "unknown",
        "sites": len(figures.sites),
    }


def _gathered(build: Build, reading: Reading, spool: BinaryIO, min_quality: float) -> tuple[Reading, Callset]:
    """A source with no regions that proves too large is read again, thinned."""
    try:
        callset = Callset(spool, min_quality)
        callset.add_panels(reading.panels(Path(mkdtemp(dir=build.scratch))))
        return reading, callset
    except TooManyRecordsError:
        if reading.intervals:
            raise
    del callset
    spool.truncate(spool.seek(0))
    return _gathered(build, thinned(reading), spool, min_quality)


def _ancestry(build: Build, path: Path, csv: Csv) -> pl.DataFrame:
    table = read_ancestry(file := Source.of_path(path, csv=csv))
    for notice in file.notices:
        build.notice(notice)
    return table


class _Figures:
    """Counts each site as it passes."""

    def __init__(self, build: str | None, samples: int, regions: Sequence[Interval] | None) -> None:
        self.build, self.regions = build, regions
        self.background: list[dict[str, Any]] = []
        self.sites: list[dict[str, Any]] = []
        self.called = np.zeros(samples, np.int32)

    def count(self, site: Site) -> Site:
        chrom, pos, name, ref, alts, filters, *_ = site.variant
        counts = [int(np.count_nonzero(site.codes == code)) for code in range(1, len(site.genotypes) + 1)]
        copies = allele_statistics.allele_counts([genotype.text for genotype in site.genotypes], counts)
        if (is_asked_for := site.variant.within(self.regions)) or not self.regions:
            is_dosed = site.dosages is not None and (site.dosages != NO_DOSAGE).any(axis=0)
            self.called += (site.codes > 0) | is_dosed
        (self.sites if is_asked_for else self.background).append(
            {
                "chrom": shown_contig(chrom, self.build),
                "pos": pos,
                "ref": ref,
                "variant_id": name,
                "alleles": [ref, *alts],
                "frequencies": [copies[allele] / copies.total() for allele in (ref, *alts)]
                if copies
                else None,
                "call_rate": sum(counts) / len(site.codes),
                "filter": ";".join(filters) or None,
                "quality": site.variant.quality,
                "has_dosages": site.dosages is not None,
                "provisional": site.variant.provisional,
            }
        )
        return site._replace(background=not is_asked_for)


def _with_known_names(sites: list[dict[str, Any]], build: str | None) -> list[dict[str, Any]]:
    names = known_names([(bare_contig(site["chrom"]), site["pos"], site["alleles"]) for site in sites], build)
    return [site | {"variant_id": name} if name else site for site, name in zip(sites, names, strict=True)]


def _require_sites(build: Build, reading: Reading, sites: Sequence[dict[str, Any]], *, partial: bool) -> None:
    places = [(bare_contig(site["chrom"]), site["pos"]) for site in sites]
    source, on_build = reading.source.path, f"on {reading.build or 'its build, which is not stated'}"
    for region, intervals in reading.regions.items():
        spanned = merged({region: intervals})
        if not any(overlaps(spanned, chrom, pos, pos) for chrom, pos in places):
            spans = ", ".join(interval.text(reading.build) for interval in intervals)
            message = (
                f"{source} has no site in {region}{'' if spans == region else f' ({spans})'} {on_build}."
            )
            if not (partial and sites):
                raise InputError(
                    f"{message}\nCheck sources.genotypes.build, or take the region out of `regions`."
                )
            build.notice(message)
    if not sites and reading.beyond:
        raise InputError(
            f"{source} has none of the model's sites {on_build}. Check the file and its build."
            if partial
            else f"{source} is too large to read whole, and has no autosomal SNPs to read instead.\n"
            "Name genes or intervals under sources.genotypes.regions, such as [ERAP1, HLA-B27]."
        )
    if not sites:
        raise InputError(f"{source} has no site. Export it again, with its records.")


def _region_rows(reading: Reading) -> list[dict[str, Any]]:
    rows = [
        {"region": region, "chrom": shown_contig(chrom, reading.build), "first_pos": first, "last_pos": last}
        for region, intervals in reading.regions.items()
        for chrom, first, last in intervals
    ]
    return [row | {"build": reading.build} for row in rows or [{}]]


def _write_samples(
    build: Build,
    reading: Reading,
    names: list[str],
    call_rates: np.ndarray,
    ancestry: pl.DataFrame | None,
    *,
    scored: bool,
) -> None:
    from_plink = set().union(*{header.samples for header in reading.headers if header.from_plink})
    columns = {"sample_id": names, "individual": individual_ids(names, from_plink), "call_rate": call_rates}
    samples = pl.DataFrame(columns).with_row_index("sample_index", 1)
    individual = pl.col("individual")
    samples = samples.with_columns(
        person_id=pl.when(individual.str.contains("^-?[0-9]+$")).then(individual.cast(pl.Int64, strict=False))
    )
    if columns["individual"] != names:
        build.notice("Samples' names are read as PLINK's FID_IID, with the person's id as the IID.")
    if ancestry is not None:
        samples = _with_ancestry(build, samples, ancestry, scored=scored)
    build.write(tables.SAMPLES, samples.drop("individual"))


def _with_ancestry(
    build: Build, samples: pl.DataFrame, ancestry: pl.DataFrame, *, scored: bool
) -> pl.DataFrame:
    """The table may have a sample's whole name or, as PLINK's own do, its IID."""
    named = ancestry.with_columns(as_samples(ancestry["sample_id"], samples))
    ancestry = pl.concat([ancestry, named]).unique(
        "sample_id", keep="first"
    )  # a sample's own name comes first
    ids = ancestry["sample_id"].implode()
    key = pl.when(pl.col("sample_id").is_in(ids)).then("sample_id").otherwise("individual")
    keyed = samples.with_columns(key=key)
    listed = keyed["key"].is_in(ids)
    if not (listed.any() or scored):
        raise InputError(
            "No id in the table at sources.genotypes.ancestry is a sample's name in the genotype files.\n"
            "Put the samples' names in a column called sample_id."
        )
    if lacking := int((~listed).sum()):
        build.notice(
            f"The ancestry table lacks {safe_count(lacking)} of the samples. They count as of median ancestry,"
            " and are in no group's Hardy-Weinberg test."
        )
    joined = keyed.join(ancestry, left_on="key", right_on="sample_id", how="left", maintain_order="left")
    return joined.drop("key")


def _add_lineage(build: Build) -> None:
    fields = {
        "sample_id": "samples",
        "chrom": "CHROM",
        "pos": "POS",
        "ref": "REF",
        "genotype": "GT",
        "phased": "GT",
    }
    for column, field in [*fields.items(), ("genotype", "ALT"), ("genotype", "FILTER"), ("genotype", "FT")]:
        build.add_lineage(tables.GENOTYPES.name, column, "sources.genotypes", field)


def _methods(reading: Reading, is_imputed: bool) -> str:
    regions = ", ".join(reading.regions) or ("SNPs across the genome" if reading.beyond else "every region")
    return (
        f"Genotypes in {regions}{f' ({reading.build})' if reading.build else ''} were read with "
        f"{'Hail' if reading.engine == 'hail' else reading.engine}. Records with one position and reference allele "
        "were joined into a site, and each genotype is a category over the site's alleles. Calls that were "
        "incomplete, or that failed FILTER or FT, are missing."
        + (
            f" So are those imputed with a quality under {reading.source.min_quality:g}."
            if is_imputed
            else ""
        )
    )
