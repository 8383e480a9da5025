"""The tables of a study's cohort."""

from immunolake.warehouse.tables import STUDY, Column, Table

PERSON = Column("person_id", "BIGINT", "The person")
INDEX_DATE = Column("index_date", "DATE", "The day from which the outcome is predicted")
ENTRY = ("person_id", "index_date")
"""What tells the rows of a cohort apart, and orders them. A person may enter more than once."""

COHORT = Table(
    "cohorts.<study>",
    "Each entry of a person into an EHR study, with a binary label and a censored time from one definition",
    (
        PERSON,
        INDEX_DATE,
        Column(
            "label", "INTEGER", "1: outcome in the risk window; 0: none by its end, or death first; else NULL"
        ),
        Column("event", "INTEGER", "1 where follow-up ended with the outcome, else 0"),
        Column("duration_days", "INTEGER", "From the index date to the outcome, death or censoring"),
        Column("weight", "DOUBLE", "How many entries this one stands for; above 1 for sampled controls"),
        Column("entry_days", "INTEGER", "From the index date to enrolment, where that is later; else 0"),
        Column("died", "BOOLEAN", "Whether follow-up ended with death, which competes with the outcome"),
        Column("unconfirmed", "BOOLEAN", "Whether they have codes of the outcome that never confirm it"),
    ),
)
ATTRITION = Table(
    "results.attrition",
    "How many people and entries each criterion of a cohort leaves",
    (
        STUDY,
        Column("step", "INTEGER", "The order in which criteria apply, from 1"),
        Column("criterion", "VARCHAR", "What a person needs to remain"),
        Column("people", "BIGINT", "Those who remain, with at least one entry"),
        Column("removed", "BIGINT", "Those whom this criterion removed"),
        Column("entries", "BIGINT", "The index dates that remain; above `people` only with `entries: all`"),
    ),
)
