"""Stages the test of every site against an EHR study's label."""

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.genomics.population.associations import associate
from immunolake.genomics.population.facts import AssociationFacts
from immunolake.genomics.population.settings import Associations
from immunolake.genomics.population.tables import ASSOCIATIONS
from immunolake.genomics.variants.blocks import allele_blocks, counted_alleles, has_dosages
from immunolake.genomics.variants.loci import SNPS, shown_contig
from immunolake.genomics.variants.stored_calls import samples_of
from immunolake.modeling.ehr.ancestry import ancestry_of, with_descent
from immunolake.modeling.ehr.comparisons import FEWEST_PER_CLASS, has_classes
from immunolake.modeling.ehr.extracts import with_subgroups
from immunolake.modeling.estimators.risk.codebook import describe, encode
from immunolake.modeling.estimators.risk.covariates import Covariates
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.features.load import load_values
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.sql import qualified
from immunolake.warehouse.store.build import Build

B27 = "HLA-B27"
_B27_TAGS = ("rs4349859", "rs116488202", "rs13202464")


def stage_associations(build: Build, study: str, settings: Associations) -> None:
    """In each sequenced person's first entry with a label. Sampling by outcome leaves odds ratios as they are."""
    db = build.db
    cohort = with_descent(db, with_subgroups(db, db.sql(f"FROM {qualified(f'cohorts.{study}')}").pl()))
    values = load_values(db, study)
    cohort = cohort.filter("sequenced", pl.col("label").is_not_null()).sort(ENTRY)
    cohort = cohort.unique("person_id", keep="first", maintain_order=True)
    cohort = cohort.filter(_placed(build, samples_of(db, cohort["person_id"])))
    values = values.at(cohort)
    features = describe(values, db.sql("FROM meta.features").pl().to_dicts(), cohort["person_id"])
    ancestry, samples = ancestry_of(cohort, features), samples_of(db, cohort["person_id"])
    build.notice(ancestry.sentence())
    case, sites = (cohort["label"] == 1).to_numpy(), counted_alleles(db).filter(~pl.col("background"))
    modifier, words = (
        _modifier(db, settings.interaction, samples, values) if settings.interaction else (None, None)
    )
    if modifier is not None and not (has_classes(case[~np.isnan(modifier)]) and np.nanstd(modifier)):
        build.notice(f"No interaction is tested: {words} is constant, or known in too few people.")
        modifier = words = None
    if has_classes(case) and len(sites):
        adjusted = [
            each for each in (*features, *ancestry.stand_ins) if each.name in ("age", "sex", *ancestry.names)
        ]
        known = values.beside(FeatureValues.of_columns(values.entries, ancestry.values(cohort)))
        covariates = Covariates(adjusted).fit_transform(encode(known, adjusted), case)
        blocks = allele_blocks(db, sites, samples, dosages=has_dosages(db))
        found = associate(blocks, case, covariates, cohort["group"].to_numpy(), modifier)
        build.write(
            ASSOCIATIONS, _named(db, sites[found["row"]]).hstack(found).with_columns(study=pl.lit(study))
        )
        build.metadata["sites tested"] = found["p_value"].count()
    else:
        needed = f"{FEWEST_PER_CLASS} sequenced cases, and as many non-cases"
        build.notice(
            f"No site is tested. That needs {needed if len(sites) else "sites in the source's `regions`"}."
        )
        build.write(ASSOCIATIONS, [])
    build.add_lineage(ASSOCIATIONS.name, "p_value", "variants.genotypes", "genotype")
    build.add_lineage(ASSOCIATIONS.name, "p_value", f"cohorts.{study}", "label")
    AssociationFacts(
        methods=_methods(words) if len(sites) else "",
        ancestry=ancestry.sentence(),
        relatives=_relatives(cohort),
        interaction=words,
    ).add_to(build.staged)


def _placed(build: Build, samples: pl.DataFrame) -> pl.Series:
    """Those whom the ancestry table lacks cannot be adjusted for it."""
    listed = samples["components"].list.first().is_not_null()
    if listed.any() and not listed.all():
        build.notice(
            f"{safe_count(len(listed.filter(~listed)))} people with no ancestry components are in no site's test."
        )
    return listed | (not listed.any())


def _named(db: DuckDBPyConnection, sites: pl.DataFrame) -> pl.DataFrame:
    build = db.sql("SELECT build FROM variants.regions").fetchall()[0][0]
    spelt = {chrom: shown_contig(chrom, build) for chrom in sites["chrom"].unique()}
    return sites.select(pl.col("chrom").replace(spelt), "pos", "ref", "variant_id", "allele")


def _modifier(
    db: DuckDBPyConnection, name: str, samples: pl.DataFrame, values: FeatureValues
) -> tuple[np.ndarray, str]:
    """Each person's value, NaN where it is unknown, and what it is in words."""
    numbers = [each for each in values.names if each not in values.levels]
    if name in numbers:
        return values[name].cast(pl.Float64).to_numpy(), name
    if name.upper().replace("_", "-").replace("*", "") not in (B27, "B27"):
        raise ConfigError(
            f"associations.interaction must be {B27}, or a feature that is a number or a flag, not '{name}'. "
            f"{choices(name, [B27, *numbers], most=3)}"
        )
    return b27_carriers(db, samples)


def b27_carriers(db: DuckDBPyConnection, samples: pl.DataFrame) -> tuple[np.ndarray, str]:
    """From the source's imputed alleles, or else the first tag that shows a carrier. Also that in words."""
    stored = counted_alleles(db)
    candidates = {f"carrying {B27}": stored.filter(pl.col("allele").str.starts_with("B*27"))}
    for tag in _B27_TAGS:
        site = stored.filter(variant_id=tag).head(1)
        candidates[f"carrying {B27} ({tag}-{SNPS[tag].alt})"] = site.with_columns(
            allele=pl.lit(SNPS[tag].alt), other=pl.lit(SNPS[tag].ref)
        )
    for words, sites in candidates.items():
        copies = [row for block in allele_blocks(db, sites, samples, dosages=True) for row in block.copies]
        most = np.fmax.reduce(
            [np.full(len(samples), np.nan), *copies]
        )  # a rare subtype may be poorly imputed
        if (most > 0.5).any():
            return np.where(np.isnan(most), np.nan, most > 0.5), words
    if any(map(len, candidates.values())):
        return np.zeros(len(samples)), f"carrying {B27}"
    raise ConfigError(
        f"associations.interaction is {B27}, and the genotypes have none of its tags, {', '.join(_B27_TAGS)}.\n"
        f"Add {B27} to sources.genotypes.regions, or name a feature that tells who carries it."
    )


def _relatives(cohort: pl.DataFrame) -> str:
    if related := len(cohort.filter(pl.col("group").is_duplicated())):
        return (
            f"{safe_count(related)} of the people tested have a relative among them. A family stays in one fold "
            "and on one side of a validation, and standard errors allow for it."
        )
    return "No relatives are known among the people tested. Finding them needs a table or sites across the genome."


def _methods(interaction: str | None) -> str:
    return (
        "Each site was tested in the sequenced people with a label, each once, by logistic regression on the "
        "copies of its "
        "commonest alternative allele, adjusted for age, sex and ancestry. Where copies were few, Firth's correction "
        "and the penalised likelihood ratio replaced Wald's test. Variances were multiplied by the design effect of "
        "families on the score. The false discovery rate (Benjamini-Hochberg) is over all sites tested."
    ) + (f" A second model tested each site's product with {interaction}." if interaction else "")
