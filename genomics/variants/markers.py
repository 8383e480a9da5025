"""Which records at one position are one site, when PLINK may have put their alleles in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from immunolake.genomics.variants import hla
from immunolake.genomics.variants.records import ANY_OTHER_ALLELE, UNKNOWN_BASE, Call, Record, Variant


@dataclass
class _Marker:
    first: Variant
    alleles: set[str] = field(default_factory=set)
    panels: set[int] = field(default_factory=set)
    members: list[int] = field(default_factory=list)


def site_references(records: Sequence[tuple[int, Variant]], preferred: Sequence[str]) -> list[str]:
    """For each panel and record, the reference allele of its site.

    A provisional reference gives way to a true one, or else to one of `preferred`. Two markers stay two
    sites, so the second takes its other allele if the first has its reference.
    """
    markers: list[_Marker] = []
    for number, (panel, variant) in sorted(enumerate(records), key=lambda each: _rank(each[1][1])):
        marker = _marker_of(variant, panel, markers)
        if marker is None:
            markers.append(marker := _Marker(variant))
        marker.alleles.update(_alleles(variant))
        marker.panels.add(panel)
        marker.members.append(number)
    references = [""] * len(records)

    def turn(marker: _Marker) -> tuple[bool, bool, int]:
        """An indel chooses before a SNP, since swapping its alleles makes a deletion of an insertion."""
        return marker.first.provisional, _is_snp(marker.alleles), -len(marker.alleles & {*preferred})

    for marker in sorted(markers, key=turn):
        choices = [marker.first.ref]
        if marker.first.provisional:
            own = [allele for allele in _alleles(marker.first) if not allele.strip("ACGT")]
            usable = [*own, *(allele for allele in preferred if allele in marker.alleles)]
            choices = sorted(usable, key=lambda allele: allele not in preferred) or choices
        ref = next((allele for allele in choices if allele not in references), choices[0])
        for number in marker.members:
            references[number] = ref
    return references


def over_reference(ref: str, variant: Variant, calls: Sequence[Call]) -> tuple[Variant, tuple[Call, ...]]:
    """The same record, with its alleles numbered from `ref`."""
    alts = tuple(allele for allele in _alleles(variant) if allele != ref)
    numbers = {allele: number for number, allele in enumerate((ref, *alts))}
    moved = {old: numbers.get(allele) for old, allele in enumerate((variant.ref, *variant.alts))}
    return variant._replace(ref=ref, alts=alts), tuple(
        call._replace(alleles=tuple(None if old is None else moved.get(old) for old in call.alleles))
        for call in calls
    )


def under_own_name(record: Record) -> Record:
    """The record of an HLA marker with its `named_alleles`, of which the absent one is the reference."""
    variant = record.variant
    if not variant.id or variant.id.startswith("rs") or len(variant.alts) > 1:
        return record
    if not (named := hla.named_alleles(variant.id, (variant.ref, *variant.alts))):
        return record
    name, alleles = named
    renamed = variant._replace(id=name, ref=alleles[0], alts=alleles[1:], provisional=True)
    renamed, calls = over_reference(hla.ABSENT + name, renamed, record.calls)
    return record._replace(
        variant=renamed._replace(alts=(name,), provisional=False),
        calls=calls,
        dosages=record.dosages and record.dosages._replace(alleles=alleles),
    )


def _alleles(variant: Variant) -> list[str]:
    unknown = (UNKNOWN_BASE, *ANY_OTHER_ALLELE) if variant.provisional else ANY_OTHER_ALLELE
    return [allele for allele in (variant.ref, *variant.alts) if allele not in unknown]


def _is_snp(alleles: set[str]) -> bool:
    return all(len(allele) == 1 for allele in alleles)


def _rank(variant: Variant) -> tuple[bool, int]:
    """True references come first, and last a batch in which PLINK saw only one allele."""
    return variant.provisional, -len(_alleles(variant)) if variant.provisional else 0


def _marker_of(variant: Variant, panel: int, markers: Sequence[_Marker]) -> _Marker | None:
    alleles = set(_alleles(variant))
    same_ref = [marker for marker in markers if marker.first.ref == variant.ref]
    if not variant.provisional:
        # A position has one reference base, so a SNP with another was swapped. An indel may be its converse.
        found = same_ref or [marker for marker in markers if _is_snp(alleles) and marker.alleles == alleles]
        return found[0] if found else None
    fitting = [each for each in markers if alleles <= each.alleles or len(alleles | each.alleles) <= 2]
    if not _is_snp(alleles):  # in one file, C>CA and CA>C are an insertion and a deletion
        fitting = [each for each in fitting if panel not in each.panels or each in same_ref]
    found = fitting or [marker for marker in same_ref if panel not in marker.panels]
    return min(found, key=lambda each: (each.first.id != variant.id, each not in same_ref), default=None)
