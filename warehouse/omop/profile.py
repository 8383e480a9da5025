"""The counts behind the gate's rules on a staged table: keys, references and impossible dates.

They are kept for each file, so that a delivery costs what its own rows do.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from immunolake.warehouse import sql
from immunolake.warehouse.omop.facts import Account, Counts, Profiled
from immunolake.warehouse.omop.fields import EVENTS
from immunolake.warehouse.omop.tables import CDM, cdm_columns
from immunolake.warehouse.store.build import Build

_RESTS_ON = {
    "known_person": ("person",),
    "after_birth": ("person",),
    "before_death": ("person", "death"),
    "known_concept": ("concept",),
    "known_visit": ("visit_occurrence",),
}
"""The other tables that a rule reads."""
_REFERRED_TO = ("person", "death", "visit_occurrence", "concept")
EARLIEST_YEAR = 1850
DAYS_AFTER_DEATH = 60
"""Results and bills are often dated some weeks after a death."""
_BITMAP_SPAN = 1 << 30

type References = dict[str, list[str]]
"""By table, the digests of its files that gave rows."""


def key_of(table: str) -> str | None:
    """The column that should be unique."""
    first = CDM[table].columns[0].name
    return first if first == f"{table}_id" or table == "death" else None


def rules_of(table: str) -> list[str]:
    """The rules that `of_table` can give for a table."""
    return [
        *_conditions(table, {name: ["any"] for name in _REFERRED_TO}),
        *(["unique_key"] if key_of(table) else []),
    ]


def of_table(
    build: Build, table: str, accounts: Mapping[str, list[Account]], last: Profiled | None
) -> Profiled:
    """A staged table's counts. What `last` counted, and nothing has changed since, is not counted again."""
    files = [each for each in accounts[table] if each.rows["rows_loaded"]]
    references = {
        name: [each.digest for each in accounts.get(name, ()) if each.rows["rows_loaded"]]
        for name in _REFERRED_TO
    }
    conditions, last = _conditions(table, references), last or Profiled({})
    by_file, due = dict[str, Counts](), defaultdict(list)
    standing = {rule: _standing(rule, last.references, references) for rule in conditions}
    for file in files:
        counted = last.by_file.get(file.digest, {})
        by_file[file.digest] = {
            rule: counted[rule] for rule in conditions if rule in counted and standing[rule](counted[rule][0])
        }
        if rules := tuple(rule for rule in conditions if rule not in by_file[file.digest]):
            due[rules].append(file)
    for rules, group in due.items():
        for digest, counted in _count(build, table, group, {rule: conditions[rule] for rule in rules}):
            by_file[digest] |= counted
    counts = {
        rule: (
            sum(each[rule][0] for each in by_file.values()),
            sum(each[rule][1] for each in by_file.values()),
        )
        for rule in conditions
    }
    if key := key_of(table):
        counts["unique_key"] = _repeats(build, key, files, last), sum(_keys(file, key) for file in files)
    return Profiled(counts, by_file, references)


def _standing(rule: str, then: References, now: References) -> Callable[[int], bool]:
    """Whether a file's count of failures still holds. An id that was known stays so while files are only added."""
    pairs = [(set(then.get(name, ())), set(now[name])) for name in _RESTS_ON.get(rule, ())]
    same, grown = all(old == new for old, new in pairs), all(old <= new for old, new in pairs)
    return lambda failed: same or (grown and rule.startswith("known_") and not failed)


def _parquet(build: Build, files: list[Account], options: str = "") -> str:
    paths = ", ".join(sql.path_literal(build.directory / part) for file in files for part in file.parts)
    return f"read_parquet([{paths}], hive_partitioning = false{options})"


def _count(
    build: Build, table: str, files: list[Account], conditions: Mapping[str, str]
) -> Iterator[tuple[str, Counts]]:
    """Each file's counts, in one scan. A rule is not tried on a row for which its condition is NULL."""
    columns = ", ".join(column.name for column in CDM[table].columns)
    scan = _parquet(build, files, ", filename = 'the part'")  # no column's name has a space
    source = f'(SELECT {columns}, "the part" AS part FROM {scan}) AS event'
    if any("person" in _RESTS_ON.get(rule, ()) for rule in conditions):
        source += f""" LEFT JOIN (
            SELECT person_id, min(try(make_date(year_of_birth, 1, 1))) AS born, max(death_date) AS died
            FROM {cdm_columns("person")} LEFT JOIN {cdm_columns("death")} USING (person_id) GROUP BY person_id
        ) AS life ON life.person_id = event.person_id"""
    flags = ", ".join(f"{condition} AS {name}" for name, condition in conditions.items())
    sums = ", ".join(f"coalesce(count_if({name}), 0), count({name})" for name in conditions)
    found = build.db.execute(f"SELECT part, {sums} FROM (SELECT part, {flags} FROM {source}) GROUP BY part")
    by_part = {Path(part).name: counts for part, *counts in found.fetchall()}
    for file in files:
        totals = [sum(each) for each in zip(*(by_part[p] for p in file.parts if p in by_part), strict=True)]
        yield file.digest, dict(zip(conditions, zip(totals[::2], totals[1::2], strict=True), strict=True))


def _conditions(table: str, references: References) -> dict[str, str]:
    """What breaks each rule. A rule that needs an empty table is left out."""
    if table == "person":
        return {"plausible_birth_year": f"year_of_birth NOT BETWEEN {EARLIEST_YEAR} AND 2300"}
    if table not in EVENTS:
        return {}
    concept, start, end = EVENTS[table]
    conditions = {
        "known_person": "life.person_id IS NULL",
        "after_birth": f"{start} < born",
        "plausible_date": f"{start} NOT BETWEEN DATE '{EARLIEST_YEAR}-01-01' AND DATE '2300-12-31'",
    }
    if table != "death" and references["death"]:
        conditions["before_death"] = f"{start} - died > {DAYS_AFTER_DEATH}"
    if end:
        conditions["start_before_end"] = f"{end} < {start}"
    if concept:
        conditions["mapped_concept"] = f"{concept} = 0"
    if concept and references["concept"]:
        conditions["known_concept"] = f"nullif({concept}, 0) NOT IN (SELECT concept_id FROM omop.concept)"
    if concept and table != "visit_occurrence" and references["visit_occurrence"]:
        visits = "SELECT visit_occurrence_id FROM omop.visit_occurrence WHERE visit_occurrence_id IS NOT NULL"
        conditions["known_visit"] = (  # NULL is NOT IN an empty list
            f"CASE WHEN visit_occurrence_id IS NOT NULL THEN visit_occurrence_id NOT IN ({visits}) END"
        )
    return conditions


def _keys(file: Account, key: str) -> int:
    return file.rows["rows_loaded"] - file.nulls[key]


def _repeats(build: Build, key: str, files: list[Account], last: Profiled) -> int:
    """Those among the files that `last` knew, those among the new ones, and the ids that both have."""
    old = [file for file in files if file.digest in last.by_file]
    new = [file for file in files if file.digest not in last.by_file]
    known = last.counts.get("unique_key", (0, 0))[0]
    lost_some = known and len(old) < len(last.by_file)
    if lost_some or not old or sum(_keys(f, key) for f in new) > sum(_keys(f, key) for f in old):
        return _repeats_among(build, key, files)
    if not new:
        return known
    shared = f"""
        SELECT count(DISTINCT {key}) FROM {_parquet(build, old)}
        WHERE {key} IN (SELECT {key} FROM {_parquet(build, new)})
    """
    return known + _repeats_among(build, key, new) + int(build.db.execute(shared).fetchall()[0][0])


def _repeats_among(build: Build, key: str, files: list[Account]) -> int:
    """Ids are usually dense, and a bitmap then counts them many times faster than a hash table."""
    if not (count := sum(_keys(file, key) for file in files)):
        return 0
    source = _parquet(build, files)
    low, high = build.db.execute(f"SELECT min({key}), max({key}) FROM {source}").fetchall()[0]
    dense = high - low < min(_BITMAP_SPAN, 1000 * count)
    distinct = (
        f"bit_count(bitstring_agg({key}, {low}::BIGINT, {high}::BIGINT))"
        if dense
        else f"count(DISTINCT {key})"
    )
    return count - int(build.db.execute(f"SELECT {distinct} FROM {source}").fetchall()[0][0])
