"""A series as CEL files: in a folder, in a tar such as GEO's RAW.tar, or one alone."""

import re
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from genomics.expression.affymetrix.cdf import read_cdf
from genomics.expression.affymetrix.cel import read_cel
from genomics.expression.affymetrix.mas5 import Mas5
from genomics.expression.duplicates import accession
from genomics.expression.formats.sample_columns import match_columns
from genomics.expression.formats.series_file import SeriesFile, Sheet, check_size
from warehouse.delimited import Source, fold
from warehouse.errors import ConfigError, InputError

MOST_FILE_BYTES = 1 << 30
_CEL = re.compile(r"(?i)(?:^|/)(?!\._)([^/]+)\.cel(?:\.gz)?$")


def read_cel_files(path: Path, cdf: Path | None, sheet: Sheet, progress: Callable[[str], None]) -> SeriesFile:
    """MAS5 signals. Arrays of another chip are set aside, as one tar holds every platform of its series."""
    if cdf is None:
        raise ConfigError(
            f"{path.name} is read as CEL files, which need their chip's layout. Add `cdf:` with its .CDF file."
        )
    chip = read_cdf(_whole(Source.of_path(cdf)), cdf.name)
    mas5 = Mas5(chip)
    arrays: dict[str, np.ndarray] = {}
    chips: dict[str, str] = {}
    for name, source in _cel_files(path):
        if name in chips:
            raise InputError(f"{path.name} holds two CEL files named {name}. Remove or rename one.")
        progress(f"MAS5 of array {len(chips) + 1}")
        cel = read_cel(_whole(source), source.name)
        chips[name] = cel.chip
        if (cel.columns, len(cel.intensities)) == (chip.columns, chip.columns * chip.rows):
            arrays[name] = mas5.signals(cel.intensities)
            check_size(path.name, len(arrays) * len(chip.probe_sets))
    if not chips:
        raise InputError(
            f"{path.name} holds no CEL file. Set `path:` to a series matrix, a SOFT file or a table."
        )
    own = _of_this_chip({name: chips[name] for name in arrays}, chip.name, cdf.name)
    if not own:
        found = ", ".join(sorted(set(chips.values())))
        raise InputError(
            f"{cdf.name} is not the layout of the arrays in {path.name} ({found}). Give that chip's CDF file."
        )
    matched = match_columns(own, sheet, path.name)
    if sheet.samples and not matched:
        raise InputError(
            f"No CEL file of {path.name}, such as {own[0]}, matches a sample, such as {sheet.samples[0]}."
        )
    samples = [matched.get(name) or accession(name) or name for name in own]
    values = np.column_stack([arrays[name] for name in own])
    file = SeriesFile(
        path.name, "CEL files, through MAS5", sheet, pl.Series(chip.probe_sets), samples, values
    )
    file.set_aside = sorted(chips.keys() - set(own))
    return file


def _of_this_chip(chips: dict[str, str], name: str, file: str) -> list[str]:
    """HG-U133A and HG-U133B have one size, so names must tell them apart. A binary CDF has only its file's."""
    stem = re.sub(r"(?i)(\.cdf)?(\.gz)?$", "", file)
    words = {fold(stem), fold(name), *(fold(stem[:at]) for at, letter in enumerate(stem) if letter in "_.")}
    named = sorted((chip for chip in set(chips.values()) if chip and fold(chip) in words), key=len)
    if named:
        return sorted(array for array, chip in chips.items() if chip in (named[-1], ""))
    stated = set(chips.values()) - {""}
    return sorted(chips) if not stated or (len(stated) == 1 and not name) else []


def _cel_files(path: Path) -> Iterator[tuple[str, Source]]:
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if found := _CEL.search(file.name):
                yield found[1], Source.of_path(file)
    elif tarfile.is_tarfile(path):
        yield from _tar_members(path)
    else:
        yield (found[1] if (found := _CEL.search(path.name)) else path.stem), Source.of_path(path)


def _tar_members(path: Path) -> Iterator[tuple[str, Source]]:
    """Nothing is written to disk, so a member's path cannot matter."""
    try:
        with Source.of_path(path).open() as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                _check_length(member.name, member.size)
                if (
                    member.isfile()
                    and (found := _CEL.search(member.name))
                    and (file := archive.extractfile(member))
                ):
                    yield found[1], Source.of_bytes(Path(member.name).name, file.read())
            if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError("it lacks its closing block")
    except tarfile.TarError as error:
        raise InputError(f"{path.name} is incomplete or damaged ({error}). Download it again.") from error


def _whole(source: Source) -> bytes:
    data = bytearray()
    for chunk in source.chunks(32 << 20):
        data += chunk
        _check_length(source.name, len(data))
    return bytes(data)


def _check_length(name: str, size: int) -> None:
    if size > MOST_FILE_BYTES:
        raise InputError(
            f"{name} is over {MOST_FILE_BYTES >> 30} GiB, which is the limit for a CEL or CDF file."
        )
