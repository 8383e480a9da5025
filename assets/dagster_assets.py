"""Each step as an op that builds its Dagster assets, and the op that observes their sources."""

import os
import time
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import dagster as dg

from immunolake.assets.graph import Node, asset_specs, source_specs
from immunolake.assets.records import Event, Records
from immunolake.assets.snapshots import DATA_VERSION, Snapshots
from immunolake.expectations import data_docs, worker
from immunolake.warehouse.errors import explain
from immunolake.warehouse.progress import say
from immunolake.warehouse.store.plan import Plan, describe_block
from immunolake.warehouse.store.runner import run_step
from immunolake.warehouse.store.step import Step


def step_assets(
    plan: Plan,
    graph: Mapping[str, Node],
    key: str,
    *,
    fresh_days: float | None,
    with_checks: bool,
    on_start: Callable[[dg.DagsterInstance, str], None],
) -> dg.AssetsDefinition:
    """A step runs whole, from any one of its tables. Its checks alone report the stored verdicts."""

    @dg.multi_asset(
        name=_op_name(key),
        specs=asset_specs(plan, key, graph[key], fresh_days),
        check_specs=graph[key].checks if with_checks else None,
        can_subset=True,
    )
    def assets(context: dg.AssetExecutionContext) -> Iterator[Any]:
        on_start(context.instance, context.run.run_id)
        chosen, checks = context.selected_asset_keys, context.selected_asset_check_keys
        problem = _build(context, plan, plan.steps[key]) if chosen else None
        records = Records(plan, graph, context.instance, only=key)
        if not chosen:
            events: Iterator[Event] = records.checks(key, again=checks)
        elif problem:
            events = records.events(key, failed=chosen, again=checks)
        else:
            events = records.events(key, again={*chosen, *checks})
        for event in events:
            yield _as_output(event, () if problem else {*chosen, *checks})
        if problem:
            raise dg.Failure(problem, allow_retries=False)

    return assets


def snapshot_assets(
    plan: Plan,
    graph: Mapping[str, Node],
    key: str,
    snapshots: Snapshots,
    on_start: Callable[[dg.DagsterInstance, str], None],
) -> dg.AssetsDefinition:
    """A backfill of any dates brings the whole set up to date, which computes only the snapshots that differ."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):

        @dg.multi_asset(
            name=_op_name(snapshots.asset.to_user_string()),
            specs=[snapshots.spec(plan.steps[key])],
            backfill_policy=dg.BackfillPolicy.single_run(),
        )
        def assets(context: dg.AssetExecutionContext) -> Iterator[Any]:
            on_start(context.instance, context.run.run_id)
            if problem := _build(context, plan, plan.steps[key]):
                raise dg.Failure(problem, allow_retries=False)
            asked, version = (
                set(context.partition_keys),
                plan.store.version(key, plan.store.state().heads[key]),
            )
            if result := snapshots.result(version, asked):
                yield result
            else:
                context.log.warning(
                    "Some of these dates lie past the end of the data, and have no snapshot yet."
                )
            yield from Records(plan, graph, context.instance, only=key).events(
                key, again=() if result else asked
            )

    return assets


def _op_name(key: str) -> str:
    return key.replace("/", "__").replace("-", "_dash_")


def source_assets(plan: Plan, graph: Mapping[str, Node]) -> dg.AssetsDefinition:
    """The files and settings above the steps. Observing them builds nothing."""

    def observe(context: dg.AssetExecutionContext) -> Iterator[dg.ObserveResult]:
        records = Records(plan, graph, context.instance)
        seen = {each.asset_key: each for key in graph for each in records.sources(key)}
        for asset in context.selected_asset_keys:
            version = dg.DataVersion(seen[asset].tags[DATA_VERSION])
            yield dg.ObserveResult(asset_key=asset, data_version=version, metadata=seen[asset].metadata)

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # users can do nothing about it
        specs = source_specs(plan, graph)
        return dg.multi_observable_source_asset(name="observe_inputs", specs=specs, can_subset=True)(observe)


def _as_output(event: Event, selected: Collection[object]) -> Any:
    """What the run selected must be an output of the op, since the ops below wait for those."""
    if isinstance(event, dg.AssetMaterialization) and event.tags and event.asset_key in selected:
        return dg.MaterializeResult(
            asset_key=event.asset_key,
            metadata=event.metadata,
            data_version=dg.DataVersion(event.tags[DATA_VERSION]),
            tags=event.tags,
        )
    if isinstance(event, dg.AssetCheckEvaluation) and event.asset_check_key in selected:
        return dg.AssetCheckResult(
            asset_key=event.asset_key,
            check_name=event.check_name,
            passed=event.passed,
            severity=event.severity,
            description=event.description,
            metadata=event.metadata,
        )
    return event


def _build(context: dg.AssetExecutionContext, plan: Plan, step: Step) -> str | None:
    """Returns what stopped it, if anything. Dagster would store an error's chain, which can quote rows."""

    def progress(text: str) -> None:
        context.log.info(text)
        say(f"  {step.key}: {text}")

    plan.store.notify = progress
    if step.gate:
        worker.prepare()
    started = time.perf_counter()
    say(f"{step.key} ...")
    try:
        version = run_step(plan, step.key, progress)
        data_docs.publish(plan.store)
    except Exception as error:
        if os.environ.get("IMMUNOLAKE_DEBUG"):
            traceback.print_exc()
        say(f"{step.key} failed")
        return str(explain(error, people=step.has_patient_rows))
    outcome = "blocked" if version.blocking() else "done"
    say(f"{step.key} {outcome} in {time.perf_counter() - started:.1f} s")
    return describe_block(version) if version.blocking() else None
