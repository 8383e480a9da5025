"""A user's table of ancestry groups and principal components, as PLINK or All of Us writes it."""

import re
from pathlib import Path

import polars as pl

from warehouse.delimited import read_matrix, read_table
from warehouse.errors import InputError

_IDS = ("iid", "sample_id", "person_id", "research_id", "s")
_GROUPS = ("ancestry", "ancestry_pred", "population", "superpopulation")
_KNOWN = (*_IDS, *_GROUPS, "pc1", "pc2")


def read_ancestry(path: Path) -> pl.DataFrame:
    """`sample_id`, `ancestry` and `components`, with one row for each sample."""
    table = read_table(path, _KNOWN)
    names = {re.sub(r"\W+", "_", name.lstrip("#").casefold()): name for name in table.columns}
    sample = next((names[name] for name in _IDS if name in names), table.columns[0])
    group = next((names[name] for name in _GROUPS if name in names), None)
    numbered = {
        int(m[1]): name for key, name in names.items() if (m := re.fullmatch(r"pc_?(\d+)(_avg)?", key))
    }
    if not (group or numbered or "pca_features" in names):
        raise InputError(f"{path.name} has no column `ancestry` and no `PC1`. Name its columns so.")
    result = pl.DataFrame({"sample_id": table[sample]}).with_columns(
        ancestry=table[group].replace(["", "NA"], None) if group else pl.lit(None, pl.String),
        components=_components(
            path, table, [numbered[n] for n in sorted(numbered)], names.get("pca_features")
        ),
    )
    result = result.drop_nulls("sample_id").unique(maintain_order=True)
    if result["sample_id"].is_duplicated().any():
        raise InputError(
            f"{path.name} has different rows for one value of '{sample}'. Keep one for each sample."
        )
    return result


def _components(
    path: Path, table: pl.DataFrame, columns: list[str], packed: str | None
) -> pl.Series | pl.Expr:
    if columns:
        numbers = read_matrix(path, _KNOWN).select(columns)
        if text := [name for name, kind in numbers.schema.items() if not kind.is_numeric()]:
            raise InputError(f"Column '{text[0]}' of {path.name} holds text. Components must be numbers.")
        return numbers.select(pl.concat_list(pl.all().fill_nan(None))).to_series()
    if packed is None:
        return pl.lit(None, pl.List(pl.Float64))
    try:
        return table[packed].str.json_decode(pl.List(pl.Float64))
    except pl.exceptions.PolarsError:
        raise InputError(f"Column '{packed}' of {path.name} must hold lists such as [0.1, -0.02].") from None
