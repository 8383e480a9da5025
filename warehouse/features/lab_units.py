"""Chooses one unit for each lab, and a factor for each unit that it was recorded in."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import polars as pl
from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import among
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features.analytes import ANALYTES, can_be_negative, counts_cells, substance
from immunolake.warehouse.features.deciding import has_repeated_people, marked
from immunolake.warehouse.features.lab_results import frozen_results, results_sql
from immunolake.warehouse.features.refresh import MEASUREMENTS, Refresh
from immunolake.warehouse.features.spec import EDITION, LabScale, Spec
from immunolake.warehouse.features.unit_spellings import respelled
from immunolake.warehouse.features.units import UNIT_CONCEPTS, Substance, conversion, parse_unit, unit_text
from immunolake.warehouse.shards import by_person

SPELLING = ["concept_id", "unit_concept_id", "unit_source_value"]
"""The key of a row of `conversions`."""
_STEPS = 16
"""Magnitudes are summed as whole steps, this many to a doubling, so that row order cannot change the sum."""
_SCHEMA = {
    "concept_id": pl.Int64,
    "unit_concept_id": pl.Int64,
    "unit_source_value": pl.String,
    "recorded_unit": pl.String,
    "unit": pl.String,
    "factor": pl.Float64,
    "lowest": pl.Float64,
    "highest": pl.Float64,
    "rule": pl.String,
    "results": pl.Int64,
    "bounds": pl.Int64,
    "sentinels": pl.Int64,
}


@dataclass(frozen=True)
class Recorded:
    """A lab's results in one spelling of one unit, up to the cutoffs. `results` and on are the cohort's."""

    concept_id: int
    unit_concept_id: int
    unit_source_value: str
    unit: str | None
    votes: int = 0
    magnitude: int = 0
    nonzero: int = 0
    least: float = 0.0
    greatest: float = 0.0
    results: int = 0
    bounds: int = 0
    sentinels: int = 0


def tally(db: DuckDBPyConnection, refresh: Refresh | None) -> None:
    """Sum up all measurements in one scan, as the table `lab_tally`. Later rows only add spellings to it."""
    keys = """concept_id, unit_concept_id, unit_source_value, answer, wording, placeholder, bound, negative,
        member, decides"""

    def counts(rows: str) -> str:
        results = marked(db, results_sql(rows=rows), "concept_id", "NOT placeholder")
        return f"""SELECT {keys}, count(*) AS n,
                sum(CASE WHEN number <> 0 AND decides AND NOT placeholder
                    THEN (log2(abs(number)) * {_STEPS})::INT END)::BIGINT AS magnitude,
                count(nullif(number, 0)) AS nonzero, min(number) AS least, max(number) AS greatest
            FROM (SELECT *, number < 0 AS negative FROM ({results})) WHERE concept_id IS NOT NULL GROUP BY ALL"""

    if refresh and not has_repeated_people(db):
        merge = f"""{keys}, sum(n)::BIGINT AS n, sum(magnitude)::BIGINT AS magnitude,
            sum(nonzero)::BIGINT AS nonzero, min(least) AS least, max(greatest) AS greatest"""
        cutoffs = db.sql("SELECT bit_xor(md5_number(concat_ws(' ', person_id, cutoff, member))) FROM indexed")
        summed = refresh.summary("lab_tally", counts, merge, cutoffs.fetchall())
    else:
        summed = by_person(db, counts(MEASUREMENTS))
    db.execute(f"CREATE OR REPLACE TEMP TABLE lab_tally AS {summed}")


def tallied_units(db: DuckDBPyConnection) -> list[Recorded]:
    """The units of the numbers in `lab_tally`."""
    return _recorded(
        db,
        """SELECT concept_id, unit_concept_id, unit_source_value,
            sum(n) FILTER (votes), sum(magnitude), sum(nonzero) FILTER (votes),
            min(least) FILTER (votes), max(greatest) FILTER (votes), sum(n) FILTER (member AND NOT placeholder),
            sum(n) FILTER (member AND NOT placeholder AND bound), sum(n) FILTER (member AND placeholder)
        FROM (SELECT *, decides AND NOT placeholder AS votes FROM lab_tally)
        WHERE placeholder IS NOT NULL GROUP BY ALL ORDER BY ALL""",
    )


def discard_negatives(db: DuckDBPyConnection, names: dict[int, str]) -> set[int]:
    """Find the labs that cannot be below zero, and mark such results in `lab_tally` as placeholders."""
    unsigned = {
        concept
        for concept, recorded in groupby(tallied_units(db), key=lambda each: each.concept_id)
        if not can_be_negative(concept, names.get(concept, ""), _voted(recorded))
    }
    db.execute(f"UPDATE lab_tally SET placeholder = true WHERE negative AND {among('concept_id', unsigned)}")
    return unsigned


def _voted(recorded: Iterable[Recorded]) -> set[str]:
    return {respelled(each.unit, counted=False) for each in recorded if each.votes and each.unit}


def _respelled(recorded: Recorded, *, counted: bool) -> Recorded:
    return replace(recorded, unit=respelled(recorded.unit, counted=counted)) if recorded.unit else recorded


def extract_units(db: DuckDBPyConnection, spec: Spec) -> list[Recorded]:
    """The units of the numbers in any extract, with no counts."""
    return _recorded(
        db,
        f"""SELECT DISTINCT concept_id, unit_concept_id, unit_source_value FROM ({frozen_results(spec)})
        WHERE NOT placeholder""",
    )


def _recorded(db: DuckDBPyConnection, query: str) -> list[Recorded]:
    rows = db.sql(query).fetchall()
    codes = db.execute(
        """SELECT concept_id, min(concept_code) FROM omop.concept
        WHERE concept_id IN (SELECT unnest($1::BIGINT[])) AND vocabulary_id = 'UCUM' GROUP BY ALL""",
        [list({row[1] for row in rows})],
    ).fetchall()
    known = dict(codes) | UNIT_CONCEPTS
    return [
        Recorded(
            lab,
            unit,
            text,
            known.get(unit) or unit_text(text) or (f"unit {unit}" if unit else None),
            *(count or 0 for count in counts),
        )
        for lab, unit, text, *counts in rows
    ]


def choose_scale(recorded: Sequence[Recorded], name: str, asked: str | None, *, signed: bool) -> LabScale:
    """The scale of one lab, from its results up to the cutoffs and the unit that the study asks for."""
    counted = counts_cells(recorded[0].concept_id, name, _voted(recorded))
    spelled = [_respelled(each, counted=counted) for each in recorded]
    scale = _scale(spelled, name, asked and respelled(asked, counted=counted))
    return replace(scale, signed=signed, counted=counted)


def _scale(recorded: Sequence[Recorded], name: str, asked: str | None) -> LabScale:
    concept = recorded[0].concept_id
    made_of = substance(concept, name)
    stated = [each for each in recorded if each.votes and each.unit]
    bare = [each for each in recorded if each.votes and not each.unit]
    if not stated:
        return LabScale(asked, made_of, assumed=asked)
    votes: Counter[str] = Counter()
    for each in stated:
        votes[each.unit or ""] += each.votes
    unit = asked or _commonest(votes, ANALYTES[concept].unit if concept in ANALYTES else None, made_of)
    kept = _reach(votes, unit, made_of)
    if not kept:
        raise ConfigError(
            f"features.labs.units asks for lab {concept} in {asked}, but it is recorded in"
            f" {', '.join(sorted(votes))}, and none of those converts to that. Choose another unit."
        )
    factors = {conversion(text, unit, made_of) for text in votes}
    if len(factors) == 1 and (not bare or abs(_magnitude(bare) - _magnitude(stated)) <= _STEPS):
        least, greatest = min(each.least for each in stated), max(each.greatest for each in stated)
        return LabScale(
            unit, made_of, min(votes), (min(least / 2, least * 2), max(greatest / 2, greatest * 2))
        )
    if not asked and sum(each.votes for each in bare) > kept:
        return LabScale(None, made_of)
    return LabScale(unit, made_of)


def _reach(votes: Counter[str], unit: str, made_of: Substance) -> int:
    return sum(count for text, count in votes.items() if conversion(text, unit, made_of))


def _commonest(votes: Counter[str], conventional: str | None, made_of: Substance) -> str:
    """Of the units that keep the most results: the conventional one if it is recorded, else the commonest."""

    def is_conventional(text: str) -> bool:
        return conventional is not None and conversion(text, conventional, made_of) == 1

    def rank(text: str) -> tuple[int, bool, int, int]:
        alike = sum(count for other, count in votes.items() if parse_unit(other) == parse_unit(text))
        return _reach(votes, text, made_of), is_conventional(text), alike, votes[text]

    best = max(sorted(votes), key=rank)
    return conventional if conventional and is_conventional(best) else best


def _magnitude(recorded: Sequence[Recorded]) -> float:
    return sum(each.magnitude for each in recorded) / max(1, sum(each.nonzero for each in recorded))


def conversions(
    recorded: Sequence[Recorded], scales: dict[int, LabScale], edition: int = EDITION
) -> pl.DataFrame:
    """The rows of quality.lab_units, which are also what the feature query converts by."""
    rows = []
    for each in recorded:
        scale = scales.get(each.concept_id)
        meant = _respelled(each, counted=scale.counted) if scale and edition > 1 else each
        factor, rule = _rule(meant, scale)
        plausible = scale.plausible if scale and not each.unit else None
        key = (each.concept_id, each.unit_concept_id, each.unit_source_value, each.unit)
        counts = (each.results, each.bounds, each.sentinels)
        rows.append(
            (*key, scale.unit if scale else None, factor, *(plausible or (None, None)), rule, *counts)
        )
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _rule(recorded: Recorded, scale: LabScale | None) -> tuple[float | None, str]:
    if scale is None:
        return None, "left out: not a lab of the study" if recorded.concept_id else "left out: unmapped lab"
    if scale.unit is None:
        return (
            (None, "left out: the lab has no unit") if recorded.unit else (1.0, "kept: the lab has no unit")
        )
    if recorded.unit is None:
        if scale.assumed is None:
            return None, "left out: no unit"
        return conversion(scale.assumed, scale.unit, scale.substance), "kept: unit assumed"
    factor = conversion(recorded.unit, scale.unit, scale.substance)
    if factor is None:
        return None, "left out: unit does not convert"
    return factor, "kept" if factor == 1 else "converted"
