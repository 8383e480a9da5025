"""What a step may take over from its last version when a delivery has only added rows to `measurement`."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

from immunolake.warehouse import shards
from immunolake.warehouse.sql import literal
from immunolake.warehouse.store import fingerprint
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.facts import Facts
from immunolake.warehouse.store.version import CARRIED, scan

MEASUREMENTS = "FROM omop.measurement"
MOST_NEW = 0.25
"""With a larger share of the records, the entries or the labs new, it is quicker to start afresh."""


class RefreshFacts(Facts):
    """What a version's lab results rested on."""

    measurements: tuple[str, ...] = ()
    """The digest of each part of that table."""
    premises: dict[str, str] = {}  # noqa: RUF012  # Pydantic copies it
    """For each thing that can be taken over, a digest of all else that decided it."""


class Refresh:
    """A step's last version, and the measurements that have come since."""

    def __init__(self, build: Build) -> None:
        self.build = build
        last = build.previous
        usable = last and not last.pruned and last.code_version == build.staged.code_version
        self._before = RefreshFacts.of(last) if last and usable else RefreshFacts()

    @classmethod
    def of(cls, build: Build) -> Refresh | None:
        """None on a cluster, whose shards are cut from whole tables."""
        return None if shards.are_used(build.db) else cls(build)

    @cached_property
    def added(self) -> str | None:
        """A query for the new measurements. None if any earlier one has gone or changed, or too many are new."""
        parts = self.build.part_digests("omop.measurement")
        RefreshFacts(measurements=tuple(parts.values())).add_to(self.build.staged)
        unseen, new = Counter(self._before.measurements), []
        for part, digest in parts.items():
            unseen[digest] -= 1
            if unseen[digest] < 0:
                new.append(part)
        new_size, size = (sum(part.stat().st_size for part in some) for some in (new, parts))
        if +unseen or new_size > MOST_NEW * size:
            return None
        return scan(new) if new else f"{MEASUREMENTS} LIMIT 0"

    def unchanged(self, premises: dict[str, object]) -> set[str]:
        """Record what decides some things besides the measurements, and name those that can be taken over."""
        digests = {name: fingerprint.digest(repr(each)) for name, each in premises.items()}
        RefreshFacts(premises=RefreshFacts.of(self.build.staged).premises | digests).add_to(self.build.staged)
        return {
            name for name, each in digests.items() if self.added and self._before.premises.get(name) == each
        }

    def summary(self, name: str, query: Callable[[str], str], merge: str, premise: object = None) -> str:
        """The rows of `query(MEASUREMENTS)`, for which only the new measurements are read if that will do.

        `merge` selects their keys, and the aggregates that make one row of several. `premise` stands for the
        other tables that the query reads.
        """
        file, rows, last = f"{CARRIED}{name}.parquet", query(MEASUREMENTS), self.build.previous
        if (
            self.unchanged({name: (rows, premise)})
            and self.added
            and last
            and (last.directory / file).exists()
        ):
            both = f"{scan([last.directory / file])} UNION ALL ({query(self.added)})"
            rows = f"SELECT {merge} FROM ({both}) GROUP BY ALL"
        path = self.build.directory / file
        self.build.db.execute(f"COPY (FROM ({rows}) ORDER BY ALL) TO {literal(path)} (COMPRESSION zstd)")
        return scan([path])
