"""What a row of `measurement` says: a number, a limit, a placeholder, a category or nothing."""

from collections.abc import Iterable

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.atlas import Item
from immunolake.warehouse.cohorts.concept_sets import among, concept_names, families
from immunolake.warehouse.features.analytes import ANALYTES, FAR_BELOW_999, can_be_negative, specimen
from immunolake.warehouse.features.refresh import MEASUREMENTS, Refresh
from immunolake.warehouse.features.settings import Labs
from immunolake.warehouse.features.spec import EDITION, Spec
from immunolake.warehouse.omop.tables import cdm_columns
from immunolake.warehouse.shards import by_person

_NINES = [10**digits - 1 for digits in range(3, 11)]
_SENTINELS = _NINES[1:] + [-nines for nines in _NINES]  # 999 is a real platelet count
_FILLERS = [
    -99,
    *(digit * (10**digits // 9) for digit in (7, 8) for digits in range(7, 11)),
    *(10**digits - 1 for digits in range(11, 15)),
    *(sign * float(f"{nines}.{rest}") for sign in (1, -1) for nines in _NINES for rest in (9, 99, 999, 9999)),
]
"""Other runs of one digit, such as 8888888 and 999.99."""
_ROUNDED_NINES = 10_000_000  # 9999999 kept to fewer digits, unless it is a limit such as a viral load's
_NO_RESULT = (
    r"(?i)^\W*(not? (done|performed|tested|reported|available|applicable|result|value)|unknown|pending"
    r"|cancell?ed|(test )?not performed|tnp|qns|quantity not sufficient|see (below|comments?|notes?|report))\W*$"
)
_LIMIT_OPERATORS = (4171754, 4171755, 4171756, 4172704)
_NUMBER = r"^\s*[<>≤≥]?=?\s*([-+]?(?:\d*\.?\d+|\d+,\d\d?))\s*$"


def number_in(text: str) -> str:
    """The number in text such as `7.5`, `<5` or `> 0,5`, else NULL."""
    return f"TRY_CAST(replace(regexp_extract({text}, '{_NUMBER}', 1), ',', '.') AS DOUBLE)"


def stated(text: str) -> str:
    """Text, unless it is how R or a database writes that there is none."""
    return f"CASE WHEN {text} NOT IN ('', 'NA', 'N/A', 'n/a', 'NaN', 'nan', 'NULL', 'null') THEN {text} END"


def _one_of(column: str, numbers: Iterable[float]) -> str:
    """`IN` for a test that few rows reach: DuckDB would pay for each number of a list in every batch of rows."""
    listed = " ".join(map(str, numbers))
    return f"contains(' {listed} ', ' ' || {column} || ' ')" if listed else "false"


def is_placeholder(number: str, edition: int) -> str:
    """Whether a number stands for no result. DuckDB orders NaN above every number."""
    listed = _one_of(number, map(float, _SENTINELS + _FILLERS if edition > 1 else _SENTINELS))
    return (
        f"CASE WHEN {number} > -99 AND {number} < 999 THEN false ELSE abs({number}) >= 1e15 OR {listed} END"
    )


def moment(date: str, datetime: str) -> str:
    """When a record was made. Its date decides the day, should the two columns disagree."""
    return f"CASE WHEN {datetime} IS NULL THEN {date}::TIMESTAMP ELSE {date} + {datetime}::TIME END"


def results_sql(unsigned: Iterable[int] = (), edition: int = EDITION, rows: str | None = None) -> str:
    """Every measurement, or each of some `rows`, with at most one of `number`, `answer` (a concept) and `wording`.

    A negative number is a placeholder in the `unsigned` labs.
    """
    rounded, said = _one_of("concept_id", ANALYTES), "true"
    if edition > 1:
        rounded, said = f"{rounded} OR NOT bound", f"NOT regexp_matches(text, '{_NO_RESULT}')"
    return f"""
    SELECT *, CASE WHEN number >= 0 AND number < 999 THEN false
            WHEN number = {_ROUNDED_NINES} THEN {rounded}
            WHEN number < 0 AND {_one_of("concept_id", unsigned)} THEN true
            WHEN number = 999 THEN {_one_of("concept_id", FAR_BELOW_999 if edition > 1 else ())}
            ELSE {is_placeholder("number", edition)} END AS placeholder,
        CASE WHEN number IS NULL AND answer IS NULL AND length(text) <= 60 AND {said}
            THEN lower(trim({stated("text")})) END AS wording
    FROM (
        SELECT measurement_id, person_id, measurement_concept_id AS concept_id, measurement_date AS day,
            {moment("measurement_date", "measurement_datetime")} AS moment,
            coalesce(unit_concept_id, 0) AS unit_concept_id,
            coalesce(unit_source_value, '') AS unit_source_value,
            CASE WHEN value_as_number IS NOT NULL THEN value_as_number
                WHEN coalesce(value_as_concept_id, 0) = 0
                    THEN {number_in("value_source_value")} END AS number,
            CASE WHEN value_as_number IS NULL AND value_as_concept_id <> 0
                THEN value_as_concept_id END AS answer,
            value_source_value AS text,
            CASE WHEN operator_concept_id IS NULL AND value_source_value IS NULL THEN false
                WHEN {among("operator_concept_id", _LIMIT_OPERATORS)} THEN true
                ELSE coalesce(ascii(value_source_value) IN (60, 62, 8804, 8805), false) END AS bound
        FROM {cdm_columns("measurement", rows)}
    )"""


def frozen_results(spec: Spec, rows: str | None = None) -> str:
    """The same, as a frozen study reads them."""
    unsigned = [concept for concept, scale in spec.labs.items() if not scale.signed]
    return results_sql(unsigned, spec.edition, rows)


def wanted_labs(db: DuckDBPyConnection, recorded: set[int], labs: Labs) -> set[int]:
    """Those of the recorded labs that the settings ask for. Concept 0 is a mixture of unmapped labs."""
    wanted = {concept for concept in recorded if concept}
    if labs.concepts:
        wanted &= set().union(*families(db, [Item(concept, True) for concept in labs.concepts]).values())
    if labs.specimens:
        names = concept_names(db, wanted)
        wanted = {
            concept for concept in wanted if specimen(concept, names.get(concept, "")) in labs.specimens
        }
    return wanted


def result_dates(db: DuckDBPyConnection, labs: Labs | None, refresh: Refresh | None = None) -> str:
    """person_id and day of each person's first lab result, of the study's specimens if it names some."""
    lab = "measurement_concept_id"

    def concepts(rows: str) -> str:
        return f"SELECT DISTINCT {lab} FROM ({rows})"

    found = refresh.summary("labs", concepts, lab) if refresh else by_person(db, concepts(MEASUREMENTS))
    recorded = {concept for (concept,) in db.sql(found).fetchall() if concept}
    names, wanted = concept_names(db, recorded), "true"
    if labs and labs.specimens:
        wanted = among("concept_id", sorted(wanted_labs(db, recorded, Labs(specimens=labs.specimens))))
    unsigned = sorted(concept for concept in recorded if not can_be_negative(concept, names.get(concept, "")))
    first = "person_id, min(day) AS day"

    def firsts(rows: str) -> str:
        return f"""SELECT {first} FROM ({results_sql(unsigned, rows=rows)})
            WHERE {wanted} AND coalesce(NOT placeholder, answer IS NOT NULL OR wording IS NOT NULL) GROUP BY ALL"""

    return refresh.summary("first_results", firsts, first) if refresh else firsts(MEASUREMENTS)
