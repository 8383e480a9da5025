"""The Dagster definitions of a project. `workspace.yaml` loads `defs`, and IMMUNOLAKE_PROJECT names the project."""

import os
import sys
from functools import partial
from pathlib import Path

import dagster as dg

from immunolake.assets.dagster_assets import snapshot_assets, source_assets, step_assets
from immunolake.assets.graph import asset_keys, nodes, status_check
from immunolake.assets.warehouse_resource import Warehouse
from immunolake.orchestration.automation import JOB, LoadPlan, file_sensor, schedule, selection, status_sensor
from immunolake.orchestration.dagster_home import tag_run
from immunolake.orchestration.project_files import read_project, read_settings
from immunolake.orchestration.schema import ProjectFile
from immunolake.orchestration.steps import project_plan
from immunolake.warehouse.errors import ConfigError, choices
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.release import open_project_store
from immunolake.warehouse.store.store import Store


def definitions(path: str | os.PathLike[str] = ".") -> dg.Definitions:
    """A project's assets, checks, job, schedule, sensors and `warehouse` resource, to merge with your own."""
    return assemble(*_opened(Path(path).expanduser().resolve()))


def _opened(root: Path) -> tuple[LoadPlan, ProjectFile]:
    open_project_store(root, notify=partial(print, file=sys.stderr))
    settings = read_settings(root)
    settings.resources.apply()
    return partial(load_plan, root), settings


def load_plan(root: Path) -> Plan:
    """A project's plan, from its files as they are now."""
    return project_plan(read_project(root), Store(root))


def assemble(load: LoadPlan, settings: ProjectFile, *, with_checks: bool = True) -> dg.Definitions:
    """The definitions of any plan."""
    plan = load()
    root, graph = plan.store.root, nodes(plan)
    fresh_days, assets = _fresh_days(plan, settings), selection(graph, graph)
    steps = [
        step_assets(
            plan, graph, key, fresh_days=fresh_days.get(key), with_checks=with_checks, on_start=tag_run
        )
        for key in graph
    ]
    steps += [
        snapshot_assets(plan, graph, key, node.snapshots, tag_run)
        for key, node in graph.items()
        if node.snapshots
    ]
    job = dg.define_asset_job(
        JOB,
        selection=dg.AssetSelection.assets(*assets),
        description="Builds the selected assets; unchanged work is skipped",
        config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},  # steps print their progress
        executor_def=_executor(settings),
    )
    sensors = [file_sensor(load, graph, settings.settle_seconds)] if settings.settle_seconds else []
    return dg.Definitions(
        assets=[source_assets(plan, graph), *steps] if graph else [],
        jobs=[job],
        schedules=[schedule(root, load, graph, settings.schedule, settings.timezone)]
        if settings.schedule
        else [],
        sensors=[status_sensor(load, graph, assets), *sensors],
        resources={"warehouse": Warehouse(path=str(root))},
    )


def _executor(settings: ProjectFile) -> dg.ExecutorDefinition:
    if (parallel := settings.resources.parallel_steps) > 1:
        return dg.multiprocess_executor.configured({"max_concurrent": parallel})
    return dg.in_process_executor


def _fresh_days(plan: Plan, settings: ProjectFile) -> dict[str, float]:
    sources = {key.rpartition("/")[2]: key for key, step in plan.steps.items() if not step.upstream}
    for name in settings.fresh_days.keys() - sources:
        raise ConfigError(
            f"{plan.store.root / 'project.yaml'}, fresh_days: there is no source '{name}'. {choices(name, sources)}"
        )
    return {sources[name]: days for name, days in settings.fresh_days.items()}


def _invalid(root: Path, error: ConfigError) -> dg.Definitions:
    """While the YAML files cannot be read, the stored assets stay in the UI, and each shows the error."""
    store, problem = Store(root), str(error)
    heads = [head for stored in store.state().heads.items() if (head := store.find(*stored))]
    keys = {head.key: list(asset_keys(head.key, list(head.tables))) for head in heads}
    above = {head.key: [asset for key in head.upstream for asset in keys.get(key, ())] for head in heads}
    text = f"**Nothing runs until this is fixed.**\n\n```\n{problem}\n```"
    specs = [
        dg.AssetSpec(asset, description=text, deps=above.get(key), group_name=asset.path[0], skippable=True)
        for key, assets in (keys or {"project": [dg.AssetKey("project")]}).items()
        for asset in assets
    ]

    @dg.multi_asset(specs=specs, check_specs=[status_check(spec.key) for spec in specs], can_subset=True)
    def invalid_project() -> dg.MaterializeResult:
        raise dg.Failure(problem, allow_retries=False)

    def load() -> Plan:
        raise error

    return dg.Definitions([invalid_project], sensors=[status_sensor(load, {}, [spec.key for spec in specs])])


def update_job(root: str) -> dg.JobDefinition:
    """The job, for a process that is given only the project's path.

    Steps report their checks anyhow, and declaring them would add two events for each to every run.
    """
    return assemble(*_opened(Path(root)), with_checks=False).resolve_job_def(JOB)


@dg.definitions
def defs() -> dg.Definitions:
    """The project in IMMUNOLAKE_PROJECT, else the current folder's, else the one that `make demo` wrote."""
    here = "." if Path("project.yaml").exists() or not Path("demo").exists() else "demo"
    root = Path(os.environ.get("IMMUNOLAKE_PROJECT", here)).resolve()
    try:
        # The UI's Materialize button uses the executor of the whole location.
        return dg.Definitions.merge(
            definitions(root), dg.Definitions(executor=_executor(read_settings(root)))
        )
    except ConfigError as error:
        return _invalid(root, error)
