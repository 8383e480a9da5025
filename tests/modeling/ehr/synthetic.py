"""Small synthetic studies, made directly as tables."""

from collections import defaultdict
from datetime import date

import numpy as np
import polars as pl

from immunolake.modeling.ehr.comparisons import Study
from immunolake.modeling.ehr.people import Window, assemble
from immunolake.modeling.ehr.tables import EHR_TABLES
from immunolake.modeling.estimators.risk.codebook import describe
from immunolake.modeling.result_rows import ResultRows
from immunolake.warehouse.features.values import FeatureValues

WINDOW = Window(1, 365, 365)


def tables(n=700, seed=0, *, effect=1.0, sites=0, sequenced=(1.0, 1.0)):
    """A cohort, features and their dictionary. crp and uveitis matter. `sequenced`: others, cases."""
    random = np.random.default_rng(seed)
    crp, uveitis = random.normal(size=n), random.random(n) < 0.2
    hazard = 0.2 * np.exp(effect * (crp + uveitis))
    onset, lost = np.ceil(random.exponential(365 / hazard)), np.ceil(random.exponential(1500, n))
    duration = np.minimum(np.minimum(onset, lost), 365).astype(int)
    event = onset <= duration
    has_sample = (random.random(n) < np.where(event, sequenced[1], sequenced[0])) & (sites > 0)
    cohort = pl.DataFrame(
        {
            "person_id": np.arange(n),
            "index_date": date(2020, 1, 1),
            "event": event.astype(int),
            "duration_days": duration,
            "sequenced": has_sample,
        }
    ).with_columns(
        label=pl.when(event=1).then(1).when(duration_days=365).then(0),
        weight=1.0,
        entry_days=0,
        died=False,
        unconfirmed=False,
        race=pl.lit(None, pl.String),
        ancestry=pl.lit(None, pl.String),
    )
    values = pl.DataFrame(
        {
            "person_id": np.arange(n),
            "index_date": date(2020, 1, 1),
            "age": random.integers(20, 80, n).astype(float),
            "sex": random.choice(["female", "male"], n),
            "crp": crp,
            "rare_lab": np.where(random.random(n) < 0.3, random.normal(size=n), np.nan),
            "uveitis": uveitis.astype(float),
        }
    ).fill_nan(None)
    for site in range(sites):
        calls = pl.Series(np.array(["C/C", "C/T", "T/T"])[random.binomial(2, 0.4, n)])
        values = values.with_columns(pl.when(pl.Series(has_sample)).then(calls).alias(f"site{site}"))
    sources = {
        "age": "demographics",
        "sex": "demographics",
        "crp": "labs",
        "rare_lab": "labs",
        "uveitis": "conditions",
    }
    dictionary = [{"feature": name, "source": sources.get(name, "genotypes")} for name in values.columns[2:]]
    return cohort, values, dictionary, -np.expm1(-hazard)


def censored(cohort, days):
    """The cohort, had each person been lost after that many days."""
    lost = pl.Series(days.astype(int))
    seen = lost >= pl.col("duration_days")
    return cohort.with_columns(
        label=pl.when(seen).then("label"),
        event=pl.when(seen).then("event").otherwise(0),
        duration_days=pl.min_horizontal("duration_days", lost),
    )


def study_of(cohort, values, dictionary, notices=None):
    values = FeatureValues.of_frame(values)
    features = describe(values, dictionary, cohort.filter("sequenced")["person_id"])
    people = assemble(cohort, values, features, WINDOW).in_folds(WINDOW, 3, 0)
    return Study(people, {}, WINDOW, 0, ([] if notices is None else notices).append, open_cohort=cohort)


def train(function, study, options):
    """What a training function returns, and its tables by their short names."""
    written = defaultdict(list)
    results = ResultRows(lambda table, rows: written[table.name.split(".")[1]].append(pl.DataFrame(rows)))
    trained = function(study, options, results)
    results.close(EHR_TABLES)
    return trained, {name: pl.concat(parts, how="diagonal_relaxed") for name, parts in written.items()}


def metric(found, model, name, evaluation="nested_cv"):
    return found["metrics"].filter(model=model, metric=name, evaluation=evaluation).row(0, named=True)
