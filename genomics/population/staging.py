"""Adding ancestry and relatives to a genotype source whose calls are staged."""

from hashlib import blake2b

import numpy as np
import polars as pl

from immunolake.genomics.population import kinship, tables
from immunolake.genomics.population.components import fit_loadings, project
from immunolake.genomics.population.independent_sites import copies_of, evenly, independent_sites
from immunolake.genomics.population.kinship_table import read_kinship
from immunolake.genomics.variants.ancestry import read_ancestry
from immunolake.genomics.variants.blocks import allele_blocks
from immunolake.genomics.variants.sample_names import as_samples
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.source import Source
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.facts import Facts

_MARKS = 256
_MOST_REFERENCE_SAMPLES = 5_000
_NO_PAIRS = pl.DataFrame(schema={"sample_id": pl.String, "relative_id": pl.String, "kinship": pl.Float64})


def stage_population(build: Build, source: GenotypeSource, *, scored: bool) -> None:
    """The user's tables come first. A file that is `scored` takes its components from the model."""
    samples = build.db.sql("FROM variants.samples WHERE call_rate > 0 ORDER BY sample_index").pl()
    marks = _marks(Source.of_path(build.root / source.ancestry, csv=source.csv)) if source.ancestry else []
    build.write(tables.TABLE_MARKS, [{"mark": mark} for mark in marks])
    computes = not (marks or scored)
    sites = independent_sites(build.db, samples) if computes or not source.kinship else None
    methods = [Facts.of(build.staged).methods]
    if source.kinship:
        pairs = _listed_pairs(build, Source.of_path(build.root / source.kinship, csv=source.csv), samples)
        methods.append("Relatives to the third degree were taken from the given table.")
    elif sites is not None:
        pairs = _computed_pairs(build, sites, samples)
        methods.append(f"Relatives to the second degree were found by KING-robust at {len(sites):,} sites.")
    else:
        pairs = _NO_PAIRS
    family = _stage_families(build, pairs, samples)
    if computes and sites is not None:
        unrelated = samples.filter(pl.Series(family).is_first_distinct())
        methods.append(_stage_components(build, sites, samples, evenly(unrelated, _MOST_REFERENCE_SAMPLES)))
    else:
        build.write(tables.LOADINGS, [])
        build.write(tables.COMPONENTS, [])
    Facts(methods=" ".join(methods)).add_to(build.staged)


def _marks(file: Source) -> list[int]:
    """Six digits, so that a table is still known after a program has saved it again."""
    rows = read_ancestry(file).select("sample_id", "components").drop_nulls().iter_rows()
    texts = (" ".join([name, *(f"{value or 0:.6g}" for value in values)]) for name, values in rows)
    return sorted(int.from_bytes(blake2b(text.encode(), digest_size=6).digest()) for text in texts)[:_MARKS]


def _listed_pairs(build: Build, file: Source, samples: pl.DataFrame) -> pl.DataFrame:
    """The table may have a sample's whole name or its person's id, and people who have no sample here."""
    pairs = read_kinship(file)
    pairs = pairs.with_columns(as_samples(pairs[end], samples) for end in ("sample_id", "relative_id"))
    for notice in file.notices:
        build.notice(notice)
    ids = pl.concat([pairs["sample_id"], pairs["relative_id"]])
    if len(ids) and not ids.is_in(samples["sample_id"].implode()).any():
        if not ids.str.contains(r"^-?\d+$").all():
            raise InputError(
                "No id in the table at sources.genotypes.kinship is a sample's name or a person_id.\n"
                "Put the samples' names in the columns ID1 and ID2."
            )
        build.notice("No id in the kinship table is a sample's. Check that they are person ids.")
    return pairs.filter(pl.col("kinship") >= kinship.DEGREES["third"])


def _computed_pairs(build: Build, sites: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    build.progress("looking for relatives")
    planes = kinship.bit_planes(allele_blocks(build.db, sites, samples), len(sites), len(samples))
    first, second, values = kinship.related_pairs(planes, kinship.DEGREES["second"])
    names = samples["sample_id"]
    return pl.DataFrame({"sample_id": names[first], "relative_id": names[second], "kinship": values})


def _stage_families(build: Build, pairs: pl.DataFrame, samples: pl.DataFrame) -> np.ndarray:
    """Returns each sample's family."""
    ends = pairs["sample_id"], pairs["relative_id"]
    names = pl.concat([samples["sample_id"], *ends]).unique(maintain_order=True)
    first, second = (end.cast(pl.Enum(names)).to_physical().to_numpy() for end in ends)
    # Distant pairs, or one contaminated sample, can chain most people together, and leave nobody for the folds.
    for least in kinship.DEGREES.values():
        close = (pairs["kinship"] >= least).to_numpy()
        family = kinship.families(first[close], second[close], len(names))
        if np.bincount(family).max(initial=0) <= max(len(names) / 2, 20):
            break
    if not close.all():
        build.notice(f"Pairs of kinship below {least:.3f} make no family, as they would link most samples.")
    build.write(tables.KINSHIP, pairs)
    unsampled = names[len(samples) :].cast(pl.Int64, strict=False)
    people = pl.DataFrame({"person_id": pl.concat([samples["person_id"], unsampled]), "family": family})
    related = people.drop_nulls().unique("person_id", keep="first").filter(pl.len().over("family") > 1)
    build.write(
        tables.FAMILIES, related.with_columns(family=pl.min("person_id").over("family")).sort("person_id")
    )
    if len(related):
        build.notice(f"{safe_count(len(related))} people have a relative. See {tables.FAMILIES.name}.")
    return family[: len(samples)]


def _stage_components(
    build: Build, sites: pl.DataFrame, samples: pl.DataFrame, unrelated: pl.DataFrame
) -> str:
    """Returns a sentence of the methods. A family would make a component of its own, so one member stands for it."""
    build.progress("computing ancestry components")
    frequency, loadings = fit_loadings(copies_of(build.db, sites, unrelated))
    values = project(allele_blocks(build.db, sites, samples), frequency, loadings, len(samples))
    build.write(tables.LOADINGS, sites.with_columns(frequency=frequency, loadings=_lists(loadings)))
    build.write(tables.COMPONENTS, samples.select("sample_id", components=_lists(values)))
    return (
        f"Principal components were computed in unrelated samples from {len(sites):,} common, unlinked autosomal "
        f"SNPs outside the MHC. {loadings.shape[1]} stood above noise, and everyone was projected onto those."
    )


def _lists(matrix: np.ndarray) -> pl.Series:
    return pl.Series(matrix.tolist(), dtype=pl.List(pl.Float64)).list.eval(pl.element().fill_nan(None))
