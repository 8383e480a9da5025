"""A feature set's dates as the partitions of an asset of their own, `snapshots/<name>`.

The step's asset stays whole: Dagster cannot call a partitioned asset out of date, and a job cannot hold two
calendars. The partitions are a view of it, and each has the data version of its own rows.
"""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import dagster as dg

from immunolake.assets.feature_sets import SetStep
from immunolake.warehouse.disclosure import safe_count
from immunolake.warehouse.feature_sets.settings import Dates
from immunolake.warehouse.feature_sets.tables import SetFacts, Snapshot
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.version import Version

DATA_VERSION = "dagster/data_version"
_SHORTEST = {"day": 1, "week": 7, "month": 28, "quarter": 89, "year": 365}


@dataclass(frozen=True)
class Snapshots:
    """How a feature set's dates appear in Dagster."""

    asset: dg.AssetKey
    dates: Dates
    last: date | None
    """With none, the partitions run on with the clock."""

    @classmethod
    def of(cls, step: Step, head: Version | None) -> Snapshots | None:
        """None for any other step. An extract whose dates are shifted ahead of the clock ends the partitions."""
        if not isinstance(step, SetStep):
            return None
        ahead = [day for day in SetFacts.of(head).snapshots if day > date.today()] if head else []
        last = step.dates.until or max((day for day in ahead if day >= step.dates.first), default=None)
        return cls(dg.AssetKey(["snapshots", str(step.study)]), step.dates, last)

    def key(self, day: date) -> str:
        """The date itself, or the first of its month where the day is one that some months lack."""
        in_every_month = self.dates.first.day <= 28 and (self.dates.first + timedelta(1)).day > 1
        return str(day if in_every_month or self.dates.every in ("day", "week") else day.replace(day=1))

    @property
    def partitions(self) -> dg.TimeWindowPartitionsDefinition:
        """Each runs from its key to the next. A snapshot can be taken as soon as its window opens."""
        first = date.fromisoformat(self.key(self.dates.first))
        months = ",".join(map(str, range((first.month - 1) % 3 + 1, 13, 3)))
        cron = {
            "day": "* * *",
            "week": f"* * {first.isoweekday() % 7}",
            "month": f"{first.day} * *",
            "quarter": f"{first.day} {months} *",
            "year": f"{first.day} {first.month} *",
        }[self.dates.every]
        days = self.dates.through(self.last) if self.last else []
        ahead = (days[-1] - date.today()).days if days else 0
        return dg.TimeWindowPartitionsDefinition(
            cron_schedule=f"0 0 {cron}",
            fmt="%Y-%m-%d",
            start=str(first),
            end=self.key(self.dates.nth(len(days))) if days else None,
            end_offset=1 + (ahead // _SHORTEST[self.dates.every] + 1 if ahead > 0 else 0),
        )

    def spec(self, step: Step) -> dg.AssetSpec:
        """As a virtual asset, a partition is not called out of date just because a later one was added."""
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            return dg.AssetSpec(
                self.asset,
                description=f"The rows of {step.table}, a partition for each index_date",
                deps=[dg.AssetKey(step.key.split("/"))],
                group_name=self.asset.path[0],
                kinds={"parquet"},
                metadata={"dagster/table_name": step.table},
                partitions_def=self.partitions,
                is_virtual=True,
                skippable=True,
            )

    def recorded(self, instance: dg.DagsterInstance) -> dict[str, str]:
        """The data version that Dagster has of each partition."""
        tags = instance.event_log_storage.get_latest_tags_by_partition(
            self.asset, dg.DagsterEventType.ASSET_MATERIALIZATION, [DATA_VERSION]
        )
        return {key: each[DATA_VERSION] for key, each in tags.items()}

    def forget_dropped(self, instance: dg.DagsterInstance, version: Version) -> None:
        """Dagster cannot wipe one partition, so all go, and `events` then records those that remain."""
        if self.recorded(instance).keys() - set(map(self.key, SetFacts.of(version).snapshots)):
            instance.wipe_assets([self.asset])

    def result(self, version: Version, asked: Collection[str]) -> dg.MaterializeResult | None:
        """The output that a run's later ops wait for, unless it asked for a date past the end of the data.

        Dagster gives one data version to all of a run's partitions, which `events` then corrects.
        """
        stored = {self.key(day): (day, each) for day, each in SetFacts.of(version).snapshots.items()}
        if not stored.keys() >= set(asked):
            return None
        day, snapshot = stored[min(asked)]
        shown = _shown(day, snapshot) if len(asked) == 1 else None
        return dg.MaterializeResult(
            asset_key=self.asset,
            metadata=shown,
            data_version=dg.DataVersion(snapshot.digest if shown else version.id),
        )

    def events(
        self, instance: dg.DagsterInstance, version: Version, again: Collection[object], *, current: bool
    ) -> Iterator[dg.AssetMaterialization]:
        """One for each stored snapshot that Dagster lacks or wrongly takes for failed, or whose key is in `again`."""
        stored, recorded = SetFacts.of(version).snapshots, self.recorded(instance)
        states = instance.get_status_by_partition(self.asset, list(recorded), self.partitions) or {}
        for day, snapshot in stored.items():
            key = self.key(day)
            mended = current and getattr(states.get(key), "value", None) == "FAILED"
            if recorded.get(key) != snapshot.digest or key in again or mended:
                yield dg.AssetMaterialization(
                    self.asset,
                    partition=key,
                    metadata=_shown(day, snapshot),
                    tags={DATA_VERSION: snapshot.digest, "dagster/data_version_is_user_provided": "true"},
                )


def _shown(day: date, snapshot: Snapshot) -> dict[str, str]:
    return {"index_date": str(day), "rows": safe_count(snapshot.people)}
