"""The events that bring Dagster's records in line with the store, whatever has changed it.

`Plan` alone judges what is out of date. Dagster derives its states from its events, so this module compares the
latest ones with `Plan`, and makes those that are missing. When the two agree, it makes none.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,  # what ties a result to a materialization has no public name
)

from immunolake.assets import metadata, verdicts
from immunolake.assets.graph import Node
from immunolake.assets.snapshots import DATA_VERSION
from immunolake.warehouse.store import fingerprint
from immunolake.warehouse.store.plan import UNREADABLE, Plan
from immunolake.warehouse.store.version import Version

type Event = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation

_CODE_VERSION = "dagster/code_version"
_INPUT_VERSION = "dagster/input_data_version/"
_ABSENT = "NULL"


class Records:
    """The store as it is now, against a Dagster instance that has `graph` loaded."""

    def __init__(
        self, plan: Plan, graph: Mapping[str, Node], instance: dg.DagsterInstance, *, only: str | None = None
    ) -> None:
        self.plan, self.store, self.instance = plan, plan.store, instance
        self.graph = {key: node for key, node in graph.items() if key in plan.steps}
        self.state, self.statuses = plan.store.state(), plan.statuses([only] if only else None)

    def digest(self) -> str:
        """It changes whenever `catch_up` may have work to do, and is much quicker."""
        runs = self.instance.get_run_records(limit=1, order_by="update_timestamp")
        latest = [(run.storage_id, run.dagster_run.status) for run in runs]
        return fingerprint.digest(repr([self.state, self.statuses, self.graph, latest]))

    def catch_up(self) -> None:
        """Record all that is missing. A step that is in an unfinished run is left to that run."""
        run_of = cache(self.instance.get_run_by_id)
        for key, node in self.graph.items():
            entries = self._entries(node).items()
            partitioned = asset_entries(self.instance, [node.snapshots.asset]) if node.snapshots else {}
            runs = {
                asset: run_of(entry.last_run_id)
                for asset, entry in (*entries, *partitioned.items())
                if entry and entry.last_run_id
            }
            if any(run and not run.is_finished for run in runs.values()):
                continue
            failed = [
                asset
                for asset, entry in entries
                if (run := runs.get(asset))
                and run.is_failure
                and getattr(entry.last_materialization, "run_id", None) != run.run_id
            ]
            if node.snapshots and (version := self._shown(key)):
                node.snapshots.forget_dropped(self.instance, version)
            for event in self.events(key, failed=failed):
                self.instance.report_runless_asset_event(event)
            self._forget_unrun_checks(node)

    def events(
        self, key: str, *, failed: Collection[dg.AssetKey] = (), again: Collection[Any] = ()
    ) -> Iterator[Event]:
        """A step's missing events, each of which must be stored before the next is asked for.

        `failed` are assets that Dagster takes for failed. Assets, partitions and checks in `again` get one anyhow.
        """
        yield from self.changed_sources(key)
        if version := self._shown(key):
            for asset, entry in self._entries(self.graph[key]).items():
                last = entry and entry.last_materialization
                recorded, tags = (
                    last.asset_materialization.tags if last else {},
                    self._tags(key, asset, version),
                )
                if self.statuses[key].current:
                    differs = _provenance(recorded) != _provenance(tags)
                else:
                    differs = recorded.get(DATA_VERSION) != tags[DATA_VERSION]
                if differs or asset in again or (asset in failed and not self._at_fault(key, asset)):
                    table = self.graph[key].tables[asset]
                    shown = metadata.of_version(self.store, self.plan.steps[key], version, table)
                    yield dg.AssetMaterialization(asset, metadata=shown, tags=tags)
                if recorded.get(DATA_VERSION) != tags[DATA_VERSION]:
                    yield from metadata.plot_observations(self.plan.steps[key], version)
            if snapshots := self.graph[key].snapshots:
                yield from snapshots.events(self.instance, version, again, current=self.statuses[key].current)
        yield from self.checks(key, again)

    def sources(self, key: str) -> Iterator[dg.AssetObservation]:
        """What the source assets above a step hold now."""
        node, status = self.graph[key], self.statuses[key]
        for asset, name in node.sources.items():
            yield dg.AssetObservation(asset, tags={DATA_VERSION: status.inputs.get(name, UNREADABLE)})
        shown = self._shown(key)
        wanted = shown.id if shown and status.current else f"{status.cause}-{status.wanted}"
        yield dg.AssetObservation(
            node.inputs, metadata={"why": verdicts.in_words(status)}, tags={DATA_VERSION: wanted}
        )

    def changed_sources(self, key: str) -> Iterator[dg.AssetObservation]:
        """Those of `sources` that Dagster does not have yet."""
        for now in self.sources(key):
            last = self.instance.fetch_observations(now.asset_key, limit=1).records
            then = last[0].asset_observation if last else None
            if not then or (then.tags[DATA_VERSION], then.metadata) != (now.tags[DATA_VERSION], now.metadata):
                yield now

    def checks(self, key: str, again: Collection[Any] = ()) -> Iterator[dg.AssetCheckEvaluation]:
        """The results that Dagster lacks. It shows only those that are about an asset's latest materialization."""
        node, status = self.graph[key], self.statuses[key]
        judged, latest = self._blocked(key) or self._shown(key), self._latest_checks(node)
        for asset, entry in self._entries(node).items():
            results = [*verdicts.of_gate(self.plan.steps[key], node, asset, judged)] if judged else []
            if judged or status.standing == "failed" or any(check.asset_key == asset for check in latest):
                results.append(verdicts.of_status(asset, status))
            for result in results:
                result, last = aimed(result, entry), latest.get(result.asset_check_key)
                if result.asset_check_key in again or not last or _gist(last.evaluation) != _gist(result):
                    yield result

    @cached_property
    def _pinned_parts(self) -> dict[str, str]:
        """The held versions that a pin publishes, in the place of their steps' latest ones."""
        pins = [self.store.find(key, self.state.heads.get(key)) for key in self.state.pinned]
        parts = {key: part for pin in pins if pin for key, part in pin.upstream.items()}
        return {
            key: parts[key]
            for key, step in self.plan.steps.items()
            if key in parts and step.published_with_child
        }

    def _shown(self, key: str) -> Version | None:
        return self.store.find(key, self._pinned_parts.get(key) or self.state.heads.get(key))

    def _blocked(self, key: str) -> Version | None:
        return self.store.find(key, self.state.blocked.get(key))

    def _at_fault(self, key: str, asset: dg.AssetKey) -> bool:
        """A step is blocked whole, but the tables that broke no rule have not failed."""
        tables, status, blocked = self.graph[key].tables, self.statuses[key], self._blocked(key)
        blamed = (
            {check.table for check in blocked.blocking()} if blocked and status.cause == "blocked" else set()
        )
        return not status.current and (tables[asset] in blamed or blamed.isdisjoint(tables.values()))

    def _tags(self, key: str, asset: dg.AssetKey, version: Version) -> dict[str, str]:
        """Dagster calls an asset synced when these match its code and the latest versions above it."""
        node, status = self.graph[key], self.statuses[key]
        files = status.inputs if status.current else version.inputs
        above = {
            each: _data_version(self._shown(step), table) for each, (step, table) in node.parents.items()
        }
        above |= {each: files.get(name, UNREADABLE) for each, name in node.sources.items()}
        tags = {
            DATA_VERSION: _data_version(version, node.tables[asset]),
            "dagster/data_version_is_user_provided": "true",
            _CODE_VERSION: version.code_version
            if status.cause in ("code", "libraries")
            else node.code_version,
        }
        for each, data_version in (above | {node.inputs: version.id}).items():
            tags[_INPUT_VERSION + each.to_user_string()] = data_version
            tags[f"dagster/input_event_pointer/{each.to_user_string()}"] = _ABSENT
        return tags

    def _entries(self, node: Node) -> dict[dg.AssetKey, Any]:
        return asset_entries(self.instance, list(node.tables))

    def _latest_checks(self, node: Node) -> Mapping[dg.AssetCheckKey, Any]:
        keys = [spec.key for spec in node.checks]
        return self.instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)

    def _forget_unrun_checks(self, node: Node) -> None:
        """Dagster calls a check failed if a run planned it and then failed. Planned by no run, it is not."""
        for last in self._latest_checks(node).values():
            if last.run_id and not isinstance(last.evaluation, dg.AssetCheckEvaluation):
                run = self.instance.get_run_by_id(last.run_id)
                if run and run.is_failure:
                    self.instance.store_event(last.event._replace(run_id=""))


def asset_entries(instance: dg.DagsterInstance, assets: list[dg.AssetKey]) -> dict[dg.AssetKey, Any]:
    """Dagster's entry for each asset, with its latest run and materialization, or None."""
    entries = (record.asset_entry for record in instance.get_asset_records(assets))
    return dict.fromkeys(assets) | {entry.asset_key: entry for entry in entries}


def aimed(result: dg.AssetCheckEvaluation, entry: Any) -> dg.AssetCheckEvaluation:
    """A result as one about the asset's latest materialization."""
    if not (last := entry and entry.last_materialization_record):
        return result
    target = AssetCheckEvaluationTargetMaterializationData(
        storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp
    )
    return dg.AssetCheckEvaluation(
        result.asset_key,
        result.check_name,
        result.passed,
        result.metadata,
        target,
        result.severity,
        result.description,
    )


def _data_version(version: Version | None, table: str | None) -> str:
    if version is None:
        return _ABSENT
    if table is None:
        return version.id
    return version.table_digest(table) if table in version.tables else "absent"


def _provenance(tags: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in tags.items()
        if name in (DATA_VERSION, _CODE_VERSION) or name.startswith(_INPUT_VERSION)
    }


def _gist(result: object) -> object:
    if not isinstance(result, dg.AssetCheckEvaluation):  # it was only planned
        return None
    target = result.target_materialization_data
    return result.passed, result.severity, result.description, result.metadata, target and target.storage_id
