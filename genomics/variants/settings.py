"""What `project.yaml` says about genotypes."""

from typing import Any, Literal

from pydantic import Field, field_validator

from immunolake.genomics.variants.loci import Assembly
from immunolake.warehouse.read.settings import Csv
from immunolake.warehouse.settings import Settings
from immunolake.warehouse.spark.settings import Spark, project_cluster

_BUILD_NAMES = dict.fromkeys(("grch37", "hg19", "b37", "37"), "GRCh37") | dict.fromkeys(
    ("grch38", "hg38", "b38", "38"), "GRCh38"
)


class GenotypeSource(Settings):
    """Called genotypes. A bare string is the path."""

    path: str
    """A VCF or BCF file, a PLINK .bed or .pgen, a pattern or folder of shards, a Hail MatrixTable or a Hail VDS."""
    build: Assembly | None = None
    """GRCh37 or GRCh38. Optional when the header tells, or when no region is a gene."""
    regions: tuple[str, ...] = ()
    """Genes, rs ids, `HLA` for imputed alleles, or intervals such as `chr6:31398010-31398010`. The default is all."""
    min_quality: float = Field(default=0.3, ge=0, le=1)
    """The imputation quality (R2, DR2 or INFO) under which a site's calls are missing. Scores use every site."""
    engine: Literal["auto", "hail", "cyvcf2"] = "auto"
    """`auto` takes cyvcf2 for local VCF and BCF, and Hail for its own formats or when there is a cluster."""
    spark: Spark | None = None
    """The cluster that Hail runs on. The default is `resources.spark`, or else this machine."""
    genes: str | None = None
    """A GTF, GFF3 or BED file, for other names or spans than the bundled ones from Ensembl."""
    ancestry: str | None = None
    """A table of sample ids with an `ancestry` column, components `PC1`, `PC2`..., or both."""
    kinship: str | None = None
    """A table of related pairs from KING, plink2 or All of Us. By default, relatives are found from the sites."""
    csv: Csv = Csv()
    """How those tables are written, where a file does not show it."""

    shorthand = "path"

    @property
    def cluster(self) -> Spark | None:
        """Where Hail runs, if not on this machine."""
        return self.spark or project_cluster()

    @field_validator("build", mode="before")
    @classmethod
    def _build_name(cls, given: Any) -> Any:
        return _BUILD_NAMES.get(str(given).casefold(), given)

    @field_validator("engine", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        return given.casefold() if isinstance(given, str) else given

    @field_validator("regions", mode="before")
    @classmethod
    def _one_region(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given or ()
