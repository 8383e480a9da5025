"""What the commands share: the project's store, and rows on the terminal."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warehouse.errors import ConfigError

if TYPE_CHECKING:
    import duckdb

    from warehouse.store.store import Store

MAX_TABLE_ROWS = 1000
format_option = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"], case_sensitive=False), default="table"
)


def tell(text: str) -> None:
    """Say something that is not a command's result."""
    click.echo(text, err=True)


def open_store(root: Path) -> Store:
    """The store of a project that exists, bound to where the project is now."""
    from warehouse.store.store import open_project_store

    return open_project_store(root, tell=tell)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.12g}"
    text = "NULL" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def print_table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Aligned columns, none of them cut."""
    lines = [[_cell(value) for value in row] for row in [names, *rows]]
    widths = [max(len(line[i]) for line in lines) for i in range(len(names))]
    lines.insert(1, ["-" * min(width, 60) for width in widths])
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def print_query(db: duckdb.DuckDBPyConnection, query: str, form: str, scratch: Path) -> None:
    """A query's rows on standard output. CSV and JSON appear only once the whole query has succeeded."""
    if form == "table":
        result = db.execute(query)
        rows = result.fetchmany(MAX_TABLE_ROWS + 1)
        print_table([column[0] for column in result.description], rows[:MAX_TABLE_ROWS])
        if rows[MAX_TABLE_ROWS:]:
            tell(f"These are the first {MAX_TABLE_ROWS:,} rows. --format csv or json gives all of them.")
        return
    import shutil
    import tempfile

    from warehouse.output import WRITERS

    with tempfile.TemporaryDirectory(prefix="scratch-", dir=scratch) as folder:
        WRITERS[form](db, query, Path(folder) / "rows")
        with (Path(folder) / "rows").open("rb") as rows_file:
            shutil.copyfileobj(rows_file, sys.stdout.buffer)


def print_frame(store: Store, frame: Any, form: str, output: Path | None = None) -> None:
    """A data frame on standard output, or in a file of the format that its name ends in."""
    from warehouse import sql
    from warehouse.output import WRITERS
    from warehouse.store import disk

    with sql.connect() as db:
        db.register("frame", frame)
        if output is None:
            print_query(db, "SELECT * FROM frame", form, store.home)
            return
        if (ending := output.suffix[1:].lower()) not in WRITERS:
            raise ConfigError(f"{output} must end in .csv, .json or .parquet.")
        with disk.replacing(output) as draft:
            WRITERS[ending](db, "SELECT * FROM frame", draft)
        tell(f"Wrote {output}")
