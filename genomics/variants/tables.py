"""The tables of the `variants` schema."""

from immunolake.warehouse.tables import STUDY, Column, Table

SAMPLE_ID = Column("sample_id", "VARCHAR", "The sample's name in the file")
SITE = (
    Column("chrom", "VARCHAR", "The contig as its build spells it: chr5 on GRCh38, otherwise 5"),
    Column("pos", "BIGINT", "The position, from 1"),
    Column("ref", "VARCHAR", "The reference allele"),
)
ALLELES = Column("alleles", "VARCHAR[]", "The reference, then every other listed allele, alphabetically")

GENOTYPES = Table(
    "variants.genotypes",
    "Each sample's genotype at each site",
    (
        SAMPLE_ID,
        *SITE,
        Column("genotype", "VARCHAR", "Alleles in alphabetical order, as C/T; NULL when missing or filtered"),
        Column("phased", "VARCHAR", "A heterozygous call in haplotype order, as T|C, where that is known"),
    ),
)
DOSAGES = Table(
    "variants.dosages",
    "Each sample's imputed dosage of each alternative allele, at the sites that have them",
    (
        SAMPLE_ID,
        *SITE,
        Column("allele", "VARCHAR", "The alternative allele"),
        Column("dosage", "DOUBLE", "Its expected copies; NULL when missing or filtered"),
    ),
)
_CODED = (
    *SITE,
    ALLELES,
    Column("genotypes", "VARCHAR[]", "The genotype that each code stands for"),
    Column("phased", "VARCHAR[]", "The same in haplotype order, where that is known"),
)
CALLS = Table(
    "variants.calls",
    "The calls of variants.genotypes with one row for each site",
    (*_CODED, Column("codes", "USMALLINT[]", "A code for each sample, in sample_index order; 0 is missing")),
)
PACKED_CALLS = Table(
    "variants.packed_calls",
    "The stored form behind variants.calls and variants.dosages",
    (
        *_CODED,
        Column("background", "BOOLEAN", "Whether it is in variants.background_sites, and so in no view"),
        Column("bits", "UTINYINT", "The width of a code: 2, 4, 8 or 16"),
        Column("words", "UBIGINT[]", "The codes, from the lowest bits of the first word"),
        Column("dosages", "USMALLINT[]", "By alternative allele and then by sample, in 16,384ths of a copy"),
    ),
)
SITES = Table(
    "variants.sites",
    "Each site, with its global allele list and its figures over all samples",
    (
        *SITE,
        Column("variant_id", "VARCHAR", "The name of a known SNP, or else the file's ID"),
        ALLELES,
        Column("frequencies", "DOUBLE[]", "Each allele's share of the called alleles"),
        Column("call_rate", "DOUBLE", "The share of samples with a genotype"),
        Column("filter", "VARCHAR", "The filters that its records failed; NULL when all passed"),
        Column("quality", "DOUBLE", "The imputation's R2, DR2 or INFO; the lowest, if its records differ"),
        Column("has_dosages", "BOOLEAN", "Whether it is in variants.dosages"),
        Column("provisional", "BOOLEAN", "Whether `ref` is only PLINK's choice, and may not be the genome's"),
    ),
)
BACKGROUND_SITES = Table(
    "variants.background_sites",
    "SNPs across the genome that were read beside the regions, to show ancestry and kinship",
    SITES.columns,
)
SAMPLES = Table(
    "variants.samples",
    "Each sample of the genotype source",
    (
        SAMPLE_ID,
        Column("sample_index", "INTEGER", "Its place in variants.calls.codes, from 1"),
        Column("person_id", "BIGINT", "The sample's name or PLINK's IID in it, where that is a whole number"),
        Column("call_rate", "DOUBLE", "The share of sites with a genotype or dosage"),
        Column("ancestry", "VARCHAR", "Its group in the ancestry table"),
        Column("components", "DOUBLE[]", "Its principal components in the ancestry table"),
    ),
)
REGIONS = Table(
    "variants.regions",
    "The intervals that were read",
    (
        Column("region", "VARCHAR", "The gene or interval asked for; NULL when none was named"),
        Column("build", "VARCHAR", "GRCh37 or GRCh38; NULL when neither the settings nor the header tell"),
        SITE[0],
        Column("first_pos", "BIGINT", "The interval's first position, from 1"),
        Column("last_pos", "BIGINT", "Its last position, included"),
    ),
)
_SCORE = (
    STUDY,
    Column("score", "VARCHAR", "The polygenic score's name"),
    Column("digest", "VARCHAR", "Of its matched variants and weights, by which a model knows it"),
)
SCORES = Table(
    "variants.scores",
    "Each sample's polygenic scores",
    (
        *_SCORE,
        SAMPLE_ID,
        Column(
            "value", "DOUBLE", "The sum of weight times copies; NULL if under half the variants are called"
        ),
        Column("call_rate", "DOUBLE", "The share of the matched variants with a call or dosage"),
    ),
)
SCORE_SITES = Table(
    "variants.score_sites",
    "Each variant of a scoring file, and whether it was matched",
    (
        *_SCORE,
        Column("id", "VARCHAR", "Its rs id in the scoring file"),
        *SITE,
        Column("effect_allele", "VARCHAR", "The allele that is counted, on the genotypes' strand"),
        Column("other_allele", "VARCHAR", "The other, where the file gives one"),
        Column("weight", "DOUBLE", "The file's effect_weight"),
        Column("status", "VARCHAR", "`matched`, `matched on the other strand`, or why it was left out"),
        Column("mean_copies", "DOUBLE", "The mean over called samples, which stands in for a missing call"),
    ),
)
SITE_QUALITY = Table(
    "variants.site_quality",
    "Each site's figures among a study's sequenced people, overall and within each ancestry",
    (
        STUDY,
        *SITE,
        Column("ancestry", "VARCHAR", "The group, or NULL for everyone"),
        Column("people", "BIGINT", "Its sequenced people"),
        Column("call_rate", "DOUBLE", "The share of them with a genotype"),
        Column("alt_frequency", "DOUBLE", "The share of called alleles that are not the reference"),
        Column("minor_frequency", "DOUBLE", "The share of called alleles that are not the commonest"),
        Column("controls", "BIGINT", "Its controls with a diploid genotype"),
        Column("hwe_p", "DOUBLE", "Exact Hardy-Weinberg test in those controls; not pooled over ancestries"),
    ),
)
