"""`immunolake run`: find what is out of date, and have Dagster build it."""

import os
from collections.abc import Sequence

from immunolake.expectations import data_docs, worker
from immunolake.orchestration.project_files import read_project
from immunolake.orchestration.steps import project_plan, select
from immunolake.warehouse.errors import ConfigError, ImmunolakeError
from immunolake.warehouse.store.plan import Plan
from immunolake.warehouse.store.release import refresh, retire
from immunolake.warehouse.store.store import Store


def run(store: Store, studies: Sequence[str] = (), until: str | None = None) -> list[str]:
    """Bring steps up to date and return their keys. A failure stops only the steps below it, and is raised last."""
    project = read_project(store.root)
    for name in set(studies) - project.sets.keys():
        project.study(name)
    project.settings.resources.apply()
    plan = project_plan(project, store)
    retire(store, plan.steps)
    wanted, tried, succeeded = select(plan, studies, until), list[str](), True
    plan.look(wanted)
    try:
        while keys := _next_wave(plan, wanted, tried):
            tried += keys
            succeeded &= _materialize(plan, keys)
    finally:
        refresh(store)
        data_docs.publish(store)
    if not succeeded:
        raise _failure(plan, wanted)
    return tried


def _next_wave(plan: Plan, wanted: list[str], tried: list[str]) -> list[str]:
    """What is out of date and can be built now.

    A new delivery can turn out to change a step that it was expected to spare. So whatever lies below a fresh
    step that follows a stale one waits, until that step has been judged again.
    """
    statuses = plan.statuses(wanted)
    stale = [key for key in wanted if not statuses[key].current]
    stopped = set(stale).intersection(tried)
    spared = set(plan.below(stale)).difference(stale)
    waiting = plan.below(stopped | spared)
    return [key for key in stale if key not in waiting]


def _materialize(plan: Plan, keys: list[str]) -> bool:
    if any(plan.steps[key].gate for key in keys):
        worker.prepare()
    import dagster as dg

    from immunolake.assets.graph import nodes
    from immunolake.assets.records import Records
    from immunolake.orchestration.automation import selection
    from immunolake.orchestration.dagster_home import INSTALLED, open_instance, process_tag
    from immunolake.orchestration.old_runs import delete_old_runs
    from immunolake.orchestration.quick_commits import quick_commits

    job = dg.build_reconstructable_job(
        "immunolake.orchestration.definitions",
        "update_job",
        reconstructable_args=(str(plan.store.root),),
        reconstructor_working_directory=str(INSTALLED),
    )
    assets = selection(nodes(plan), keys)
    with open_instance(plan.store) as instance, quick_commits(plan.store.home):
        with dg.execute_job(job, instance, asset_selection=assets, tags=process_tag(os.getpid())) as result:
            succeeded = result.success
        delete_old_runs(plan.store, instance)
        Records(plan, nodes(plan), instance).catch_up()
    return succeeded


def _failure(plan: Plan, keys: list[str]) -> ImmunolakeError:
    state, statuses = plan.store.state(), plan.statuses()
    failed = {key: state.failed[key] for key in keys if key in state.failed}
    problems = [f"{key}: {failure['message']}" for key, failure in failed.items()]
    problems += [statuses[key].reason for key in keys if key in state.blocked and key not in failed]
    left = [key for key in keys if not statuses[key].current and key not in {*failed, *state.blocked}]
    if left:
        problems.append(
            f"Not built: {', '.join(left[:6])}{', ...' if left[6:] else ''}. See `immunolake status`."
        )
    misused = any(failure["exit_status"] == ConfigError.exit_status for failure in failed.values())
    return (ConfigError if misused else ImmunolakeError)("\n".join(problems) or "The run did not finish.")
