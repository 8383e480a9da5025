"""What an EHR report calls its features and their values, and which features it may name."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import polars as pl

from immunolake.modeling.reports.figures.labels import fit, measure
from immunolake.modeling.reports.published import Published
from immunolake.modeling.reports.wording import capital
from immunolake.warehouse.disclosure import is_small
from immunolake.warehouse.feature_tables import FEATURES


def feature_names(published: Published, features: Iterable[str]) -> dict[str, str]:
    """A feature whose name holds a concept's id goes by its description, if no other has the same."""
    words = (
        pl.col("description")
        .str.replace(r"^Any condition record of ", "")
        .str.replace(r"^Any (\w+) record of (.*)", "$2 ($1)")
        .str.replace_all(
            r" \[[^]]*]| in Serum or Plasma| by Automated count| by [^:]* method", ""
        )  # LOINC's boilerplate
        .str.replace(r": ([a-z ]+)$", ", $1")
    )
    coded = published.rows(FEATURES).filter(
        pl.col("feature").str.contains(r"_\d{4,}"), pl.col("source") != "genotypes"
    )
    described = coded.select("feature", words).drop_nulls().filter(pl.col("description").is_unique())
    known = dict(described.iter_rows())
    return {name: known.get(name) or capital(name.replace("_", " ")) for name in features}


def answer(level: str) -> str:
    """A category without the question that All of Us repeats before each answer."""
    return re.sub(r"^[A-Z0-9][^:]*: (?=[A-Z])", "", level)


def with_names(published: Published, terms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A regression's terms, each with a `name`, a `label` that fits a figure, and words for when it is `raised`."""
    names = feature_names(published, (row["feature"] for row in terms))
    for row in terms:
        name, rest = names[row["feature"]], row["term"].removeprefix(row["feature"])
        row["raised"] = f"{name} (higher)" if row["sd"] else name
        if rest.startswith("="):
            row["raised"] += f" ({answer(rest[1:])})"
            rest = f": {answer(rest[1:])} vs {answer((row['contrast'] or '').removeprefix('against '))}"
        rest += ", per SD" if row["sd"] else ""
        row["name"], row["label"] = name + rest, fit(name, max(60, 220 - measure(rest))) + rest
    return terms


def nameable(published: Published, features: Sequence[str], most: int) -> list[str]:
    """The first `most`, less those by which few people stand out. To name one would tell their outcomes."""
    people = published.cohort["person_id"]

    def is_rare(name: str) -> bool:
        values = published.features[name]
        usual = values == values.drop_nulls().mode().min() if values.count() else values.is_not_null()
        sides = [~usual, usual] if values.drop_nulls().n_unique() <= 2 else [~usual]
        return any(is_small(people.filter(side).n_unique()) for side in sides)

    return list(
        islice((name for name in features if name not in published.features or not is_rare(name)), most)
    )
