"""Stages a feature set: a Parquet file for each date, of which only those that could differ are computed."""

from datetime import date
from pathlib import Path

import polars as pl

from immunolake.warehouse.cohorts.concept_sets import Resolver
from immunolake.warehouse.cohorts.periods import end_of_data
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.feature_sets import tables
from immunolake.warehouse.feature_sets.columns import decide
from immunolake.warehouse.feature_sets.digests import snapshot_digests
from immunolake.warehouse.feature_sets.people import find_spans
from immunolake.warehouse.feature_sets.settings import FeatureSet, Members
from immunolake.warehouse.feature_sets.tables import SetFacts, Snapshot
from immunolake.warehouse.feature_sets.values import each_snapshot
from immunolake.warehouse.feature_tables import FEATURES, WIDE_LIMIT
from immunolake.warehouse.features.dictionary import add_origins, column_of, dictionary
from immunolake.warehouse.features.extraction import VALUES
from immunolake.warehouse.features.labs import APART
from immunolake.warehouse.features.spec import Spec, inline
from immunolake.warehouse.features.staging import write_wide
from immunolake.warehouse.features.tables import LAB_UNITS
from immunolake.warehouse.spark.sharding import on_cluster
from immunolake.warehouse.sql import identifier, literal
from immunolake.warehouse.store import disk
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.version import scan
from immunolake.warehouse.tables import Table


def stage_set(build: Build, name: str, settings: FeatureSet) -> None:
    """Write features.<name> and its dictionary."""

    def notice(text: str) -> None:
        if text not in build.staged.notices:  # some columns are decided more than once
            build.notice(text)

    db, days = build.db, _days(build, settings)
    resolver = Resolver(db, build.root, notice)
    find_spans(resolver, settings)
    columns = decide(resolver, settings.features, days)
    spec, entries = columns.spec, dictionary(columns.spec)
    wide = len(entries) <= WIDE_LIMIT
    key = f"features.{name}"
    table = tables.WIDE.named(key, *map(column_of, entries)) if wide else tables.LONG.named(key)
    apart = [
        each.name for each in spec.features if each.key == APART
    ]  # earlier snapshots may have such results
    recipe = [settings.features, build.staged.code_version, build.staged.files, wide, apart]
    digests = snapshot_digests(db, spec, days, recipe)

    parts = {day: build.directory / f"{key}.{day}.parquet" for day in days}
    snapshots = _take_over(build, table, spec, digests, parts)
    missing = [day for day in days if day not in snapshots]
    build.progress(f"computing {len(missing):,} of {len(days):,} snapshots")
    with on_cluster(build):
        for day, people in each_snapshot(db, columns, missing, build.scratch):
            (write_wide if wide else _write_long)(build, table, spec, people, parts[day])
            snapshots[day] = _audited(build, spec, day, digests[day], len(people))
    build.add(table, *parts.values())

    build.write(FEATURES, [entry | {"study": name} for entry in entries])
    if "lab_units" in columns.inputs:
        build.write(LAB_UNITS, columns.inputs["lab_units"].with_columns(study=pl.lit(name)))
    add_origins(build, key, spec)
    people_from = (
        f"phenotypes.{settings.people.phenotype}" if isinstance(settings.people, Members) else "omop.person"
    )
    build.add_lineage(key, "person_id", people_from, "person_id")
    build.metadata.update(
        features=len(entries), snapshots=len(days), computed=len(missing), dates=f"{days[0]} to {days[-1]}"
    )
    SetFacts(snapshots=dict(sorted(snapshots.items())), numeric_labs=tuple(spec.labs)).add_to(build.staged)


def _days(build: Build, settings: FeatureSet) -> list[date]:
    last = settings.dates.until or end_of_data(build.db)
    if not last or not (days := settings.dates.through(last)):
        raise ConfigError(
            f"dates: the extract has nothing as late as {settings.dates.first}. Make `from` earlier."
        )
    return days


def _take_over(
    build: Build, table: Table, spec: Spec, digests: dict[date, str], parts: dict[date, Path]
) -> dict[date, Snapshot]:
    """The previous version's snapshots that are still right. Its file is shared, unless the columns differ."""
    previous = build.previous
    if not previous:
        return {}
    kept = {
        day: snapshot
        for day, snapshot in SetFacts.of(previous).snapshots.items()
        if snapshot.digest == digests.get(day) and (previous.directory / parts[day].name).exists()
    }
    if not kept:
        return {}
    before = [(name, kind) for name, kind, _ in previous.tables[table.name]["columns"]]
    now = [(name, kind) for name, kind, _ in table.columns]
    same, zeros = set(before), {each.name for each in spec.features if each.zero_when_absent}
    cells = ", ".join(
        identifier(name)
        if (name, kind) in same
        else f"{0 if name in zeros else 'NULL'}::{kind} AS {identifier(name)}"
        for name, kind in now
    )
    for day in kept:
        stored = previous.directory / parts[day].name
        if before == now:
            disk.link(stored, parts[day])
        else:
            build.db.execute(
                f"COPY (SELECT {cells} FROM ({scan([stored])})) TO {literal(parts[day])} (FORMAT parquet)"
            )
    return kept


def _write_long(build: Build, table: Table, spec: Spec, people: pl.DataFrame, part: Path) -> None:
    """Someone with no value at all still has a row, for their missing age."""
    names = inline("slot INTEGER, feature VARCHAR", enumerate(each.name for each in spec.features))
    rows = f"""SELECT person_id, index_date, coalesce(feature, 'age') AS feature, value, category
        FROM given_people LEFT JOIN (FROM {VALUES} JOIN {names} USING (slot)) USING (place)"""
    build.db.execute(f"COPY ({rows}) TO {literal(part)} (FORMAT parquet)")


def _audited(build: Build, spec: Spec, day: date, digest: str, people: int) -> Snapshot:
    """For the gate. The cutoff is worked out afresh, and not taken from the feature query."""
    [(values, late, infinite)] = build.db.sql(
        f"""SELECT count(*), count(*) FILTER (latest > DATE '{day}' - {spec.settings.gap_days}),
            count(*) FILTER (NOT isfinite(value)) FROM {VALUES}"""
    ).fetchall()
    return Snapshot(digest=digest, people=people, values=values, late=late, infinite=infinite)
