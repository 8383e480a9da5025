"""The step that reads a genotype source into the `variants` schema."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from immunolake.expectations.gate import Gate
from immunolake.expectations.suites.genotypes import genotype_suites
from immunolake.genomics.variants.inputs import input_paths
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.inputs import Files
from immunolake.warehouse.store.step import Step

if TYPE_CHECKING:
    from immunolake.genomics.variants.records import ModelSite


def genotype_step(root: Path, source: GenotypeSource, *, frozen: Sequence[ModelSite] | None = None) -> Step:
    """For a file that is to be scored, `frozen` has the model's sites, which a gVCF's reference blocks fill in."""

    def build(build: Build) -> None:
        from immunolake.genomics.population.staging import stage_population
        from immunolake.genomics.variants.staging import stage_genotypes

        stage_genotypes(build, source, frozen=frozen)
        stage_population(build, source, scored=frozen is not None)

    def usual_references() -> dict[str, str]:
        from immunolake.genomics.variants.loci import SNPS

        return {name: snp.ref for name, snp in SNPS.items()}

    return Step(
        key="variants/genotypes",
        description="Each sample's genotype at each site of the chosen regions, with call rates and alleles",
        build=build,
        table="variants.genotypes",
        kinds=("hail", "spark", "parquet") if source.engine == "hail" else ("cyvcf2", "hail", "parquet"),
        settings=[source, frozen],
        inputs=(Files("genotypes", "The genotype files", lambda: input_paths(root, source)),),
        gate=Gate(genotype_suites(usual_references)),
        has_patient_rows=True,
    )
