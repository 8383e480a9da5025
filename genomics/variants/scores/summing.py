"""The sum of weight times copies of the effect allele, for every sample of a source."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numba
import numpy as np
import polars as pl

from immunolake.genomics.variants.reading import Reading
from immunolake.genomics.variants.scores.hla_markers import at_own_positions
from immunolake.genomics.variants.scores.matching import FLIPPED, MATCHED, UNCALLED, matched
from immunolake.genomics.variants.scores.sources import Calls, calls_at
from immunolake.warehouse.errors import InputError

MIN_OVERLAP = 0.75
"""The share of a score's variants that must be found, which is also the default of the Catalog's calculator."""
MIN_CALL_RATE = 0.5
IS_USED = pl.col("status").is_in([MATCHED, FLIPPED])


class Score(NamedTuple):
    """Each sample's `value` and `call_rate`; each variant's `status` and `mean_copies`; and those in words."""

    values: pl.DataFrame
    sites: pl.DataFrame
    summary: str


def compute_score(reading: Reading, weights: pl.DataFrame, name: str, scratch: Path) -> Score:
    """A missing call counts as its site's mean, as in plink2.

    A model's weights bring the `mean_copies` of its training source, which also stand in for absent sites.
    """
    weights = at_own_positions(weights, reading)
    with TemporaryDirectory(dir=scratch) as folder, Path(folder, "spool").open("w+b") as spool:
        calls = calls_at(reading, weights, spool, Path(folder))
        sites = matched(weights, calls.markers).with_row_index("row")
        _require_overlap(sites, name, reading)
        if "mean_copies" not in sites.columns:
            sites = sites.with_columns(mean_copies=pl.lit(None, pl.Float64))
        used = sites.filter(IS_USED).sort("marker", "row")
        totals, called, means, counts = _sums(calls, used)
    sites = sites.update(used.select("row", mean_copies=pl.Series(means, nan_to_null=True)), on="row").sort(
        "row"
    )
    is_uncalled = pl.col("row").is_in(used["row"].filter(counts == 0).implode())
    sites = sites.with_columns(status=pl.when(is_uncalled).then(pl.lit(UNCALLED)).otherwise("status"))
    _require_overlap(sites, name, reading)
    absent = sites.filter(~sites["row"].is_in(used["row"].implode()))
    totals += (absent["weight"] * absent["mean_copies"]).sum()
    rates = called / sites["mean_copies"].count()
    values = pl.DataFrame({"sample_id": calls.samples, "value": totals, "call_rate": rates})
    values = values.with_columns(value=pl.when(pl.col("call_rate") >= MIN_CALL_RATE).then("value"))
    return Score(values, sites.drop("row", "marker", "padding"), _summary(sites, name))


def _sums(calls: Calls, used: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's total and number of calls, and each site's mean and number of calls."""
    totals, called = np.zeros(len(calls.samples)), np.zeros(len(calls.samples), np.int32)
    weights, means = used["weight"].to_numpy(), used["mean_copies"].to_numpy(writable=True)
    counts, start = np.zeros(len(used), np.int64), 0
    for copies in calls.copies(used.with_columns(pl.col("effect_allele") + pl.col("padding"))):
        _add(copies, weights[start:], means[start:], counts[start:], totals, called)
        start += len(copies)
    return totals, called, means, counts


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _add(
    copies: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    called: np.ndarray,
) -> None:
    for site in range(len(copies)):
        row, total, count = copies[site], 0.0, 0
        for at in range(len(row)):
            total += row[at] if row[at] >= 0 else 0.0
            count += row[at] >= 0
        counts[site] = count
        if np.isnan(means[site]):
            if not count:
                continue
            means[site] = total / count
        weight, mean = weights[site], means[site]
        for at in range(len(row)):
            totals[at] += weight * (row[at] if row[at] >= 0 else mean)
            called[at] += row[at] >= 0


def _summary(sites: pl.DataFrame, name: str) -> str:
    used = sites.filter(IS_USED)
    share = float(used["weight"].abs().sum()) / (float(sites["weight"].abs().sum()) or 1)
    others = sites.filter(pl.col("status") != MATCHED)["status"].value_counts().sort("status")
    details = "".join(f" {status[0].upper()}{status[1:]}: {count:,}." for status, count in others.iter_rows())
    return f"{name}: {len(used):,} of {len(sites):,} variants were matched, with {share:.1%} of the weight.{details}"


def _require_overlap(sites: pl.DataFrame, name: str, reading: Reading) -> None:
    if len(sites.filter(IS_USED)) < MIN_OVERLAP * len(sites):
        raise InputError(
            f"{_summary(sites, name)} That is too little overlap with {reading.source.path}: a score needs"
            f" {MIN_OVERLAP:.0%}.\nCheck that both are on one build, and use imputed genotypes, or a gVCF or joint"
            " calls: a site that a VCF lacks is no reference call."
        )
