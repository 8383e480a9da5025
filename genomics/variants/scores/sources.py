"""A source's calls at a score's own sites, read from its files and never stored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
import polars as pl

from immunolake.genomics.variants.callset import MAX_CALLS, MAX_RECORDS, Callset, Site, TooManyRecordsError
from immunolake.genomics.variants.dosages import expected_copies
from immunolake.genomics.variants.engines import plink
from immunolake.genomics.variants.filters import failures
from immunolake.genomics.variants.reading import Reading
from immunolake.genomics.variants.records import ModelSite
from immunolake.genomics.variants.regions import Interval
from immunolake.genomics.variants.scores.hla_markers import with_named_alleles
from immunolake.genomics.variants.stored_calls import StoredSite
from immunolake.warehouse.errors import InputError

_CELLS_PER_BLOCK = 2**18
"""So few stay in the processor's cache between reading and summing."""
_MARKERS = pl.Schema(
    {"chrom": pl.String(), "pos": pl.Int64(), "alleles": pl.List(pl.String), "ref": pl.String()}
)


class Calls(Protocol):
    """`markers` has `marker`, `chrom`, `pos`, `alleles`, and `ref` where that is surely the genome's."""

    samples: Sequence[str]
    markers: pl.DataFrame

    def copies(self, wanted: pl.DataFrame) -> Iterator[np.ndarray]:
        """Rows of float32, negative where missing, for the `marker` and `effect_allele` of `wanted`, in order."""


def calls_at(reading: Reading, weights: pl.DataFrame, spool: BinaryIO, scratch: Path) -> Calls:
    """Filesets of the same people need no joining, and are read many times faster."""
    headers = reading.headers
    if headers and all(header.is_fileset and header.samples == headers[0].samples for header in headers):
        return _Filesets(reading)
    return _Joined(reading, weights.drop_nulls(["chrom", "pos"]), spool, scratch)


class _Filesets:
    def __init__(self, reading: Reading) -> None:
        self.samples: Sequence[str] = reading.headers[0].samples
        self._files = [(header, plink.markers(header)) for header in reading.headers]
        listed = pl.concat(listed for _, listed in self._files).with_row_index("marker")
        passing = [tags for tags in listed["filter"].unique() if not tags or not failures(tags)]
        listed = with_named_alleles(
            listed.with_columns(pl.col("ref", "alt").str.to_uppercase()), "ref", "alt"
        )
        alleles = pl.concat_str("ref", "alt", separator=",").str.split(",")
        self._alleles = listed.select(alleles=alleles)["alleles"]
        self.markers = (
            listed.with_columns(self._alleles)
            .filter(pl.col("filter").is_in(passing))
            .select(
                *("marker", "chrom", "pos"),
                pl.col("alleles").list.filter(~pl.element().is_in([".", "0"])),
                ref=pl.when(~pl.col("provisional")).then("ref"),
            )
        )

    def copies(self, wanted: pl.DataFrame) -> Iterator[np.ndarray]:
        markers = wanted["marker"].to_numpy()
        listed = zip(self._alleles.gather(markers).to_list(), wanted["effect_allele"], strict=True)
        places = [_place(allele, alleles) for alleles, allele in listed]
        block = np.empty((max(_CELLS_PER_BLOCK // len(self.samples), 1), len(self.samples)), np.float32)
        offset = 0
        for header, table in self._files:
            first, last = np.searchsorted(markers, [offset, offset + len(table)])
            with plink.opened(header, table) as reader:
                for start in range(first, last, len(block)):
                    rows = block[: last - start]
                    for row, marker, place in zip(
                        rows, markers[start:], places[start : start + len(rows)], strict=False
                    ):
                        reader.read_dosages(marker - offset, row, place)
                    yield rows
            offset += len(table)


def _place(allele: str, alleles: list[str]) -> int:
    """PLINK writes `0` or `.` for an allele that nobody has."""
    return alleles.index(allele) if allele in alleles else int(alleles[1] in (".", "0"))


class _Joined:
    def __init__(self, reading: Reading, weights: pl.DataFrame, spool: BinaryIO, scratch: Path) -> None:
        points = [Interval(chrom, pos, pos) for chrom, pos in weights.select("chrom", "pos").iter_rows()]
        self._reading = replace(reading, regions={}, beyond=points or [Interval("", 1, 1)])
        known = (
            weights.select("chrom", "pos", "ref").drop_nulls() if "ref" in weights.columns else pl.DataFrame()
        )
        self._wanted = [ModelSite(*row) for row in known.unique().iter_rows()]
        self._callset = Callset(spool)
        try:
            self._callset.add_panels(self._reading.panels(scratch))
        except TooManyRecordsError:
            raise InputError(
                f"At the score's sites, {reading.source.path} has over {MAX_RECORDS:,} records or {MAX_CALLS:,}"
                " calls.\nGive it as PLINK filesets of the same people, which have no limit."
            ) from None
        self.samples: Sequence[str] = list(self._callset.samples)
        rows = [
            (each.chrom, each.pos, [each.ref, *each.alts], None if each.provisional else each.ref)
            for each in (site.variant for site in self._sites())
        ]
        self.markers = pl.DataFrame(rows, _MARKERS, orient="row").with_row_index("marker")

    def copies(self, wanted: pl.DataFrame) -> Iterator[np.ndarray]:
        alleles = dict(wanted.group_by("marker").agg("effect_allele").iter_rows())
        for marker, (variant, genotypes, codes, units, _) in enumerate(self._sites()):
            if marker in alleles:
                listed, texts = [variant.ref, *variant.alts], [None, *(each.text for each in genotypes)]
                dosages = None if units is None else expected_copies(listed, texts, codes, units)
                site = StoredSite(
                    variant.chrom, variant.pos, variant.ref, listed, texts, texts, codes, dosages
                )
                copies = np.array([site.diploid_copies(allele) for allele in alleles[marker]], np.float32)
                yield np.nan_to_num(copies, copy=False, nan=-1)

    def _sites(self) -> Iterator[Site]:
        return self._callset.sites(self._reading.build, self._reading.intervals, self._wanted)
