"""Who is in an EHR study: the flow diagram and the baseline table."""

from collections.abc import Iterator

import polars as pl

from immunolake.modeling.ehr.tables import MODELS
from immunolake.modeling.reports.drawing.diagrams import flow
from immunolake.modeling.reports.page import Chart, Grid, Points, Section
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import NOTHING, significant
from immunolake.modeling.tables import SIGNATURES
from immunolake.warehouse.cohorts.staging import CohortFacts
from immunolake.warehouse.cohorts.tables import ATTRITION
from immunolake.warehouse.disclosure import SMALL, WITHHELD, is_small, safe_count, safe_share
from immunolake.warehouse.feature_tables import FEATURES
from immunolake.warehouse.sql import qualified

LEADING_FEATURES = 12
GROUPS = {1: "With the outcome", 0: "Without it", None: "Status unknown"}


def section(published: Published) -> Section:
    """The cohort."""
    cohort = published.query(f"SELECT * FROM {qualified(f'cohorts.{published.study}')} ORDER BY person_id")
    steps = [
        (criterion[:1].upper() + criterion[1:], f"{safe_count(people)} people", _left(removed))
        for criterion, people, removed in published.rows(ATTRITION)
        .sort("step")
        .select("criterion", "people", "removed")
        .iter_rows()
    ]
    counts = {name: int(cohort["label"].eq_missing(label).sum()) for label, name in GROUPS.items()}
    groups = "\n".join(f"{name}: {safe_count(n)}" for name, n in counts.items() if n)
    steps.append(("In the cohort", groups, ""))
    caption = "Counts are rounded one by one, so they need not add up."
    logic = [
        f"{part.replace('exclude.', 'exclusion ').capitalize()}. {words}"
        for part, words in CohortFacts.of(published.version("cohorts")).phenotypes
    ]
    chart = Chart("cohort_flow", "Cohort flow", caption, flow(steps))
    return Section("Cohort", [Points("Phenotypes", logic), chart, _baseline(published, cohort)])


def feature_names(published: Published) -> dict[str, str]:
    """Each feature in a few words, where its name holds a concept's id and those words are its alone."""
    words = (
        pl.col("description")
        .str.replace(r"^Any condition record of ", "")
        .str.replace(r"^Any (\w+) record of (.*)", "$2 ($1)")
        .str.replace_all(r" \[[^]]*]| in Serum or Plasma| by Automated count", "")  # LOINC's boilerplate
    )
    coded = published.rows(FEATURES).filter(
        pl.col("feature").str.contains(r"_\d{4,}"), pl.col("source") != "genotypes"
    )
    names = coded.select("feature", words).drop_nulls().filter(pl.col("description").is_unique())
    return dict(names.iter_rows())


def rare_flags(published: Published) -> list[str]:
    """Flags that few people have, or few lack. To name one beside the outcome would tell theirs."""
    values, flags = published.people, published.rows(FEATURES, kind="flag")["feature"]
    sides = [values.X.count(side) for side in (0, 1)]
    return [name for name in flags if any(is_small(side[values.places[name]]) for side in sides)]


def _left(removed: int | None) -> str:
    return f"{safe_count(removed)} left out" if removed else ""


def _baseline(published: Published, cohort: pl.DataFrame) -> Grid:
    about = {row["feature"]: row for row in published.rows(FEATURES).to_dicts()}
    headlines = published.rows(MODELS, role="headline").select("model")
    ranked = distinct(published.rows(SIGNATURES).join(headlines, on="model").sort("rank", "model")["feature"])
    basic = [name for name, row in about.items() if row["source"] == "demographics"]
    unlisted = {*basic, *rare_flags(published)}
    leading = [name for name in ranked if name in about and name not in unlisted][:LEADING_FEATURES]
    features = published.people.at(cohort)
    members = {name: cohort["label"].eq_missing(label) for label, name in GROUPS.items()}
    members = {name: member for name, member in members.items() if member.any()}
    names = feature_names(published)
    rows = [["People", *(safe_count(int(member.sum())) for member in members.values())]]
    rows.append(
        ["Follow-up, days", *(_quartiles(cohort["duration_days"].filter(m), 4) for m in members.values())]
    )
    for name in (*basic, *leading):
        groups = [features[name].filter(member) for member in members.values()]
        rows += _feature_rows(names.get(name, name), about[name], groups)
    note = (
        "People (share), or median (quartiles), before any weighting. After the demographics come the "
        "models' leading features. The status is unknown where follow-up was too short. "
        "Someone who died first is without the outcome."
    )
    return Grid("Baseline characteristics", ["", *members], rows, note)


def _feature_rows(name: str, about: dict[str, str], groups: list[pl.Series]) -> Iterator[list[str]]:
    if about["kind"] == "category":
        levels = pl.concat(groups).drop_nulls().alias("level").value_counts().filter(pl.col("count") > SMALL)
        for level in levels.sort("count", "level", descending=[True, False])["level"][:6].sort():
            yield [f"{name}: {level}", *(_share(group == level) for group in groups)]
    elif about["kind"] == "flag":
        yield [name, *(_share(group > 0) for group in groups)]
    else:
        unit = f", {about['unit']}" if about["unit"] and about["unit"] not in name else ""
        yield [name + unit, *(_quartiles(group) for group in groups)]
    if sum(group.null_count() for group in groups) > SMALL:
        yield ["\N{EM SPACE}no value", *(_share(group.is_null()) for group in groups)]


def _share(marked: pl.Series) -> str:
    if len(marked) <= SMALL:
        return WITHHELD
    count = int(marked.sum())
    return f"{safe_count(count)} ({safe_share(count, len(marked))})"


def _quartiles(values: pl.Series, digits: int = 3) -> str:
    """Each has over 20 people on either side. A mean would give away the count of a rare value."""
    known = values.drop_nulls()
    if len(known) <= 2 * SMALL + 1:
        return WITHHELD if len(known) else NOTHING
    q1, median, q3 = (
        f"{significant(known.quantile(at, 'linear') or 0, digits):,g}" for at in (0.25, 0.5, 0.75)
    )
    return f"{median} ({q1} to {q3})" if len(known) > 4 * (SMALL + 1) else median
