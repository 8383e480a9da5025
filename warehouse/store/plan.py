"""Which version each step should have, and how the store differs from that."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import TopologicalSorter

from immunolake.warehouse.errors import DamagedError, ImmunolakeError
from immunolake.warehouse.store import code, fingerprint
from immunolake.warehouse.store.status import Cause, Status, describe_block
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.store import State, Store, now
from immunolake.warehouse.store.version import Version

UNREADABLE = "unreadable"


class Plan:
    """A project's steps, upstream first, against its store."""

    def __init__(self, store: Store, steps: Sequence[Step]) -> None:
        self.store = store
        by_key = {step.key: step for step in steps}
        graph = {step.key: [key for key in step.upstream if key in by_key] for step in steps}
        self.steps = {key: by_key[key] for key in TopologicalSorter(graph).static_order()}

    def above(self, keys: Iterable[str]) -> list[str]:
        """`keys` and every step that they need, upstream first."""
        needed = set(keys)
        for key, step in reversed(self.steps.items()):
            if key in needed:
                needed.update(step.upstream)
        return [key for key in self.steps if key in needed]

    def below(self, keys: Iterable[str]) -> list[str]:
        """`keys` and every step that a change in them can reach, upstream first. None passes a pin."""
        reached, pinned = set(keys), self.store.state().pinned
        for key, step in self.steps.items():
            if key not in pinned and reached.intersection(step.upstream):
                reached.add(key)
        return [key for key in self.steps if key in reached]

    def due(self, statuses: Mapping[str, Status] | None = None) -> list[str]:
        """What a run must visit. A fresh step below a stale one is judged again once that one is built."""
        statuses = statuses or self.statuses()
        due: list[str] = []
        for key, status in statuses.items():
            follows = status.standing == "fresh" and any(each in due for each in self.steps[key].upstream)
            unasked = status.standing == "fresh" and any(each.live for each in self.steps[key].inputs)
            if follows or unasked or not status.current:
                due.append(key)
        return due

    def look(self, keys: Collection[str]) -> None:
        """Ask the databases of the steps that a run may spare. One that does not answer shows in the status."""
        live = [(key, each) for key in keys for each in self.steps[key].inputs if each.live]
        statuses = self.statuses(key for key, _ in live)
        for key, each in live:
            standing = statuses[key].standing
            if standing == "fresh" or (self.steps[key].upstream and standing != "pinned"):
                with suppress(ImmunolakeError), each.held(self.store):
                    pass

    def stamps(self) -> dict[str, fingerprint.Stamps]:
        """The stamps of each input. One that is missing or half copied is left out."""
        found = {}
        for each in (each for step in self.steps.values() for each in step.inputs):
            with suppress(ImmunolakeError, OSError):
                found[each.name] = each.stamps()
        return found

    def code_version(self, key: str) -> str:
        """A digest of a step's code and libraries, and of no setting or data."""
        return self._blank(key).code_version

    def reads(self, key: str) -> list[str] | None:
        """The tables that a step last read of the parents that are several tables. None stands for all."""
        head = self.store.find(key, self.store.state().heads.get(key))
        return None if head is None or head.reads is None else list(head.reads)

    def by_table(self, key: str) -> list[str]:
        """The parents of which a step depends only on the tables that it reads."""
        return [each for each in self.steps[key].upstream if each in self.steps and self.steps[each].tables]

    def _blank(self, key: str) -> Version:
        step = self.steps[key]
        files, libraries = code.reach(step.build.__module__, *step.code)
        recipe = "/".join(map(fingerprint.digest, (step.settings, files, libraries)))
        folder, held = self.store.folder(key), step.published_with_child
        return Version(folder, key, "", recipe, now(), held=held, libraries=libraries)

    def draft(self, key: str, upstream: Mapping[str, str]) -> Version:
        """The version that a step would build now from some parents, if it read all of their tables."""
        version = self._blank(key)
        version.upstream = dict(upstream)
        for each in self.steps[key].inputs:
            digests = each.digests(self.store)
            version.files |= digests
            version.inputs[each.name] = fingerprint.digest(digests)
        return self.reading(version, None)

    def reading(self, draft: Version, tables: Iterable[str] | None) -> Version:
        """A draft under the id that it has if it reads only some tables of the parents that are several."""
        makers = [self.store.find(key, draft.upstream[key]) for key in self.by_table(draft.key)]
        upstream, reads = draft.upstream, None
        if tables is not None and makers and None not in makers:
            made = {table: maker for maker in makers if maker for table in maker.tables}
            reads = {name: made[name].table_digest(name) if name in made else "" for name in sorted(tables)}
            upstream = {key: id_ for key, id_ in upstream.items() if key not in self.by_table(draft.key)}
        id_ = fingerprint.digest([draft.key, draft.recipe, draft.files, upstream, reads])
        return replace(draft, directory=self.store.folder(draft.key) / id_, id=id_, reads=reads)

    def statuses(self, keys: Iterable[str] | None = None) -> dict[str, Status]:
        """The status of every step, or of some and those above them."""
        state = self.store.state()
        found: dict[str, Status] = {}
        for key in self.steps if keys is None else self.above(keys):
            parents = [found.get(each) or _outside(each, state) for each in self.steps[key].upstream]
            found[key] = self._status(key, state, parents)
        return found

    def _status(self, key: str, state: State, parents: list[Status]) -> Status:
        if key in state.pinned:
            return self._pinned(key, state.heads[key])
        head = self.store.find(key, state.heads.get(key))
        try:
            draft = self.draft(key, {parent.key: self._expected(parent, head) for parent in parents})
        except (ImmunolakeError, OSError) as error:
            return Status(key, UNREADABLE, state.heads.get(key), cause="failed", reason=str(error))
        wanted = self.reading(draft, head.reads if head else None)
        changed = sorted({name for name, _ in draft.files.items() ^ (head.files if head else {}).items()})
        status = Status(key, wanted.id, state.heads.get(key), draft.inputs, changed=tuple(changed))

        def because(cause: Cause, reason: str) -> Status:
            return replace(status, cause=cause, reason=reason)

        if stopped := [parent for parent in parents if parent.standing in ("blocked", "failed")]:
            return because("waiting", f"waits for {stopped[0].key}")
        refused = self.store.find(key, state.blocked.get(key))
        if (
            refused
            and refused.id == self.reading(draft, refused.reads).id
            and not self.store.damaged(refused)
        ):
            return replace(because("blocked", describe_block(refused)), wanted=refused.id)
        if state.failed.get(key, {}).get("version") == draft.id:
            return because("failed", state.failed[key]["message"])
        if key not in state.heads:
            return because("unbuilt", "not built yet")
        if head and head.id != wanted.id:
            return because(*_difference(head, wanted, changed))
        if not head or not self.is_whole(head, state):
            return because("damaged", "a stored file is missing or damaged; a run makes it again")
        if key in state.blocked or key in state.failed:
            return because("restored", "its inputs are back to the last good ones")
        if any(each.live for each in self.steps[key].inputs):
            return replace(status, reason="as of the last run, which is when its database is asked")
        return status

    def _pinned(self, key: str, id_: str) -> Status:
        try:
            if not (head := self.store.find(key, id_)):
                raise DamagedError(key, id_)
            self.store.require_whole(self.store.released(head))
        except DamagedError as error:
            return Status(key, id_, id_, cause="failed", reason=f"It is pinned. {error}")
        reason = "put back to an earlier version; `immunolake unpin` frees it"
        return Status(key, id_, id_, cause="pinned", reason=reason)

    def _expected(self, parent: Status, head: Version | None) -> str:
        """The parent's version to judge by: the one that it has, if its new files fill only unread tables."""
        if parent.cause != "inputs" or not parent.head or not head or head.reads is None:
            return parent.wanted
        step = self.steps[parent.key]
        same_recipe = self.store.version(parent.key, parent.head).recipe == self._blank(parent.key).recipe
        filled = [step.filled_by(name) for name in parent.changed]
        unread = all(tables and head.reads.keys().isdisjoint(tables) for tables in filled)
        return parent.head if same_recipe and unread else parent.wanted

    def is_whole(self, head: Version, state: State) -> bool:
        """Whether a version has all its files. One that a parent's change spared needs the earlier parent too."""
        earlier = [
            self.store.find(key, id_) for key, id_ in head.upstream.items() if state.heads.get(key) != id_
        ]
        return all(each and not each.pruned and not self.store.damaged(each) for each in [head, *earlier])


def _outside(key: str, state: State) -> Status:
    """A parent that the plan lacks is taken as it is stored."""
    return Status(key, state.heads.get(key, UNREADABLE), state.heads.get(key))


def _difference(head: Version, wanted: Version, changed: list[str]) -> tuple[Cause, str]:
    if changed:
        return "inputs", f"{changed[0]} changed" + (
            f", and {len(changed) - 1} more files" if changed[1:] else ""
        )
    then, today = head.recipe.split("/"), wanted.recipe.split("/")
    if then[0] != today[0]:
        return "settings", "its settings changed"
    if then[1] != today[1]:
        return "code", "Immunolake's code for it changed"
    if other := sorted({name for name, _ in head.libraries.items() ^ wanted.libraries.items()}):
        return "libraries", f"{other[0]} is now {wanted.libraries.get(other[0], 'absent')}"
    if head.reads and wanted.reads and (other := [t for t in head.reads if head.reads[t] != wanted.reads[t]]):
        return "upstream", f"{other[0]} changed"
    newer = [key for key, id_ in wanted.upstream.items() if head.upstream.get(key) != id_]
    return "upstream", f"follows {newer[-1]}" if newer else "a step above it was removed"
