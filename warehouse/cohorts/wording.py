"""A cohort's definition in words, for the report."""

from duckdb import DuckDBPyConnection

from immunolake.warehouse.cohorts.names import named, span, window
from immunolake.warehouse.cohorts.periods import has_periods
from immunolake.warehouse.cohorts.settings import Cohort


def methods(db: DuckDBPyConnection, rules: Cohort) -> str:
    """A paragraph on entry, outcome and censoring."""
    outcome, who = rules.outcome, "at each record" if rules.entries == "all" else "with a first record"
    ending = ", from its end" if rules.index.at == "end" else ""
    sentences = [
        f"The cohort was people {who} of {named(db, rules.index)}{ending}, observed for at least"
        f" {span(rules.washout_days)} before the index date{_earlier_outcomes(rules)}.",
        f"The outcome was {named(db, outcome)} {window(rules)}, dated by its first code"
        f"{' in that time' if rules.recurs else ''}.",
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
        f"Controls were observed for at least {span(rules.follow_up_days)} without it, or died first."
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
