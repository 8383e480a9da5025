"""Who is in an EHR study: the flow diagram and the baseline table."""

from collections.abc import Iterator

import polars as pl

from modeling.reports.drawing.diagrams import flow
from modeling.reports.page import Chart, Grid, Section
from modeling.reports.published import Published, distinct
from modeling.reports.wording import NOTHING, significant
from modeling.tables import SIGNATURES
from warehouse.cohorts.tables import ATTRITION
from warehouse.disclosure import SMALL, WITHHELD, safe_count, safe_share
from warehouse.feature_tables import FEATURES
from warehouse.features.load import load_features
from warehouse.sql import qualified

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
    counts = {name: cohort["label"].eq_missing(label).sum() for label, name in GROUPS.items()}
    steps.append((", ".join(f"{safe_count(n)} {name.lower()}" for name, n in counts.items() if n), "", ""))
    caption = "Counts are rounded one by one, so they need not add up."
    return Section(
        "Cohort", [Chart("cohort_flow", "Cohort flow", caption, flow(steps)), _baseline(published, cohort)]
    )


def feature_names(published: Published) -> dict[str, str]:
    """Each feature in words, where its name is a code and its description is its own."""
    rows = published.rows(FEATURES).filter(
        pl.col("feature").str.contains(r"_\d{4,}"), pl.col("description").is_unique()
    )
    rows = rows.filter(pl.col("source") != "genotypes").drop_nulls("description")
    return dict(rows.select("feature", "description").iter_rows())


def _left(removed: int | None) -> str:
    return f"{safe_count(removed)} left out" if removed else ""


def _baseline(published: Published, cohort: pl.DataFrame) -> Grid:
    about = {row["feature"]: row for row in published.rows(FEATURES).to_dicts()}
    ranked = distinct(published.rows(SIGNATURES).sort("rank", "model")["feature"])
    basic = [name for name, row in about.items() if row["source"] == "demographics"]
    leading = [name for name in ranked if name in about and name not in basic][:LEADING_FEATURES]
    features = cohort.select("person_id").join(
        load_features(published.db, published.study), on="person_id", how="left", maintain_order="left"
    )
    members = {name: cohort["label"].eq_missing(label) for label, name in GROUPS.items()}
    members = {name: member for name, member in members.items() if member.any()}
    names = feature_names(published)
    rows = [["People", *(safe_count(member.sum()) for member in members.values())]]
    rows.append(
        ["Follow-up, days", *(_quartiles(cohort["duration_days"].filter(m)) for m in members.values())]
    )
    for name in (*basic, *leading):
        groups = [features[name].filter(member) for member in members.values()]
        rows += _feature_rows(names.get(name, name), about[name], groups)
    note = (
        "People (share), or median (quartiles), before any weighting. Below the demographics are the features "
        "that the models rank highest. The status is unknown where follow-up was too short or codes too few."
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
    return f"{safe_count(marked.sum())} ({safe_share(marked.sum(), len(marked))})"


def _quartiles(values: pl.Series) -> str:
    """Each figure has more than 20 people on either side. A mean would give away the count of a rare value."""
    known = values.drop_nulls()
    if len(known) <= 2 * SMALL + 1:
        return WITHHELD if len(known) else NOTHING
    q1, median, q3 = (f"{significant(known.quantile(at, 'linear') or 0, 3):,g}" for at in (0.25, 0.5, 0.75))
    return f"{median} ({q1} to {q3})" if len(known) > 4 * (SMALL + 1) else median
