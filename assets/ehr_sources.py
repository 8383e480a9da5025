"""Another extract or genotype file, read through the project's own steps into a store that is thrown away."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from immunolake.assets.genotypes import genotype_step
from immunolake.assets.omop import omop_step
from immunolake.assets.polygenic_scores import POLYGENIC, frozen_score_step
from immunolake.genomics.variants.settings import GenotypeSource
from immunolake.warehouse import sql
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.store.inputs import Files, Input
from immunolake.warehouse.store.step import Step
from immunolake.warehouse.store.version import Version, create_views

if TYPE_CHECKING:
    import duckdb

    from immunolake.warehouse.features.spec import Spec
    from immunolake.warehouse.store.store import Store

OMOP = "omop"
GENOTYPES = "variants/genotypes"


@dataclass(frozen=True)
class Sources:
    """Where some people are. What is not given is the project's."""

    root: Path
    omop: OmopSource | None
    genotypes: GenotypeSource | None

    def steps(self, spec: Spec | None = None) -> list[Step]:
        """The steps that read those that are given. To be run, they need the frozen study's `spec`."""
        steps = [omop_step(self.root, self.omop)] if self.omop else []
        if self.genotypes is None:
            return steps
        frozen = []
        if spec and spec.genotypes:
            from immunolake.genomics.variants.features import model_sites

            frozen = model_sites(spec.genotypes)
            if scores := spec.genotypes.get("scores"):
                steps.append(frozen_score_step(self.genotypes, scores))
        return [*steps, genotype_step(self.root, self.genotypes, frozen=frozen)]

    def inputs(self, name: str, covariates: str | None) -> tuple[Input, ...]:
        """The inputs, named below `name`, of a step that reads them within itself."""
        found = [each for step in self.steps() for each in step.inputs]
        if covariates:
            found.append(Files("covariates", "A table of covariates", lambda: [self.root / covariates]))
        return tuple(each.named(f"{name}/{each.name}") for each in found)

    @property
    def own_keys(self) -> list[str]:
        """The project's steps that fill in. Ids mean nothing across sites, so another extract gets none."""
        return [] if self.omop else [OMOP] if self.genotypes else [OMOP, GENOTYPES]

    @contextmanager
    def opened(
        self, store: Store, versions: Iterable[Version], progress: Callable[[str], None], spec: Spec
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """DuckDB over what the gates passed of them, beside those of the project's `versions` that fill in."""
        from immunolake.warehouse.store.runner import run_steps

        keys = self.own_keys
        own = [v for v in versions if (GENOTYPES if v.key.startswith(f"{POLYGENIC}/") else v.key) in keys]
        with store.scratch() as temporary, sql.connect(temporary.spill()) as db:
            create_views(db, [*own, *run_steps(temporary, self.steps(spec), progress).values()])
            yield db


def same_regions(given: GenotypeSource | None, own: GenotypeSource | None) -> GenotypeSource | None:
    """Genotypes that name no regions are read in the project's."""
    if given is None or own is None or given.regions:
        return given
    return given.model_copy(update={"regions": own.regions, "genes": given.genes or own.genes})


def same_ancestry(
    root: Path, given: GenotypeSource | None, own: GenotypeSource | None, *, own_people: bool
) -> GenotypeSource | None:
    """The project's ancestry table also serves other genotypes of its `own_people`, and its own file."""
    if given is None or own is None or given.ancestry:
        return given
    if own_people or (root / given.path).resolve() == (root / own.path).resolve():
        return given.model_copy(update={"ancestry": own.ancestry, "csv": own.csv})
    return given
