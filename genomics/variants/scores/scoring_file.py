"""A PGS Catalog scoring file, in format 1 or 2, harmonised or not."""

import io
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import polars as pl

from immunolake.genomics.variants import hla
from immunolake.genomics.variants.header import builds_named
from immunolake.genomics.variants.regions import bare_contigs
from immunolake.genomics.variants.scores.hla_markers import marker_names, with_named_alleles
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.source import Source, as_text
from immunolake.warehouse.read.tables import read_table
from immunolake.warehouse.read.values import cleaned, parse_integers, parse_numbers

_KNOWN = ("rsid", "chr_name", "chr_position", "effect_allele", "other_allele", "effect_weight")
_NOT_ADDITIVE = ("is_interaction", "is_diplotype", "is_dominant", "is_recessive")
_BUILD = re.compile(r"^\W*(hmpos.build|(?:original )?genome.build)\s*=\s*(\w+)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class ScoringFile:
    """`weights` has `id`, `effect_allele`, `other_allele` and `weight`, with a row for each of the file's."""

    name: str
    weights: pl.DataFrame
    positions: list[tuple[str | None, pl.DataFrame]]
    """Each build that it gives positions on, or None if unstated, with `chrom` and `pos` for the same rows."""


def read_scoring_file(path: Path) -> ScoringFile:
    """Refuses a score that is more than a sum over single variants."""
    if not path.is_file():
        raise InputError(
            f"There is no scoring file at {path.name}. Correct `score` under features.genotypes."
        )
    source = as_text(Source.of_path(path))
    with source.open() as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
        preamble = "".join(takewhile(lambda line: "effect_allele" not in line.casefold(), text))
    columns = {
        re.sub(r"\W+", "_", each.name.casefold()).strip("_"): each for each in read_table(source, _KNOWN)
    }
    for name in ("effect_allele", "effect_weight"):
        if name not in columns:
            raise InputError(f"{path.name} has no column {name}. It must be a PGS Catalog scoring file.")
    for name in _NOT_ADDITIVE:
        if name in columns and columns[name].str.to_lowercase().is_in(["true", "1"]).any():
            raise InputError(
                f"{path.name} has rows with {name}. Only sums of weight times copies are computed."
            )
    weights = parse_numbers(columns["effect_weight"], path.name)
    if weights.is_empty() or not weights.is_finite().fill_null(False).all():
        raise InputError(f"{path.name} needs variants, each with a number for its effect_weight.")

    def first_of(*names: str) -> pl.Expr:
        present = [pl.lit(cleaned(columns[name])) for name in names if name in columns]
        return pl.coalesce(*present, pl.lit(None, pl.String))

    other = first_of("other_allele", "reference_allele", "hm_inferotherallele").str.to_uppercase()
    table = _with_markers(
        pl.select(
            id=first_of("hm_rsid", "rsid", "rs_id"),
            effect_allele=first_of("effect_allele").str.to_uppercase(),
            other_allele=pl.when(~other.str.contains("/", literal=True)).then(
                other
            ),  # inferred ones are listed
            weight=weights,
        )
    )
    stated = {
        key[0].casefold() == "h": value for key, value in _BUILD.findall(preamble) if value.upper() != "NR"
    }
    positions = [
        (_build(stated.get(harmonised)), _positions(columns[chrom], columns[pos], path.name))
        for harmonised, chrom, pos in ((True, "hm_chr", "hm_pos"), (False, "chr_name", "chr_position"))
        if chrom in columns and pos in columns and columns[pos].is_not_null().any()
    ]
    if not positions and table["id"].is_null().all():
        raise InputError(f"{path.name} places no variant. It needs chr_name and chr_position, or rsID.")
    return ScoringFile(path.name, table, positions)


def _with_markers(table: pl.DataFrame) -> pl.DataFrame:
    """An HLA allele is the effect allele itself, or else the id of a row whose alleles are letters."""
    effect, other = pl.col("effect_allele"), pl.col("other_allele")
    spelt = table["effect_allele"].filter(table["effect_allele"].str.contains(hla.POSSIBLE_ID)).unique()
    name = effect.replace_strict(
        {each: hla.allele_name(each) for each in spelt}, default=None, return_dtype=pl.String
    )
    table = table.with_columns(
        id=pl.coalesce(name, "id"),
        effect_allele=pl.when(name.is_null()).then(effect).otherwise(pl.lit("P")),
        other_allele=pl.when(name.is_null() & (other != effect)).then(other),
    )
    lettered = pl.when(effect == "A").then(pl.lit("P")).otherwise(pl.lit("A"))
    named = with_named_alleles(table.with_columns(other.fill_null(lettered)), "effect_allele", "other_allele")
    is_known = table["other_allele"].is_not_null() | marker_names(named).is_not_null()
    return named.with_columns(pl.col("id").str.to_lowercase(), other_allele=pl.when(is_known).then(other))


def _build(stated: str | None) -> str | None:
    """An older build, such as NCBI36, keeps its name, and so fits no genotypes."""
    return stated and min(builds_named(stated), default=stated)


def _positions(chrom: pl.Series, pos: pl.Series, file: str) -> pl.DataFrame:
    """A haplotype has a list of positions, and is no marker."""
    single = pos.set(pos.str.contains(";", literal=True).fill_null(False), None)
    return bare_contigs(
        pl.DataFrame({"chrom": chrom.str.strip_suffix(".0"), "pos": parse_integers(single, file)})
    )
