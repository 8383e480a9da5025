"""Who is in an EHR study: its definition, the flow diagram and the baseline table."""

from collections.abc import Iterator

import polars as pl

from immunolake.modeling.ehr.tables import MODELS
from immunolake.modeling.reports.blocks import Block, Chart, Grid, Section
from immunolake.modeling.reports.ehr import definition
from immunolake.modeling.reports.ehr.names import answer, feature_names, nameable
from immunolake.modeling.reports.figures.diagrams import Box, flow
from immunolake.modeling.reports.published import Published, distinct
from immunolake.modeling.reports.wording import NOTHING, capital, significant, time_unit
from immunolake.modeling.tables import SIGNATURES
from immunolake.warehouse.cohorts.tables import ATTRITION
from immunolake.warehouse.disclosure import SMALL, WITHHELD, is_small, safe_count, safe_share
from immunolake.warehouse.feature_tables import FEATURES

LEADING_FEATURES, MOST_LEVELS = 12, 8
GROUPS = {1: "With the outcome", 0: "Without it", None: "Status unknown"}
ROUNDED = "Counts are rounded one by one, so they need not add up."


def section(published: Published) -> Section:
    """The cohort."""
    blocks = [definition.table(published), *_flow(published), _baseline(published)]
    return Section("Who was studied", blocks)


def counted(published: Published, rows: pl.DataFrame) -> str:
    """Some rows of the cohort, as `~1,250 people` or `~2,000 entries of ~1,250 people`."""
    return _both(published, rows["person_id"].n_unique(), len(rows))


def _both(published: Published, people: int, entries: int) -> str:
    of = f"{safe_count(entries)} entries of " if published.unit == "entries" and people > SMALL else ""
    return f"{of}{safe_count(people)} people"


def _flow(published: Published) -> Iterator[Block]:
    first, *steps = published.rows(ATTRITION).sort("step").to_dicts()
    boxes = [Box([f"In the extract: {safe_count(first['people'])} people"])]
    rows = [["In the extract", "", safe_count(first["people"])]]
    entries = first.get("entries") or 0
    for step in steps:
        why, left = definition.reason(step["criterion"]), step.get("entries") or step["people"]
        remaining = _both(published, step["people"], left)
        gone = f"{safe_count(step['removed'])} people" if step["removed"] else ""
        if published.unit == "entries" and entries > left:
            gone = f"{safe_count(entries - left)} entries{f', and with them {gone}' if gone else ''}"
        if gone:
            boxes += [Box([f"Left out: {gone}", why], leaving=True), Box([remaining])]
        rows.append([why, gone or "0", remaining if published.unit == "entries" else safe_count(left)])
        entries = left
    groups = [f"{name}: {counted(published, own)}" for name, own in _groups(published.cohort).items()]
    last = Box([f"In the cohort: {counted(published, published.cohort)}", *groups])
    caption = f"The status is unknown where follow-up was too short. {ROUNDED}"
    yield Chart("cohort_flow", "Cohort flow", caption, flow([*(boxes[:-1] or boxes), last]))
    yield Grid("Why people were left out", ["Reason", "Left out", "Remaining"], rows, ROUNDED, True)


def _groups(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    groups = {name: rows.filter(pl.col("label").eq_missing(label)) for label, name in GROUPS.items()}
    return {name: group for name, group in groups.items() if len(group)}


def _baseline(published: Published) -> Grid:
    dictionary = published.rows(FEATURES)
    headlines = published.rows(MODELS, role="headline").select("model")
    ranked = published.rows(SIGNATURES).join(headlines, on="model").sort("rank", "model")
    basic = dictionary.filter(source="demographics")["feature"].to_list()
    others = ranked.join(dictionary.filter(pl.col("source") != "demographics"), on="feature", how="semi")
    chosen = basic + nameable(published, distinct(others["feature"]), LEADING_FEATURES)
    cohort = published.cohort

    def groups(values: pl.Series) -> list[pl.DataFrame]:
        return list(_groups(cohort.select("person_id", "label", value=values)).values())

    days = groups(cohort["duration_days"])
    rows = [["People", *(safe_count(group["person_id"].n_unique()) for group in days)]]
    if published.unit == "entries":
        rows.append(["Entries", *(_count(group) for group in days)])
    unit, length = time_unit(cohort["duration_days"].to_numpy().max())
    rows.append([f"Follow-up, {unit}", *map(_quartiles, groups(cohort["duration_days"] / length))])
    for feature, name in feature_names(published, chosen).items():
        about = dictionary.row(by_predicate=pl.col("feature") == feature, named=True)
        rows += _feature_rows(name, about, groups(published.features[feature]))
    note = (
        f"{capital(published.unit)} (share), or median (quartiles), before any weighting. After the demographics "
        "come the models' leading features. Someone who died first is without the outcome."
    )
    return Grid("Baseline characteristics", ["Characteristic", *_groups(cohort)], rows, note)


def _feature_rows(name: str, about: dict[str, str], groups: list[pl.DataFrame]) -> Iterator[list[str]]:
    value, everyone = pl.col("value"), pl.concat(groups)
    if about["kind"] == "category":
        levels = everyone.drop_nulls("value").group_by("value").agg(n=pl.col("person_id").n_unique())
        common = levels.filter(pl.col("n") > SMALL).sort("n", "value", descending=[True, False])
        for level in common["value"][:MOST_LEVELS].sort():
            yield [f"{name}: {answer(level)}", *(_share(group, value == level) for group in groups)]
    elif about["kind"] == "flag":
        yield [name, *(_share(group, value > 0) for group in groups)]
    else:
        unit = f", {about['unit']}" if about["unit"] and about["unit"] not in name else ""
        yield [name + unit, *map(_quartiles, groups)]
    if everyone.filter(value.is_null())["person_id"].n_unique() > SMALL:
        yield [f"{name}: not recorded", *(_share(group, value.is_null()) for group in groups)]


def _count(rows: pl.DataFrame) -> str:
    """However many entries they have, few people are few."""
    people = rows["person_id"].n_unique()
    return WITHHELD if is_small(people) and not is_small(len(rows)) else safe_count(len(rows))


def _share(group: pl.DataFrame, marked: pl.Expr) -> str:
    own = group.filter(marked)
    if group["person_id"].n_unique() <= SMALL or _count(own) == WITHHELD:
        return WITHHELD
    return f"{_count(own)} ({safe_share(len(own), len(group))})"


def _quartiles(group: pl.DataFrame) -> str:
    """Each has over 20 people on either side. A mean would give away the count of a rare value."""
    known = group.drop_nulls("value")
    people = known["person_id"].n_unique()
    if people <= 2 * SMALL + 1:
        return WITHHELD if people else NOTHING
    q1, median, q3 = (
        f"{significant(known['value'].quantile(at, 'linear') or 0, 3):,g}" for at in (0.25, 0.5, 0.75)
    )
    return f"{median} ({q1} to {q3})" if people > 4 * (SMALL + 1) else median
