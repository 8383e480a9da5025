"""The result tables that every kind of model writes."""

from immunolake.warehouse.tables import STUDY, Column, Table

MODEL = Column("model", "VARCHAR", "The model, as the study file names it")
EVALUATION = Column(
    "evaluation",
    "VARCHAR",
    "nested_cv, paper_protocol (optimistic), a validation's name, or a variant of one",
)
ESTIMATE = (
    Column("metric", "VARCHAR", "What is measured, such as auc or c_index"),
    Column("value", "DOUBLE", "The estimate"),
    Column(
        "ci_low", "DOUBLE", "Lower end of the 95% interval by subject; in cross-validation, with retraining"
    ),
    Column("ci_high", "DOUBLE", "Upper end of that interval"),
)

METRICS = Table(
    "results.metrics",
    "Performance: one overall row for each study, model, evaluation and metric",
    (STUDY, MODEL, EVALUATION, *ESTIMATE),
)
BREAKDOWNS = Table(
    "results.breakdowns",
    "Performance within subgroups, classes, batches and series, and at horizons",
    (
        STUDY,
        MODEL,
        EVALUATION,
        Column("factor", "VARCHAR", "What the rows are divided by, such as sex, batch or horizon_days"),
        Column("level", "VARCHAR", "The factor's value"),
        Column("n", "BIGINT", "People or samples at that level"),
        Column("cases", "BIGINT", "Those of them who are not in the reference class"),
        *ESTIMATE,
    ),
)
PREDICTIONS = Table(
    "results.predictions",
    "Each person's or sample's score in each evaluation",
    (
        STUDY,
        MODEL,
        EVALUATION,
        Column("person_id", "BIGINT", "The person, in an EHR study"),
        Column("index_date", "DATE", "Which of the person's entries, in an EHR study"),
        Column("series", "VARCHAR", "The sample's series, in an expression study"),
        Column("sample_id", "VARCHAR", "The sample, in an expression study"),
        Column("fold", "INTEGER", "The outer fold that held it out"),
        Column("label", "VARCHAR", "The true class: 0 or 1 in an EHR study, and NULL where unknown"),
        Column(
            "score", "DOUBLE", "The probability of not being in the reference class, or a published score"
        ),
        Column("predicted", "VARCHAR", "The class that the model calls; NULL where it makes no call"),
        Column("model_version", "VARCHAR", "The version of the model's step, as in meta.lineage"),
    ),
)
SIGNATURES = Table(
    "results.signatures",
    "The features of each final model, the most important first",
    (
        STUDY,
        MODEL,
        Column("feature", "VARCHAR", "A feature, gene, probe or CpG site"),
        Column("rank", "INTEGER", "1 is the most important"),
        Column("importance", "DOUBLE", "On the model's own scale"),
    ),
)
