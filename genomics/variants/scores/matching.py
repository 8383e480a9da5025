"""Which marker of a source each variant of a score is, and on which strand."""

import polars as pl

from immunolake.genomics.variants.listing import located
from immunolake.genomics.variants.reading import Reading
from immunolake.genomics.variants.scores.hla_markers import marker_names
from immunolake.genomics.variants.scores.scoring_file import ScoringFile
from immunolake.warehouse.errors import InputError

MATCHED, FLIPPED = "matched", "matched on the other strand"
ABSENT, OTHER_ALLELES, AMBIGUOUS = "not in the genotypes", "other alleles", "A/T or C/G on an unknown strand"
UNCALLED = "nobody has a call"
_ONE_STRAND = 0.99
_COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}


def placed(file: ScoringFile, reading: Reading) -> pl.DataFrame:
    """The weights with `chrom` and `pos` on the source's build. Nothing is lifted over.

    Unless both builds are known to be the same, a variant is placed by its rs id where the source has that.
    """
    for build, positions in file.positions:
        if build and build == reading.build:
            return file.weights.hstack(positions)
    possible = [positions for build, positions in file.positions if not (build and reading.build)]
    ids = file.weights["id"].drop_nulls()
    found = located(reading.headers if len(ids) else (), ids).unique("id", keep="first")
    if found.is_empty() and not possible and marker_names(file.weights).has_nulls():
        builds = " and ".join(sorted({build for build, _ in file.positions if build}))
        raise InputError(
            f"{file.name} has {f'positions on {builds}' if builds else 'no positions'}, and no rs id that"
            f" {reading.source.path} has.\nUse the Catalog's file that is harmonised to {reading.build or 'its build'}."
        )
    weights = file.weights.join(found, on="id", how="left", maintain_order="left")
    if not possible:
        return weights
    return weights.with_columns(pl.col(column.name).fill_null(column) for column in possible[0])


def matched(weights: pl.DataFrame, markers: pl.DataFrame) -> pl.DataFrame:
    """`weights` with each row's `status`, its `marker`, and its alleles as the source has them, less `padding`.

    `markers` has `marker`, `chrom`, `pos`, `alleles` and `ref`. An A/T or C/G SNP looks the same on both strands, so
    it follows the other SNPs if they are all on one, and is left out if they are not.
    """
    effect, other, alleles = pl.col("effect_allele"), pl.col("other_allele"), pl.col("alleles").list
    is_alone = (alleles.len() == 1) & (alleles.contains(effect) | alleles.contains(other))
    # An insertion and a deletion at one position can have the same two alleles, in the other order.
    likely_ref = pl.coalesce("ref", other) if "ref" in weights.columns else other
    rows = weights.with_columns(likely_ref=likely_ref).drop("ref", strict=False).with_row_index("row")
    padding = pl.col("padding")
    pairs = rows.join(markers, on=["chrom", "pos"]).with_columns(padding=_padding(effect, other))
    pairs = pairs.with_columns(
        as_given=is_alone
        | (padding != "")
        | alleles.contains(effect) & (other.is_null() | alleles.contains(other)),
        ref=pl.col("ref").str.strip_suffix(padding),
        flipped=pl.all_horizontal(
            _complement(allele).is_not_null() & alleles.contains(_complement(allele))
            for allele in (effect, other)
        ),
        palindromic=pl.when(other.is_null())
        .then(alleles.contains(_complement(effect)))
        .otherwise(_complement(effect) == other),
    )
    pairs = pairs.with_columns(pl.col("as_given", "flipped", "palindromic").fill_null(False))
    is_likely = alleles.first().eq_missing(pl.col("likely_ref"))
    letters = alleles.join("").str.len_bytes()  # a base with no other allele is a SNP's before an indel's
    order = ~pl.col("as_given"), ~pl.col("flipped"), ~is_likely, letters - alleles.len(), "marker"
    best = pairs.sort(order).unique("row", keep="first")
    fits = pl.col("as_given") | pl.col("flipped")
    telling = best.filter(fits, ~pl.col("palindromic"), _complement(effect).is_not_null(), alleles.len() > 1)
    same = telling["as_given"].sum() / len(telling) if len(telling) else 1
    strand = MATCHED if same >= _ONE_STRAND else FLIPPED if same <= 1 - _ONE_STRAND else AMBIGUOUS
    doubtful = pl.when(~fits).then(pl.lit(OTHER_ALLELES)).when("palindromic").then(pl.lit(strand))
    status = doubtful.when("as_given").then(pl.lit(MATCHED)).otherwise(pl.lit(FLIPPED))
    best = best.select("row", "marker", "padding", "ref", status=status)
    return (
        rows.join(best, on="row", how="left", maintain_order="left")
        .with_columns(
            pl.col("status").fill_null(ABSENT),
            *(pl.when(status=FLIPPED).then(_complement(each)).otherwise(each) for each in (effect, other)),
        )
        .drop("row", "likely_ref")
    )


def _padding(effect: pl.Expr, other: pl.Expr) -> pl.Expr:
    """The bases that both alleles gained where they were joined with a deletion, as A>G is AT>GT beside AT>A."""
    alleles = pl.col("alleles").list

    def after(ref: pl.Expr) -> pl.Expr:
        rest = alleles.first().str.strip_prefix(ref)
        is_listed = alleles.contains(effect + rest) & alleles.contains(other + rest)
        return pl.when(alleles.first().str.starts_with(ref), is_listed).then(rest)

    return pl.coalesce(*map(after, (pl.col("likely_ref"), other, effect)), pl.lit(""))


def _complement(allele: pl.Expr) -> pl.Expr:
    """NULL but for a single base."""
    return allele.replace_strict(_COMPLEMENTS, default=None, return_dtype=pl.String)
