"""Follow-up with delayed entry, in which death competes with the outcome: observed risks, and concordance."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from immunolake.modeling.estimators.compiled import kernel
from immunolake.modeling.validation.bootstrap import Statistics

FOLLOW_UP = np.dtype([("event", bool), ("duration", float), ("entry", float), ("died", bool)])


def follow_up(
    event: np.ndarray, duration: np.ndarray, entry: np.ndarray | None = None, died: np.ndarray | None = None
) -> np.ndarray:
    """The `y` of a survival model. A person is at risk on day t when entry < t <= duration.

    Follow-up ends with the outcome (`event`), with death before it, or else with censoring.
    """
    y = np.empty(len(event), FOLLOW_UP)
    y["event"], y["duration"], y["entry"] = event, duration, -1 if entry is None else entry
    y["died"] = False if died is None else died
    return y


def ending_in(y: np.ndarray, event: np.ndarray) -> np.ndarray:
    """The same follow-up, with another of its endings as the event."""
    return follow_up(event & (y["entry"] < y["duration"]), y["duration"], y["entry"])


def status_at(y: np.ndarray, day: float) -> np.ndarray:
    """1 for an outcome by `day`, 0 for someone dead or seen free of it by then, and NaN for the rest."""
    ended = y["duration"] <= day
    seen = (y["entry"] < day) & (y["duration"] >= day)
    return np.where(y["event"] & ended, 1, np.where(seen | (y["died"] & ended), 0, np.nan))


class Survival(NamedTuple):
    """A Kaplan-Meier estimate."""

    days: np.ndarray
    """Those with an event."""
    at_risk: np.ndarray
    """The weight at risk on each."""
    left: np.ndarray
    """Survival before the first, and after each."""

    def after(self, day: float) -> float:
        """Survival to the end of `day`."""
        return float(self.left[np.searchsorted(self.days, day, "right")])

    def before(self, days: np.ndarray) -> np.ndarray:
        """Survival to the start of each of `days`."""
        return self.left[np.searchsorted(self.days, days)]

    def step(self, days: np.ndarray) -> np.ndarray:
        """How far the curve falls for each unit of weight that has its event on one of its `days`."""
        place = np.searchsorted(self.days, days)
        return self.left[place] / self.at_risk[place]


def kaplan_meier(y: np.ndarray, weight: np.ndarray, *, least: float = 0.0) -> Survival:
    """Survival from the event, with every other ending as censoring.

    People who have yet to enter make up a risk set that weighs less than `least`.
    """
    days, day = np.unique(y["duration"][y["event"]], return_inverse=True)
    entered, left = (
        np.bincount(np.searchsorted(days, y[edge], "right"), weight, len(days) + 1)
        for edge in ("entry", "duration")
    )
    at_risk = (entered - left).cumsum()[:-1]
    at_risk = np.maximum(at_risk, np.minimum(at_risk + entered[:0:-1].cumsum()[::-1], least))
    hazard = np.bincount(day, weight[y["event"]], len(days)) / at_risk
    return Survival(days, at_risk, np.concatenate([[1], np.cumprod(np.maximum(1 - hazard, 0))]))


def aalen_johansen(y: np.ndarray, weight: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The share of people who have had the outcome by each of `days`. The dead never will."""
    free = kaplan_meier(ending_in(y, y["event"] | y["died"]), weight)
    onsets = y["duration"][y["event"]]
    steps = weight[y["event"]] * free.step(onsets)
    return np.array([steps[onsets <= day].sum() for day in days])


type Stratum = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""Some rows, and for any days what their weights are then multiplied by."""


def concordance(
    y: np.ndarray, score: np.ndarray, weight: np.ndarray, strata: Iterable[Stratum] = ()
) -> Statistics:
    """The c_index: how often a case outscores someone who is still at risk, or has died without the outcome.

    That is Harrell's index where nobody dies, and Wolbers's (2014) otherwise. The `strata` make up for censoring,
    as in Uno (2011). The pairs are counted once. A resample moves the index by each person's share of them, to
    first order.
    """
    strata, at_end = list(strata) or [(np.arange(len(y)), np.ones_like)], weight.astype(float)
    for rows, stands_for in strata:
        at_end[rows] *= stands_for(y["duration"][rows])
    cases, dead = np.flatnonzero(y["event"]), np.flatnonzero(y["died"])
    cases = cases[np.argsort(y["duration"][cases], kind="stable")]
    days, rank = y["duration"][cases], np.unique(score, return_inverse=True)[1]
    # Each person is compared with a run of the cases, which come in order of time.
    entered, left = (np.searchsorted(days, y[edge], "right") for edge in ("entry", "duration"))
    left[cases] = np.searchsorted(days, days, "left")
    counted = np.zeros((2, len(y)))

    def compare(rows: np.ndarray, own: np.ndarray, first: np.ndarray, stop: np.ndarray, factor: Any) -> None:
        of_cases, of_others = _pairs(rank[cases], at_end[cases] * factor, rank[rows], own, first, stop)
        counted[:, cases] += of_cases
        counted[:, rows] += of_others

    for rows, stands_for in strata:
        compare(rows, weight[rows], entered[rows], np.maximum(entered, left)[rows], stands_for(days))
    compare(dead, at_end[dead], left[dead], np.full(len(dead), len(cases)), 1)
    (agreeing, pairs), index, influence = counted, np.nan, np.zeros(len(y))
    if pairs.sum() > 1e-12 * at_end[cases].sum() * weight.sum():  # more than rounding leaves
        index = agreeing.sum() / pairs.sum()
        influence = (agreeing - index * pairs) / (pairs.sum() / 2) / np.where(weight > 0, weight, 1)
    return lambda resamples: {"c_index": np.clip(index + np.einsum("bn,n->b", resamples, influence), 0, 1)}


def _pairs(
    case_rank: np.ndarray,
    case_weight: np.ndarray,
    rank: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For the cases and for the others, the weight of their pairs in which the case scores higher, and of all.

    Each of the others is paired with the cases from place `first` to before `stop`.
    """
    edges, ranks, signed = np.concatenate([first, stop]), np.tile(rank, 2), np.concatenate([weight, -weight])
    order, size = np.argsort(edges, kind="stable"), max(case_rank.max(initial=0), rank.max(initial=0)) + 2
    edges, ranks, signed, places = edges[order], ranks[order], signed[order], np.arange(len(case_rank))
    of_cases, of_edges = np.empty((2, len(places))), np.empty((2, len(edges)))
    _sum_below(edges, ranks, signed, places, case_rank, np.zeros(size), of_cases)
    _sum_below(places, case_rank, case_weight, edges - 1, ranks, np.zeros(size), of_edges)
    of_edges[0] = of_edges[1] - of_edges[0]
    return of_cases * case_weight, np.array(
        [np.bincount(order % max(len(rank), 1), -signed * each, len(rank)) for each in of_edges]
    )


@kernel
def _sum_below(
    times: np.ndarray,
    ranks: np.ndarray,
    weights: np.ndarray,
    asked_times: np.ndarray,
    asked_ranks: np.ndarray,
    tree: np.ndarray,
    found: np.ndarray,
) -> None:
    """By each time that is asked: the weight that ranks lower, with ties as half, and the weight of any rank.

    Both kinds of time ascend. `tree` is an empty Fenwick tree.
    """
    added, total = 0, 0.0
    for at in range(len(asked_times)):
        while added < len(times) and times[added] <= asked_times[at]:
            node = ranks[added] + 1
            while node < len(tree):
                tree[node] += weights[added]
                node += node & -node
            added, total = added + 1, total + weights[added]
        below = 0.0
        for start in (asked_ranks[at], asked_ranks[at] + 1):
            node = start
            while node:
                below += tree[node] / 2
                node -= node & -node
        found[0, at], found[1, at] = below, total
