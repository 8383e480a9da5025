"""The step that reads a project's OMOP extract."""

from contextlib import suppress
from pathlib import Path

from immunolake.expectations.gate import Gate
from immunolake.expectations.suites.omop import extract_suites
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.omop.database.source import ITEM, Database
from immunolake.warehouse.omop.discovery import find_extract
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.omop.tables import CDM, CORE
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.inputs import Files, item_name
from immunolake.warehouse.store.step import Step


def omop_step(root: Path, source: OmopSource) -> Step:
    """Files or a database to checked `omop.*` tables."""
    root = root.resolve()
    database = (
        Database("omop_database", "The OMOP tables of the database", source) if source.database else None
    )
    files = Files("omop", "The files of the OMOP extract", lambda: find_extract(root, source).paths())

    def build(build: Build) -> None:
        from immunolake.warehouse.omop.staging import stage_extract

        stage_extract(build, find_extract(root, source, database.snapshot() if database else None))

    found, filled = ["person"], dict[str, list[str]]()
    if database:  # it is not asked while steps are declared
        found = [name for name, table in CDM.items() if table in CORE]
        filled = {f"{ITEM}{name}": [table.name] for name, table in CDM.items()}
    with suppress(InputError, OSError):  # the step reports it when it runs
        for name, entries in find_extract(root, source).tables.items():
            found.append(name)
            for entry in entries:
                filled.setdefault(item_name(root, entry.path), []).append(CDM[name].name)
    return Step(
        key="omop",
        description="The OMOP extract, typed and checked, with each unreadable row set aside",
        build=build,
        kinds=("parquet", "duckdb", "greatexpectations"),
        settings=source,
        inputs=(files,) if not database else (database, files) if source.vocabulary else (database,),
        filled_by=lambda file: filled.get(file, ()),
        gate=Gate(extract_suites(source.max_row_fall)),
        has_patient_rows=True,
        tables={CDM[name].name: CDM[name].doc for name in found},
    )
