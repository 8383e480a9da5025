"""The genotype source. Only what would give one person another's genotypes blocks."""

from collections.abc import Callable, Mapping

from immunolake.expectations.suite import Rule, Suite, between, expect, holds, not_null, unique, warning
from immunolake.warehouse.store.build import Build

MIN_CALL_RATE = 0.9

_SAMPLES = [
    Rule(
        "one_sample_for_each_person",
        "No two samples' names are the same number",
        unique("person_id"),
        detail="Names such as 007, 7 and 7_7 are one person_id. Rename or drop one of each pair.",
    ),
    warning(
        "named_by_person_id",
        "Each sample's name, or PLINK's IID in it, is a whole number, so that it can join to a person",
        not_null("person_id"),
        detail="Other samples join to nobody. For an EHR study, rename them with `bcftools reheader -s`.",
    ),
    warning(
        "sample_call_rate",
        f"Samples have a genotype at {MIN_CALL_RATE:.0%} of the sites or more",
        between("call_rate", MIN_CALL_RATE),
        tolerated=0.05,
        detail="Their other calls are missing. Files that were not called jointly give this.",
    ),
]
_SITES = [
    warning(
        "site_call_rate",
        f"Sites have a genotype in {MIN_CALL_RATE:.0%} of the samples or more",
        between("call_rate", MIN_CALL_RATE),
        skip_if_empty=True,
        tolerated=0.1,
        detail="They stay in the store, and models leave them out inside each fold.",
    ),
    warning(
        "passes_filter",
        "Sites pass the file's FILTER",
        expect("column_values_to_be_null", column="filter"),
        skip_if_empty=True,
        tolerated=0.25,
        detail="The genotypes of a failed record are NULL. variants.sites.filter names the filters."
        " If one marks no failure, remove it with `bcftools annotate -x FILTER/name`.",
    ),
]


def genotype_suites(usual_references: Callable[[], Mapping[str, str]]) -> list[Suite]:
    """`usual_references` gives the reference allele of each SNP that is known by name."""

    def known(build: Build) -> list[tuple[str, bool]]:
        usual = usual_references()
        query = (
            "SELECT variant_id, ref FROM variants.sites WHERE list_contains(?, variant_id) AND len(ref) = 1"
        )
        return sorted(
            (name, ref == usual[name]) for name, ref in build.db.execute(query, [list(usual)]).fetchall()
        )

    def unusual(build: Build) -> str:
        names = ", ".join(name for name, usual in known(build) if not usual)
        return f"Check the build and strand of {names}. PLINK can swap alleles."

    references = warning(
        "known_reference_alleles",
        "The SNPs that are known by name have their usual reference allele",
        holds("usual_reference"),
        rows=lambda build: {"usual_reference": [usual for _, usual in known(build)]},
        column="ref",
        detail=unusual,
    )
    return [
        Suite("variants.samples", _SAMPLES),
        Suite("variants.sites", [*_SITES, references]),
        Suite("variants.genotypes"),
    ]
