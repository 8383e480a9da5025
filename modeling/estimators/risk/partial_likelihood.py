"""Cox's partial likelihood with Efron's ties, weights and delayed entry, as whole-array operations.

lifelines loops over people or days in Python, which is too slow for the hundreds of fits of a nested search,
and its residuals and baseline hazard do not allow for delayed entry.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from immunolake.modeling.estimators.risk.products import Design, products, sums_by

_DEAR = 1e8  # people times terms squared, from which the information costs several times as much as a step
_QUICK_FALL = 100


class RiskSets:
    """Who is at risk on each event day, which no coefficient changes."""

    def __init__(self, y: np.ndarray, weight: np.ndarray) -> None:
        self.weight = weight
        events = np.flatnonzero(y["event"])
        self.events = events[np.argsort(y["duration"][events], kind="stable")]
        self.days, self.starts, self.day, ties = np.unique(
            y["duration"][self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.fraction = (np.arange(len(events)) - self.starts[self.day]) / ties[self.day]
        """Efron: the share of its day's events that have left before each event."""
        self.ties = ties[self.day]
        self.tie_weight = self.by_day(weight[self.events])[self.day] / self.ties
        self.first, self.stop = (
            np.searchsorted(self.days, y[edge], "right") for edge in ("entry", "duration")
        )
        self._exit = self.stop + (len(self.days) + 1) * y["event"]

    def by_day(self, values: np.ndarray) -> np.ndarray:
        """Sums over each day's events."""
        return np.add.reduceat(values, self.starts)

    def sums(self, design: Design, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each day, the weighted sum of the rows of those at risk, and that of its events alone."""
        edges = len(self.days) + 1
        lost, tied = np.split(sums_by(design, weight, self._exit, 2 * edges), 2)
        leaving = lost + tied - (sums_by(design, weight, self.first, edges) if self.first.any() else 0)
        return np.cumsum(leaving[:0:-1], axis=0)[::-1], tied[1:]

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each event, the sum of people's `values` over its risk set."""
        edges = len(self.days) + 1
        leaving = np.bincount(self.stop, values, edges) - np.bincount(self.first, values, edges)
        whole = np.cumsum(leaving[:0:-1])[::-1]
        return whole[self.day] - self.fraction * self.by_day(values[self.events])[self.day]

    def exposure(self, values: np.ndarray) -> np.ndarray:
        """For each person, the sum of events' `values` over the risk sets that they are in."""
        running = np.concatenate([[0], np.cumsum(self.by_day(values))])
        total = running[self.stop] - running[self.first]
        total[self.events] -= self.by_day(self.fraction * values)[self.day]
        return total

    def log_likelihood(self, log_hazard: np.ndarray) -> float:
        """The log partial likelihood of each person's log relative hazard."""
        log_hazard = log_hazard - log_hazard.max()
        totals = self.at_risk(self.weight * np.exp(log_hazard))
        if totals.min() <= 0:
            return -np.inf
        return float(self.weight[self.events] @ log_hazard[self.events] - self.tie_weight @ np.log(totals))


class Derivatives:
    """The score, information and residuals at some coefficients.

    `time`, one value for each event, multiplies the covariates: that is what tests proportional hazards.
    """

    def __init__(self, sets: RiskSets, design: Design, coefficients: np.ndarray) -> None:
        self.sets, self.design = sets, design
        self._weighted = sets.weight * np.exp(design @ coefficients)
        self._totals = sets.at_risk(self._weighted)
        self.hazard = sets.tie_weight / self._totals

    def score(self, time: np.ndarray | float = 1.0) -> np.ndarray:
        """The gradient of the log partial likelihood."""
        return self._surprise(time) @ self.design

    def information(self, time: np.ndarray | float = 1.0) -> np.ndarray:
        """Its negative Hessian."""
        sets, (whole, tied) = self.sets, self._sums
        none, one, both = (
            sets.by_day(time * self.hazard / self._totals * sets.fraction**power)[:, None]
            for power in range(3)
        )
        of_means = whole.T @ (none * whole - one * tied) + tied.T @ (both * tied - one * whole)
        return products(self.design, self._weighted * sets.exposure(time * self.hazard)) - of_means

    def residuals(self, members: sparse.csr_array, time: np.ndarray | float = 1.0) -> np.ndarray:
        """For sandwich variances: each group's part of the score. `members` marks the people of each."""
        sets, hazard, days = self.sets, time * self.hazard, len(self.sets.days)
        people, events = np.arange(len(sets.weight)), sets.events
        running = np.cumsum(np.pad(self._means(hazard), ((1, 0), (0, 0))), axis=0)
        by_day = np.vstack([running, self._means(sets.fraction * hazard), self._means(1 / sets.ties)])
        shares = (  # how much of which row of `by_day` each person takes
            (self._weighted, people, sets.stop),
            (-self._weighted, people, sets.first),
            (-self._weighted[events], events, days + 1 + sets.day),
            (-time * sets.weight[events], events, 2 * days + 1 + sets.day),
        )
        share, *places = map(np.concatenate, zip(*shares, strict=True))
        parts = members @ sparse.csr_array((share, places), (len(people), len(by_day))) @ by_day
        parts += members @ sparse.diags_array(self._surprise(time)) @ self.design
        return parts

    def _surprise(self, time: np.ndarray | float) -> np.ndarray:
        """Each person's events, less those expected."""
        sets = self.sets
        surprise = -self._weighted * sets.exposure(time * self.hazard)
        surprise[sets.events] += time * sets.weight[sets.events]
        return surprise

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sets.sums(self.design, self._weighted)

    def _means(self, values: np.ndarray) -> np.ndarray:
        """For each day, the sum over its events of their `values` times the mean row of their risk set."""
        sets, (whole, tied), shares = self.sets, self._sums, values / self._totals
        return sets.by_day(shares)[:, None] * whole - sets.by_day(shares * sets.fraction)[:, None] * tied

    def cumulative_hazard(self) -> np.ndarray:
        """The baseline, at covariates of zero, after each of `sets.days`."""
        return np.cumsum(self.sets.by_day(self.hazard))


class Newton:
    """Newton's method with halved steps. Each fit starts from `coefficients`, where the last one ended.

    Where the information is dear, an earlier one serves for as long as the steps shrink quickly.
    """

    def __init__(self, sets: RiskSets, terms: int) -> None:
        self.sets, self.coefficients = sets, np.zeros(terms)
        self._information: np.ndarray | None = None

    def maximise(self, design: Design, penalty: np.ndarray, gain: float = 1e-9) -> np.ndarray:
        """Of the log likelihood less sum(penalty * coefficient^2) / 2, until a step promises less than `gain`."""

        def objective(at: np.ndarray) -> float:
            return self.sets.log_likelihood(design @ at) - penalty @ at**2 / 2

        dear, reached, promised = (
            design.shape[0] * len(penalty) ** 2 > _DEAR,
            objective(self.coefficients),
            np.inf,
        )
        for _ in range(50):
            here, step = Derivatives(self.sets, design, self.coefficients), None
            score = here.score() - penalty * self.coefficients
            if dear and self._information is not None:
                step = np.linalg.solve(self._information + np.diag(penalty), score)
            if step is None or not score @ step / 2 < promised / _QUICK_FALL:
                self._information = here.information()
                step = np.linalg.solve(self._information + np.diag(penalty), score)
            promised = score @ step / 2
            for _ in range(40):
                if (tried := objective(self.coefficients + step)) >= reached - 1e-9:
                    self.coefficients, reached = self.coefficients + step, tried
                    break
                step = step / 2
            if promised < gain:
                break
        return self.coefficients


def maximise(sets: RiskSets, design: Design, penalty: np.ndarray, gain: float = 1e-9) -> np.ndarray:
    """One fit of `Newton`, from zero."""
    return Newton(sets, len(penalty)).maximise(design, penalty, gain)
