"""Freezes a study's features on its extract, and stages them with their dictionary."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from immunolake.warehouse import resources
from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.cohorts.selection import define_cohort
from immunolake.warehouse.cohorts.staging import stage_cohort
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.feature_tables import FEATURES, WIDE_LIMIT
from immunolake.warehouse.features import extraction, labs, tables
from immunolake.warehouse.features.dictionary import add_origins, column_of, dictionary
from immunolake.warehouse.features.groups import check_names, macro_sql
from immunolake.warehouse.features.lab_refresh import lab_queries
from immunolake.warehouse.features.refresh import Refresh
from immunolake.warehouse.features.settings import EhrDesign
from immunolake.warehouse.features.spec import Spec, SpecFacts, inline
from immunolake.warehouse.sql import literal, qualified
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.tables import Table

_ROWS_AT_ONCE = 1_000_000
_INPUTS = {"lab_units": tables.LAB_UNITS, "covariates": tables.COVARIATES}
_CELLS_PER_MIB, _MOST_CELLS, _MOST_ROWS = 8192, 32_000_000, 122_880
"""Of a row group, which is held whole while it is written."""


def freeze_cohort(build: Build, study: str, design: EhrDesign) -> None:
    """Resolve a study's concept sets on its extract, and stage the cohort that they select."""
    resolver = Resolver(build.db, build.root, build.notice)
    spec = Spec(define_cohort(resolver, design.cohort, design.features.gap_days), design.features)
    stage_cohort(build, study, design.cohort, *extraction.cohort(build.db, spec, Refresh.of(build)))
    SpecFacts(spec=spec).add_to(build.staged)


def stage_features(
    build: Build,
    study: str,
    spec: Spec,
    inputs: dict[str, pl.DataFrame],
    people: pl.DataFrame,
    *,
    others: pl.DataFrame,
    other_entries: Sequence[Mapping[str, Any]],
) -> None:
    """Write the features of `people`, with the undated columns `others` and their dictionary rows."""
    entries = dictionary(spec) + [dict(entry) for entry in other_entries]
    check_names([entry["feature"] for entry in entries])
    build.write(FEATURES, [entry | {"study": study} for entry in entries])
    name, refresh = f"features.{study}", Refresh.of(build)
    quicker = lab_queries(refresh, name, spec, people, inputs) if refresh else None
    extraction.compute(build.db, spec, people, inputs, quicker)

    others = people.select(ENTRY).hstack(others.drop("person_id").get_columns())
    if len(entries) > WIDE_LIMIT:
        _write_long(build, tables.LONG.named(name), spec, others)
    else:
        table = tables.WIDE.named(name, *map(column_of, entries))
        build.add(table, write_wide(build, table, spec, others, build.new_part(table)))
    add_origins(build, name, spec)
    for key in ENTRY:
        build.add_lineage(name, key, f"cohorts.{study}", key)
    _publish_routes(build, study, spec, inputs)
    build.metadata.update(
        people=safe_count(people["person_id"].n_unique()),
        features=len(entries),
        gap_days=spec.settings.gap_days,
    )
    SpecFacts(spec=spec, methods=_methods(spec)).add_to(build.staged)


def write_wide(build: Build, table: Table, spec: Spec, others: pl.DataFrame, part: Path) -> Path:
    """Write what was computed as a Parquet file. `others` has each place's keys, and any further columns."""
    types = {"BIGINT": pl.Int64, "DATE": pl.Date, "DOUBLE": pl.Float64, "VARCHAR": pl.String}
    schema = pl.Schema({name: types[kind] for name, kind, _ in table.columns})

    def blocks(*_: object) -> Iterator[pl.DataFrame]:
        first = 0
        for block in extraction.wide_blocks(build.db, spec, len(others), others.width):
            ids, dates, *beside = others.slice(first, len(block))
            first += len(block)
            yield pl.DataFrame([ids, dates, *pl.DataFrame(block), *beside], schema)

    # Polars packs NULLs tighter than Arrow does, and a lab's values compress better the more are together.
    cells = min(resources.memory_mib() * _CELLS_PER_MIB, _MOST_CELLS)
    rows = min(max(cells // len(schema), 1), _MOST_ROWS)
    register_io_source(blocks, schema=schema).sink_parquet(part, row_group_size=rows)
    return part


def _write_long(build: Build, table: Table, spec: Spec, others: pl.DataFrame) -> None:
    names = inline("slot INTEGER, feature VARCHAR", enumerate(each.name for each in spec.features))
    build.write(table, f"FROM {extraction.VALUES} JOIN given_people USING (place) JOIN {names} USING (slot)")
    step = max(1, _ROWS_AT_ONCE // max(len(others), 1))
    for column, kind in (("value", pl.Float64), ("category", pl.String)):
        own = [each for each in others.drop(ENTRY) if each.dtype.is_numeric() == kind.is_numeric()]
        for some in batched(own, step, strict=False):
            block = others.select(ENTRY).hstack([each.cast(kind) for each in some])
            build.write(
                table, block.unpivot(index=ENTRY, variable_name="feature", value_name=column).drop_nulls()
            )


def _publish_routes(build: Build, study: str, spec: Spec, inputs: dict[str, pl.DataFrame]) -> None:
    """The macro for other people and dates, and the account of what became of each lab result."""
    about = {"study": study, "gap_days": spec.settings.gap_days, "labs": "lab_units" in inputs}
    build.write(tables.STUDIES, [about])
    stored = {}
    for name, frame in inputs.items():
        build.write(_INPUTS[name], frame.with_columns(study=pl.lit(study)))
        stored[name] = f"FROM {_INPUTS[name].name} WHERE study = {literal(study)}"
    macro = f"features.{study}_at"
    build.define(
        macro,
        macro_sql(build.db, spec, macro, stored),
        "The study's features, but for genotypes and SQL, of the person_id and index_date in the table that you name",
    )
    if "lab_units" not in stored:
        return
    latest = (
        f"(SELECT person_id, max(index_date) AS index_date FROM {qualified(f'cohorts.{study}')} GROUP BY 1)"
    )
    view, audit = f"labs.{study}", labs.audit_sql(spec, latest, stored["lab_units"])
    build.define(
        view,
        f"CREATE OR REPLACE VIEW {qualified(view)} AS {audit}",
        "Every measurement of the study's cohort, with its converted value and the rule at the person's last cutoff",
    )
    units = inputs["lab_units"].filter(pl.col("concept_id").is_in(list(spec.labs)))
    for rule, count in units.group_by("rule").agg(pl.sum("results")).sort("rule").rows():
        if count and rule.startswith("left out"):
            build.notice(f"Lab results {rule}: {safe_count(count)}. See quality.lab_units.")
    if placeholders := int(units["sentinels"].sum()):
        build.notice(
            f"Lab results left out as placeholders or impossible: {safe_count(placeholders)}. See {view}."
        )


def _methods(spec: Spec) -> str:
    groups = ", ".join(dict.fromkeys(feature.source for feature in spec.features))
    text = (
        f"Features ({groups}) used records dated {spec.settings.gap_days} or more days before the index date."
    )
    if spec.labs:
        text += (
            " Each lab was converted to one unit. Placeholders, impossible negatives and repeats were left out, and a"
            " result given as a limit, such as <5, took the limit's value."
        )
    if spec.slots("surveys"):
        text += " Skipped and declined survey questions were missing."
    return text
