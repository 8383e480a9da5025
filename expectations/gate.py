"""The gate's verdicts. Great Expectations decides them: on counts for large tables, on rows for small."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expectations import custom, data_docs, engine, frames
from warehouse.store.step import Check, Severity

if TYPE_CHECKING:
    from warehouse.store.build import Build

USER_FILE = "expectations.yaml"


@dataclass(frozen=True)
class Rule:
    """`failed` of `total` broke a rule, and a share of `threshold` may. `detail` explains a failure."""

    table: str
    name: str
    description: str
    failed: int
    total: int
    threshold: float = 0.0
    severity: Severity = "block"
    column: str | None = None
    detail: str = ""


def judge(build: Build, rules: Sequence[Rule]) -> list[Check]:
    """Decide rules from their counts, and add them to the step's page of the Data Docs."""
    if not rules:
        return []
    import pandas as pd

    profile = pd.DataFrame(
        {str(place): [rule.failed / max(rule.total, 1)] for place, rule in enumerate(rules)}
    )
    at_most = engine.library().expectations.ExpectColumnMaxToBeBetween
    suite = [at_most(column=str(place), max_value=rule.threshold) for place, rule in enumerate(rules)]
    checks = []
    for rule, result in zip(rules, engine.validate(profile, suite), strict=True):
        if failure := engine.failure_of(result):
            raise RuntimeError(f"Great Expectations could not judge {rule.name}: {failure}")
        check = Check(**asdict(rule), passed=bool(result.success))
        detail = "" if check.passed else rule.detail
        checks.append(replace(check, failed=int(rule.failed), total=int(rule.total), detail=detail))
    return data_docs.record(build, checks)


def judge_frame(build: Build, table: str, frame: Any, expectations: Sequence[Any]) -> list[Check]:
    """Run expectations on a pandas or Polars frame. One with nothing to look at fails.

    Each is a Great Expectations object or a mapping as in `expectations.yaml`, such as
    `{"expect": "column_values_to_be_between", "column": "age", "min_value": 0, "severity": "warn"}`.
    """
    pandas_frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    suite = [frames.expectation_from(item) if isinstance(item, dict) else item for item in expectations]
    return data_docs.record(build, frames.check_frames(table, [pandas_frame], suite))


def user_checks(build: Build, path: Path, tables: Collection[str]) -> list[Check]:
    """Run what the user's file, if there is one, expects of some staged tables."""
    return data_docs.record(build, custom.check_tables(build.db, path, tables)) if path.is_file() else []
