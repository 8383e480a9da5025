"""What an EHR report calls its features and their values, and which features it may name."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import polars as pl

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


def nameable(published: Published, features: Sequence[str], most: int) -> list[str]:
    """The first `most`, less the flags that few people have or lack. To name one would tell their outcomes."""
    flags = set(published.rows(FEATURES, kind="flag")["feature"])
    people = published.cohort["person_id"]

    def is_rare(name: str) -> bool:
        values = published.features[name]
        return any(is_small(people.filter(values == side).n_unique()) for side in (0, 1))

    return list(islice((name for name in features if name not in flags or not is_rare(name)), most))
