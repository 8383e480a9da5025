"""The tables of an EHR study's features."""

from immunolake.warehouse.cohorts.tables import INDEX_DATE, PERSON
from immunolake.warehouse.tables import STUDY, Column, Table

FEATURE_VALUE = (
    Column("feature", "VARCHAR", "Its name in meta.features"),
    Column("value", "DOUBLE", "The value of a number or a flag"),
    Column("category", "VARCHAR", "The value of a category"),
)

WIDE = Table(
    "features.<study>",
    "What was known at the cutoff of each entry into an EHR study, with a column for each feature",
    (PERSON, INDEX_DATE),
)
LONG = Table(
    "features.<large study>",
    "The same for a study with over 2,000 features. A flag or count with no row is 0; any other is missing",
    (PERSON, INDEX_DATE, *FEATURE_VALUE),
)
LAB_UNITS = Table(
    "quality.lab_units",
    "Each unit in which a lab was recorded, and what became of such results before the cohort's cutoffs",
    (
        STUDY,
        Column("concept_id", "BIGINT", "The lab"),
        Column("unit_concept_id", "BIGINT", "The recorded unit, or 0"),
        Column("unit_source_value", "VARCHAR", "The unit's text, where there is no concept"),
        Column("recorded_unit", "VARCHAR", "The unit that those two name"),
        Column("unit", "VARCHAR", "The unit of the lab's features"),
        Column("factor", "DOUBLE", "What results are multiplied by; NULL where they are left out"),
        Column("lowest", "DOUBLE", "Where the unit is assumed, the least result that is kept"),
        Column("highest", "DOUBLE", "And the greatest"),
        Column("rule", "VARCHAR", "Why they are kept, converted or left out"),
        Column("results", "BIGINT", "Numeric results, repeats included"),
        Column("bounds", "BIGINT", "Those of them given as a limit, such as <5"),
        Column(
            "sentinels",
            "BIGINT",
            "Further rows with a placeholder: 9999999, NaN or an impossible negative",
        ),
    ),
)
STUDIES = Table(
    "meta.ehr_studies",
    "How far the features of each EHR study may look",
    (
        STUDY,
        Column("gap_days", "INTEGER", "The cutoff is the index date less this"),
        Column("labs", "BOOLEAN", "Whether it uses labs, and so has the view labs.<study>"),
    ),
)
COVARIATES = Table(
    "meta.covariates",
    "Each study's own covariate table, as it was read",
    (STUDY, PERSON, Column("date", "DATE", "When the value became known, if given"), *FEATURE_VALUE),
)
