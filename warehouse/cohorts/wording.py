"""A cohort's definition in words, for the report."""

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.concept_sets import concept_names
from immunolake.warehouse.cohorts.periods import has_periods
from immunolake.warehouse.cohorts.settings import Cohort, Events


def question(db: DuckDBPyConnection, rules: Cohort) -> dict[str, str]:
    """Of whom the study asks, and what."""
    start, end = rules.risk_days
    when = f"from day {start} to the end of observation" if end is None else f"{start} to {end} days later"
    who = "people at each record" if rules.entries == "all" else "people with a first record"
    return {
        "population": f"{who} of {_named(db, rules.index)}"
        + (", from its end" if rules.index.at == "end" else ""),
        "outcome": f"{_named(db, rules.outcome)} {when}",
    }


def methods(db: DuckDBPyConnection, rules: Cohort) -> str:
    """A paragraph on entry, outcome and censoring."""
    asked, outcome = question(db, rules), rules.outcome
    sentences = [
        f"The cohort was {asked['population']}, observed for at least {rules.washout_days} days before the"
        f" index date{_earlier_outcomes(rules)}.",
        f"The outcome was {asked['outcome']}, dated by its first code{' in that time' * rules.recurs}.",
    ]
    if rules.entries == "all":
        sentences.append(
            "Each index date of a person was an entry, judged on its own. A person's entries stayed in one fold,"
            " and were resampled together."
        )
    if outcome.min_count > 1:
        apart = f" at least {outcome.min_days_apart} days apart" if outcome.min_days_apart else ""
        sentences.append(
            f"It needed {outcome.min_count} codes{apart}; fewer, given the time for more, made a control."
        )
    sentences.append(
        f"Controls were observed for at least {rules.follow_up_days} days without it, or died first."
        " Everyone else was censored."
    )
    if rules.periods == "derived" or not has_periods(db):
        sentences.append(
            "Observation ran from a person's first clinical record until twice their mean gap between records"
            " after the last (180 days to four years), and not past the extract's latest date."
        )
    if rules.enrolment is not None:
        later = rules.index_at == "later"
        sentences.append(
            "The index date was the later of that record and enrolment plus the gap."
            if later
            else "People entered the risk set at enrolment."
        )
    if rules.controls:
        others = "Entries that" if rules.entries == "all" else "People who"
        sentences.append(f"{others} were not cases were sampled at random, and weighted to the full cohort.")
    return " ".join(sentences)


def _earlier_outcomes(rules: Cohort) -> str:
    if not rules.recurs:
        return " and with no outcome code on or before it"
    if days := rules.prior_outcome_days:
        return f" and with no outcome code in the {days} days ending on it"
    return ", whether or not they had had the outcome before"


def _named(db: DuckDBPyConnection, events: Events) -> str:
    if str(events.domain) == "death":
        return "death"
    names = concept_names(db, events.concepts)
    parts = [names.get(concept, f"{events.domain} {concept}") for concept in events.concepts]
    parts += [f"code {code}" for code in events.codes]
    parts += [f"the concept set {events.atlas_set}"] if events.atlas_set else []
    parts += [f"ATLAS's {events.atlas}"] if events.atlas and not events.atlas_set else []
    parts += [f"the phenotype {events.phenotype}"] if events.phenotype else []
    return " or ".join(parts[:3]) + (f" or {len(parts) - 3} more" if len(parts) > 3 else "")
