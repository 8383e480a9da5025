"""The step that reads a genotype source into the `variants` schema."""

from collections.abc import Sequence
from pathlib import Path

from genomics.variants.inputs import input_paths
from genomics.variants.settings import GenotypeSource
from warehouse.store.build import Build
from warehouse.store.step import Check, Step


def genotype_step(
    root: Path, source: GenotypeSource, *, frozen: Sequence[tuple[str, int, str]] | None = None
) -> Step:
    """For a file that is to be scored, `frozen` has the model's sites, which a gVCF's reference blocks fill in."""

    def build(build: Build) -> None:
        from genomics.variants.staging import stage_genotypes

        stage_genotypes(build, source, frozen=frozen)

    def gate(build: Build) -> Sequence[Check]:
        from expectations.genotypes import check_genotypes
        from genomics.variants.loci import SNPS

        return check_genotypes(build, {name: snp.ref for name, snp in SNPS.items()})

    return Step(
        key="variants/genotypes",
        description="Each sample's genotype at each site of the chosen regions, with call rates and alleles",
        build=build,
        kinds=("hail", "spark", "parquet") if source.engine == "hail" else ("cyvcf2", "hail", "parquet"),
        settings=[source, frozen],
        files=lambda: input_paths(root, source),
        gate=gate,
        people=True,
    )
