"""A file or archive member as a stream of bytes, and bytes as text."""

import functools
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer
from isal import igzip, igzip_lib

from immunolake.warehouse import resources
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.settings import Csv

MAX_EXPANSION, FREE_BYTES = 200, 256 << 20
"""Past this size, a compressed file may become this many times its own. Real tables reach about 30."""
ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252"]
DAMAGED: Any = (EOFError, zlib.error, igzip_lib.IsalError, gzip.BadGzipFile, zipfile.BadZipFile)


@dataclass(frozen=True)
class Source:
    """Bytes that can be read more than once, under the name that messages give them."""

    name: str
    size: int
    """Its size on disk, before any decompression."""
    opener: Callable[[], IO[bytes]]
    csv: Csv = field(default_factory=Csv)
    notices: list[str] = field(default_factory=list, compare=False)
    """What reading has set aside, for the caller to tell."""
    reached: Callable[[int], object] = field(default=lambda _: None, compare=False)
    """Is told how far into the opened bytes `chunks` has come."""

    @classmethod
    def of_path(cls, path: Path, name: str | None = None, csv: Csv | None = None) -> Source:
        """A file on disk."""
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path; relative ones start at the project.")
        return cls(name or path.name, path.stat().st_size, lambda: path.open("rb"), csv or Csv())

    @classmethod
    def of_bytes(cls, name: str, data: bytes) -> Source:
        """Bytes in memory."""
        return cls(name, len(data), lambda: io.BytesIO(data))

    @classmethod
    def of_member(cls, archive: Path, member: zipfile.ZipInfo, name: str) -> Source:
        """A file inside a zip."""
        if member.flag_bits & 1:
            raise InputError(f"{name} is encrypted. Unzip {archive.name} with its password first.")
        check_expansion(name, member.compress_size, member.file_size)
        return cls(name, member.compress_size, lambda: zipfile.ZipFile(archive).open(member))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, gunzipped if they are gzip, whatever the name says."""
        try:
            with self.opener() as raw:
                zipped = raw.read(2) == b"\x1f\x8b"
                raw.seek(0)
                yield cast(IO[bytes], igzip.IGzipFile(fileobj=raw)) if zipped else raw
        except DAMAGED as error:
            raise InputError(f"{self.name} is incomplete or damaged ({error}). Copy it again.") from error
        except (PermissionError, NotImplementedError) as error:
            raise InputError(f"{self.name} cannot be opened: {error}.") from error

    def head(self, size: int) -> bytes:
        """The first bytes."""
        with self.open() as stream:
            return stream.read(size)

    def chunks(self, size: int = 1 << 20) -> Iterator[bytes]:
        """All the bytes, a piece at a time."""
        with self.open() as stream:
            while chunk := stream.read(size):
                zipped = isinstance(stream, gzip.GzipFile)
                self.reached(place := stream.fileobj.tell() if zipped else stream.tell())  # type: ignore[attr-defined]
                check_expansion(self.name, min(place, self.size) if zipped else self.size, stream.tell())
                yield chunk


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that grows past the limit."""
    if unpacked > max(FREE_BYTES, packed * MAX_EXPANSION):
        raise InputError(
            f"{name} expands to over {MAX_EXPANSION} times its size, the limit. Unpack it yourself."
        )


def check_size(name: str, size: int) -> None:
    """Refuse to hold more than half the project's memory."""
    if size >> 20 >= (limit := resources.memory_mib() // 2):
        raise InputError(
            f"{name} takes over {limit} MiB, the limit. Raise resources.memory_gb to twice its size."
        )


def encoding_of(data: bytes) -> str:
    """The codec that `data` is written in."""
    fits = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    return min((fit.encoding for fit in fits), key=ENCODINGS.index, default="utf_8")


def as_utf8(data: bytes) -> bytes:
    """Each run of bytes beyond ASCII is decoded apart, so that one stray byte does not garble every µ."""
    recoded = functools.cache(lambda run: run.decode(encoding_of(run), "replace").encode())
    return data if data.isascii() else re.sub(rb"[\x80-\xff]+", lambda run: recoded(run[0]), data)


def read_text(path: Path | Source) -> str:
    """A small file's text, gzipped or not, with no byte-order mark and with `\\n` for every line end."""
    data = b"".join((path if isinstance(path, Source) else Source.of_path(path)).chunks())
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(data), "replace").read().removeprefix("\ufeff")


def as_text(given: Path | Source) -> Source:
    """A workbook's first sheet as CSV, or the one file in a zip. Any other source is itself."""
    source = given if isinstance(given, Source) else Source.of_path(given)
    if source.head(4) not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return source
    import fastexcel

    check_size(source.name, source.size)
    with source.open() as stream:
        if (data := stream.read()).startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            members = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
            check_expansion(source.name, source.size, sum(member.file_size for member in members))
            if len(members) == 1:
                return replace(source, opener=lambda: archive.open(members[0]))
    try:
        sheet = fastexcel.read_excel(data).load_sheet(0, header_row=None, dtypes="string").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{source.name} is neither a workbook nor a zip of one table.") from error
    text = sheet.write_csv(include_header=False, quote_style="non_numeric", separator="\t").encode()
    csv = source.csv.model_copy(update={"separator": "\t", "encoding": None, "decimal": None})
    return replace(source, size=len(text), opener=lambda: io.BytesIO(text), csv=csv)
