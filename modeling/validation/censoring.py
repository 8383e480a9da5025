"""Weights with which the people whose outcome is known stand for those like them who were lost.

People are divided by a score of how soon they are lost, for as long as the parts differ in that. Each such
stratum then has a curve of its own, so nothing is assumed of the shape of its follow-up.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from immunolake.modeling.validation.bootstrap import Statistics
from immunolake.modeling.validation.survival import Survival, concordance, ending_in, follow_up, kaplan_meier

_FEWEST_PEOPLE = 30
_MOST_STRATA = 200
_CLEAR_DIFFERENCE = 6.6  # chi-squared, at p = 0.01
_MOST_STOOD_FOR = 20


class Censoring:
    """How people are lost before `day`. `loss_score` is higher for those who are lost sooner."""

    def __init__(self, y: np.ndarray, weight: np.ndarray, day: float, loss_score: np.ndarray) -> None:
        self.y, self.weight, self.day = y, weight, day
        self._lost = losses(y, day)
        order = np.argsort(loss_score, kind="stable")
        self.strata = list(self._divide(order[(y["entry"] < y["duration"])[order]], loss_score))
        self._kept = [_curve(self._lost[rows], weight[rows]) for rows in self.strata]
        self.represented = np.ones(len(y), bool)
        """False in a stratum of which next to nobody is followed to `day`. Only its cases are seen, so
        whatever marks it would pass for a risk."""
        usual = _curve(self._lost, weight).after(day)
        self._cut_short = usual < 1 / 2 and not (y["duration"] >= day).any()
        for rows, kept in zip(self.strata, self._kept, strict=True):
            leeway = _MOST_STOOD_FOR if (y["duration"][rows] >= day).any() else 2
            self.represented[rows] = kept.after(day) * leeway >= usual

    def _divide(self, rows: np.ndarray, score: np.ndarray) -> Iterator[np.ndarray]:
        fewest = max(_FEWEST_PEOPLE, len(score) // _MOST_STRATA)
        if cut := _best_cut(self._lost[rows], self.weight[rows], score[rows], fewest):
            yield from self._divide(rows[:cut], score)
            yield from self._divide(rows[cut:], score)
        elif len(rows):
            yield rows

    def weights(self, label: np.ndarray) -> np.ndarray:
        """The people that each one stands for, which is 0 where the `label` is NaN.

        In each stratum, an outcome or a death by `day` gets its step of the Aalen-Johansen estimate, and the
        other labelled people share what is left. Without delayed entry these are the inverse probabilities
        of remaining uncensored.
        """
        share = np.zeros(len(self.y))
        for rows in self.strata:
            y, weight, known = self.y[rows], self.weight[rows], ~np.isnan(label[rows])
            ended = known & (y["event"] | y["died"]) & (y["duration"] <= self.day)
            free, later = _curve(ending_in(y, ended), weight), known & ~ended
            share[rows[ended]] = weight[ended] * free.step(y["duration"][ended]) * weight.sum()
            share[rows[later]] = weight[later] / weight[later].sum() * free.after(self.day) * weight.sum()
        if self._cut_short:  # the dead alone would be the non-cases
            share[self.y["died"]] = 0
        return share * self.represented

    def concordance(self, score: np.ndarray) -> Statistics:
        """The c_index up to `day`. It also counts those who are lost, until they are."""
        y = self.y.copy()
        y["event"] &= y["duration"] <= self.day
        factors = (partial(_stood_for, kept) for kept in self._kept)
        return concordance(y, score, self.weight, zip(self.strata, factors, strict=True))


def _stood_for(kept: Survival, days: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(kept.before(days), 1 / _MOST_STOOD_FOR)


def losses(y: np.ndarray, day: float) -> np.ndarray:
    """Follow-up whose event is being lost before `day`. On one day, an outcome or a death comes first."""
    ended, duration = y["event"] | y["died"], y["duration"]
    lost = ~ended & (y["entry"] < duration) & (duration < day)
    return follow_up(lost, np.where(ended, np.nextafter(duration, y["entry"]), duration), y["entry"])


def _curve(y: np.ndarray, weight: np.ndarray) -> Survival:
    """With delayed entry, an event among the first few to enter would take most of the curve, or all of it.

    So a risk set counts as at least the square root of the number of people, while that many have yet to enter.
    """
    return kaplan_meier(y, weight, least=weight.sum() / np.sqrt(max(len(y), 1)))


def _best_cut(lost: np.ndarray, weight: np.ndarray, score: np.ndarray, fewest: int) -> int:
    """Where the log-rank test best divides people who come in order of `score`, or 0 if nowhere clearly."""
    cuts = np.flatnonzero(np.diff(score)) + 1
    cuts = cuts[(cuts >= fewest) & (cuts <= len(score) - fewest)]
    if not len(cuts) or not lost["event"].any():
        return 0
    weight = weight / weight[lost["event"]].mean()
    days, _, left = kaplan_meier(lost, weight)
    hazard = np.r_[0, np.cumsum(1 - left[1:] / np.maximum(left[:-1], 1e-300))]
    entered, ended = (hazard[np.searchsorted(days, lost[edge], "right")] for edge in ("entry", "duration"))
    observed, expected = np.cumsum(weight * lost["event"]), np.cumsum(weight * (ended - entered))
    below = expected[cuts - 1]
    variance = np.maximum(below * (1 - below / expected[-1]), 1)
    statistic = (observed[cuts - 1] - below) ** 2 / variance
    return int(cuts[statistic.argmax()]) if statistic.max() > _CLEAR_DIFFERENCE else 0
