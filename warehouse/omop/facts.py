"""What the step `omop` records, for its gate and for its next version."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from immunolake.warehouse.store.facts import Facts

type Counts = dict[str, tuple[int, int]]
"""By rule, the rows that break it and the rows that it was tried on."""


@dataclass
class Account:
    """What became of one file. It is JSON, so that a later version can take the file's parts over unread."""

    name: str
    digest: str
    """Of all that decides how it is read: its name and content, the settings and the code."""
    use: Literal["read", "empty", "passed over"] = "read"
    extras: list[Any] = field(default_factory=list)
    """Its columns that the CDM does not have."""
    notices: list[str] = field(default_factory=list)
    lineage: list[Any] = field(default_factory=list)
    """Pairs of the table's column and the file's."""
    shape: str = ""
    """A digest of its parts' columns, which the table's other files have a say in."""
    parts: list[str] = field(default_factory=list)
    rejected_part: str | None = None
    rows: dict[str, int] = field(
        default_factory=lambda: {"rows_read": 0, "rows_loaded": 0, "rows_rejected": 0}
    )
    faults: list[dict[str, Any]] = field(default_factory=list)
    """Each kind of rejection: `column`, `reason`, `count`, and the first `file` and `line`."""
    emptied: dict[str, int] = field(default_factory=dict)
    nulls: dict[str, int] = field(default_factory=dict)

    def stored(self) -> list[str]:
        """All of its files in a version's folder."""
        return [*self.parts, *filter(None, [self.rejected_part])]


@dataclass
class Loaded:
    """A table's accounts, added up."""

    files: dict[str, dict[str, int]]
    """`rows_read`, `rows_loaded` and `rows_rejected` of each file."""
    faults: list[dict[str, Any]]
    emptied: dict[str, int]
    nulls: dict[str, int]

    @classmethod
    def of(cls, accounts: list[Account]) -> Loaded:
        """The sum."""
        loaded = cls({each.name: each.rows for each in accounts if each.use != "passed over"}, [], {}, {})
        for account in accounts:
            add_counts(loaded.emptied, account.emptied)
            add_counts(loaded.nulls, account.nulls)
            for fault in account.faults:
                add_fault(loaded.faults, fault)
        return loaded

    def total(self, count: str) -> int:
        """One of the files' counts, over all of them."""
        return sum(counts[count] for counts in self.files.values())


def add_counts(counts: dict[str, int], more: Mapping[str, int]) -> None:
    """Add by name."""
    for name, count in more.items():
        counts[name] = counts.get(name, 0) + count


def add_fault(kinds: list[dict[str, Any]], fault: dict[str, Any]) -> None:
    """Count rejections under their kind, which keeps the place where it was first seen."""
    for kind in kinds:
        if (kind["column"], kind["reason"]) == (fault["column"], fault["reason"]):
            kind["count"] += fault["count"]
            return
    kinds.append(dict(fault))


@dataclass
class Profiled:
    """A table's counts from `profile.py`. Files go by their digests."""

    counts: Counts
    by_file: dict[str, Counts] = field(default_factory=dict)
    """Each file's share of the counts that add up."""
    references: dict[str, list[str]] = field(default_factory=dict)
    """The files of the other tables that the counts rest on."""


class ExtractFacts(Facts):
    """Each field is by the name of a table, without its schema."""

    accounts: Mapping[str, list[Account]] = {}
    tables: Mapping[str, Loaded]
    unread: Mapping[str, str]
    """Why a table that no study reads was left out."""
    profiles: Mapping[str, Profiled]
