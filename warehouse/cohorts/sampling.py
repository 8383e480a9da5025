"""Control sampling."""

import polars as pl
import xxhash

from immunolake.warehouse.cohorts.settings import Controls
from immunolake.warehouse.cohorts.tables import ENTRY


def sample_controls(cohort: pl.DataFrame, controls: Controls, *, repeated: bool = False) -> pl.DataFrame:
    """Every case, and a sample of the others, censored or not, weighted to stand for them all.

    The draw is a hash of the seed and the id, so a refreshed extract keeps most of its controls. Where
    people are `repeated` it has the index date too, so that each entry is drawn on its own.
    """
    cases, others = cohort.filter(event=1), cohort.filter(event=0)
    wanted = controls.count or max(1, round((controls.per_case or 0) * len(cases)))
    if wanted >= len(others):
        return cohort
    keys = ENTRY if repeated else ENTRY[:1]
    names = others.select(pl.concat_str(pl.lit(str(controls.seed)), *keys, separator=":")).to_series()
    draws = [xxhash.xxh3_64_intdigest(name.encode()) for name in names]
    kept = others.sort(pl.Series(draws, dtype=pl.UInt64), *keys).head(wanted)
    return pl.concat([cases, kept.with_columns(weight=len(others) / wanted)]).sort(keys)
