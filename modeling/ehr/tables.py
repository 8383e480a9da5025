"""The result tables of EHR models, beside those that every model writes."""

from immunolake.modeling.tables import (
    BREAKDOWNS,
    ESTIMATE,
    EVALUATION,
    METRICS,
    MODEL,
    PREDICTIONS,
    SIGNATURES,
)
from immunolake.warehouse.cohorts.tables import INDEX_DATE, PERSON
from immunolake.warehouse.tables import STUDY, Column, Table

FEATURE = Column("feature", "VARCHAR", "The feature, as in meta.features")
METHOD = Column("method", "VARCHAR", "What ranks the features: shap_auc, shap_recall or gain")
SCORING = Column("scoring", "VARCHAR", "Its name under `score` in the study file")

MODELS = Table(
    "results.ehr_models",
    "What each model of an EHR study is, and whom it learned from",
    (
        STUDY,
        MODEL,
        Column("trained_by", "VARCHAR", "The entry under `models` that trains it"),
        Column("role", "VARCHAR", "headline, baseline, or comparison (among sequenced people)"),
        Column("description", "VARCHAR", "What it is, in words"),
        Column("inputs", "VARCHAR", "ehr, genotypes, both, or ancestry alone"),
        Column("people", "VARCHAR", "all or sequenced"),
        Column("n", "BIGINT", "The people that it learned from"),
        Column("cases", "BIGINT", "Those of them with the outcome"),
        Column("features", "INTEGER", "The features that passed the final model's filters"),
        Column("horizon_days", "INTEGER", "Its score is the risk up to this day; NULL for an open window"),
        Column("threshold", "DOUBLE", "The risk from which the final model calls a case"),
        Column("parameters", "VARCHAR", "What the inner search chose for the final model, as JSON"),
    ),
)
WEIGHTS = Table(
    "results.weights",
    "The weight of each labelled row of results.predictions in the metrics of an EHR model",
    (
        STUDY,
        MODEL,
        EVALUATION,
        PERSON,
        INDEX_DATE,
        Column(
            "weight", "DOUBLE", "The entries that it stands for, after sampling, sequencing and censoring"
        ),
    ),
)
COMPARISONS = Table(
    "results.comparisons",
    "Paired differences between two models on the same people and folds: model less reference",
    (
        STUDY,
        MODEL,
        Column("reference", "VARCHAR", "The model that it is compared with"),
        EVALUATION,
        *ESTIMATE,
    ),
)
THRESHOLDS = Table(
    "results.thresholds",
    "Held-out performance at each completeness threshold for labs and each decision threshold",
    (
        STUDY,
        MODEL,
        EVALUATION,
        Column("completeness", "DOUBLE", "The share of people in whom a lab must be measured to be kept"),
        Column("labs", "INTEGER", "The labs that it keeps, in the median fold"),
        Column("auc", "DOUBLE", "AUC at that completeness"),
        Column("threshold", "DOUBLE", "The risk from which a case is called"),
        Column("sensitivity", "DOUBLE", "The share of cases called"),
        Column("specificity", "DOUBLE", "The share of non-cases not called"),
        Column("ppv", "DOUBLE", "The share of those called who are cases"),
        Column("npv", "DOUBLE", "The share of those not called who are not cases"),
        Column("net_benefit", "DOUBLE", "True positives per person, less false ones at the threshold's odds"),
        *(
            Column(cell, "BIGINT", f"Unweighted count of {name}")
            for cell, name in (
                ("tp", "true positives"),
                ("fp", "false positives"),
                ("fn", "false negatives"),
                ("tn", "true negatives"),
            )
        ),
    ),
)
SHAP = Table(
    "results.shap",
    "The final model's SHAP values of the features that its trees use, for everyone or a large cohort's sample",
    (
        STUDY,
        MODEL,
        PERSON,
        INDEX_DATE,
        FEATURE,
        Column("shap", "DOUBLE", "Log odds. With base_value, a person's values sum to the logit of the risk"),
        Column("base_value", "DOUBLE", "The log odds before any feature is known"),
        Column("value", "DOUBLE", "The person's value of a number or flag; NULL when missing"),
        Column("level", "VARCHAR", "The person's value of a category; NULL when missing"),
    ),
)
IMPORTANCES = Table(
    "results.importances",
    "Summaries of the final model's SHAP values on its training people, weighted, and gain",
    (
        STUDY,
        MODEL,
        FEATURE,
        Column("mean_abs_shap", "DOUBLE", "Mean absolute SHAP value in the population, in log odds"),
        Column("gain", "DOUBLE", "Its share of the trees' total gain"),
        Column("shap_auc", "DOUBLE", "AUC of calling a case where its SHAP value is positive"),
        Column("shap_recall", "DOUBLE", "The share of cases whose SHAP value is positive"),
    ),
)
ELIMINATION = Table(
    "results.elimination",
    "Recursive feature elimination: AUC on the outer folds, which no ranking saw",
    (STUDY, MODEL, METHOD, Column("features", "INTEGER", "The number of features left"), *ESTIMATE),
)
SURVIVORS = Table(
    "results.elimination_features",
    "How long each feature survives elimination",
    (
        STUDY,
        MODEL,
        METHOD,
        Column("features", "INTEGER", "The number of features left"),
        FEATURE,
        Column("share_of_folds", "DOUBLE", "The share of outer folds in which it is one of them"),
    ),
)
_TERM = (
    Column("term", "VARCHAR", "The covariate: the feature, `feature=level`, or `feature (missing)`"),
    Column("contrast", "VARCHAR", "What the ratio compares, such as `per 1 mg/dL` or `against female`"),
)
OUTLYING_SDS = 10
FAR_VALUE = f"A value over {OUTLYING_SDS} standard deviations from the mean weighs on it"
WILD_VALUES = "Extreme values make up nearly all of its spread, and weigh on it"
"""These two are the notes on a hazard ratio by which the report knows to mark it."""
HAZARD_RATIOS = Table(
    "results.hazard_ratios",
    "Mutually adjusted hazard ratios from a Cox model of all training people",
    (
        STUDY,
        MODEL,
        FEATURE,
        *_TERM,
        Column("coefficient", "DOUBLE", "The log hazard ratio"),
        Column(
            "standard_error",
            "DOUBLE",
            "Of the coefficient, over all imputations; robust for weighted or related rows",
        ),
        Column("hazard_ratio", "DOUBLE", "exp(coefficient)"),
        Column("ci_low", "DOUBLE", "Lower end of the 95% Wald interval"),
        Column("ci_high", "DOUBLE", "Upper end of that interval"),
        Column(
            "p_value",
            "DOUBLE",
            "Wald test, corrected like the interval for any screening that chose the term",
        ),
        Column("q_value", "DOUBLE", "Benjamini-Hochberg's, over every term that was screened"),
        Column(
            "sd", "DOUBLE", "A number's SD, so hazard_ratio ^ sd is the ratio per SD; NULL for a yes or no"
        ),
        Column(
            "ph_p_value", "DOUBLE", "Test of proportional hazards; small when the ratio changes with time"
        ),
        Column(
            "approximate", "BOOLEAN", "A penalty or a selection makes the interval and p-value approximate"
        ),
        Column("note", "VARCHAR", "Why it is approximate or was dropped, or that an outlier weighs on it"),
        Column("n", "BIGINT", "People with a yes, or with the number measured"),
        Column("cases", "BIGINT", "Those of them with the outcome"),
    ),
)
ODDS_RATIOS = Table(
    "results.odds_ratios",
    "The terms of each final `lasso` model. Its penalty shrinks them towards 1, so they have no intervals",
    (
        STUDY,
        MODEL,
        FEATURE,
        *_TERM,
        Column("coefficient", "DOUBLE", "The log odds ratio, in the calibrated risk"),
        Column("odds_ratio", "DOUBLE", "exp(coefficient), with the model's other terms held fixed"),
        Column("sd", "DOUBLE", "A number's SD as the model reads it; NULL for a yes or no"),
    ),
)
ABSOLUTE_RISKS = Table(
    "results.absolute_risks",
    "Each person's risk of the outcome by each horizon, from a Cox model",
    (
        STUDY,
        MODEL,
        EVALUATION,
        PERSON,
        INDEX_DATE,
        Column("horizon_days", "INTEGER", "Days after the index date"),
        Column("risk", "DOUBLE", "The probability of the outcome by then, and before death"),
    ),
)
SCORES = Table(
    "results.scores",
    "Risks of new people, from a stored model",
    (
        STUDY,
        SCORING,
        MODEL,
        Column("model_version", "VARCHAR", "The version of the model's step, as in meta.lineage"),
        PERSON,
        INDEX_DATE,
        Column("score", "DOUBLE", "The risk of the outcome, by results.ehr_models.horizon_days"),
        Column("predicted", "VARCHAR", "1 where the risk reaches the model's threshold, else 0"),
        Column("score_with_genotypes", "DOUBLE", "The risk from EHR and genotypes, where `model` reads none"),
        *(
            column
            for place in (1, 2, 3)
            for column in (
                Column(
                    f"feature_{place}", "VARCHAR", f"The feature with contribution number {place} by size"
                ),
                Column(f"contribution_{place}", "DOUBLE", "What it adds to the log odds or log hazard"),
            )
        ),
    ),
)
_SHIFT = (
    FEATURE,
    Column("psi", "DOUBLE", "Population stability index, with missing as a bin of its own"),
    Column("p_value", "DOUBLE", "Chi-squared test of the same bins"),
    Column("missing_in_training", "DOUBLE", "The share of training people with no value"),
    Column("missing_now", "DOUBLE", "The share of these people with no value"),
    Column("drifted", "BOOLEAN", "The index is above 0.25, by more than chance"),
)
DRIFT = Table(
    "results.drift",
    "How far each feature of the scored people has moved from the training people's",
    (STUDY, SCORING, *_SHIFT),
)
VALIDATION_DRIFT = Table(
    "results.validation_drift",
    "How far each feature of a headline model lies from the training people's, in each validation",
    (STUDY, MODEL, EVALUATION, *_SHIFT),
)

EHR_TABLES = (
    METRICS,
    BREAKDOWNS,
    PREDICTIONS,
    SIGNATURES,
    MODELS,
    WEIGHTS,
    COMPARISONS,
    THRESHOLDS,
    SHAP,
    IMPORTANCES,
    ELIMINATION,
    SURVIVORS,
    HAZARD_RATIOS,
    ODDS_RATIOS,
    ABSOLUTE_RISKS,
    VALIDATION_DRIFT,
)
"""What every model's step writes, even if empty."""
