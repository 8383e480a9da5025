"""Stage, check, publish: the only way that a step's output reaches the store."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from immunolake.warehouse.errors import BlockedError, ImmunolakeError, InputError, explain
from immunolake.warehouse.store import disk, fingerprint
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.plan import UNREADABLE, Plan
from immunolake.warehouse.store.release import changing
from immunolake.warehouse.store.status import describe_block
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.store import State, Store
from immunolake.warehouse.store.tables import own_rows
from immunolake.warehouse.store.version import Version

Progress = Callable[[str], None]


def run_steps(store: Store, steps: Sequence[Step], progress: Progress = lambda _: None) -> dict[str, Version]:
    """Run steps in this process, and stop at the first that fails or is blocked."""
    plan = Plan(store, steps)
    versions = {}
    for key in plan.steps:
        versions[key] = run_step(plan, key, progress)
        if versions[key].blocking():
            raise BlockedError(describe_block(versions[key]))
    return versions


def run_step(plan: Plan, key: str, progress: Progress) -> Version:
    """Bring one step up to date, and return its version, which is unpublished if it has `blocking` checks."""
    store, step = plan.store, plan.steps[key]
    store.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = store.home / "locks" / f"step.{store.folder(key).name}"
    with disk.locked(lock, waiting=lambda: progress("waiting for another run of this step")):
        state = store.state()
        if key in state.pinned:
            if not (status := plan.statuses([key])[key]).current:
                raise ImmunolakeError(status.reason)
            return store.version(key, state.heads[key])
        upstream = _checked_upstream(plan, step, state)
        attempt = UNREADABLE
        try:
            with ExitStack() as held:
                for each in step.inputs:
                    held.enter_context(each.held(store))
                stamps = _stamps(step)
                draft = plan.draft(key, upstream)
                attempt = draft.id
                version = _reusable(plan, draft, state) or _build(plan, draft, stamps, progress)
            _record(store, version)
        except Exception as error:
            known = explain(error, people=step.has_patient_rows)
            with changing(store, f"{key} failed") as state:
                state.failed[key] = {
                    "version": attempt,
                    "message": str(known),
                    "exit_status": known.exit_status,
                }
            raise
    return version


def _stamps(step: Step) -> list[fingerprint.Stamps]:
    return [each.stamps() for each in step.inputs]


def _checked_upstream(plan: Plan, step: Step, state: State) -> dict[str, str]:
    """The versions to build from. Nothing above is stale, blocked or failed, unless a pin stands in between."""
    statuses, needed = plan.statuses(step.upstream), set(step.upstream)
    for key in reversed(statuses):
        if key in needed and key not in state.pinned:
            needed.update(plan.steps[key].upstream)
    refusal = f"{step.key} was not built, because"
    for key, status in statuses.items():
        if key in needed and status.standing == "stale":
            raise BlockedError(f"{refusal} {key} is out of date: {status.summary}. Materialize it first.")
        if key in needed and not status.current:
            what = "failed" if status.standing == "failed" else "was blocked by the gate"
            raise BlockedError(f"{refusal} {key} {what}. See `immunolake status`.")
    for key in set(step.upstream) - state.heads.keys():
        raise BlockedError(f"{refusal} {key} is not built yet.")
    return {key: statuses[key].wanted if key in statuses else state.heads[key] for key in step.upstream}


def _reusable(plan: Plan, draft: Version, state: State) -> Version | None:
    """A stored version that is what the draft would be."""
    store, key = plan.store, draft.key
    readings = (
        {tuple(each.reads) for each in store.stored(key) if each.reads is not None}
        if plan.by_table(key)
        else ()
    )
    for id_ in sorted(
        (plan.reading(draft, tables).id for tables in [None, *readings]),
        key=lambda id_: id_ != state.heads.get(key),
    ):
        stored = store.find(key, id_)
        # A refusal can rest on the version that was published then, so only the latest one stands.
        if (
            stored
            and plan.is_whole(stored, state)
            and (not stored.blocking() or state.blocked.get(key) == id_)
        ):
            return stored
    return None


def _build(plan: Plan, draft: Version, stamps: list[fingerprint.Stamps], progress: Progress) -> Version:
    store, step = plan.store, plan.steps[draft.key]
    work = store.home / "staging" / store.folder(step.key).name
    shutil.rmtree(work, ignore_errors=True)
    staged = replace(draft, directory=work / "version")
    for folder in (staged.directory, work / "scratch"):
        folder.mkdir(parents=True)
    state = store.state()
    previous, refused = (store.find(step.key, ids.get(step.key)) for ids in (state.heads, state.blocked))
    earlier = [each for each in (previous, refused) if each]
    for version in earlier:  # a step may take files over from these
        for name in store.damaged(version):
            (version.directory / name).unlink(missing_ok=True)
    store.require_whole(ancestors := store.ancestors(staged))
    build = Build(
        store,
        staged,
        ancestors=ancestors,
        by_table=plan.by_table(step.key),
        previous=previous,
        scratch=work / "scratch",
        progress=progress,
    )
    started = time.perf_counter()
    try:
        try:
            step.build(build)
            staged.checks = list(step.gate(build)) if step.gate else []
        finally:
            if _stamps(step) != stamps:
                raise InputError(f"An input file of {step.key} changed while it was read. Run again.")
        final = plan.reading(draft, build.tables_read())
        staged.id, staged.reads = final.id, final.reads
        staged.seconds = round(time.perf_counter() - started, 3)
        for table, rows in own_rows(staged, ancestors).items():
            names = [column.name for column in table.columns]
            build.write(table, [dict(zip(names, row, strict=True)) for row in rows])
        _list_and_share(staged, earlier)
        return _keep(staged, final.directory)
    finally:
        build.close()
        shutil.rmtree(work, ignore_errors=True)


def _list_and_share(staged: Version, earlier: list[Version]) -> None:
    """List the files for the manifest. One with the bytes of an earlier version's becomes a link to that one."""
    twins = {entry[2]: each.directory / name for each in earlier for name, entry in each.contents.items()}
    linked = {path.stat().st_ino: digest for digest, path in twins.items() if path.exists()}
    for path in sorted(path for path in staged.directory.rglob("*") if path.is_file()):
        if not (digest := linked.get(path.stat().st_ino)):
            digest = fingerprint.file_digest(path)
            if digest in twins:
                with suppress(OSError):  # some file systems have no hard links
                    os.link(twins[digest], link := staged.directory.with_name("link"))
                    link.replace(path)
        staged.contents[path.relative_to(staged.directory).as_posix()] = [*fingerprint.written(path), digest]


def _keep(staged: Version, directory: Path) -> Version:
    staged.save()
    for path in staged.directory.rglob("*"):
        disk.flush(path)
    directory.parent.mkdir(parents=True, exist_ok=True)
    if directory.exists():
        directory.rename(staged.directory.with_name("superseded"))
    staged.directory.rename(directory)
    disk.flush(directory.parent)
    kept = Version.read(directory)
    assert kept
    return kept


def _record(store: Store, version: Version) -> None:
    with changing(store, f"{'blocked' if version.blocking() else 'published'} {version.key}") as state:
        state.failed.pop(version.key, None)
        if version.blocking():
            state.blocked[version.key] = version.id
        else:
            state.blocked.pop(version.key, None)
            state.heads[version.key] = version.id
