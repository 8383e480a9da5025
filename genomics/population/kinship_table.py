"""A user's table of related pairs, as KING, PLINK or All of Us writes it."""

import re

import polars as pl

from immunolake.genomics.variants.sample_names import table_ids
from immunolake.warehouse.errors import InputError
from immunolake.warehouse.read.source import Source
from immunolake.warehouse.read.tables import read_table
from immunolake.warehouse.read.values import decimal_mark, parse_numbers

_PAIRS = (
    ("iid1", "iid2"),
    ("id1", "id2"),
    ("is", "js"),  # i.s and j.s, from Hail
    ("sampleid", "relativeid"),
    ("sampleid1", "sampleid2"),
    ("personid1", "personid2"),
)
_MEASURES = {"kinship": 1.0, "kin": 1.0, "pihat": 0.5, "propibd": 0.5}
"""Each with the factor that makes it a kinship coefficient."""
_MOST_KINSHIP = 0.75


def read_kinship(source: Source) -> pl.DataFrame:
    """`sample_id`, `relative_id` and `kinship`."""
    table = read_table(source, ("iid1", "iid2", "id1", "id2", "i.s", "j.s", *_MEASURES))
    columns = {re.sub(r"[\W_]+", "", column.name.casefold()): column for column in table}
    pair = next((pair for pair in _PAIRS if set(pair) <= set(columns)), None)
    measure = next((name for name in _MEASURES if name in columns), None)
    if pair is None or measure is None:
        raise InputError(
            f"{source.name} is no table of related pairs.\n"
            "Give it a row for each pair, with the columns ID1, ID2 and Kinship."
        )
    cells = columns[measure].replace(["nan", "-nan", "inf", "-inf"], None)  # a pair with no call in common
    decimal = source.csv.decimal or decimal_mark(cells)
    kinship = parse_numbers(cells, source.name, decimal) * _MEASURES[measure]
    if len(kinship) and kinship.is_null().all():
        raise InputError(f"Column {cells.name} of {source.name} has no value. Give each pair's kinship.")
    if (kinship > _MOST_KINSHIP).any():
        raise InputError(
            f"Column {cells.name} of {source.name} has values over {_MOST_KINSHIP}.\n"
            "Give kinship coefficients, which are 0.5 for twins and 0.25 for siblings."
        )
    first, second = (table_ids(columns[name], decimal) for name in pair)
    pairs = pl.DataFrame({"sample_id": first, "relative_id": second, "kinship": kinship})
    return pairs.drop_nulls().filter(pl.col("sample_id") != pl.col("relative_id"))
