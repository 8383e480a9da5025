"""A user's table of ancestry groups and principal components, as PLINK or All of Us writes it."""

import re
from pathlib import PurePath

import polars as pl

from immunolake.genomics.variants.sample_names import table_ids
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.settings import Mark
from immunolake.warehouse.read.source import Source
from immunolake.warehouse.read.tables import read_table
from immunolake.warehouse.read.values import cleaned, decimal_mark, parse_numbers

_IDS = ("iid", "sample_id", "person_id", "research_id", "s")
_GROUPS = ("ancestry", "ancestry_pred", "population", "superpopulation")
_COMPONENT = re.compile(r"pc_?(\d+)(_avg)?")
_NUMBER = re.compile(r"-?\d[-+.,\deE_]*")
_UNNAMED = ("column_1", "unnamed_0", "x", "_1", "index")
"""What pandas and R leave above their row numbers, also after reading such a file and writing it again."""


def read_ancestry(source: Source) -> pl.DataFrame:
    """`sample_id`, `ancestry` and `components`, with one row for each sample."""
    table = read_table(source, (*_IDS, *_GROUPS, "pc1", "pc2"))
    if (
        ".eigenvec" in PurePath(source.name.casefold()).suffixes
        and table.width > 2
        and _NUMBER.fullmatch(table.columns[2])
    ):
        table = read_table(source, header=False)  # PLINK 1.9 and GCTA write none
        table.columns = ["FID", "IID", *(f"PC{number}" for number in range(1, table.width - 1))]
    columns = {re.sub(r"\W+", "_", column.name.lstrip("#").casefold()): column for column in table}
    ids = _ids(source, columns)
    groups = next((_groups(columns[name]) for name in _GROUPS if name in columns), None)
    numbered = {
        int(found[1]): cells for name, cells in columns.items() if (found := _COMPONENT.fullmatch(name))
    }
    texts = [numbered[number] for number in sorted(numbered)]
    decimal = source.csv.decimal or (decimal_mark(pl.concat(texts)) if texts else None)
    components = _components(source, texts, decimal) if texts else _listed_components(source, columns)
    if groups is None and components is None:
        raise InputError(f"{source.name} has no column `ancestry` and no `PC1`. Name its columns so.")
    result = pl.select(
        sample_id=table_ids(ids, decimal),
        ancestry=pl.lit(groups, pl.String),
        components=pl.lit(None, pl.List(pl.Float64)) if components is None else components,
    )
    result = result.drop_nulls("sample_id").unique(maintain_order=True)
    if result["sample_id"].is_duplicated().any():
        raise InputError(f"{source.name} has different rows for one '{ids.name}'. Keep one for each sample.")
    return result


def _ids(source: Source, columns: dict[str, pl.Series]) -> pl.Series:
    """Row numbers would join to the people who have those ids."""
    name = next((name for name in _IDS if name in columns), next(iter(columns)))
    if name in _UNNAMED:
        known = {name, *_GROUPS, "pca_features"}
        others = [other for other in columns if other not in known and not _COMPONENT.fullmatch(other)]
        rows = columns[name].cast(pl.Int64, strict=False).to_list()
        counts_rows = rows in (list(range(len(rows))), list(range(1, len(rows) + 1)))
        if counts_rows or (others and None not in rows):  # a subset keeps its rows' old numbers
            raise InputError(
                f"The first column of {source.name} has no name of its own, and may only number the rows.\n"
                "Call the column with the samples' names sample_id."
            )
    return columns[name]


def _groups(cells: pl.Series) -> pl.Series:
    """`EUR` and `eur` are one group."""
    group = pl.col(cells.name)
    return cleaned(cells).to_frame().select(group.max().over(group.str.to_lowercase())).to_series()


def _components(source: Source, texts: list[pl.Series], decimal: Mark | None) -> pl.Series:
    values = [parse_numbers(cells, source.name, decimal).alias(cells.name) for cells in texts]
    if not all(each.is_finite().all() for each in values):
        raise InputError(f"{source.name} has a component that is not finite. Correct or empty the cell.")
    return pl.select(pl.concat_list(values)).to_series()


def _listed_components(source: Source, columns: dict[str, pl.Series]) -> pl.Series | None:
    if "pca_features" not in columns:
        return None
    try:
        return columns["pca_features"].str.json_decode(pl.List(pl.Float64))
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Column pca_features of {source.name} must hold lists such as [0.1, -0.02]."
        ) from None
