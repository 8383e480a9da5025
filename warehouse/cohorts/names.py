"""A cohort's events and lengths of time, as a reader would say them."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.codes import Code
from immunolake.warehouse.cohorts.concept_sets import concept_names
from immunolake.warehouse.cohorts.settings import Cohort, Events

_MOST_NAMES, _SHORT = 3, 45


def span(days: int) -> str:
    """`5 years` for 1,825 or 1,826 days, and `90 days` for what is no whole number of years."""
    years = round(days / 365.25)
    count, unit = (years, "year") if years and 0 <= days - 365 * years <= -(-years // 4) else (days, "day")
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def window(rules: Cohort) -> str:
    """When an outcome counts, such as `within 5 years`."""
    start, end = rules.risk_days
    if end is None:
        return "at any later time" if start <= 1 else f"{span(start)} or more later"
    return f"within {span(end)}" if start <= 1 else f"between {span(start)} and {span(end)} later"


def named(db: DuckDBPyConnection, events: Events) -> str:
    """For a sentence. Beside a name, a code that the vocabulary cannot name is left to `spelled_out`."""
    names, unnamed = _names(db, events)
    shown = (names or unnamed)[:_MOST_NAMES]
    more = len(shown) < len(names) + len(unnamed)
    return _either([*shown, f"another listed {events.domain}"] if more else shown)


def briefly(db: DuckDBPyConnection, events: Events) -> str:
    """For a title."""
    names, unnamed = _names(db, events)
    first, *others = [events.phenotype.replace("_", " ")] if events.phenotype else names or unnamed
    whole = _either([first, *others])
    return whole if len(whole) <= _SHORT or not others else f"{first} or related {events.domain}s"


def spelled_out(db: DuckDBPyConnection, events: Events) -> str:
    """Every concept and code, by name and by number."""
    concepts, codes = concept_names(db, events.concepts + events.exclude), _code_names(db, events)

    def listed(ids: Sequence[int]) -> str:
        text = "; ".join(f"{concepts[n]} ({n})" if n in concepts else f"concept {n}" for n in ids)
        below = "; each with the concepts below it" if ids[1:] else ", with the concepts below it"
        return text + below if events.descendants else text

    if not (events.concepts or events.codes):
        return f"{named(db, events)}{f', but not {listed(events.exclude)}' if events.exclude else ''}."
    parts = [listed(events.concepts)] if events.concepts else []
    if events.codes:
        starts = [f"{code} ({codes[code]})" if code in codes else code for code in events.codes]
        parts.append(f"a source code that starts with {_either(starts)}")
    unwanted = f" Not counted: {listed(events.exclude)}." if events.exclude else ""
    return f"any {events.domain} record of {'; or '.join(parts + _sets(events))}.{unwanted}"


def _names(db: DuckDBPyConnection, events: Events) -> tuple[list[str], list[str]]:
    """The names that there are, and stand-ins for the rest."""
    if str(events.domain) == "death":
        return ["death"], []
    concepts, codes = concept_names(db, events.concepts), _code_names(db, events)
    names = [concepts[each] for each in events.concepts if each in concepts]
    names += [codes[each] for each in events.codes if each in codes]
    unnamed = [f"{events.domain} concept {each}" for each in events.concepts if each not in concepts]
    unnamed += [f"{events.domain} code {each}" for each in events.codes if each not in codes]
    return list(dict.fromkeys(names + _sets(events))), unnamed


def _sets(events: Events) -> list[str]:
    if events.phenotype:
        return [f"the phenotype {events.phenotype}"]
    if events.atlas_set:
        return [f"the concept set {events.atlas_set}"]
    return [f"ATLAS's {events.atlas}"] if events.atlas else []


def _code_names(db: DuckDBPyConnection, events: Events) -> dict[str, str]:
    """The name of each code that means just one thing in its vocabularies."""
    found = {}
    for text in events.codes:
        code = Code.typed(text, events.domain)
        names = db.execute(
            f"""SELECT vocabulary_id, concept_name FROM omop.concept
            WHERE upper(replace(concept_code, '.', '')) = ? AND {code.of_vocabulary("vocabulary_id")}
                AND concept_name <> '' ORDER BY ALL""",
            [code.start],
        ).fetchall()
        if len({"9" in vocabulary for vocabulary, _ in names}) == 1:  # V45 is in both ICD-9 and ICD-10
            found[text] = names[0][1]
    return found


def _either(names: Sequence[str]) -> str:
    comma = "; " if any("," in name for name in names) else ", "
    return " or ".join(filter(None, [comma.join(names[:-1]), *names[-1:]]))
