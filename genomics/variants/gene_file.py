"""Genes' spans from a user's GTF, GFF3 or BED file."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

from genomics.variants.loci import bare_contig
from genomics.variants.regions import Interval
from warehouse.errors import InputError

_NAME = re.compile(r'(?:^|;)\s*(?:gene_name|gene|Name)[ =]"?([^";]+)')


def gene_spans(path: Path, names: Sequence[str]) -> dict[str, list[Interval]]:
    """For each of `names` that the file has, in any case, its whole span on each contig."""
    if not path.is_file():
        raise InputError(f"There is no gene file at {path.name}. Correct sources.genotypes.genes.")
    wanted = {name.strip().casefold() for name in names}
    spans: dict[str, dict[str, Interval]] = {}
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8-sig", errors="replace"
    ) as file:
        for line in file:
            if (feature := _feature(line)) and feature[0].casefold() in wanted:
                name, new = feature
                old = spans.setdefault(name, {}).get(new.chrom, new)
                spans[name][new.chrom] = Interval(
                    new.chrom, min(old.first, new.first), max(old.last, new.last)
                )
    return {name: list(by_contig.values()) for name, by_contig in spans.items()}


def _feature(line: str) -> tuple[str, Interval] | None:
    if line.startswith("#"):
        return None
    match line.split(maxsplit=8):
        case [chrom, start, end, name, *_] if start.isdigit() and end.isdigit():
            return name, Interval(bare_contig(chrom), int(start) + 1, int(end))  # BED counts from 0
        case [chrom, _, _, first, last, _, _, _, attributes] if first.isdigit() and last.isdigit():
            found = _NAME.search(attributes.strip())
            return (found[1], Interval(bare_contig(chrom), int(first), int(last))) if found else None
    return None
