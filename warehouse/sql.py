"""Opening DuckDB within the project's limits, and writing users' text into SQL as text."""

from pathlib import Path

import duckdb

from immunolake.warehouse import resources


def connect(
    spill: Path | None = None, *, threads: int | None = None, memory_mib: int | None = None
) -> duckdb.DuckDBPyConnection:
    """An in-memory database that downloads no extension, and spills to `spill` when memory runs out."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "threads": threads or resources.threads(),
            "memory_limit": f"{(memory_mib or resources.memory_mib()) // 2}MiB",  # the limit covers its buffers only
            "temp_directory": str(spill or ""),
        }
    )


def identifier(name: str) -> str:
    """A quoted column or table name."""
    return '"' + name.replace('"', '""') + '"'


def qualified(name: str) -> str:
    """`schema.table`, quoted."""
    return ".".join(identifier(part) for part in name.split(".", 1))


def literal(text: str | Path) -> str:
    """A quoted string."""
    return "'" + str(text).replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A quoted path for DuckDB's readers, which would take `*`, `?` and `[` as a pattern."""
    return literal("".join(f"[{c}]" if c in "*?[" else c for c in str(path)))
