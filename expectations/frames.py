"""Any of Great Expectations' expectations, run on rows and reported as a check."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from expectations import engine
from warehouse.errors import ConfigError, choices
from warehouse.store.step import Check

if TYPE_CHECKING:
    import pandas as pd

_SEVERITIES = {"block": "critical", "critical": "critical", "warn": "warning", "warning": "warning"}
_ENGINE_KEYS = {"id", "meta", "notes", "result_format", "catch_exceptions", "rendered_content", "windows"}
_ENGINE_KEYS |= {"batch_id", "row_condition", "condition_parser"}
_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_ABOUT_PRESENCE = ("expect_table_", "expect_column_to_exist", "expect_column_values_to_be_null")


def expectation_from(entry: Mapping[str, Any]) -> Any:
    """The expectation that a mapping describes: `expect`, that one's arguments, and `severity`."""
    arguments = {key: _comparable(value) for key, value in entry.items()}
    kinds = {
        kind.expectation_type.removeprefix("expect_"): kind
        for name, kind in vars(engine.library().expectations).items()
        if name.startswith(("ExpectColumn", "ExpectTable", "ExpectCompound", "ExpectMulti", "ExpectSelect"))
    }
    name = str(arguments.pop("expect", "")).lower().removeprefix("expect_")
    if name not in kinds:
        raise ConfigError(f"'expect: {name}' names no expectation. {choices(name, kinds, most=8)}")
    valid = [key for key in kinds[name].__fields__ if key not in _ENGINE_KEYS]
    for key in arguments.keys() - valid:
        raise ConfigError(f"{name} has no key '{key}'. {choices(str(key), valid)}")
    severity = str(arguments.pop("severity", "block")).lower()
    if severity not in _SEVERITIES:
        raise ConfigError(f"{name} has severity '{severity}'. Choose block or warn.")
    try:
        return kinds[name](**arguments, severity=_SEVERITIES[severity])
    except (ValueError, engine.library().exceptions.GreatExpectationsError) as error:
        raise ConfigError(f"{name}: {' '.join(str(error).split())[:300]}") from error


def _comparable(value: Any) -> Any:
    """pandas holds dates as timestamps, which compare only with timestamps."""
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return [_comparable(item) for item in value] if isinstance(value, list) else value


def columns_of(expectation: Any) -> list[str]:
    """The columns that an expectation reads."""
    named = [getattr(expectation, key, None) for key in _COLUMN_KEYS]
    return [name for item in named if item for name in ([item] if isinstance(item, str) else item)]


def check_frames(table: str, batches: Iterable[pd.DataFrame], suite: Sequence[Any]) -> list[Check]:
    """Each expectation's verdict. Over several batches, they must be ones that judge each row alone."""
    tallies = [_Tally(expectation) for expectation in suite]
    for frame in batches:
        live = [tally for tally in tallies if tally.has_something_to_judge(frame)]
        results = engine.validate(frame, [tally.expectation for tally in live]) if live else []
        for tally, result in zip(live, results, strict=True):
            tally.add(table, result)
    return [tally.check(table) for tally in tallies]


class _Tally:
    """One expectation's counts so far."""

    def __init__(self, expectation: Any) -> None:
        self.expectation = expectation
        self.kind: str = expectation.expectation_type
        self.failed = self.total = 0

    def has_something_to_judge(self, frame: pd.DataFrame) -> bool:
        """Great Expectations passes a range over no values."""
        if self.kind.startswith(_ABOUT_PRESENCE):
            return True
        present = [name for name in columns_of(self.expectation) if name in frame]
        return len(frame) > 0 and ("null" in self.kind or all(frame[name].notna().any() for name in present))

    def add(self, table: str, result: Any) -> None:
        if failure := engine.failure_of(result):
            cause = re.sub(r"\d{3,}", "...", failure)
            raise ConfigError(f"{self.kind} cannot be run on {table}, so the data was not judged: {cause}")
        counts = result.result
        if counts.get("unexpected_count") is None:
            self.failed, self.total = self.failed + (not result.success), self.total + 1
        else:
            self.failed += int(counts["unexpected_count"])
            self.total += int(counts["element_count"]) - int(counts.get("missing_count") or 0)

    def check(self, table: str) -> Check:
        expectation, columns = self.expectation, columns_of(self.expectation)
        mostly = float(getattr(expectation, "mostly", 1))
        passed = self.total > 0 and (self.total - self.failed) / self.total >= mostly
        description = expectation.description or self._described()
        detail = f"Not met: {description}" if self.total else "There are no values to check."
        return Check(
            table=table,
            name="_".join([self.kind.removeprefix("expect_"), *columns]),
            description=description,
            failed=self.failed,
            total=self.total,
            threshold=round(1 - mostly, 12),
            severity="block" if expectation.severity == "critical" else "warn",
            passed=passed,
            column=columns[0] if columns else None,
            detail="" if passed else detail,
        )

    def _described(self) -> str:
        given = self.expectation.dict(exclude_defaults=True, exclude=_ENGINE_KEYS | {"severity"})
        shown = (f"{key} {_brief(key, value)}" for key, value in given.items())
        return f"{self.kind.replace('_', ' ').capitalize()}: {', '.join(shown)}"


def _brief(key: str, value: Any) -> str:
    """A set of values may list people, so only its size is shown."""
    return f"of {len(value)}" if key == "value_set" else str(value)
