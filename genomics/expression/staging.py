"""Staging the samples and features of an expression study."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from immunolake.genomics.expression import tables
from immunolake.genomics.expression.adjustment import adjustment
from immunolake.genomics.expression.facts import StudyFacts
from immunolake.genomics.expression.grouping import Remarks
from immunolake.genomics.expression.labels import SampleFields, listing
from immunolake.genomics.expression.settings import ExpressionDesign
from immunolake.genomics.expression.study_genes import fixed_genes, study_genes, study_matrix, study_scale
from immunolake.genomics.expression.study_samples import study_samples
from immunolake.genomics.series.duplicates import find_duplicates
from immunolake.genomics.series.long_form import row_blocks, write_long
from immunolake.genomics.series.stored_series import StoredSeries
from immunolake.genomics.series.tables import EXPRESSION, SAMPLES
from immunolake.warehouse.errors import each_or_all_errors
from immunolake.warehouse.feature_tables import FEATURES, WIDE_LIMIT
from immunolake.warehouse.store.build import Build
from immunolake.warehouse.tables import Column

_UNITS = {"log": "log2", "counts": "log2(1 + counts per million)", "beta": "beta"}


def stage_study(build: Build, study: str, design: ExpressionDesign) -> None:
    """Stage geo.study_samples, geo.study_covariates, meta.features and features.<study>."""
    series = {name: StoredSeries(build.upstream(f"geo/{name}")) for name in design.series_names()}
    each_or_all_errors(StoredSeries.require_values, series.values())
    scale, genes = study_scale(design, series), study_genes(design, series)
    fixed = fixed_genes(design, genes)
    fields = {name: SampleFields(build.db, name, each.samples) for name, each in series.items()}
    remarks, duplicates = Remarks(), find_duplicates(list(series.values()))
    samples = study_samples(build.db, design, series, fields, duplicates, remarks)
    build.write(tables.STUDY_SAMPLES, samples.with_columns(study=pl.lit(study)))

    used = samples.filter(pl.col("left_out").is_null())
    keys = used.select("series", "sample_id").unique().sort("series", "sample_id")
    values = study_matrix(keys, genes, design.features, series)
    column = {key: at for at, key in enumerate(keys.rows())}

    def values_of(rows: pl.DataFrame) -> np.ndarray:
        return values[:, [column[key] for key in rows["series", "sample_id"].rows()]].T

    adjusted = adjustment(design, used, fields, genes, values_of, remarks)
    build.write(tables.STUDY_COVARIATES, adjusted.covariates.with_columns(study=pl.lit(study)))
    choices, cautions = list(dict.fromkeys(remarks.choices)), list(dict.fromkeys(remarks.cautions))
    for notice in [*_notices(design, samples), *choices, *cautions]:
        build.notice(f"{study}: {notice}")
    _stage_features(build, study, keys, genes, values, _UNITS[scale])
    aggregate = "mean of probes" if design.features == "genes" else None
    described = pl.DataFrame({"feature": genes}).with_columns(
        study=pl.lit(study),
        source=pl.lit("methylation" if scale == "beta" else "expression"),
        aggregate=pl.lit(aggregate, pl.String),
        unit=pl.lit(_UNITS[scale]),
        kind=pl.lit("number"),
    )
    build.write(FEATURES, described)
    build.add_lineage(f"features.{study}", None, EXPRESSION.name, "value")
    build.add_lineage(f"features.{study}", "sample_id", SAMPLES.name, "sample_id")
    build.add_lineage(tables.STUDY_SAMPLES.name, "label", SAMPLES.name, "value")
    StudyFacts(
        classes=design.classes,
        validations=list(design.validations),
        samples=keys.rows(),
        trained=used.filter(role="train")["series", "sample_id"].rows(),
        adjusted=adjusted.names,
        sex_linked=adjusted.sex_linked,
        choices=choices,
        cautions=cautions,
        batches=_batches(samples),
        scale=scale,
        level=design.features,
        fixed=tuple(fixed) if fixed else None,
        long=len(genes) > WIDE_LIMIT,
        feature_count=len(genes),
        missing=_missing(keys, values),
        methods=_methods(design, used, len(genes), series),
    ).add_to(build.staged)
    build.metadata.update(
        features=len(genes), **{f"{role} samples": n for role, n in used["role"].value_counts().rows()}
    )


def _batches(samples: pl.DataFrame) -> list[tuple[str, str, str]]:
    """Each sample's batch, for scoring: that of the entry that uses it, or else that of the first to list it."""
    ordered = samples.sort(pl.col("left_out").is_not_null(), maintain_order=True)
    each = ordered.unique(["series", "sample_id"], keep="first", maintain_order=True)
    return each.filter(pl.col("batch") != pl.col("series"))["series", "sample_id", "batch"].rows()


def _notices(design: ExpressionDesign, samples: pl.DataFrame) -> Iterator[str]:
    left_out = samples.filter(pl.col("left_out") != "not selected")
    for (role, entry, reason), rows in left_out.group_by("role", "entry", "left_out", maintain_order=True):
        values = f" ({listing(rows['label_text'], most=5)})" if reason == "unmapped label" else ""
        yield f"{len(rows)} samples under {role}: {entry} are left out: {reason}{values}."
    named = samples.filter(pl.col("left_out").is_null()).drop_nulls("subject")
    twice = named.filter(pl.col("series").n_unique().over("subject") > 1)
    if len(twice) and not any(each.same_subjects_as for _, _, each in design.entries()):
        yield (
            f"{' and '.join(twice['series'].unique().sort())} use {twice['subject'].n_unique()} of the same subject "
            "names, which are taken for different people. If they are the same people, set `same_subjects_as:`."
        )


def _stage_features(
    build: Build, study: str, keys: pl.DataFrame, genes: list[str], values: np.ndarray, unit: str
) -> None:
    name = f"features.{study}"
    if len(genes) > WIDE_LIMIT:
        table = replace(tables.LONG_FEATURES, name=name)
        part = build.new_part(table)
        write_long(
            part,
            values,
            key="feature",
            names=genes,
            series=keys["series"].to_list(),
            samples=keys["sample_id"].to_list(),
        )
    else:
        table = tables.WIDE_FEATURES.named(name, *(Column(gene, "DOUBLE", unit) for gene in genes))
        part = build.new_part(table)
        columns = [pl.Series(gene, row, nan_to_null=True) for gene, row in zip(genes, values, strict=True)]
        keys.hstack(columns).write_parquet(part, statistics=False)
    build.add(table, part)


def _missing(keys: pl.DataFrame, values: np.ndarray) -> dict[str, int]:
    absent = {}
    for name in keys["series"].unique(maintain_order=True):
        own = np.flatnonzero((keys["series"] == name).to_numpy())
        columns = slice(own[0], own[-1] + 1)
        absent[name] = sum(
            int(np.isnan(values[rows, columns]).all(axis=1).sum()) for rows in row_blocks(*values.shape)
        )
    return absent


def _methods(
    design: ExpressionDesign, used: pl.DataFrame, features: int, series: Mapping[str, StoredSeries]
) -> str:
    train = used.filter(role="train")
    scope = "every series" if design.genes == "shared" else "every training series"
    text = (
        f"Training and any held-out split had {len(train)} samples of "
        f"{train['subject_group'].n_unique()} subjects from "
        f"{', '.join(design.training_series())}, and the {features:,} {design.features} that {scope} measures."
    )
    if len(series) > 1:
        text += (
            " Samples shared between series were found by accession and by their values. Each counts once in "
            "training, and no validation holds a training subject or sample."
        )
    return text
