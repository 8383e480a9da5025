"""Runs each analysis of an expression study, and stages its tables."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from immunolake.genomics.expression.data import ExpressionData, Samples
from immunolake.genomics.expression.study_genes import match_names
from immunolake.genomics.interpretation import meta_analysis, sample_overview, tables
from immunolake.genomics.interpretation.associations import RankTests
from immunolake.genomics.interpretation.cell_fractions import study_fractions
from immunolake.genomics.interpretation.clinical_fields import field_of
from immunolake.genomics.interpretation.differential import (
    Contrast,
    class_contrast,
    high_against_low,
    with_direction,
    with_tmm,
)
from immunolake.genomics.interpretation.facts import InterpretationFacts
from immunolake.genomics.interpretation.named_files import located
from immunolake.genomics.interpretation.settings import Analyses
from immunolake.genomics.series.facts import SeriesFacts
from immunolake.warehouse import resources
from immunolake.warehouse.errors import InputError, choices
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.tables import Table

HEAT_MAP_GENES = 30


class Interpreter:
    """`signatures` holds each model's features, the most important first."""

    def __init__(
        self,
        build: Build,
        study: str,
        data: ExpressionData,
        settings: Analyses,
        signatures: dict[str, list[str]],
    ) -> None:
        self.build, self.study, self.data, self.settings = build, study, data, settings
        self.signatures = signatures
        self.train = self._normalised(data.train)
        self.least_change = settings.least_change(data.scale)
        self.methods: list[str] = []
        self.no_fractions = ""

    def run(self) -> None:
        """Everything that the settings and the data allow."""
        with threadpool_limits(1):  # a BLAS product's last digits depend on the number of threads
            contrasts = self._contrasts()
            tests = self._differential_expression(contrasts)
            self._meta_analysis()
            corrected = self._overview(tests)
            if self.settings.gene_sets and contrasts:
                self._enrichment(contrasts, tests)
        self._associations(corrected, self._cell_fractions())
        if self.settings.single_cells:
            self._single_cells()
        InterpretationFacts(
            methods=" ".join(self.methods),
            classes=self.data.classes,
            scale=self.data.scale,
            level=self.data.level,
            fdr=self.settings.fdr,
            min_change=self.least_change,
            genes=self.genes,
            chosen=self._chosen,
            asked=[
                name
                for name in ("gene_sets", "cell_signature", "single_cells")
                if getattr(self.settings, name)
            ],
            no_fractions=self.no_fractions,
        ).add_to(self.build.staged)

    @cached_property
    def genes(self) -> list[str]:
        """The genes followed one by one: those listed, or the models' first, second and so on in turn."""
        listed = match_names(self.settings.genes, self.data.genes, self.data.level)
        for gene, match in zip(self.settings.genes, listed, strict=True):
            if match is None:
                hint = choices(gene, self.data.genes, most=5)
                raise InputError(
                    f"`interpretation.genes` lists {gene}, which the study does not measure. {hint}"
                )
        if listed:
            return [gene for gene in dict.fromkeys(listed) if gene]
        ranked = sorted((rank, gene) for genes in self.signatures.values() for rank, gene in enumerate(genes))
        return list(dict.fromkeys(gene for _, gene in ranked))[: self.settings.top_genes]

    def _write(self, table: Table, frames: Sequence[pl.DataFrame]) -> None:
        if frames := [frame for frame in frames if frame.height]:
            rows = pl.concat(frames, how="diagonal_relaxed").with_columns(study=pl.lit(self.study))
            self.build.write(table, rows)
            self.build.add_lineage(table.name, None, f"features.{self.study}", None)

    @property
    def _chosen(self) -> bool:
        return not (self.settings.genes or self.data.fixed)

    def _normalised(self, samples: Samples) -> Samples:
        sizes: dict[tuple[str, str], float] = {}
        for name in np.unique(samples.series).tolist():
            facts = SeriesFacts.of(self.build.upstream(f"geo/{name}"))
            sizes |= {(name, facts.samples[at]): size for at, size in enumerate(facts.library_sizes)}
        keys = zip(samples.series, samples.sample_id, strict=True)
        return with_tmm(samples, np.array([sizes.get(key, np.nan) for key in keys]))

    def _contrasts(self) -> dict[str, Contrast]:
        contrasts, (reference, *others) = {}, self.data.classes
        for other in others:
            if contrast := class_contrast(self.train, reference, other):
                contrasts[f"{other} vs {reference}"] = contrast
            else:
                self.build.notice(
                    f"No gene is tested for {other} vs {reference}: once batches and covariates are allowed for, "
                    "too few subjects are left to compare."
                )
        return contrasts

    def _tests(self, contrast: Contrast) -> pl.DataFrame:
        return with_direction(contrast.tests(), self.settings.fdr, self.least_change)

    def _differential_expression(self, contrasts: dict[str, Contrast]) -> dict[str, pl.DataFrame]:
        genes = pl.DataFrame({"gene": self.data.genes})
        tests = {
            name: genes.join(self._tests(contrast), "gene", "left", maintain_order="left")
            for name, contrast in contrasts.items()
        }
        self._write(
            tables.DIFFERENTIAL_EXPRESSION, [_tag(rows, contrast=name) for name, rows in tests.items()]
        )
        self.build.metadata |= {
            f"changed in {name}": rows["direction"].count() for name, rows in tests.items()
        }
        if self.train.library_size is not None:
            voom = ", filtered as by edgeR, and weighted by voom" if self.data.scale == "counts" else ""
            self.methods.append(f"Counts were normalised by TMM{voom}.")
        self.methods.append(
            "Each class was compared with the reference in the training samples by limma's moderated t. A subject's "
            "repeated samples were averaged and weighted, and one seen in both classes was compared with itself. "
            f"Changed means a false discovery rate below {self.settings.fdr:g} and a difference above "
            f"{self.least_change:g}."
        )
        if allowed := [*["series and batch"] * (len(set(self.train.batch)) > 1), *self.data.adjusted]:
            self.methods.append(f"Every test allowed for {', '.join(allowed)}.")
        return tests

    def _meta_analysis(self) -> None:
        if len(set(self.train.series)) + len(self.data.validations) < 2:
            return
        validations = {name: self._normalised(each) for name, each in self.data.validations.items()}
        effects, pooled, (reference, *others) = [], [], self.data.classes
        for other in others:
            own, pool = meta_analysis.meta_analyse(self.train, validations, reference, other)
            effects += [_tag(each, contrast=f"{other} vs {reference}") for each in own]
            pooled += [_tag(pool, contrast=f"{other} vs {reference}")] if pool.height else []
        self._write(tables.SERIES_EFFECTS, effects)
        self._write(tables.META_ANALYSIS, pooled)
        self.methods.append(meta_analysis.METHODS if pooled else meta_analysis.EFFECT_METHODS)

    def _overview(self, contrasts: dict[str, pl.DataFrame]) -> Samples:
        strongest = [
            (rank, gene)
            for tests in contrasts.values()
            for rank, gene in enumerate(
                tests.drop_nulls("t").sort(-pl.col("t").abs(), "gene")["gene"][:HEAT_MAP_GENES]
            )
        ]
        shown = list(dict.fromkeys([*self.genes, *(gene for _, gene in sorted(strongest))]))
        before = sample_overview.thinned(self.train, shown)
        after = sample_overview.corrected(before)
        stages = {"before": before} if after is before else {"before": before, "after": after}
        quality = [
            _tag(sample_overview.sample_quality(samples), stage=stage) for stage, samples in stages.items()
        ]
        self._write(tables.SAMPLE_QUALITY, quality)
        self._write(
            tables.HEAT_MAP, [sample_overview.heat_map(after, shown[:HEAT_MAP_GENES])] if shown else []
        )
        return after

    def _enrichment(self, contrasts: dict[str, Contrast], tests: dict[str, pl.DataFrame]) -> None:
        from immunolake.genomics.interpretation.enrichment import Enrichment
        from immunolake.genomics.interpretation.gene_sets import read_gmt

        if self.data.level == "probes":
            self.build.notice(
                "Gene sets are not tested, since the study's features are probes and not genes."
            )
            return
        libraries = {
            name: read_gmt(self._file(place, "gene_sets")) for name, place in self.settings.gene_sets.items()
        }
        tested = pl.concat(tests.values()).drop_nulls("t")["gene"].unique().sort()
        enrichment = Enrichment(libraries, tested, self.settings.set_sizes)
        fewest, most = self.settings.set_sizes
        for name in sorted(libraries.keys() - {library.name for library in enrichment.libraries}):
            self.build.notice(f"No set of {name} has {fewest} to {most} measured genes: see `set_sizes`.")
        if not enrichment.libraries:
            return
        cases = self.train.take(self.train.label != self.data.classes[0])
        found, curves = [], []
        for name, contrast in contrasts.items():
            rows, running = enrichment.of_contrast(contrast, tests[name])
            found.append(_tag(rows, contrast=name))
            curves.append(_tag(running, contrast=name))

        def of_gene(gene: str) -> pl.DataFrame:
            split = high_against_low(cases, gene)
            rows = pl.DataFrame() if split is None else enrichment.of_contrast(split, self._tests(split))[0]
            return _tag(rows, contrast=f"{gene} high vs low")

        with ThreadPoolExecutor(resources.threads()) as pool:
            found += pool.map(of_gene, self.genes)
        for model, genes in self.signatures.items():
            found.append(_tag(enrichment.of_list(genes), contrast=f"{model} signature"))
        self._write(tables.ENRICHMENT, found)
        self._write(tables.ENRICHMENT_CURVES, curves)
        self.methods.append(enrichment.methods())

    def _cell_fractions(self) -> pl.DataFrame:
        if not self.settings.cell_signature:
            return pl.DataFrame()
        found = study_fractions(
            self.build, self.data, self._file(self.settings.cell_signature, "cell_signature")
        )
        self._write(tables.CELL_FRACTIONS, found.rows)
        self.methods += filter(None, [found.methods])
        self.no_fractions = found.refusal
        return found.by_sample

    def _associations(self, corrected: Samples, fractions: pl.DataFrame) -> None:
        of_genes = RankTests(corrected, len(self.data.genes) / max(len(self.genes), 1) if self._chosen else 1)
        genes = sample_overview.gene_columns(corrected, self.genes)
        fields = [field_of(self.build.db, self.train, name) for name in dict.fromkeys(self.settings.groups)]
        factors = [
            pl.Series("class", corrected.label),
            *(field for field in fields if field.dtype == pl.String),
        ]
        summaries, tests = [], []
        for kind, values, tester in (
            ("gene", genes, of_genes),
            ("cell_type", fractions, RankTests(corrected)),
        ):
            for factor in factors if values.width else ():
                summary, test = tester.groups(values, factor)
                summaries.append(_tag(summary, kind=kind, factor=factor.name))
                tests.append(_tag(test, kind=kind, factor=factor.name))
        self._write(tables.GROUP_SUMMARIES, summaries)
        self._write(tables.COMPARISONS, tests)
        numeric = pl.DataFrame([field for field in fields if field.dtype != pl.String])
        correlations = []
        for kind, others in (("gene", genes), ("cell_type", fractions), ("field", numeric)):
            for label in (None, *self.data.classes) if genes.width and others.width else ():
                found = of_genes.correlations(genes, None if kind == "gene" else others, label)
                correlations.append(_tag(found, kind=kind, label=label))
        self._write(tables.CORRELATIONS, correlations)
        self.methods.append(
            "Groups were compared on their ranks within batches, which for independent subjects of one batch is "
            "Wilcoxon's rank-sum test, and correlations are Spearman's, with Benjamini-Hochberg correction."
        )

    def _single_cells(self) -> None:
        from immunolake.genomics.interpretation.single_cells import view_cells

        assert self.settings.single_cells
        view = view_cells(self.build.root, self.settings.single_cells, self.genes)
        for notice in view.notices:
            self.build.notice(notice)
        self._write(tables.SINGLE_CELLS, [view.cells])
        self._write(tables.SINGLE_CELL_EXPRESSION, [view.expression])
        self._write(tables.CELL_TYPE_EXPRESSION, [view.by_type])
        self.methods.append(
            f"The counts of {len(view.cells):,} single cells were scaled to 10,000 a cell and log1p taken."
        )

    def _file(self, place: str, key: str) -> Path:
        return located(self.build.root, self.build.store.cache, place, key)


def _tag(frame: pl.DataFrame, **texts: str | None) -> pl.DataFrame:
    """With constant columns. A frame with no rows stays as it is."""
    constants = {name: pl.lit(text, pl.String) for name, text in texts.items()}
    return frame.with_columns(**constants) if frame.height else frame
