"""Finding the person in a sample's name, which PLINK writes as the family's id, `_` and the individual's."""

from collections.abc import Collection, Sequence

import polars as pl

from immunolake.warehouse.read.values import cleaned, integers


def individual_ids(names: Sequence[str], from_plink: Collection[str]) -> list[str]:
    """`1001_1001` and `0_1001` are 1001 in any file, and `F7_1001` is among the names that PLINK wrote.

    The last form is left alone if its ids repeat, as when they number each family's members, or if they
    only count the samples, as in `S_1`, `S_2`...
    """
    ids = [_plain_id(name) for name in names]
    parts = {
        place: name.rpartition("_")
        for place, name in enumerate(names)
        if "_" in name and ids[place] == name and name in from_plink
    }
    if not parts:
        return ids
    families, _, members = zip(*parts.values(), strict=True)
    counted = len(set(families)) == 1 and set(members) == {str(n + 1) for n in range(len(members))}
    split = [parts[place][2] if place in parts else each for place, each in enumerate(ids)]
    return ids if counted or len({each.lstrip("0") for each in split}) < len(split) else split


def spelt_alike(panels: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Each panel's names, with `1001_1001`, `0_1001` and `1001` spelt as the first panel to have one does."""
    if len(panels) == 1:
        return list(panels)
    first: dict[str, str] = {}
    spelt = [[first.setdefault(_plain_id(name), name) for name in names] for names in panels]
    return [new if len(set(new)) == len(new) else old for old, new in zip(panels, spelt, strict=True)]


def table_ids(cells: pl.Series, decimal: str | None) -> pl.Series:
    """A column of ids, with numbers in digits where pandas wrote `7.0`, R `1e+05` or a spreadsheet `1,001`."""
    spelt = cells.filter(~cells.str.contains(r"^-?\d+([eE]\d+)?$")).unique()  # 007 and the well 1E5 are names
    numbers = integers(cleaned(spelt), decimal or ".").fill_null(integers(spelt))
    return cells.replace(spelt, numbers.cast(pl.String).fill_null(spelt))


def as_samples(ids: pl.Series, samples: pl.DataFrame) -> pl.Series:
    """A table's ids as `samples` name them, where they give a sample's `person_id` in any spelling."""
    distinct = ids.unique().drop_nulls()
    others = distinct.filter(~distinct.is_in(samples["sample_id"].implode()))
    people = pl.Series(list(map(_plain_id, others)), dtype=pl.String).cast(pl.Int64, strict=False)
    known = samples.unique("person_id", keep="first")  # the gate tells of a repeat
    found = pl.DataFrame({"id": others, "person_id": people}).join(known, on="person_id")
    return ids.replace(found["id"], found["sample_id"])


def _plain_id(name: str) -> str:
    if "_" not in name:
        return name
    half = name[: len(name) // 2]
    return half if name == f"{half}_{half}" else name.removeprefix("0_")
