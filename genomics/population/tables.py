"""What is known of the samples' ancestry and relatives, and the tests of each site."""

from immunolake.genomics.variants.tables import SAMPLE_ID, SITE
from immunolake.warehouse.tables import STUDY, Column, Table

_ALLELE = Column("allele", "VARCHAR", "The allele that is counted: the commonest but for the reference")

KINSHIP = Table(
    "variants.kinship",
    "Pairs of relatives, from the kinship table or from the sites",
    (
        SAMPLE_ID,
        Column("relative_id", "VARCHAR", "The other sample's name"),
        Column("kinship", "DOUBLE", "0.5 for twins, 0.25 in the first degree, 0.125 in the second"),
    ),
)
FAMILIES = Table(
    "variants.families",
    "Each person who has a relative. A family is all who are linked by a chain of pairs",
    (
        Column("person_id", "BIGINT", "The person"),
        Column("family", "BIGINT", "The least person_id in the family"),
    ),
)
COMPONENTS = Table(
    "variants.components",
    "Each sample's principal components, where they were computed from the sites",
    (SAMPLE_ID, Column("components", "DOUBLE[]", "The strongest first")),
)
LOADINGS = Table(
    "variants.loadings",
    "The independent sites behind variants.components, with which new samples are projected",
    (
        Column("chrom", "VARCHAR", "The autosome's number"),
        SITE[1],
        Column("other", "VARCHAR", "The reference allele"),
        Column("provisional", "BOOLEAN", "Whether that is only PLINK's choice"),
        _ALLELE,
        Column("frequency", "FLOAT", "Its frequency in the unrelated samples that gave the components"),
        Column("loadings", "FLOAT[]", "The weight of its standardised copies in each component"),
    ),
)
TABLE_MARKS = Table(
    "variants.ancestry_marks",
    "The least digests of the ancestry table's rows, by which a model knows the table that it learned from",
    (Column("mark", "BIGINT", "A digest of an id with its components"),),
)


def _test_columns(prefix: str, what: str) -> tuple[Column, ...]:
    return (
        Column(f"{prefix}odds_ratio", "DOUBLE", what),
        Column(f"{prefix}ci_low", "DOUBLE", "The lower end of its 95% interval"),
        Column(f"{prefix}ci_high", "DOUBLE", "The upper end"),
        Column(f"{prefix}standard_error", "DOUBLE", "Of its logarithm, allowing for relatives"),
        Column(
            f"{prefix}p_value", "DOUBLE", "Wald's test, or with Firth's correction the likelihood ratio's"
        ),
        Column(f"{prefix}q_value", "DOUBLE", "The false discovery rate over all sites that have that test"),
        Column(f"{prefix}firth", "BOOLEAN", "Whether Firth's correction was needed"),
    )


ASSOCIATIONS = Table(
    "results.associations",
    "Each site against a study's label, by logistic regression adjusted for age, sex and ancestry",
    (
        STUDY,
        *SITE,
        Column("variant_id", "VARCHAR", "The name of a known SNP, or else the file's ID"),
        _ALLELE,
        Column("frequency", "DOUBLE", "Its frequency in the people tested"),
        Column("n", "BIGINT", "The labelled people with a call"),
        Column("cases", "BIGINT", "Those of them with the outcome"),
        Column("carriers", "BIGINT", "Those of them with the rarer allele"),
        Column("case_carriers", "BIGINT", "The carriers with the outcome"),
        *_test_columns("", "For each copy of the allele; NULL where the site cannot be tested"),
        *_test_columns("interaction_", "The factor on that ratio in carriers of HLA-B27, or for each unit"),
    ),
)
