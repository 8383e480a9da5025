"""Reading local VCF and BCF files with no JVM."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

import cyvcf2
import numpy as np
import pyarrow as pa
import pysam

from genomics.variants.header import FIXED_COLUMNS, Header, damaged, minimal_header, opened
from genomics.variants.loci import bare_contig
from genomics.variants.records import NO_CALL, PASSING, Call, Record, Variant, parse_call
from genomics.variants.regions import Interval
from warehouse.errors import InputError

SCANNED_BYTES = 2**22
"""A smaller file is read whole, which is quick and cannot be misled by an old index."""
_TAB = ord("\t")
_PLAIN_CALL = re.compile(rb"[\d.][/|][\d.][\t:]")
_END = re.compile(r"(?:^|;)END=(\d+)")
_VECTOR_END = -2

Encoded = tuple[tuple[Call, ...], np.ndarray]


def read_records(header: Header, intervals: Sequence[Interval] | None) -> Iterator[Record]:
    """The records of one file that lie in `intervals`, or all of them."""
    cyvcf2.cyvcf2.set_htslib_log_level(0)  # htslib's messages quote samples' names and calls
    pysam.set_verbosity(0)
    return _bcf_records(header, intervals) if header.is_bcf else _text_records(header, intervals)


def _index(header: Header, intervals: Sequence[Interval] | None) -> Path | None:
    """An index that is worth using, and no older than its file."""
    stat = header.path.stat()
    if intervals is None or header.compression != "bgzip" or stat.st_size < SCANNED_BYTES:
        return None
    indexes = (Path(f"{header.path}{suffix}") for suffix in (".tbi", ".csi"))
    return next((path for path in indexes if path.is_file() and path.stat().st_mtime >= stat.st_mtime), None)


def _spelt(contigs: Sequence[str], intervals: Sequence[Interval]) -> list[tuple[str, int, int]]:
    return [
        (name, first, last)
        for chrom, first, last in intervals
        for name in contigs
        if bare_contig(name) == chrom
    ]


def _bcf_records(header: Header, intervals: Sequence[Interval] | None) -> Iterator[Record]:
    try:
        with closing(cyvcf2.VCF(str(header.path))) as file:
            spans = _spelt(file.seqnames, intervals or ())
            indexed = header.path.suffix == ".bcf" and _index(header, intervals)  # cyvcf2 goes by the suffix
            queries = (file("{}:{}-{}".format(*span)) for span in spans) if indexed else [file]
            for found in (found for query in queries for found in query):
                fixed = found.CHROM, found.POS, found.ID, [found.REF, *found.ALT], found.FILTERS
                variant = Variant.of(*fixed, found.INFO.get("END"))
                if variant.within(intervals):
                    yield Record(variant, *_parsed_calls(found, variant, len(header.samples), None))
    except Exception as error:  # cyvcf2 raises no narrower class
        raise damaged(header.path) from error


def _lines(header: Header, intervals: Sequence[Interval] | None) -> Iterator[bytes]:
    """Lines that may lie in `intervals`."""
    if index := _index(header, intervals):
        try:
            with pysam.TabixFile(str(header.path), index=str(index), encoding="latin-1") as file:
                for name, first, last in _spelt(file.contigs, intervals or ()):
                    yield from (line.encode("latin-1") for line in file.fetch(name, first - 1, last))
        except (OSError, ValueError):
            raise InputError(f"{index.name} does not fit its file. Delete it, or run `tabix -f`.") from None
        return
    with opened(header.path, header.compression) as lines:
        next(line for line in lines if line[:6].upper() == b"#CHROM")
        yield from lines


def _text_records(header: Header, intervals: Sequence[Interval] | None) -> Iterator[Record]:
    parser = _LineParser(len(header.samples))
    place = "its first record"
    for line in _lines(header, intervals):
        *fixed, calls = line.rstrip().split(b"\t", len(FIXED_COLUMNS))
        if not (fixed or calls) or line.startswith(b"#"):
            continue
        try:
            chrom, pos, name, ref, alts, _, filters, info, fields = (
                f.decode(errors="replace") for f in fixed
            )
            if not (pos.isdigit() and ref.isalpha()):
                raise ValueError
            place = f"the record at {chrom}:{pos}"
            if _may_lie_in(intervals, chrom, int(pos), info):
                end = _END.search(info)
                alleles = [ref, *alts.split(",")]
                variant = Variant.of(chrom, int(pos), name, alleles, filters.split(";"), end and int(end[1]))
                if variant.within(intervals):
                    yield Record(variant, *parser.calls(variant, fields, calls))
            place = f"the record after {chrom}:{pos}"
        except ValueError:
            raise InputError(
                f"{header.path.name} is malformed or incomplete at {place}.\n"
                "A line needs nine columns and a call for each sample, parted by tabs. Export it again."
            ) from None


def _may_lie_in(intervals: Sequence[Interval] | None, chrom: str, pos: int, info: str) -> bool:
    if intervals is None or "END=" in info:
        return True
    return any(each.first <= pos <= each.last and each.chrom == bare_contig(chrom) for each in intervals)


class _LineParser:
    """Most lines have only calls like `0/1`, which are taken as they stand. htslib parses the others."""

    def __init__(self, samples: int) -> None:
        self.samples = samples

    @cached_property
    def _htslib(self) -> cyvcf2.Writer:
        return cyvcf2.Writer.from_string(os.devnull, minimal_header(self.samples, ("GT", "FT", "GQ")))

    def calls(self, variant: Variant, fields: str, calls: bytes) -> Encoded:
        names = fields.split(":")
        if names[0] == "GT" and "FT" not in names and variant.block_end is None:
            plain = self._plain_calls(calls)
            if plain:
                return plain
        if calls.count(b"\t") != self.samples - 1:
            raise ValueError
        try:
            found = self._htslib.variant_from_string(
                f"1\t1\t.\tA\tC\t.\t.\t.\t{fields}\t{calls.decode('latin-1')}"
            )
        except Exception as error:  # cyvcf2 raises no narrower class
            raise ValueError from error
        return _parsed_calls(found, variant, self.samples, str)

    def _plain_calls(self, calls: bytes) -> Encoded | None:
        """Each sample's first four bytes, as one number."""
        padded = b"".join((b"\t", calls, b"\t\t\t\t"))
        if len(calls) + 1 == 4 * self.samples:
            words, ends = np.frombuffer(padded, np.uint32, self.samples, offset=1), b"\t"
        else:
            tabs = np.flatnonzero(np.frombuffer(padded, np.uint8, len(calls) + 1) == _TAB)
            words, ends = np.ndarray(len(calls) + 1, np.uint32, padded, offset=1, strides=1)[tabs], b"\t:"
        distinct, codes = _dictionary(words)
        if len(words) != self.samples or not all(_PLAIN_CALL.match(w) and w[3] in ends for w in distinct):
            return None
        return tuple(parse_call(word[:3].decode()) for word in distinct), codes


def _parsed_calls(found: cyvcf2.Variant, variant: Variant, samples: int, gq_type: type | None) -> Encoded:
    fields = found.FORMAT
    if "GT" not in fields:
        return (NO_CALL,), np.zeros(samples, np.uint8)
    distinct, codes = _dictionary(found.genotype.array())
    calls = []
    for *alleles, phased in (np.frombuffer(row, np.int16).tolist() for row in distinct):
        calls.append(Call(tuple(None if n < 0 else n for n in alleles if n != _VECTOR_END), bool(phased)))
    failed = np.zeros(samples, bool)
    if "FT" in fields:
        failed |= ~np.isin(found.format("FT", str), PASSING)
    if "GQ" in fields and variant.block_end is not None:  # callers write 0/0 with GQ 0 where no read lies
        failed |= np.isin(found.format("GQ", gq_type).ravel().astype(str), ("0", "0.0"))
    return (*calls, NO_CALL), np.where(failed, len(calls), codes)


def _dictionary(rows: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    """The distinct rows' bytes, and each row's place among them."""
    width = rows.nbytes // len(rows)
    kind = pa.uint32() if width == 4 else pa.binary(width)
    encoded = pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(rows)]).dictionary_encode()
    return encoded.dictionary.view(pa.binary(width)).to_pylist(), encoded.indices.to_numpy()
