"""Curves and rates that can be shared: each point stands for more than 20 people, and counts are rounded.

Rounding alone would bend a curve. So its points are put where the count of cases is already close to a
multiple of 25, at round risks that are no one's own score.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from immunolake.modeling.reports.wording import significant
from immunolake.warehouse.disclosure import STEP, WITHHELD, is_small, rounded, safe_share, safe_steps

RISKS = np.array(
    [math.inf, *(digits / 10**power for power in (2, 3, 4, 5) for digits in range(99, 9, -1)), -math.inf]
)
"""Every risk with two significant digits, from the top down."""


@dataclass(frozen=True)
class Bins:
    """Running totals from the highest risk down, at each threshold: from nobody to everybody."""

    thresholds: np.ndarray
    cases: np.ndarray
    """Rounded, and weighted so that the average case counts once."""
    controls: np.ndarray
    control_weight: float
    """How many times more people the average control stands for than the average case."""
    mean_risk: np.ndarray
    """Of those between each threshold and the one before."""
    effects: np.ndarray
    """The `design_effect` of those people."""

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The false and true positive rates."""
        return self.controls / self.controls[-1], self.cases / self.cases[-1]

    def precision(self) -> np.ndarray:
        """The PPV at each threshold but the first."""
        return self.cases[1:] / (self.cases[1:] + self.control_weight * self.controls[1:])

    def net_benefit(self) -> np.ndarray:
        """At each threshold but the first and the last."""
        odds = self.thresholds[1:-1] / (1 - self.thresholds[1:-1])
        people = self.cases[-1] + self.control_weight * self.controls[-1]
        return (self.cases[1:-1] - odds * self.control_weight * self.controls[1:-1]) / people

    def observed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share of cases in each bin, and its 95% interval, which allows for the rounding too."""
        cases, controls = np.diff(self.cases), np.diff(self.controls)
        share = cases / (cases + self.control_weight * controls)
        low, high = wilson(cases / (cases + controls), cases + controls, self.effects)
        return share, _weighted(low, self.control_weight), _weighted(high, self.control_weight)


def binned(
    case: np.ndarray,
    risk: np.ndarray,
    weight: np.ndarray,
    *,
    most: int,
    least: int = STEP,
    person: np.ndarray | None = None,
) -> Bins | None:
    """At most `most` bins of about `least` cases or more, or None where there are too few people for two."""
    if case.all() or not case.any():
        return None
    place = np.searchsorted(-RISKS, -risk)

    def running(weights: np.ndarray) -> np.ndarray:
        return np.bincount(place, weights, len(RISKS)).cumsum()

    person = np.arange(len(case)) if person is None else person
    counts = [running_people(place[members], person[members], len(RISKS)) for members in (case, ~case)]
    means = [weight[members].mean() for members in (case, ~case)]
    cases, controls = (
        running(members * weight) / mean for members, mean in zip((case, ~case), means, strict=True)
    )
    points = near_multiples(cases, most, least)
    points = points[safe_steps(*(count[points].tolist() for count in counts))]
    cases, controls = (
        np.array([rounded(round(n)) or STEP * (n > 0) for n in of[points]]) for of in (cases, controls)
    )
    points, cases, controls = (of[_distinct(cases + controls)] for of in (points, cases, controls))
    if len(points) < 3:
        return None
    mean_risk = np.diff(running(risk * weight)[points]) / np.diff(running(weight)[points])
    shown_risk = np.array([significant(mean) for mean in mean_risk])
    relative = weight / np.where(case, *means)
    inside = [(place > first) & (place <= last) for first, last in pairwise(points)]
    # A bin's totals are weighted, so they overstate its people where those weigh more than most.
    effects = np.array(
        [
            significant(design_effect(case[at], relative[at], person[at]) * relative[at].mean())
            for at in inside
        ]
    )
    return Bins(RISKS[points], cases, controls, significant(means[1] / means[0]), shown_risk, effects)


def running_people(place: np.ndarray, person: np.ndarray, places: int) -> np.ndarray:
    """How many people have a row by each place, for `safe_steps`.

    Someone's later rows count next to nothing, and their first just under one. So any step that holds a row
    is small, unless it holds over 20 new people.
    """
    order = np.argsort(place, kind="stable")
    share = np.full(len(place), 1e-9)
    share[order[np.unique(person[order], return_index=True)[1]]] = 0.99
    return np.bincount(place, share, places).cumsum()[:places]


def near_multiples(running: np.ndarray, most: int, least: int = STEP) -> np.ndarray:
    """The first and last points of a running count, and those nearest to evenly spaced multiples of 25."""
    stride = STEP * math.ceil(max(running[-1] / most, least, 1) / STEP)
    aims = np.arange(stride, running[-1] - stride / 2, stride)
    return np.unique(np.r_[0, np.abs(running[:, None] - aims).argmin(axis=0), len(running) - 1]).astype(int)


def design_effect(part: np.ndarray, weight: np.ndarray, person: np.ndarray | None = None) -> float:
    """How much unequal weights, and people with several rows, add to the variance of the log odds of `part`."""
    sides = [side for side in (part, ~part) if side.any()]
    if not sides:
        return 1.0
    pull = np.zeros(len(part))
    for side, sign in zip(sides, (1, -1), strict=False):
        pull[side] = sign * weight[side] / weight[side].sum()
    by_person = pull if person is None else np.bincount(np.unique(person, return_inverse=True)[1], pull)
    return significant(max((pull**2).sum(), (by_person**2).sum()) / sum(1 / side.sum() for side in sides))


def safe_rate(value: float | None, part: int, rest: int, *, interval: bool = False, effect: float = 1) -> str:
    """A rate that may be weighted, such as PPV, from the rounded counts of those it counts and the others."""
    plain = safe_share(part, part + rest)
    if value is None or not 0 < value < 1 or not part or not rest:
        return plain
    rest_weight = significant((1 - value) / value * part / rest)
    if is_small(part) or is_small(rest):
        return plain if abs(rest_weight - 1) < 0.15 else WITHHELD
    hits, others = rounded(part) or 0, rounded(rest) or 0
    share = hits / (hits + others)
    middle, low, high = (
        _percent(_weighted(at, rest_weight)) for at in (share, *wilson(share, hits + others, effect))
    )
    return f"{middle} ({low} to {high})" if interval else middle


def wilson(
    share: np.ndarray | float, people: np.ndarray | int, effect: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval under a design `effect`, with the variance that rounding a count to 25 adds."""
    spread = 1.96**2 * effect / people
    rounding = 1.96**2 * STEP**2 / 12 * (share**2 + (1 - share) ** 2) / people**2
    reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4 + rounding)
    low, high = ((share + spread / 2 + side * reach) / (1 + spread) for side in (-1, 1))
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def _distinct(running: np.ndarray) -> np.ndarray:
    """Drops the inner points that rounding has made equal to the one before, or to the last."""
    kept = (np.diff(running, prepend=-1) > 0) & (running < running.max(initial=0))
    kept[-1:] = True
    return kept


def _weighted(share: np.ndarray | float, rest_weight: float) -> np.ndarray:
    return np.divide(share, share + rest_weight * (1 - share))


def _percent(share: np.ndarray) -> str:
    return "<1%" if share < 0.005 else ">99%" if share >= 0.995 else f"{share:.0%}"
