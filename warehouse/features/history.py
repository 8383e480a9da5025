"""Whether, how often and how lately someone had records of any domain, in windows that end with the cutoff."""

from collections.abc import Iterator
from itertools import product

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import ConceptSet, concept_names
from immunolake.warehouse.cohorts.domains import DOMAINS
from immunolake.warehouse.errors import ConfigError
from immunolake.warehouse.features import hierarchy
from immunolake.warehouse.features.draft import Draft
from immunolake.warehouse.features.history_settings import History
from immunolake.warehouse.features.lab_results import is_placeholder
from immunolake.warehouse.features.spec import EDITION, Feature, Spec, inline, slug
from immunolake.warehouse.shards import by_person

_RANGES = {
    "below": "value_as_number < range_low",
    "within": "value_as_number BETWEEN range_low AND range_high",
    "above": "value_as_number > range_high",
}
_WORDING = {"any": "Any {}", "count": "Count of each {}", "recency": "Days since the latest {}"}


def _known(entry: History, records: ConceptSet | None, entries: str, edition: int) -> str:
    """The rows of `entries` with each record up to their cutoff: its concept, day, and days `ago`."""
    domain = DOMAINS[entry.domain]
    if records and records.phenotype:
        return f"""SELECT {entries}.*, concept, day, cutoff - day AS ago
            FROM ({records.records()}) JOIN {entries} USING (person_id) WHERE day <= cutoff"""
    last = domain.date
    if entry.ongoing:
        ends = f"coalesce(drug_exposure_end_date, {last} + least(coalesce(days_supply, 1), 100000)::INT - 1)"
        last = f"least(greatest({last}, {ends}), cutoff)"
    wanted = [f"{domain.date} <= cutoff", records.matches() if records else "true"]
    if entry.split != "total":
        wanted.append(f"{domain.concept} <> 0")
    if entry.range:
        wanted += [_RANGES[entry.range], f"NOT {is_placeholder('value_as_number', edition)}"]
    if None not in entry.windows:
        wanted.append(f"{last} > cutoff - {max(filter(None, entry.windows))}")
    return f"""SELECT {entries}.*, {"0" if entry.split == "total" else domain.concept} AS concept,
            {domain.date} AS day, cutoff - {last} AS ago
        FROM {domain.rows} JOIN {entries} USING (person_id) WHERE {" AND ".join(wanted)}"""


def define(draft: Draft) -> list[Feature]:
    """A feature for each aggregate and window, of each concept that someone in the cohort has in that window."""
    return [each for key, entry in draft.settings.history.items() for each in _features(draft, key, entry)]


def _features(draft: Draft, key: str, entry: History) -> Iterator[Feature]:
    domain = DOMAINS[entry.domain]
    place = f"features.history.{key}"
    records = draft.resolver.resolve(place, entry.domain, entry.concepts) if entry.concepts else None
    phenotype = records.phenotype if records else None
    if phenotype and (entry.ongoing or entry.range):
        raise ConfigError(f"{place}: a phenotype takes neither `ongoing` nor `range`. Remove it.")
    targets = {0: 0} if entry.split == "total" else _targets(draft, key, entry)
    names = concept_names(draft.db, targets)
    below = hierarchy.recorded_below(draft.db, domain, targets) if _rolls_up(entry) else {}
    for (target, ago), aggregate, window in product(
        targets.items(), dict.fromkeys(entry.aggregates), dict.fromkeys(entry.windows)
    ):
        if window and ago >= window + draft.spread_days:
            continue
        label = names.get(target, "") if target else ""
        what = f"{entry.domain} record"
        if phenotype:
            what = f"entry into the phenotype {phenotype.name}"
        elif target or records:
            what += f" of {label or target or key.replace('_', ' ')}"
        what += f", {entry.range} its normal range" if entry.range else ""
        if window:
            what += f", in the last {window} days" if window > 1 else ", on the cutoff day"
        yield Feature(
            "_".join(map(str, filter(None, (key, slug(label), target, aggregate, window and f"{window}d")))),
            "history",
            "flag" if aggregate == "any" else "number",
            _WORDING[aggregate].format(what),
            target or None,
            aggregate,
            "days" if aggregate == "recency" else None,
            window,
            records,
            origin=(f"phenotypes.{phenotype.name}", "start_date")
            if phenotype
            else (domain.table, domain.concept),
            key=key,
            below={target: below[target]} if below else {},
        )


def _rolls_up(entry: History) -> bool:
    return entry.split not in ("concept", "total")


def _targets(draft: Draft, key: str, entry: History) -> dict[int, int]:
    """Each concept that gets columns, and the fewest days from a member's record of it to their cutoff."""
    reach = entry.model_copy(
        update={"windows": [days and days + draft.spread_days for days in entry.windows]}
    )
    seen = f"""SELECT concept, min(ago) AS ago FROM ({_known(reach, None, "indexed", EDITION)})
        WHERE member GROUP BY concept"""
    rows = draft.db.sql(
        f"""WITH seen AS ({by_person(draft.db, seen)})
        SELECT target, min(ago), bool_or(target <> concept) FROM ({hierarchy.rolled_up(entry.split, "seen")})
        GROUP BY target ORDER BY target"""
    ).fetchall()
    if rows and _rolls_up(entry) and not any(rolled for *_, rolled in rows):
        draft.resolver.notice(
            f"features.history.{key}: the vocabulary puts no recorded concept under another {entry.split}, so each"
            " stands alone. Roll-up needs the extract's concept and concept_ancestor tables."
        )
    return {target: ago for target, ago, _ in rows}


def queries(db: DuckDBPyConnection, spec: Spec) -> list[str]:
    """One scan for each entry, whatever its windows and aggregates."""
    by_key: dict[str, dict[int, Feature]] = {}
    for slot, feature in spec.slots("history").items():
        by_key.setdefault(feature.key, {})[slot] = feature
    return [_query(spec.settings.history[key], features, spec.edition) for key, features in by_key.items()]


def _query(entry: History, features: dict[int, Feature], edition: int) -> str:
    """Records are tallied by concept before they are rolled up, since a concept can have dozens of ancestors."""
    windows = sorted({each.window or 0 for each in features.values()})
    counts = [f"count(*) FILTER (ago < {days})" if days else "count(*)" for days in windows]
    known = _known(entry, next(iter(features.values())).records, "asked", edition)
    tallies = f"""SELECT place, concept, max(day) AS latest, min(ago) AS ago,
            {", ".join(f"{count} AS in_{days}" for count, days in zip(counts, windows, strict=True))}
        FROM ({known}) GROUP BY place, concept"""
    if _rolls_up(entry):
        tallies = f"""SELECT place, target AS concept, max(latest) AS latest, min(ago) AS ago,
                {", ".join(f"sum(in_{days}) AS in_{days}" for days in windows)}
            FROM ({tallies}) JOIN {hierarchy.links_sql(features.values())} USING (concept) GROUP BY place, target"""
    slots = inline(
        "slot INTEGER, concept BIGINT, days INTEGER, how VARCHAR",
        ((slot, f.concept_id or 0, f.window or 0, f.aggregate or "") for slot, f in features.items()),
    )
    count = f"CASE days {' '.join(f'WHEN {days} THEN in_{days}' for days in windows)} END"
    return f"""SELECT place, slot, latest,
            CASE how WHEN 'any' THEN 1 WHEN 'recency' THEN ago ELSE {count} END AS value
        FROM ({tallies}) JOIN {slots} USING (concept) WHERE days = 0 OR ago < days"""
