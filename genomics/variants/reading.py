"""From a genotype source to panels of records: the build, the regions and the engine."""

import gzip
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from immunolake.genomics.variants import callset, hla, listing
from immunolake.genomics.variants.engines import hail, plink, vcf
from immunolake.genomics.variants.gene_file import gene_spans
from immunolake.genomics.variants.header import Header, read_header, require_distinct
from immunolake.genomics.variants.inputs import data_paths, is_fileset, is_remote, matrix_metadata
from immunolake.genomics.variants.loci import ASSEMBLIES, SNPS
from immunolake.genomics.variants.records import ModelSite, Panel, Record
from immunolake.genomics.variants.regions import Interval, Regions, marker_id, merged, resolve
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.errors import ConfigError, ImmunolakeError, InputError
from immunolake.warehouse.spark.java import java_problem

MAX_BYTES_WITHOUT_REGIONS = 2**31
_FEWEST_AUTOSOMES = 10


@dataclass(frozen=True)
class Reading:
    """How a source is to be read, as far as its headers tell."""

    source: GenotypeSource
    headers: Sequence[Header]
    matrices: Sequence[Path | str]
    build: str | None
    engine: str
    reason: str
    """Why that engine, as a sentence."""
    regions: Regions = field(default_factory=dict)
    beyond: Sequence[Interval] = ()
    """What is read beside the regions: a model's sites, or SNPs across the genome."""
    thin: bool = False
    """Whether Hail is to choose such SNPs itself."""

    @property
    def intervals(self) -> list[Interval] | None:
        """None stands for every site."""
        return merged({**self.regions, "": self.beyond}) or None

    def panels(self, scratch: Path) -> list[Panel]:
        """Run the engine."""
        shards: dict[tuple[tuple[str, ...], bool], list[Header]] = {}
        for header in self.headers:
            shards.setdefault((header.samples, header.has_phase_sets), []).append(header)
        if self.engine != "hail":
            return [Panel(samples, self._records(files), sets) for (samples, sets), files in shards.items()]
        vcfs = [hail.vcf_task(f, self.intervals, scratch / f"vcf{n}") for n, f in enumerate(shards.values())]
        matrices = [
            hail.matrix_task(p, self.intervals, scratch / f"mt{n}", thin=self.thin)
            for n, p in enumerate(self.matrices)
        ]
        hail.run_hail(vcfs + matrices, self.source.cluster, scratch)
        panels = [matrix_panel(task, self.build) for task in matrices]
        for task, (samples, sets) in zip(vcfs, shards, strict=True):
            task.outcome()
            panels.append(
                Panel(samples, chain(task.records(len(samples)), self._unusual(shards[samples, sets])), sets)
            )
        return panels

    def _unusual(self, headers: Sequence[Header]) -> Iterable[Record]:
        """Hail skips a record whose reference allele is not bases, and does not count it."""
        for header in headers:
            yield from vcf.read_records(header, self.intervals, only_unusual=True)

    def _records(self, headers: Sequence[Header]) -> Iterable[Record]:
        intervals = self.intervals
        for header in headers:
            yield from (plink if header.is_fileset else vcf).read_records(header, intervals)


def open_source(root: Path, source: GenotypeSource) -> Reading:
    """Read the headers, and refuse whatever is wrong with them before any engine starts."""
    paths = data_paths(root, source)
    folders = [path for path in paths if path.is_dir()]
    files = [path for path in paths if path not in folders]
    headers = [plink.read_header(path) if is_fileset(path) else read_header(path) for path in files]
    matrices: list[Path | str] = [source.path] if is_remote(source) else [*folders]
    build = _build(source, headers, folders)
    return Reading(source, headers, matrices, build, *_engine(source, headers, bool(matrices)))


def plan_reading(root: Path, source: GenotypeSource, frozen: Sequence[ModelSite] | None = None) -> Reading:
    """The source with its regions. A model's `frozen` sites are read wherever they lie."""
    reading = open_source(root, source)
    is_large = is_remote(source) or _bytes(data_paths(root, source)) > MAX_BYTES_WITHOUT_REGIONS
    # A .bim tells no build, and so places no gene. A model's own sites need none.
    is_unplaced = reading.build is None and reading.engine == "pgenlib"
    regions = {} if frozen and is_unplaced else _regions(root, reading, partial=frozen is not None)
    reading = replace(reading, regions=regions)
    if frozen:
        if reading.engine == "pgenlib" and any(site.haploid for site in frozen):
            raise InputError(
                "The model learned from haploid calls, such as a man's X, which a PLINK fileset holds twice.\n"
                "Score it on a VCF, or train it on a fileset."
            )
        beyond = [Interval(site.chrom, site.pos, site.pos) for site in frozen]
        if any(hla.is_marker(site.ref) for site in frozen):  # each reference panel has its own positions
            beyond += listing.named_regions(reading.headers, [hla.ALL]).get(hla.ALL, [])
        reading = replace(reading, beyond=beyond)
        return reading if source.regions or is_large else thinned(reading)
    if not regions:
        return thinned(reading) if is_large or _lists_too_many(reading.headers) else reading
    if frozen is None:
        found = listing.background(reading.headers) if _may_show_ancestry(reading.headers, is_large) else []
        return replace(reading, beyond=found, thin=True)
    return reading


def thinned(reading: Reading) -> Reading:
    """In place of every site, SNPs across the genome. They tell who is genotyped, and show ancestry and kinship.

    The known SNPs do the first of those in a gVCF or VDS, which cannot be thinned.
    """
    builds = [reading.build] if reading.build else ASSEMBLIES
    known = [Interval(snp.chrom, snp.pos(b), snp.pos(b)) for snp in SNPS.values() for b in builds]
    found = listing.background(reading.headers, fewest=1)
    return replace(reading, beyond=[*reading.beyond, *known, *found], thin=True)


def _lists_too_many(headers: Sequence[Header]) -> bool:
    """Filesets tell at once. A VCF would take a pass, so it is found out while it is read."""
    sizes = [(len(plink.markers(header)), len(header.samples)) for header in headers if header.is_fileset]
    return callset.is_too_many(sum(n for n, _ in sizes), sum(n * samples for n, samples in sizes))


def _regions(root: Path, reading: Reading, *, partial: bool) -> Regions:
    source, build = reading.source, reading.build
    named = gene_spans(root / source.genes, source.regions, build) if source.genes else {}
    ids = {region: name for region in source.regions if (name := marker_id(region))}
    ids = {region: name for region, name in ids.items() if not (name in named or (build and name in SNPS))}
    found = listing.named_regions(reading.headers, [] if partial else sorted({*ids.values()}))
    if not partial and (lacking := [name for name in ids.values() if name not in found]):
        cause = (
            "Ids are not looked up in Hail's formats" if reading.matrices else "It is not in the ID column"
        )
        remedy = "set sources.genotypes.build" if lacking[0] in SNPS else "take it out of `regions`"
        raise InputError(
            f"{source.path} has no {'imputed HLA allele' if lacking[0] == hla.ALL else lacking[0]}. {cause}.\n"
            f"Give its position, as in chr1:113834946, or {remedy}."
        )
    return dict(resolve(region, build, named) for region in source.regions if region not in ids) | found


def _may_show_ancestry(headers: Sequence[Header], is_large: bool) -> bool:
    """Listing a VCF's sites takes a pass over it, so its header must leave room for a genome."""
    if len({*chain(*{header.samples for header in headers})}) < listing.FEWEST_SAMPLES:
        return False
    declared = frozenset().union(*(header.autosomes for header in headers))
    is_worth_a_pass = not is_large and not 0 < len(declared) < _FEWEST_AUTOSOMES
    return is_worth_a_pass or all(header.is_fileset for header in headers)


def matrix_panel(task: hail.Task, build: str | None) -> Panel:
    """What Hail read of a MatrixTable or VDS."""
    outcome = task.outcome()
    _require_build(task.name, [outcome["build"]], build)
    try:
        require_distinct(outcome["samples"])
    except ValueError as error:
        raise InputError(f"{task.name} {error}") from None
    return Panel(outcome["samples"], task.records(len(outcome["samples"])), outcome["has_phase_sets"])


def _engine(source: GenotypeSource, headers: Sequence[Header], hail_format: bool) -> tuple[str, str]:
    if hail_format:
        if source.engine == "cyvcf2":
            raise ConfigError(
                f"cyvcf2 cannot read {source.path}, a Hail MatrixTable or VDS. Set `engine: auto`."
            )
        if problem := java_problem():
            raise ImmunolakeError(
                f"Only Hail reads {source.path}. {problem}. Install one of those, or set JAVA_HOME to it."
            )
        return "hail", "Hail reads the genotypes, which are in its own format."
    if any(header.is_fileset for header in headers):
        return "pgenlib", "pgenlib reads the genotypes, which are in PLINK's format."
    if any(header.dosage_field for header in headers):
        return "cyvcf2", "cyvcf2 reads the genotypes: it is the engine for imputed dosages."
    if source.engine == "cyvcf2":
        return "cyvcf2", "cyvcf2 reads the genotypes, as project.yaml asks."
    if source.engine == "auto" and (source.cluster is None or any(header.is_bcf for header in headers)):
        return "cyvcf2", "cyvcf2 reads the genotypes: it is the faster engine for local VCF and BCF files."
    if problem := java_problem():
        return "cyvcf2", f"{problem}, so cyvcf2 reads the genotypes, with the same result."
    return (
        "hail",
        f"Hail reads the genotypes on {source.cluster.master if source.cluster else 'local Spark'}.",
    )


def _build(source: GenotypeSource, headers: Sequence[Header], folders: Sequence[Path]) -> str | None:
    """Contig lengths outrank the settings, and the settings outrank a header's words."""
    measured = {header.path.name: sorted(header.measured_builds) for header in headers}
    for folder in folders:
        metadata = gzip.decompress((matrix_metadata(folder) or folder).read_bytes()).decode()
        measured[folder.name] = re.findall(r"Locus\((GRCh3[78])\)", metadata)
    stated = {build for header in headers for build in header.stated_builds}
    told: list[str] = [*chain(*measured.values()), *(stated if len(stated) == 1 else ())]
    build = source.build or (told[0] if told else None)
    for name, builds in measured.items():
        _require_build(name, builds, build)
    return build


def _require_build(name: str, found: Sequence[str], build: str | None) -> None:
    if build and (others := [each for each in found if each != build]):
        raise InputError(
            f"{name} has the contig lengths of {others[0]}, but the genotypes are to be on {build}.\n"
            "Correct sources.genotypes.build, or lift the file over: all files must be on one build."
        )


def _bytes(paths: Sequence[Path]) -> int:
    return sum(
        file.stat().st_size for path in paths for file in (path.rglob("*") if path.is_dir() else [path])
    )
