"""A study's people as the models take them: outcomes, weights, subgroups, folds and the feature matrix."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from immunolake.modeling.estimators.risk.codebook import Feature, encode
from immunolake.modeling.estimators.risk.loss import loss_score
from immunolake.modeling.validation.censoring import Censoring
from immunolake.modeling.validation.folds import assign_folds
from immunolake.modeling.validation.parallel import fit_all
from immunolake.modeling.validation.survival import follow_up
from immunolake.warehouse.cohorts.tables import ENTRY
from immunolake.warehouse.features.matrix import FeatureMatrix
from immunolake.warehouse.features.values import FeatureValues

SUBGROUPS = ("sex", "age", "race", "ancestry")
_BYTES_FOR_A_ROW = 300  # its outcome, weights and scores


class Window(NamedTuple):
    """The risk window in days after the index date, and the follow-up that a label of 0 needs."""

    start: int
    end: int | None
    follow_up: int


@dataclass(frozen=True)
class People:
    """Rows of `cohort` and of `X` are the same entries, by person_id and index_date. A person may have several.

    `cohort` has the columns of cohorts.<study>, SUBGROUPS, `sequenced`, and:

    - `group`: rows that share one stay in one fold, outer or inner, and are resampled together;
    - `entry`: the day after which the row is at risk;
    - `loss_score`: higher for those who are lost to follow-up sooner;
    - `label_weight`: the people that a labelled row stands for;
    - `fold`, and in `fold_weights` that weight as each fold's training people give it, once `in_folds`.
    """

    cohort: pl.DataFrame
    X: FeatureMatrix
    features: list[Feature]

    def __len__(self) -> int:
        return len(self.cohort)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.cohort[column].to_numpy()

    @property
    def follow_up(self) -> np.ndarray:
        """The `y` of a survival model. A death before the risk window opens is no part of its risk."""
        entry, duration = self["entry"], self["duration_days"]
        return follow_up(self["event"] == 1, duration, entry, self["died"] & (entry < duration))

    @property
    def label(self) -> np.ndarray:
        """1, 0, or NaN where the outcome is unknown."""
        return self["label"].astype(float)

    @property
    def nbytes(self) -> int:
        """The size of what a fit copies. Trees take every known category and genotype, even a 0."""
        whole = [each.levels is not None or each.genetic for each in self.features]
        cells = np.where(whole, len(self) - self.X.missing(), self.X.entries)
        return 8 * int(cells.sum()) + _BYTES_FOR_A_ROW * len(self)

    @property
    def entries(self) -> pl.DataFrame:
        """person_id and index_date."""
        return self.cohort.select(ENTRY)

    def count(self, rows: np.ndarray | slice = slice(None)) -> int:
        """How many people some rows are of. What may be disclosed goes by this, and not by entries."""
        return len(np.unique(self["person_id"][rows]))

    def counts(self, rows: np.ndarray, case: np.ndarray) -> dict[str, int]:
        """`n` and `cases` of a result table: the people of some rows, and those with a case among them."""
        return {"n": self.count(rows), "cases": self.count(rows & (case == 1))}

    def censoring(self, day: float, rows: np.ndarray | slice = slice(None)) -> Censoring:
        """How they, or some of them, are lost before `day`."""
        return Censoring(self.follow_up[rows], self["weight"][rows], day, self["loss_score"][rows])

    def with_columns(self, **columns: Any) -> People:
        """With those columns of `cohort` added or replaced."""
        return replace(self, cohort=self.cohort.with_columns(**columns))

    def where(self, rows: np.ndarray) -> People:
        """Those that a mask marks."""
        return self if rows.all() else People(self.cohort.filter(rows), self.X[rows], self.features)

    def sequenced(self) -> People:
        """Those with genotypes, weighted up to everyone, since cases are sequenced more often than others."""
        inside, restored = self["sequenced"], {}
        for name in {"weight", "label_weight", "fold_weights"} & set(self.cohort.columns):
            weight = self[name].copy()
            for rows in (self["event"] == 1, self["event"] != 1):
                held = weight[rows & inside].sum(axis=0)
                weight[rows] *= weight[rows].sum(axis=0) / np.where(held > 0, held, np.inf)
            restored[name] = pl.Series(weight)
        return self.with_columns(**restored).where(inside)

    def ever_diagnosed(self, open_cohort: pl.DataFrame) -> People:
        """As the axSpA paper takes them: the risk window has no end, death censors, and none is unconfirmed."""
        open_ended = open_cohort.select(*ENTRY, "event", "duration_days", died=False)
        cohort = self.cohort.update(open_ended, on=ENTRY).sort(ENTRY)
        return replace(self, cohort=cohort).where(~self["unconfirmed"])

    def weighted(self, window: Window) -> People:
        """With a `loss_score` and a `label_weight` that are learned from these people alone."""
        score = loss_score(self.X, self.follow_up, self["weight"], window.end or np.inf, self.features)
        people = self.with_columns(loss_score=score)
        return people.with_columns(label_weight=people.censoring(window.follow_up).weights(self.label))

    def in_folds(self, window: Window, folds: int, seed: int) -> People:
        """With the outer folds, each of which learns its own weights."""
        strata = np.nan_to_num(self.label, nan=2) * 2 + self["sequenced"]
        fold = assign_folds(strata, folds, seed, groups=self["group"])

        def without(number: int) -> np.ndarray:
            weight = np.zeros(len(self))
            weight[fold != number] = self.where(fold != number).weighted(window)["label_weight"]
            return weight

        weights = fit_all(without, range(folds), matrix_bytes=self.X.nbytes + _BYTES_FOR_A_ROW * len(self))
        return self.with_columns(fold=fold, fold_weights=pl.Series(np.column_stack(weights)))


def assemble(frame: pl.DataFrame, values: FeatureValues, features: list[Feature], window: Window) -> People:
    """From a cohort with `sequenced`, `race` and `ancestry`, and features that have its entries."""
    frame = frame.sort(ENTRY)
    values = values.at(frame)
    if "ancestry" in values:  # a column of the user's covariates
        frame = frame.with_columns(pl.col("ancestry").fill_null(values["ancestry"].cast(pl.String)))
    age = pl.col("age")
    bands = pl.when(age < 40).then(pl.lit("under 40")).when(age < 60).then(pl.lit("40 to 59"))
    basics = pl.DataFrame([values["sex"], values["age"]])
    cohort = frame.hstack(basics.with_columns(age=bands.when(age >= 60).then(pl.lit("60 and over"))))
    return followed(cohort, encode(values, features), features, window)


def followed(cohort: pl.DataFrame, X: FeatureMatrix, features: list[Feature], window: Window) -> People:
    """People with their entry and their weights. Each person is a `group`, unless the cohort has one."""
    enrolled = pl.when(pl.col("entry_days") > 0).then("entry_days").otherwise(-1)
    ended = pl.col("label").is_not_null() & ((pl.col("event") == 1) | pl.col("died"))
    entry = pl.min_horizontal(enrolled.clip(window.start - 1), pl.col("duration_days") - ended / 2)
    cohort = cohort.with_columns(entry=entry, group="group" if "group" in cohort else "person_id")
    with threadpool_limits(1, "blas"):
        return People(cohort, X, features).weighted(window)
