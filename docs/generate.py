"""Writes the YAML and table references from their declarations: `make docs`."""

import json
import sys
import types
import typing
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from immunolake.orchestration.schema import STUDY_KINDS, ProjectFile
from immunolake.warehouse.feature_sets.settings import FeatureSet
from immunolake.warehouse.settings import Settings
from immunolake.warehouse.tables import Table

DOCS = Path(__file__).parent
_NOTE = "This page is generated from the code by `make docs`."
_NAMES = {str: "text", int: "integer", float: "number", bool: "true or false", type(None): "null"}


def _cell(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|").replace("<study>", "&lt;study&gt;")


def _type(annotation: Any, nested: list[type[Settings]]) -> str:
    """A type in words. The settings classes that it mentions are added to `nested`."""
    if isinstance(annotation, typing.TypeAliasType):
        return _type(annotation.__value__, nested)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _type(arguments[0], nested)
    if origin is typing.Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(_type(member, nested) for member in arguments)
    if origin is dict:
        return f"names, each with {_type(arguments[1], nested)}"
    if origin is tuple and arguments[-1] is not ...:
        return f"[{', '.join(_type(member, nested) for member in arguments)}]"
    if origin in (tuple, list):
        return f"list of {_type(arguments[0], nested)}"
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        nested += [] if annotation in nested else [annotation]
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    return _NAMES.get(annotation, annotation.__name__.lower())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    blank = isinstance(value, Settings) or value in (None, (), {})
    return "" if blank else f"`{json.dumps(to_jsonable_python(value))}`"


def settings_page() -> str:
    """Every key of `project.yaml` and of the study files."""
    lines = ["# YAML reference", "", _NOTE]
    classes: list[type[Settings]] = [ProjectFile, *STUDY_KINDS.values(), FeatureSet]
    for model in classes:
        model.model_rebuild()
        lines += ["", f"## {model.__name__}", "", _cell(model.__doc__), ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        for name, field in model.model_fields.items():
            kind = _type(field.annotation, classes)
            lines.append(
                f"| `{field.alias or name}` | {kind} | {_default(field)} | {_cell(field.description)} |"
            )
    return "\n".join(lines) + "\n"


def _declared_tables() -> Iterator[Table]:
    for package in ("warehouse", "expectations", "genomics", "modeling"):
        for path in sorted((DOCS.parent / package).rglob("*tables.py")):
            module = import_module(
                ".".join(["immunolake", *path.relative_to(DOCS.parent).with_suffix("").parts])
            )
            yield from (value for value in vars(module).values() if isinstance(value, Table))


def tables_page() -> str:
    """Every table but OMOP's, which are the CDM's own."""
    tables = {table.name: table for table in _declared_tables() if not table.name.startswith("omop.")}
    lines = ["# Table reference", "", _NOTE, ""]
    lines += ["`omop.<table>` has the columns of CDM 5.4 and the extract's own: see [OMOP](omop.md)."]
    for name, table in sorted(tables.items()):
        lines += [
            "",
            f"## `{name}`",
            "",
            f"{_cell(table.doc)}.",
            "",
            "| Column | Type | Meaning |",
            "|---|---|---|",
        ]
        lines += [f"| `{column.name}` | {column.type} | {_cell(column.doc)} |" for column in table.columns]
    return "\n".join(lines) + "\n"


PAGES = {"yaml.md": settings_page, "tables.md": tables_page}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (DOCS / page).write_text(text())
        print(f"Wrote docs/{page}", file=sys.stderr)
