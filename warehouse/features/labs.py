"""Lab features: aggregates of the numbers, and the latest category."""

from itertools import groupby, product

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.atlas import Item
from immunolake.warehouse.cohorts.concept_sets import among, concept_names, families
from immunolake.warehouse.features import lab_units
from immunolake.warehouse.features.analytes import ANALYTES
from immunolake.warehouse.features.draft import MOST_LEVELS, Draft
from immunolake.warehouse.features.lab_results import frozen_results, wanted_labs
from immunolake.warehouse.features.settings import Labs
from immunolake.warehouse.features.spec import Feature, Spec, Summary, inline, levels_sql, slug

_LEAST_CATEGORY_SHARE = 0.1
"""Below this share of a lab's results, text is comments such as `hemolyzed`."""
APART = "kept in columns of their own"
"""The rule for results on a lab's second scale, and the `key` of those columns."""
_RESULT_NAMES = {9189: "negative", 9191: "positive"}


def _exact_sum(term: str) -> str:
    """Whole parts and fractions add up exactly, so neither row order nor threads can change the last bit."""
    return f"(sum(trunc({term})) + sum((({term} - trunc({term})) * 2 ** 62)::BIGINT)::DOUBLE / 2 ** 62)"


def _aggregate(name: str, value: str) -> str:
    back = f"CASE WHEN {value} IS NOT NULL THEN back::BIGINT END"
    slope = f"""(count({value}) * {_exact_sum(f"({value} * back)")} - sum({back}) * {_exact_sum(value)})
        / nullif(count({value}) * sum({back} * back) - sum({back}) * sum({back}), 0)"""
    return {
        "mean": f"{_exact_sum(value)} / count({value})",
        "last": f"(max((moment, value)) FILTER ({value} IS NOT NULL))[2]",
        "min": f"min({value})",
        "max": f"max({value})",
        "count": f"nullif(count({value}), 0)",
        "trend": f"0 - 365.25 * (min({value}) < max({value}))::INT * {slope}",
    }[name]


def _columns(labs: Labs) -> list[tuple[int | None, str]]:
    """The window and aggregate of each numeric feature of one lab, in the order of their slots."""
    return list(product(dict.fromkeys(labs.windows), dict.fromkeys(labs.aggregates)))


def define(draft: Draft) -> list[Feature]:
    """The features of each lab that someone in the cohort has a result of."""
    db, labs = draft.db, draft.settings.labs
    if labs is None:
        return []
    lab_units.tally(db, draft.refresh)
    present = {concept for (concept,) in db.sql("SELECT DISTINCT concept_id FROM lab_tally").fetchall()}
    listed = families(db, [Item(concept, True) for concept in (*labs.concepts, *labs.units)])
    unmatched = [str(item.concept) for item, family in listed.items() if not family & present]
    draft.resolver.report("features.labs", "measurement", unmatched)
    wanted = wanted_labs(db, present, labs)
    names = concept_names(db, wanted)
    unsigned = lab_units.discard_negatives(db, names)
    recorded = lab_units.tallied_units(db)

    features = []
    for concept, group in groupby(recorded, key=lambda each: each.concept_id):
        units = list(group)
        if concept in wanted and any(each.results for each in units):
            scale = lab_units.choose_scale(
                units, names.get(concept, ""), labs.units.get(concept), signed=concept not in unsigned
            )
            draft.labs[concept] = scale
            features += numeric_features(concept, names, scale.unit, labs)
    for concept, levels in _categories(db).items():
        if concept in wanted:
            features += [
                _categorical(concept, names, levels, window) for window in dict.fromkeys(labs.windows)
            ]
    draft.inputs["lab_units"] = lab_units.conversions(recorded, draft.labs)
    if not features:
        draft.resolver.notice("features.labs: nobody in the cohort has a lab result before the gap.")
    return features


def _name(concept: int, names: dict[int, str], aggregate: str, window: int | None) -> str:
    short = ANALYTES[concept].name if concept in ANALYTES else slug(names.get(concept, "")) or "lab"
    return f"{short}_{concept}_{aggregate}" + (f"_{window}d" if window else "")


def _description(concept: int, names: dict[int, str], aggregate: str, window: int | None) -> str:
    short = ANALYTES[concept].name.replace("_", " ") if concept in ANALYTES else f"Lab {concept}"
    return f"{names.get(concept, short)}: {aggregate}" + (f" in the last {window} days" if window else "")


def numeric_features(concept: int, names: dict[int, str], unit: str | None, labs: Labs) -> list[Feature]:
    """The columns of one lab's numbers."""
    return [_numeric(concept, names, unit, *column) for column in _columns(labs)]


def _numeric(
    concept: int, names: dict[int, str], unit: str | None, window: int | None, aggregate: str
) -> Feature:
    unit = {"count": None, "trend": f"{unit or ''}/year"}.get(aggregate, unit)
    which = (concept, names, aggregate, window)
    return Feature(_name(*which), "labs", "number", _description(*which), concept, aggregate, unit, window)


def _categorical(concept: int, names: dict[int, str], levels: dict[int, str], window: int | None) -> Feature:
    name, description = (
        _name(concept, names, "result", window),
        _description(concept, names, "last result", window),
    )
    return Feature(name, "labs", "category", description, concept, "last", window=window, levels=levels)


def _categories(db: DuckDBPyConnection) -> dict[int, dict[int, str]]:
    """The labs whose results are often categories, with the text of each that is a concept."""
    rows = db.sql(
        f"""WITH known AS (FROM lab_tally WHERE member IS NOT NULL), categorical AS (
            SELECT concept_id FROM known GROUP BY concept_id
            HAVING sum(n) FILTER (member AND (answer IS NOT NULL OR wording IS NOT NULL))
                    >= {_LEAST_CATEGORY_SHARE} * coalesce(sum(n) FILTER (member AND NOT placeholder), 0)
                AND count(DISTINCT wording) <= {MOST_LEVELS}
        )
        SELECT concept_id, list(DISTINCT answer ORDER BY answer) FILTER (answer IS NOT NULL)
        FROM lab_tally SEMI JOIN categorical USING (concept_id) GROUP BY ALL ORDER BY 1"""
    ).fetchall()
    names = _RESULT_NAMES | concept_names(db, {answer for _, answers in rows for answer in answers or ()})
    return {
        concept: {answer: names[answer].lower() for answer in answers or () if answer in names}
        for concept, answers in rows
    }


def queries(db: DuckDBPyConnection, spec: Spec, results: str | None = None) -> list[str | Summary]:
    """The numbers, and the categories. `results` may be some of the rows of `frozen_results`."""
    features = spec.slots("labs")
    numbers = {slot: feature for slot, feature in features.items() if feature.kind == "number"}
    categories = {slot: feature for slot, feature in features.items() if feature.kind == "category"}
    results = results or frozen_results(spec)
    found: list[str | Summary] = [_latest_categories(categories, results)] if categories else []
    if numbers and spec.settings.labs:
        found.append(_numbers(numbers, spec.settings.labs, results))
    return found


_PLAUSIBLE = "(lowest IS NULL OR number BETWEEN lowest AND highest)"


def _numbers(features: dict[int, Feature], labs: Labs, results: str) -> Summary:
    columns = _columns(labs)
    firsts = [
        (slot, each.concept_id or 0, int(each.key == APART))
        for slot, each in list(features.items())[:: len(columns)]
    ]
    values = [
        _aggregate(name, f"(CASE WHEN back < {window} THEN value END)" if window else "value")
        for window, name in columns
    ]
    back = ", (cutoff - day)::INT AS back" if any(labs.windows) or "trend" in labs.aggregates else ""
    # DuckDB expects an inner join on three columns to leave almost nothing, and would then build its hash
    # table on the measurements. An outer join that it cannot see through keeps the order as written.
    rows = f"""
        SELECT place, first_slot, moment, number * factor AS value{back}
        FROM ({results}) AS result JOIN asked USING (person_id)
        LEFT JOIN (
            FROM (SELECT *, (rule = '{APART}')::INT AS apart FROM lab_units)
            JOIN {inline("first_slot INTEGER, concept_id BIGINT, apart INTEGER", firsts)} USING (concept_id, apart)
        ) AS scale ON scale.concept_id = CASE WHEN day <= cutoff THEN result.concept_id END
            AND scale.unit_concept_id = result.unit_concept_id
            AND scale.unit_source_value = result.unit_source_value
        WHERE day <= cutoff
            AND CASE WHEN placeholder OR NOT {_PLAUSIBLE} THEN false ELSE value IS NOT NULL END"""
    summary = f"""
        SELECT place, first_slot + unnest({list(range(len(columns)))}) AS slot,
            unnest([{", ".join(values)}]) AS value, max(moment)::DATE AS latest
        FROM (SELECT DISTINCT * FROM many) GROUP BY place, first_slot"""
    return Summary(rows, summary)


def _latest_categories(features: dict[int, Feature], results: str) -> str:
    slots = [(slot, feature.concept_id or 0, feature.window or 0) for slot, feature in features.items()]
    return f"""
        SELECT place, slot, (max((moment, coalesce(label, answer::TEXT, wording))))[2] AS category,
            max(day) AS latest
        FROM (FROM ({results}) WHERE answer IS NOT NULL OR wording IS NOT NULL) JOIN asked USING (person_id)
        JOIN {inline("slot INTEGER, concept_id BIGINT, days INTEGER", slots)} USING (concept_id)
        LEFT JOIN {levels_sql(features)} USING (slot, answer)
        WHERE day <= cutoff AND (days = 0 OR cutoff - day < days) GROUP BY place, slot"""


def audit_sql(spec: Spec, cohort: str, units: str) -> str:
    """Every measurement of the cohort, with its converted value and what became of it."""
    categorical = {
        each.concept_id or 0: each for each in spec.slots("labs").values() if each.kind == "category"
    }
    return f"""
        WITH judged AS (
            SELECT *, number * factor AS converted, CASE
                WHEN day > index_date - {spec.settings.gap_days} THEN 'left out: after the cutoff'
                WHEN number IS NULL AND answer IS NULL AND wording IS NULL THEN 'left out: no result'
                WHEN number IS NULL AND {among("concept_id", categorical)} THEN 'category'
                WHEN number IS NULL THEN 'left out: not a number'
                WHEN placeholder THEN 'left out: placeholder'
                WHEN NOT {_PLAUSIBLE} THEN 'left out: no unit, and unlike the results that have one'
                ELSE coalesce(rule, 'left out: unmapped lab') END AS verdict
            FROM ({frozen_results(spec)}) JOIN {cohort} USING (person_id)
            LEFT JOIN ({units}) USING (concept_id, unit_concept_id, unit_source_value)
            LEFT JOIN (SELECT slot AS concept_id, answer, label AS named FROM {levels_sql(categorical)})
                USING (concept_id, answer)
        ), marked AS (
            SELECT *, converted IS NOT NULL AND NOT starts_with(verdict, 'left out') AS usable,
                usable AND row_number() OVER (
                    PARTITION BY person_id, concept_id, moment, converted, usable ORDER BY measurement_id
                ) > 1 AS repeated
            FROM judged
        )
        SELECT measurement_id, person_id, concept_id, moment AS measured, number AS recorded_value,
            recorded_unit, bound, CASE WHEN usable AND NOT repeated THEN converted END AS value, unit,
            CASE WHEN verdict = 'category' THEN coalesce(named, answer::TEXT, wording) END AS category,
            CASE WHEN repeated THEN 'left out: repeated' ELSE verdict END AS rule
        FROM marked"""
