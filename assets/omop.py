"""The step that reads a project's OMOP extract."""

from contextlib import suppress
from pathlib import Path

from warehouse.errors import InputError
from warehouse.omop.discovery import find_extract
from warehouse.omop.settings import OmopSource
from warehouse.omop.tables import CDM
from warehouse.store.build import Build
from warehouse.store.step import Check, Step


def omop_step(root: Path, source: OmopSource) -> Step:
    """Files to checked `omop.*` tables."""
    root = root.resolve()

    def build(build: Build) -> None:
        from warehouse.omop.staging import stage_extract

        stage_extract(build, find_extract(root, source))

    def gate(build: Build) -> list[Check]:
        from expectations.omop import check_extract

        return check_extract(build, source.max_row_fall)

    found = ["person"]
    with suppress(InputError, OSError):  # the step reports it when it runs
        found += find_extract(root, source).tables
    return Step(
        key="omop",
        description="The OMOP extract, typed and checked, with each unreadable row set aside",
        build=build,
        kinds=("parquet", "duckdb", "greatexpectations"),
        settings=source,
        files=lambda: find_extract(root, source).paths(),
        gate=gate,
        people=True,
        tables={CDM[name].name: CDM[name].doc for name in found},
    )
