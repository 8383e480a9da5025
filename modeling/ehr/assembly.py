"""An EHR study as its models take it: the people to train on, with their folds, and those of each validation."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.modeling.ehr.ancestry import with_descent
from immunolake.modeling.ehr.comparisons import Study
from immunolake.modeling.ehr.extracts import with_subgroups
from immunolake.modeling.ehr.people import Window, assemble
from immunolake.modeling.ehr.settings import EhrModels
from immunolake.modeling.estimators.risk.codebook import describe
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.errors import ConfigError, InputError
from immunolake.warehouse.features.extraction import cohort_of
from immunolake.warehouse.features.load import load_values, read_features, shapes_of
from immunolake.warehouse.features.spec import SpecFacts
from immunolake.warehouse.features.values import FeatureValues
from immunolake.warehouse.sql import qualified
from immunolake.warehouse.store.version import Version, scan

type Tell = Callable[[str], None]


def assemble_study(
    db: DuckDBPyConnection,
    stored: Version,
    sites: Sequence[Version],
    models: EhrModels,
    notice: Tell,
    progress: Tell = lambda _: None,
) -> Study:
    """From the `stored` features that `db` shows. Among `sites` are the steps that read other extracts."""
    study, spec = stored.key.partition("/")[2], SpecFacts.of(stored).spec
    window = Window(*spec.cohort.rules.risk_days, spec.cohort.rules.follow_up_days)
    cohort = with_descent(db, with_subgroups(db, db.sql(f"FROM {qualified(f'cohorts.{study}')}").pl()))
    values, dictionary = load_values(db, study), db.sql("FROM meta.features").pl().to_dicts()
    features = describe(values, dictionary, cohort.filter("sequenced")["person_id"])
    people = partial(assemble, features=features, window=window)
    later = [each.since for each in models.validations.values() if each.since and not each.omop]
    earlier = cohort.filter(pl.col("index_date") < min(later)) if later else cohort
    if earlier.is_empty():
        raise InputError(
            f"A `since` under `validate` of {study} leaves nobody to train on. Give a later date."
        )
    validations = {}
    for name, validation in models.validations.items():
        others, their_values = _of_site(db, sites, study, name) if validation.omop else (cohort, values)
        others = others.filter(pl.col("index_date") >= validation.since) if validation.since else others
        if not validation.omop:
            others = _strangers(name, others, earlier, notice)
        if others.is_empty():
            raise InputError(
                f"Validation `{name}` of {study} has nobody in it. Check its `since` and `omop`."
            )
        validations[name] = people(others, their_values)
    training = people(earlier, values).in_folds(window, models.folds, models.seed)
    paper = models.evaluation.paper_protocol
    open_cohort = cohort_of(db, spec, risk_days=(window.start, None), min_follow_up_days=0) if paper else None
    return Study(training, validations, window, models.seed, notice, progress, open_cohort)


def _of_site(
    db: DuckDBPyConnection, sites: Sequence[Version], study: str, name: str
) -> tuple[pl.DataFrame, FeatureValues]:
    """The cohort and the features of another extract."""
    for site in sites:
        if site.key == f"validation/{study}/{name}":
            cohort = pl.read_parquet(site.directory / "cohort.parquet", glob=False).sort(ENTRY)
            table = f"({scan([site.directory / 'features.parquet'])})"
            return cohort, read_features(db, table, cohort.select(ENTRY), shapes_of(db, study))
    raise ConfigError(f"The extract of validation `{name}` is not read yet. Run `immunolake run {study}`.")


def _strangers(name: str, later: pl.DataFrame, training: pl.DataFrame, notice: Tell) -> pl.DataFrame:
    """Those of a later period whose family the models never saw."""
    kept = later.filter(~pl.col("group").is_in(training["group"].implode()))
    if lost := later["person_id"].n_unique() - kept["person_id"].n_unique():
        notice(
            f"Validation `{name}` leaves out {safe_count(lost)} people: they or a relative are in training."
        )
    return kept
