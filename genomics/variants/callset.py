"""Gathering records from any shards, in any order, into sites over one list of samples."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import BinaryIO, NamedTuple

import numpy as np

from immunolake.genomics.variants import hla
from immunolake.genomics.variants.dosages import NO_DOSAGE, POOR_IMPUTATION, Dosages
from immunolake.genomics.variants.encoding import Genotype, encode
from immunolake.genomics.variants.loci import SNPS
from immunolake.genomics.variants.markers import over_reference, site_references, under_own_name
from immunolake.genomics.variants.records import (
    ANY_OTHER_ALLELE,
    Call,
    ModelSite,
    Panel,
    Place,
    Record,
    Variant,
)
from immunolake.genomics.variants.regions import Interval, overlaps
from immunolake.genomics.variants.sample_blocks import SampleBlocks
from immunolake.genomics.variants.sample_names import spelt_alike
from immunolake.warehouse.errors import InputError

MAX_RECORDS = 2_000_000
MAX_CALLS = 10_000_000_000
_DISCORDANT = 2**16 - 1


class TooManyRecordsError(InputError):
    """More was to be read than a callset holds."""


def is_too_many(records: int, calls: int) -> bool:
    """Whether a callset would refuse them."""
    return records > MAX_RECORDS or calls > MAX_CALLS


class Site(NamedTuple):
    """`codes` has, for each sample, 0 or one more than a place in `genotypes`."""

    variant: Variant
    genotypes: list[Genotype]
    codes: np.ndarray
    dosages: np.ndarray | None = None
    """At an imputed site, alternative alleles by samples."""
    background: bool = False


class _Panel(NamedTuple):
    """Files with the same samples in the same order."""

    places: np.ndarray
    trust_phase: bool


class _Spooled(NamedTuple):
    variant: Variant
    calls: tuple[Call, ...]
    offset: int
    dtype: np.dtype
    dosed: tuple[str, ...]
    """The alleles of the dosages that follow its codes, if any do."""


type _ByPanel = dict[int, list[_Spooled]]


class Callset:
    """Records wait in `spool`, a file, so that memory does not grow with the number of calls."""

    def __init__(self, spool: BinaryIO, min_quality: float = 0) -> None:
        self.samples: dict[str, int] = {}
        """Each sample's place in a site's codes."""
        self.left_out = 0
        """The records whose reference allele is not bases."""
        self.unplaced = 0
        """The markers that PLINK has at position 0."""
        self.poorly_imputed = 0
        self._spool = spool
        self._min_quality = min_quality
        self._panels: list[_Panel] = []
        self._sites: dict[Place, _ByPanel] = {}
        self._blocks: dict[str, _ByPanel] = defaultdict(lambda: defaultdict(list))
        self._sample_blocks: dict[str, dict[int, SampleBlocks]] = defaultdict(dict)
        self._records = 0

    def add_panels(self, panels: Sequence[Panel]) -> None:
        """Take in all that an engine read."""
        for panel, names in zip(panels, spelt_alike([panel.samples for panel in panels]), strict=True):
            self.add(names, panel.records, trust_phase=not panel.has_phase_sets)

    def add(self, samples: Sequence[str], records: Iterable[Record], *, trust_phase: bool) -> None:
        """Take in the records of one panel."""
        panel = len(self._panels)
        places = [self.samples.setdefault(sample, len(self.samples)) for sample in samples]
        self._panels.append(_Panel(np.array(places), trust_phase))
        for record in map(under_own_name, records):
            variant = record.variant
            if variant.pos == 0 and (variant.provisional or variant.chrom == "0"):
                self.unplaced += 1
            elif variant.ref.strip("ACGTN") and not hla.is_marker(
                variant.ref
            ):  # no VCF may have such an allele
                self.left_out += 1
            elif variant.quality is not None and variant.quality < self._min_quality:
                self.poorly_imputed += 1
                self._keep(
                    record._replace(variant=variant._replace(filters=(*variant.filters, POOR_IMPUTATION))),
                    panel,
                )
            else:
                self._keep(record, panel)

    def _keep(self, record: Record, panel: int) -> None:
        variant, calls, codes, ends, dosages = record
        if ends is not None:
            blocks = self._sample_blocks[variant.chrom]
            if panel not in blocks:
                blocks[panel] = SampleBlocks(self._spool, len(codes))
            blocks[panel].add(record)
        else:
            dtype = np.min_scalar_type(len(calls))
            spooled = _Spooled(variant, calls, self._spool.tell(), dtype, dosages.alleles if dosages else ())
            self._spool.write(codes.astype(dtype).data)
            if dosages:
                self._spool.write(dosages.units.tobytes())
            if variant.block_end is None:
                key = variant.chrom, variant.pos, variant.ref
                self._sites.setdefault(key, {}).setdefault(panel, []).append(spooled)
            else:
                self._blocks[variant.chrom][panel].append(spooled)
        self._records += 1
        if is_too_many(self._records, len(self._sites) * len(self.samples)):
            raise TooManyRecordsError(
                f"The genotype regions hold over {MAX_RECORDS:,} records or {MAX_CALLS:,} calls.\n"
                "Name fewer or smaller regions under sources.genotypes.regions."
            )

    def sites(
        self, build: str | None, intervals: Sequence[Interval] | None, wanted: Iterable[ModelSite] = ()
    ) -> Iterator[Site]:
        """Every site in order. The known SNPs and `wanted` are sites too where a reference block covers them."""
        for panels in self._blocks.values():
            for blocks in panels.values():
                blocks.sort(key=lambda block: block.variant.pos)
        known = [ModelSite(snp.chrom, snp.pos(build), snp.ref) for snp in SNPS.values()] if build else []
        expected: dict[tuple[str, int], list[ModelSite]] = defaultdict(list)
        for site in (*wanted, *known):
            if overlaps(intervals, site.chrom, site.pos, site.pos):
                expected[site.chrom, site.pos].append(site)
        places = {*self._sites, *(site[:3] for many in expected.values() for site in many)}
        ordered = sorted(places, key=lambda place: (place[0].zfill(2), *place))
        for (chrom, pos), here in groupby(ordered, key=lambda place: place[:2]):
            listed = {place[2]: self._sites[place] for place in here if place in self._sites}
            copies = {n: blocks.reference_copies(pos) for n, blocks in self._sample_blocks[chrom].items()}
            asked = expected.get((chrom, pos), [])
            if listed:
                sites = _regrouped(listed, [site.ref for site in asked])
            elif self._covering(chrom, pos, asked[0].ref) or any(each.any() for each in copies.values()):
                sites = {site.ref: {} for site in asked if not site.provisional}
            else:
                continue
            for ref in sorted(sites):
                yield self._site((chrom, pos, ref), sites[ref], copies)

    def _covering(self, chrom: str, pos: int, ref: str) -> _ByPanel:
        found = {}
        for panel, blocks in self._blocks[chrom].items():
            place = bisect_right(blocks, pos, key=lambda block: block.variant.pos)
            if place and ((block := blocks[place - 1]).variant.block_end or 0) >= pos:
                found[panel] = [block._replace(variant=block.variant._replace(ref=ref, id=None))]
        return found

    def _site(self, place: Place, listed: _ByPanel, reference_copies: dict[int, np.ndarray]) -> Site:
        chrom, pos, ref = place
        by_panel = self._covering(*place) | listed
        numbers: dict[Genotype, int] = {}
        codes = np.zeros(len(self.samples), np.uint16)
        for panel, records in by_panel.items():
            genotypes, places = self._encode(records, self._panels[panel])
            lookup = [numbers.setdefault(each, len(numbers) + 1) if each else 0 for each in genotypes]
            found = np.array(lookup, np.uint16).take(places)
            if len(self._panels) == 1:
                codes = found
            else:
                _overlay(codes, self._panels[panel].places, found, list(numbers))
        for panel, copies in reference_copies.items():
            if panel in listed and all(record.variant.filters for record in listed[panel]):
                continue
            places = self._panels[panel].places
            for ploidy in np.unique(copies[copies > 0]).tolist():
                number = numbers.setdefault(Genotype("/".join([ref] * ploidy), None), len(numbers) + 1)
                codes[places[(copies == ploidy) & (codes[places] == 0)]] = number
        if len(by_panel) > 1:
            codes[codes == _DISCORDANT] = 0
        variants = [record.variant for records in by_panel.values() for record in records]
        alts = {alt for variant in variants for alt in variant.alts} - {ref, *ANY_OTHER_ALLELE}
        filters = {name for variant in variants for name in variant.filters}
        name = min((variant.id for variant in variants if variant.id), default=None)
        variant = Variant(
            *(chrom, pos, name, ref, tuple(sorted(alts)), tuple(sorted(filters)), None),
            provisional=bool(variants) and all(variant.provisional for variant in variants),
            quality=min((each.quality for each in variants if each.quality is not None), default=None),
        )
        return Site(variant, list(numbers), codes, self._dosages(variant.alts, listed))

    def _dosages(self, alts: Sequence[str], listed: _ByPanel) -> np.ndarray | None:
        """A sample that is in several passing records has the first one's dosage."""
        dosed = [
            (n, each)
            for n, many in listed.items()
            for each in many
            if each.dosed and not each.variant.filters
        ]
        if not dosed or not alts:
            return None
        units = np.full((len(alts), len(self.samples)), NO_DOSAGE, np.uint16)
        for panel, record in dosed:
            places = self._panels[panel].places
            self._spool.seek(record.offset + len(places) * record.dtype.itemsize)
            given = np.frombuffer(self._spool.read(2 * len(places) * (len(record.dosed) - 1)), np.uint16)
            for row, alt in zip(units, alts, strict=True):
                if (found := Dosages(record.dosed, given.reshape(-1, len(places))).of(alt)) is not None:
                    row[places] = np.where(row[places] == NO_DOSAGE, found, row[places])
        return units

    def _encode(self, records: list[_Spooled], panel: _Panel) -> tuple[list[Genotype | None], np.ndarray]:
        """The rules run once for each distinct combination of calls, and not once for each sample."""
        first, *others = records
        places = self._read(first, len(panel.places))
        if not others:
            anywhere = first.variant._replace(chrom="", pos=0, id=None, block_end=None, quality=None)
            return [_encode_alone(anywhere, call, panel.trust_phase) for call in first.calls], places
        combinations = [[(first.variant, call)] for call in first.calls]
        for record in others:
            width = len(record.calls)
            pairs = places.astype(np.int64) * width + self._read(record, len(places))
            distinct, places = np.unique(pairs, return_inverse=True)
            combinations = [
                [*combinations[pair // width], (record.variant, record.calls[pair % width])]
                for pair in distinct
            ]
        return [encode(calls, trust_phase=panel.trust_phase) for calls in combinations], places

    def _read(self, record: _Spooled, samples: int) -> np.ndarray:
        self._spool.seek(record.offset)
        return np.frombuffer(self._spool.read(samples * record.dtype.itemsize), record.dtype)


@lru_cache(maxsize=4096)  # most sites are one record, with the same few alleles and calls
def _encode_alone(variant: Variant, call: Call, trust_phase: bool) -> Genotype | None:
    return encode([(variant, call)], trust_phase=trust_phase)


def _regrouped(listed: dict[str, _ByPanel], preferred: Sequence[str]) -> dict[str, _ByPanel]:
    """The records at one position, by the reference allele of their site and no longer by their own."""
    records = [(n, each) for by_panel in listed.values() for n, many in by_panel.items() for each in many]
    if len(listed) == 1 and not any(record.variant.provisional for _, record in records):
        return listed
    # Hail reorders a position's records, so the file's order must decide nothing.
    records.sort(key=lambda each: (each[0], each[1].variant.ref, each[1].variant.alts))
    references = site_references([(panel, record.variant) for panel, record in records], preferred)
    sites: dict[str, _ByPanel] = {}
    for (panel, record), ref in zip(records, references, strict=True):
        variant, calls = record.variant, record.calls
        if ref != variant.ref:
            variant, calls = over_reference(ref, variant, calls)
        sites.setdefault(ref, {}).setdefault(panel, []).append(record._replace(variant=variant, calls=calls))
    return sites


def _overlay(codes: np.ndarray, places: np.ndarray, found: np.ndarray, genotypes: list[Genotype]) -> None:
    """A sample that is in several files keeps a call that they agree on, and loses one that they do not."""
    before = codes[places]
    codes[places] = np.where(before == 0, found, before)
    for place in np.flatnonzero((before != 0) & (found != 0) & (before != found)):
        if (
            before[place] == _DISCORDANT
            or genotypes[before[place] - 1].text != genotypes[found[place] - 1].text
        ):
            codes[places[place]] = _DISCORDANT
