"""The bytes of a model file: a zip of JSON and plain arrays, with a format version and limits on its size."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from immunolake.modeling import stored
from immunolake.warehouse.errors import InputError

FORMAT = 1
HEADER, STATE = "immunolake.json", "model.json"
MOST_BYTES = 512 << 20
"""Packed or unpacked. A polygenic score of seven million variants takes about a quarter of it."""
_MOST_MEMBERS = 10_000
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, MemoryError)
"""What contents of the wrong shape can raise."""
_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)


def write(path: Path, state: Mapping[str, Any]) -> None:
    """The same state always gives the same bytes."""
    text, arrays = stored.packed(state)
    members = {HEADER: json.dumps({"format": FORMAT}).encode(), STATE: text.encode()}
    for name, array in arrays.items():
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = content.getvalue()
    if sum(map(len, members.values())) > MOST_BYTES:
        raise InputError(f"The models would take over {MOST_BYTES >> 20} MiB, which is a model file's limit.")
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read(path: Path) -> dict[str, Any]:
    """The state that `write` was given."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}. `immunolake export STUDY --to model` writes one.")
    _require_small(path, path.stat().st_size)
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _state(path, archive)
        except (*_BROKEN, *MALFORMED) as error:
            raise damaged(path) from error


def damaged(path: Path) -> InputError:
    """The refusal of a file that is not as `export` wrote it."""
    return InputError(
        f"{path} is damaged, or is not a model file. Ask for it again, as `immunolake export STUDY --to model` "
        "writes it."
    )


def _state(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    listed = archive.infolist()
    _require_small(path, sum(member.file_size for member in listed))
    # Only these two are unpacked a bounded piece at a time.
    methods = {member.compress_type for member in listed} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
    if methods or len(listed) > _MOST_MEMBERS:
        raise damaged(path)

    def content(name: str) -> bytes:
        with archive.open(name) as member:
            return member.read(archive.getinfo(name).file_size + 1)

    if (found := json.loads(content(HEADER))["format"]) > FORMAT:
        raise InputError(
            f"{path} is in the newer format {found}, and this Immunolake reads formats up to {FORMAT}. "
            "Upgrade Immunolake."
        )
    arrays = {
        name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(content(name)), allow_pickle=False)
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    return stored.restored(json.loads(content(STATE)), arrays)


def _require_small(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} is too large for a model file: it holds {size >> 20:,} MiB, and the limit is "
            f"{MOST_BYTES >> 20}."
        )
