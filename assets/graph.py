"""A plan as Dagster's specs: each step's assets, the sources above them, and a check for each rule."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

import dagster as dg

from immunolake.assets import metadata
from immunolake.assets.snapshots import Snapshots
from immunolake.expectations.gate import Gate
from immunolake.warehouse.store.check import Severity
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.step import Step

UP_TO_DATE = "up_to_date"
SUMMARIES: dict[Severity, tuple[str, str]] = {
    "block": ("gate", "Every rule that must hold before this is published"),
    "warn": ("data_quality", "Every rule on faults that are handled and counted"),
}
"""They also carry the verdicts that have no asset of their own, such as those on a table that is absent."""


@dataclass(frozen=True)
class Node:
    """How one step appears in Dagster."""

    tables: dict[dg.AssetKey, str | None]
    """Its assets, each with its table where the step is several."""
    parents: dict[dg.AssetKey, tuple[str, str | None]]
    """The assets that it reads, each with its step and table."""
    sources: dict[dg.AssetKey, str]
    """The source assets of its files, each with the name of that input."""
    inputs: dg.AssetKey
    """A source asset that changes whenever `Plan` calls the step out of date, and says why.

    Dagster compares an asset only with its code and its direct parents. Without this one it would miss a new
    setting, a damaged file, or new data two steps above.
    """
    code_version: str
    checks: list[dg.AssetCheckSpec]
    snapshots: Snapshots | None

    @property
    def deps(self) -> list[dg.AssetKey]:
        """Every asset directly above it."""
        return [*self.parents, *self.sources, self.inputs]


def nodes(plan: Plan) -> dict[str, Node]:
    """Each step's node, by its key."""
    heads = plan.store.state().heads
    found: dict[str, Node] = {}
    for key, step in plan.steps.items():
        head = plan.store.find(key, heads.get(key))
        # A published table whose file has gone keeps its asset, which is where the gate's refusal belongs.
        tables = asset_keys(key, [*step.tables, *(head.tables if head and step.tables else ())])
        reads = plan.reads(key)
        found[key] = Node(
            tables=tables,
            parents={
                asset: (parent, table)
                for parent in step.upstream
                for asset, table in _read(found[parent], reads).items()
            },
            sources={dg.AssetKey(["sources", *each.name.split("/")]): each.name for each in step.inputs},
            inputs=dg.AssetKey(["inputs", *key.split("/")]),
            code_version=plan.code_version(key),
            checks=list(_check_specs(plan, step, tables)),
            snapshots=Snapshots.of(step, head),
        )
    return found


def asset_keys(key: str, tables: list[str]) -> dict[dg.AssetKey, str | None]:
    """A step named as a schema, such as `omop`, is an asset for each of its tables there. Any other is one."""
    several: dict[dg.AssetKey, str | None] = {
        dg.AssetKey(table.split(".", 1)): table for table in sorted(tables) if table.startswith(f"{key}.")
    }
    return several or {dg.AssetKey(key.split("/")): None}


def _read(parent: Node, reads: Collection[str] | None) -> dict[dg.AssetKey, str | None]:
    """At least one asset stays, since the edges also order a run."""
    return {asset: table for asset, table in parent.tables.items() if table in (reads or ())} or parent.tables


def check_name(rule: str) -> str:
    """A rule's name in the characters that Dagster allows."""
    return re.sub(r"\W", "_", rule, flags=re.ASCII)


def status_check(asset: dg.AssetKey) -> dg.AssetCheckSpec:
    """The check that repeats `immunolake status`."""
    return dg.AssetCheckSpec(UP_TO_DATE, asset=asset, description="What `immunolake status` says of this")


def _check_specs(
    plan: Plan, step: Step, tables: Mapping[dg.AssetKey, str | None]
) -> Iterator[dg.AssetCheckSpec]:
    suites = step.gate.declared(plan.store.root) if isinstance(step.gate, Gate) else []
    for asset, table in tables.items():
        yield status_check(asset)
        rules = {name: (text, severity) for severity, (name, text) in SUMMARIES.items() if step.gate}
        for suite in suites:
            if table in (None, suite.table):
                rules |= {check_name(rule.name): (rule.description, rule.severity) for rule in suite.rules}
        for name, (text, severity) in rules.items():
            yield dg.AssetCheckSpec(name, asset=asset, description=text, blocking=severity == "block")


def asset_specs(plan: Plan, key: str, node: Node, fresh_days: float | None) -> list[dg.AssetSpec]:
    """A step's own assets. With `fresh_days`, they are overdue that long after they were last built."""
    step = plan.steps[key]
    freshness = dg.FreshnessPolicy.time_window(timedelta(days=fresh_days)) if fresh_days else None
    return [
        dg.AssetSpec(
            asset,
            description=step.tables.get(table or "", step.description),
            deps=node.deps,
            group_name=asset.path[0],  # the graph labels an asset with only the last part of its key
            kinds=set(step.kinds),
            code_version=node.code_version,
            metadata=metadata.declared(plan.store, step, table),
            freshness_policy=freshness,
            skippable=True,
        )
        for asset, table in node.tables.items()
    ]


def source_specs(plan: Plan, graph: Mapping[str, Node]) -> list[dg.AssetSpec]:
    """The assets that are observed, and not built."""
    described = {each.name: each.description for step in plan.steps.values() for each in step.inputs}
    texts = {asset: described[name] for node in graph.values() for asset, name in node.sources.items()}
    texts |= {
        node.inputs: f"The settings of {key}, and all else that it is built from. `why` says what has changed."
        for key, node in graph.items()
    }
    return [
        dg.AssetSpec(asset, description=text, group_name=asset.path[0], skippable=True)
        for asset, text in texts.items()
    ]
