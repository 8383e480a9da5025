"""Genotype features: a spec frozen from the training data, and any people's values under it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import polars as pl

from immunolake.genomics.population.features import (
    component_features,
    component_notices,
    freeze_components,
    frozen_loadings,
)
from immunolake.genomics.variants import allotypes, hla
from immunolake.genomics.variants.loci import SNPS, bare_contig, known_names, shown_contig
from immunolake.genomics.variants.records import ModelSite
from immunolake.genomics.variants.regions import marker_id
from immunolake.genomics.variants.scores.staging import freeze_score, score_values, some_sites
from immunolake.genomics.variants.site_matching import matched
from immunolake.genomics.variants.site_selection import allotype_sites, regions_read, sites_in
from immunolake.genomics.variants.stored_calls import StoredSite, samples_of, stored_sites
from immunolake.warehouse import resources
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.features.genotype_settings import GenotypeFeature

type Spec = dict[str, Any]
"""`build`; `sites`, each with its name, place, allele list and encodings; `scores`; and the number of `components`."""

_LONGEST_ALLELE_IN_A_NAME = 8


def freeze_genotypes(db: duckdb.DuckDBPyConnection, wanted: Sequence[GenotypeFeature | str]) -> Spec:
    """The sites and allele lists that a study's `features.genotypes` stands for, as JSON values."""
    build, named = regions_read(db)
    query = "SELECT chrom, pos, ref, alleles, variant_id, has_dosages, provisional FROM variants.sites ORDER BY 1, 2, 3"
    listed: list[tuple[Any, ...]] = [(bare_contig(chrom), *rest) for chrom, *rest in db.sql(query).fetchall()]
    sites: dict[tuple[str, int, str], dict[str, Any]] = {}
    asks_for_ancestry = False
    scores = []
    for entry in map(GenotypeFeature.model_validate, wanted):
        if entry.score:
            scores.append(freeze_score(db, entry.score_name, build))
            continue
        if entry.region.casefold() == "ancestry":
            asks_for_ancestry = True
            continue
        if not listed:
            raise ConfigError(
                f"The study asks for {entry.region}, and the genotype source is too large to store whole.\n"
                f"Add {entry.region} to sources.genotypes.regions in project.yaml."
            )
        region, found = sites_in(entry.region, listed, build, named)
        if entry.encoding == "allotypes":
            found = allotype_sites(found, build or "")
        if not found:
            raise InputError(
                f"The genotype source has no site in {region} on {build}. Take it out of the study."
            )
        for chrom, pos, ref, alleles, _, is_imputed, is_provisional in found:
            site = {"region": region, "chrom": chrom, "pos": pos, "ref": ref, "alleles": alleles}
            site |= {"imputed": True} if is_imputed else {}
            site |= {"provisional": True} if is_provisional else {}
            encodings = sites.setdefault((chrom, pos, ref), site | {"encodings": []})["encodings"]
            encodings[:] = sorted({*encodings, "dosage" if hla.is_marker(ref) else entry.encoding})
    for place in sites.keys() & _doubled_places(db):
        sites[place]["diploid"] = True
    spec = {"build": build, "sites": _with_names(list(sites.values()), build)}
    spec |= freeze_components(db, asked=asks_for_ancestry)
    return spec | {"scores": scores} if scores else spec


def model_sites(spec: Spec) -> list[ModelSite]:
    """Where a file that is to be scored is read."""
    sites = [
        ModelSite(s["chrom"], s["pos"], s["ref"], "provisional" in s, _was_haploid(s)) for s in spec["sites"]
    ]
    loadings = frozen_loadings(spec).select("chrom", "pos", "other", "provisional")
    return [*sites, *(ModelSite(*row) for row in loadings.iter_rows()), *some_sites(spec.get("scores", ()))]


def _was_haploid(site: dict[str, Any]) -> bool:
    return not (re.search("[0-9]", site["chrom"]) or "diploid" in site)


def genotype_features(
    db: duckdb.DuckDBPyConnection, spec: Spec, person_ids: Sequence[int] | np.ndarray | pl.Series
) -> pl.DataFrame:
    """`person_id` and the features of `spec`, in the given order; NULL for someone with no sample.

    A genotype's column is an Enum, which takes a byte for each call.
    """
    samples = samples_of(db, person_ids)
    sites = frozen_sites(db, spec, samples)
    columns = [samples["person_id"]]
    for frozen, site in zip(spec["sites"], sites, strict=True):
        for name, allele in _site_features(frozen):
            if allele and frozen.get("imputed") and site.dosages and allele in site.dosages:
                columns.append(pl.Series(name, site.dosages[allele], nan_to_null=True))
                continue
            if allele is None:
                values = pl.Series(name, site.genotypes, pl.Enum(sorted(set(filter(None, site.genotypes)))))
            else:
                copies = [text.split("/").count(allele) if text else None for text in site.genotypes]
                values = pl.Series(name, copies, pl.Float64)
            columns.append(values.gather(site.codes))
    if _has_allotypes(spec):
        chosen = {
            s.pos: s for f, s in zip(spec["sites"], sites, strict=True) if "allotypes" in f["encodings"]
        }
        matrix = allotypes.allotype_copies(
            [chosen[SNPS[name].pos(spec["build"])] for name in allotypes.RESIDUES]
        )
        for name, column in zip(allotypes.NAMES, matrix.T, strict=True):
            columns.append(pl.Series(f"ERAP1_allotype_{name}", column, nan_to_null=True))
    columns += [score_values(db, score, samples) for score in spec.get("scores", ())]
    columns += component_features(db, spec, samples)
    return pl.DataFrame(columns)


def genotype_dictionary(spec: Spec) -> list[dict[str, Any]]:
    """The rows of `meta.features`, less `study`, in the order of the columns."""
    rows = []
    for site in spec["sites"]:
        place = f"{shown_contig(site['chrom'], spec['build'])}:{site['pos']}"
        for name, allele in _site_features(site):
            if allele is None:
                text = f"Genotype at {place} over the alleles {', '.join(site['alleles'])}"
                rows.append((name, "genotypes", "genotype", "category", text))
            else:
                rows.append((name, "genotypes", "dosage", "number", f"Copies of {allele} at {place}"))
    for name in allotypes.NAMES if _has_allotypes(spec) else ():
        text = f"Copies of ERAP1 allotype {name} ({allotypes.ALLOTYPES.get(name, 'none of the ten')})"
        rows.append((f"ERAP1_allotype_{name}", "genotypes", "allotype", "number", text))
    for score in spec.get("scores", ()):
        text = f"Polygenic score over {score['variants']:,} variants"
        rows.append((score["name"], "genotypes", "score", "number", text))
    for number in range(1, spec["components"] + 1):
        rows.append(
            (f"ancestry_pc{number}", "ancestry", "component", "number", f"Ancestry component {number}")
        )
    return [
        dict(zip(("feature", "source", "aggregate", "kind", "description"), row, strict=True)) for row in rows
    ]


def genotype_notices(db: duckdb.DuckDBPyConnection, spec: Spec) -> list[str]:
    """What a file that is being scored lacks, or has beyond the frozen allele lists."""
    lacking = novel = 0
    for frozen, candidates in zip(spec["sites"], _candidates(db, spec, samples_of(db, [])), strict=True):
        site = matched(frozen["ref"], frozen["alleles"], candidates)
        lacking += site is None
        novel += site is not None and None in site.genotypes[1:]
    total = len(spec["sites"])
    notices = {
        f"The genotype file lacks {lacking} of the model's {total} sites. They count as missing.": lacking,
        f"{novel} of {total} sites have an allele that the model never saw. Such calls are missing.": novel,
    }
    return [text for text, count in notices.items() if count] + component_notices(db, spec)


def sequenced_people(db: duckdb.DuckDBPyConnection) -> pl.DataFrame:
    """`person_id` and `ancestry` of everyone with at least one called genotype."""
    return db.sql(
        "SELECT person_id, ancestry FROM variants.samples"
        " WHERE person_id IS NOT NULL AND call_rate > 0 ORDER BY person_id"
    ).pl()


def frozen_sites(db: duckdb.DuckDBPyConnection, spec: Spec, samples: pl.DataFrame) -> list[StoredSite]:
    """The calls of `samples` at each site of `spec`. A site that the file lacks is missing for everyone."""
    resources.require(
        len(samples) * sum(map(_bytes_for_a_call, spec["sites"])),
        f"Reading {len(spec['sites']):,} sites of {safe_count(len(samples))} people as features",
        "name smaller regions under features.genotypes, or a polygenic score",
    )
    nobody = np.zeros(len(samples), np.uint16)
    return [
        matched(
            site["ref"],
            site["alleles"],
            [each.as_diploid() for each in found] if "diploid" in site else found,
        )
        or StoredSite(site["chrom"], site["pos"], site["ref"], site["alleles"], [None], [None], nobody)
        for site, found in zip(spec["sites"], _candidates(db, spec, samples), strict=True)
    ]


def _doubled_places(db: duckdb.DuckDBPyConnection) -> set[tuple[str, int, str]]:
    """The sites beyond the autosomes that have no haploid call, as in PLINK's files, which hold a man's X twice."""
    query = """SELECT chrom, pos, ref FROM variants.packed_calls
        WHERE NOT regexp_matches(chrom, '[0-9]') AND list_bool_and(['/' IN text FOR text IN genotypes])"""
    return {(bare_contig(chrom), pos, ref) for chrom, pos, ref in db.sql(query).fetchall()}


def _bytes_for_a_call(site: dict[str, Any]) -> int:
    """Its code, any dosages and its features, twice over: the other half of the limit is DuckDB's."""
    features = sum(2 if allele is None else 8 for _, allele in _site_features(site))
    return 2 * (2 + features + 8 * len(site["alleles"]) * site.get("imputed", False))


def _candidates(db: duckdb.DuckDBPyConnection, spec: Spec, samples: pl.DataFrame) -> list[list[StoredSite]]:
    build, _ = regions_read(db)
    if build and spec["build"] and build != spec["build"]:
        raise InputError(
            f"The model's sites are on {spec['build']}, and these genotypes are on {build}.\n"
            f"Lift the file over to {spec['build']} first."
        )
    found = defaultdict(list)
    # Each reference panel has its own positions for HLA alleles, so those are found by name.
    query = "SELECT ref, pos FROM variants.sites WHERE list_contains(?::VARCHAR[], ref)"
    refs = [site["ref"] for site in spec["sites"]]
    moved = dict(db.execute(query, [list(filter(hla.is_marker, refs))]).fetchall())
    positions = [(bare_contig(site["chrom"]), moved.get(site["ref"], site["pos"])) for site in spec["sites"]]
    for site in stored_sites(db, set(positions), samples):
        found[site.chrom, site.pos, hla.is_marker(site.ref) and site.ref].append(site)
    return [found[*place, hla.is_marker(ref) and ref] for place, ref in zip(positions, refs, strict=True)]


def _with_names(sites: list[dict[str, Any]], build: str | None) -> list[dict[str, Any]]:
    """Such as ERAP1_rs30187, ERAP1_96788000 and chr2_1500; a later site at one position ends in _2, _3..."""
    known = known_names([(site["chrom"], site["pos"], site["alleles"]) for site in sites], build)
    taken: dict[str, int] = defaultdict(int)
    for site, snp in zip(sites, known, strict=True):
        region = site.pop("region")
        is_gene = ":" not in region and bare_contig(region) != site["chrom"]
        prefix = SNPS[snp].gene if snp else region if is_gene else f"chr{site['chrom']}"
        name = re.sub(r"\W+", "_", f"{prefix}_{snp or site['pos']}")
        if hla.is_marker(site["ref"]):
            name = hla.marker_name(site["ref"])
        elif not snp and marker_id(region):
            name = region
        taken[name] += 1
        site["name"] = name if taken[name] == 1 else f"{name}_{taken[name]}"
    return sites


def _site_features(site: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Each feature's name, and the allele that it counts, if any."""
    if hla.is_marker(site["ref"]):
        yield site["name"], site["alleles"][1]
        return
    if "category" in site["encodings"]:
        yield site["name"], None
    for number, allele in enumerate(site["alleles"][1:] if "dosage" in site["encodings"] else (), 1):
        short = allele.isalpha() and len(allele) <= _LONGEST_ALLELE_IN_A_NAME
        yield f"{site['name']}_{allele if short else f'alt{number}'}_dosage", allele


def _has_allotypes(spec: Spec) -> bool:
    return any("allotypes" in site["encodings"] for site in spec["sites"])
