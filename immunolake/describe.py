"""`immunolake describe`: what a source holds, and the classes that an expression study makes of it."""

from collections.abc import Callable

import polars as pl

from immunolake.expectations import data_docs
from immunolake.orchestration.project_files import named_files, read_project, read_settings
from immunolake.orchestration.schema import ExpressionStudy
from immunolake.orchestration.steps import source_steps
from immunolake.orchestration.user_expectations import with_expectations
from immunolake.warehouse.errors import ConfigError, ImmunolakeError, choices
from immunolake.warehouse.omop.discovery import find_extract
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.runner import run_step
from immunolake.warehouse.store.status import describe_block
from immunolake.warehouse.store.store import Store


def describe_source(store: Store, source: str, notify: Callable[[str], None]) -> pl.DataFrame:
    """Describe `omop`, `genotypes`, a series, a study or a feature set. A source that is out of date is read first."""
    sources = read_settings(store.root).sources
    steps = source_steps(store.root, sources)
    keys = {step.key.split("/")[-1]: step.key for step in steps if step.key != "geo/duplicates"}
    plan = Plan(store, with_expectations(store.root, steps))
    if source not in keys:
        studies, sets = (named_files(store.root / folder) for folder in ("studies", "features"))
        if source in sets:
            return _describe_set(store, source)
        if source in studies:
            return _describe_study(plan, source, notify)
        raise ConfigError(
            f"There is no source or study '{source}'. {choices(source, [*keys, *studies, *sets])}"
        )
    version = run_step(plan, keys[source], notify)
    data_docs.publish(store)
    if version.blocking():
        notify(describe_block(version))
    with store.connect(version) as db:
        if version.key == "omop" and sources.omop:
            from immunolake.warehouse.omop.describe import describe_omop

            if ignored := find_extract(store.root, sources.omop).ignored:
                more = f" and {len(ignored) - 30} more" if ignored[30:] else ""
                notify(f"Not read as OMOP tables: {', '.join(ignored[:30])}{more}.")
            return describe_omop(db)
        if version.key.startswith("geo/"):
            from immunolake.genomics.series.describe import describe_series

            fields = describe_series(db, source)
            if fields.is_empty():
                notify(
                    f"{source} has no sample fields. Name a table of them as sources.series.{source}.samples."
                )
            return fields
        from immunolake.genomics.variants.describe import describe_genotypes

        return describe_genotypes(db)


def _describe_set(store: Store, name: str) -> pl.DataFrame:
    """The dictionary of a feature set, as it is published."""
    if not (version := store.published().get(f"features/{name}")):
        raise ConfigError(f"The feature set {name} has no columns yet. `immunolake run {name}` builds it.")
    with store.connect(version) as db:
        query = "SELECT feature, source, kind, unit, description FROM meta.features WHERE study = ?"
        return db.sql(query, params=[name]).pl()


def _describe_study(plan: Plan, name: str, notify: Callable[[str], None]) -> pl.DataFrame:
    """The classes of each entry. A series that cannot be read is told of, and the others are still shown."""
    from immunolake.genomics.expression.describe import describe_labels
    from immunolake.genomics.expression.labels import SampleFields
    from immunolake.genomics.series.facts import SeriesFacts

    study = read_project(plan.store.root).study(name)
    if not isinstance(study, ExpressionStudy):
        raise ConfigError(f"{name} is not an expression study. `describe omop` shows what its source holds.")
    tables = []
    for role, entry, selection in study.entries():
        series = selection.series or entry
        try:
            version = run_step(plan, f"geo/{series}", notify)
        except ImmunolakeError as error:
            notify(f"{series}: {error}")
            rows = [(None, "the series cannot be read", None, None)]
            schema = {"class": pl.String, "left_out": pl.String, "value": pl.String, "samples": pl.UInt32}
            table = pl.DataFrame(rows, schema, orient="row")
        else:
            facts = SeriesFacts.of(version)
            with plan.store.connect(version) as db:
                fields = SampleFields(db, series, facts.samples)
            table = describe_labels(fields, facts.samples or facts.listed, selection, study.classes, notify)
        tables.append(table.select(pl.lit(role).alias("role"), pl.lit(entry).alias("entry"), pl.all()))
    data_docs.publish(plan.store)
    return pl.concat(tables)
