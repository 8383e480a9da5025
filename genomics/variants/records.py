"""What an engine hands over: each record of a file, with its calls encoded over their distinct values."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from immunolake.genomics.variants.dosages import Dosages
from immunolake.genomics.variants.filters import CARRIERS_ONLY, failures
from immunolake.genomics.variants.loci import bare_contig
from immunolake.genomics.variants.regions import Interval, overlaps

UNKNOWN_BASE = "N"
_UNSEEN = (".", "0")
"""An allele that nobody has. PLINK also writes N for such a reference."""
ANY_OTHER_ALLELE = ("<NON_REF>", "<*>")
"""A gVCF's stand-in for whatever allele is not listed."""
_CALL = re.compile(r"[/|]?(\d+|\.)([/|](\d+|\.))*")


type Place = tuple[str, int, str]
"""A bare contig, a position and a reference allele."""


class ModelSite(NamedTuple):
    """Where a model has a site. A gVCF's reference blocks say nothing of one whose `ref` is `provisional`."""

    chrom: str
    pos: int
    ref: str
    provisional: bool = False
    haploid: bool = False
    """Whether the model learned from haploid calls there."""


class Call(NamedTuple):
    """Places in a record's allele list, None where missing."""

    alleles: tuple[int | None, ...]
    phased: bool = False


NO_CALL = Call(())
BY_COPIES = Call((0, 0)), Call((0, 1)), Call((1, 1)), Call((None, None))
"""The calls for no, one and two copies of the alternative allele, and the missing one."""


class Variant(NamedTuple):
    """A record's fixed columns, on a bare contig. `filters` has those that it failed."""

    chrom: str
    pos: int
    id: str | None
    ref: str
    alts: tuple[str, ...]
    filters: tuple[str, ...]
    block_end: int | None
    """The last position of a gVCF's reference block, which is a stretch of calls and no site."""
    provisional: bool = False
    """PLINK's flag PR: `ref` is one of a marker's alleles, which need not be the genome's."""
    carriers_only: bool = False
    """A missing call in it says nothing against another record's."""
    quality: float | None = None
    """How well it was imputed, from 0 to 1."""

    @classmethod
    def of(
        cls,
        chrom: str,
        pos: int,
        id: str | None,
        alleles: Sequence[str],
        tags: str,
        end: int | None,
        provisional: bool,
    ) -> Variant:
        """From the columns as an engine reads them, with FILTER as `tags`. Bases may be in either case."""
        ref, *listed = (allele.upper() if allele.isalpha() else allele for allele in alleles)
        alts = [allele for allele in listed if allele not in _UNSEEN]
        return cls(
            bare_contig(chrom),
            pos,
            None if id == "." else id,
            UNKNOWN_BASE if provisional and ref in (*_UNSEEN, *alts) else ref,
            tuple(alts),
            failures(tags),
            end if set(alts) <= set(ANY_OTHER_ALLELE) else None,
            provisional,
            CARRIERS_ONLY in tags,
        )

    @property
    def needs_reads(self) -> bool:
        """Whether it is a gVCF's record of no variant. Callers write 0/0 with GQ 0 there where no read lies."""
        return self.block_end is not None or (len(self.alts) == 1 and self.alts[0] in ANY_OTHER_ALLELE)

    def within(self, intervals: Sequence[Interval] | None) -> bool:
        """A site belongs to a region by its first position, and a reference block by any."""
        return overlaps(intervals, self.chrom, self.pos, self.block_end or self.pos)


class Record(NamedTuple):
    """`codes` has a place in `calls` for each sample. A call that fails FT is `NO_CALL`."""

    variant: Variant
    calls: tuple[Call, ...]
    codes: np.ndarray
    ends: np.ndarray | None = None
    """Each sample's last position, in a reference block with LEN."""
    dosages: Dosages | None = None


class Panel(NamedTuple):
    """The records of files that have the same samples in the same order."""

    samples: Sequence[str]
    records: Iterable[Record]
    has_phase_sets: bool


@lru_cache(maxsize=4096)
def parse_call(text: str) -> Call:
    """A GT value, such as `0/1`, `1|2`, `0/.` or `1`."""
    if not _CALL.fullmatch(text or "."):
        raise ValueError("not a genotype")
    alleles = tuple(None if allele == "." else int(allele) for allele in re.findall(r"\d+|\.", text))
    return Call(alleles, "/" not in text[1:])
