"""An EHR study's whole definition in words, and why each criterion leaves someone out."""

import re

from immunolake.modeling.reports.blocks import Grid
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import capital, listing
from immunolake.warehouse.cohorts.names import span, spelled_out, window
from immunolake.warehouse.cohorts.settings import Cohort, Events
from immunolake.warehouse.cohorts.staging import CohortFacts
from immunolake.warehouse.feature_tables import FEATURES

_REASONS = {
    "Has an index event": "No index event",
    "Has enrolled": "Never enrolled",
    "Index date lies in an observation period": "Not under observation on the index date",
    "Observed for (.*) before it": r"Observed for less than \1 before the index date",
    "No outcome code on or before it": "Had the outcome on or before the index date",
    "No outcome code in the (.*) ending on it": r"Had the outcome in the \1 up to the index date",
    "Aged (.*) or more": r"Younger than \1",
    "Aged (.*) or less": r"Older than \1",
    "Index date on or after (.*)": r"Index date before \1",
    "Index date on or before (.*)": r"Index date after \1",
    "Not excluded by (.*)": r"Met the exclusion \1",
    "Has labs before the gap": "No lab result in time to predict from",
    "Has surveys before the gap": "No survey record in time to predict from",
    "Still at risk at enrolment": "No longer at risk when they enrolled",
    "A case, or sampled as a control": "No outcome, and not drawn in the random sample of controls",
}
"""By the criterion, as results.attrition words it."""


def reason(criterion: str) -> str:
    """Why those who fail a criterion are left out."""
    for pattern, words in _REASONS.items():
        if match := re.fullmatch(pattern, criterion):
            return re.sub(r"(\d+) days", lambda days: span(int(days[1])), match.expand(words))
    return f"Did not meet: {criterion}"


def parts(published: Published) -> dict[str, str]:
    """Each part of the design, with its rule."""
    rules = published.cohort_rules
    logic = dict(CohortFacts.of(published.version("cohorts")).phenotypes)

    def events(part: str, given: Events) -> str:
        return f"{capital(spelled_out(published.db, given))} {logic.get(part, '')}".strip()

    which = "Every one is an entry" if rules.entries == "all" else "Each person's first one counts"
    day = "ends" if rules.index.at == "end" else "starts"
    found = {
        "Index event": f"{events('index', rules.index)} {which}, and the index date is the day on which it {day}."
    }
    if rules.enrolment is not None:
        given = rules.enrolment
        dated = events("enrolment", given) if isinstance(given, Events) else "The first survey record."
        moved = "The index date is moved to enrolment plus the gap, where that is later."
        found["Enrolment"] = f"{dated} {moved if rules.index_at == 'later' else 'Time at risk starts then.'}"
    found["Eligibility"] = _eligibility(rules)
    for name, exclusion in rules.exclude.items():
        start, end = exclusion.days
        since = "at any time" if start is None else f"from {span(-start)} before the index date"
        until = f"{span(-end)} before the index date" if end else "the index date"
        found[f"Exclusion: {name}"] = (
            f"{events(f'exclude.{name}', exclusion)} It counts {since} up to {until}."
        )
    found["Outcome"] = events("outcome", rules.outcome) + _confirmation(rules)
    opens, closes = rules.risk_days
    last = "the end of observation" if closes is None else f"day {closes:,}"
    found["Time at risk"] = f"{capital(window(rules))}: from day {opens:,} after the index date to {last}."
    found["No outcome"] = (
        f"Observed for at least {span(rules.follow_up_days)} without it, or died first. The status of anyone "
        "followed for less is unknown, and their time is censored."
    )
    if rules.controls:
        size = f"{rules.controls.per_case:g} for each case" if rules.controls.per_case else "a fixed number"
        found["Sampling"] = f"Every case, and {size} of the others at random, weighted to the whole cohort."
    return found | {"Predictors": _predictors(published)}


def table(published: Published) -> Grid:
    """The definition."""
    note = "Numbers in brackets are OMOP concept ids."
    return Grid("Definition of the study", ["Part", "Rule"], list(parts(published).items()), note)


def _eligibility(rules: Cohort) -> str:
    earlier = "no earlier record of the outcome"
    if rules.recurs:
        days = rules.prior_outcome_days
        earlier = f"no outcome in the {span(days)} up to the index date" if days else ""
    (youngest, oldest), (first, last) = rules.age, rules.dates
    limits = {
        f"aged {youngest} or more": youngest,
        f"aged {oldest} or less": oldest,
        f"index date on or after {first}": first,
        f"index date on or before {last}": last,
    }
    needs = [
        f"Observed for at least {span(rules.washout_days)} before the index date",
        earlier,
        *(words for words, limit in limits.items() if limit is not None),
        *(
            f"a {'lab result' if kind == 'labs' else 'survey record'} to predict from"
            for kind in rules.require
        ),
    ]
    return f"{'; '.join(filter(None, needs))}."


def _confirmation(rules: Cohort) -> str:
    count, apart = rules.outcome.min_count, rules.outcome.min_days_apart
    spaced = f", at least {span(apart)} apart" if apart else ""
    return f" It must be recorded {count} times{spaced}, and is dated by the first." if count > 1 else ""


def _predictors(published: Published) -> str:
    groups = published.rows(FEATURES).group_by("source", maintain_order=True).len()
    counted = [f"{source} ({count:,})" for source, count in groups.iter_rows()]
    gap = published.spec.cohort.gap_days
    until = f"{span(gap)} before the index date" if gap else "the index date"
    return f"{capital(listing(counted, most=len(counted)))}, from records up to {until}."
