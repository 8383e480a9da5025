"""Fitting batches of max-logistic rules to one data set.

Each case belongs to the factor that scores it highest, and each factor is a ridge logistic regression of
its cases against all controls. Alternating the two lowers an upper bound on the rule's deviance.
"""

import math

import numpy as np

from modeling.signatures.kernels.compiled import summing_kernel

RIDGE = 0.002
"""On standardised features: enough to keep a separating rule finite, and to prefer wide margins."""
SILENT = -30.0
"""The intercept of a factor that detects no case."""
MOST_ROUNDS = 80


@summing_kernel
def fit_rules(
    x: np.ndarray,
    cases: np.ndarray,
    weights: np.ndarray,
    rules: np.ndarray,
    coefficients: np.ndarray,
    outcomes: np.ndarray,
    scores: np.ndarray,
    work: np.ndarray,
    system: np.ndarray,
) -> None:
    """Fill `coefficients[rule, factor, term]`, zero at first, and `outcomes[rule]`.

    `x` is features by samples, with the ones of the intercept in row 0. `rules[rule, factor]` lists rows of
    `x`, that one first, padded with -1. The outcomes are weighted errors, deviance and plain errors.
    """
    samples = len(cases)
    owner, residual, curvature = work[0], work[1], work[2]
    for r in range(len(rules)):
        factors = 0
        while factors < rules.shape[1] and rules[r, factors, 0] >= 0:
            for i in range(samples):
                scores[factors, i] = 0.0
            factors += 1
        for i in range(samples):
            owner[i] = -1.0
        for turn in range(MOST_ROUNDS):
            promised = 0.0
            for g in range(factors):
                terms, owned = 0, 0.0
                while terms < rules.shape[2] and rules[r, g, terms] >= 0:
                    terms += 1
                for i in range(samples):
                    residual[i] = curvature[i] = 0.0
                    if cases[i] == 0.0 or owner[i] < 0.0 or owner[i] == g:
                        p = 1.0 / (1.0 + math.exp(-scores[g, i]))
                        residual[i], curvature[i] = weights[i] * (cases[i] - p), weights[i] * p * (1.0 - p)
                        owned += cases[i]
                if owned == 0.0:
                    for a in range(terms):
                        coefficients[r, g, a] = 0.0 if a else SILENT
                    for i in range(samples):
                        scores[g, i] = SILENT
                    continue
                for a in range(terms):
                    row, total = rules[r, g, a], 0.0
                    for i in range(samples):
                        total += x[row, i] * residual[i]
                    system[a, terms] = system[a, terms + 1] = total - RIDGE * (a > 0) * coefficients[r, g, a]
                    for b in range(a + 1):
                        column, total = rules[r, g, b], 0.0
                        for i in range(samples):
                            total += x[row, i] * x[column, i] * curvature[i]
                        system[a, b] = system[b, a] = total + RIDGE * (a == b)
                for a in range(terms):
                    for b in range(terms):
                        ratio = (a != b) * system[b, a] / system[a, a]
                        for column in range(terms + 1):
                            system[b, column] -= ratio * system[a, column]
                length, reach = 0.0, 3.0
                for a in range(terms):
                    system[a, terms] /= system[a, a]
                    length += abs(system[a, terms])
                    reach += 0.25 * abs(coefficients[r, g, a])
                    promised += system[a, terms] * system[a, terms + 1]
                # A full Newton step can overshoot when a badly missed case has just changed factor.
                damping = reach / length if length > reach else 1.0
                for a in range(terms):
                    row, step = rules[r, g, a], damping * system[a, terms]
                    coefficients[r, g, a] += step
                    for i in range(samples):
                        scores[g, i] += step * x[row, i]
            changed, errors, mistakes = False, 0.0, 0
            for i in range(samples):
                best = 0
                for g in range(1, factors):
                    best = g if scores[g, i] > scores[best, i] else best
                if turn and cases[i] and owner[i] != best:
                    owner[i], changed = best, True
                residual[i] = scores[best, i] * (1.0 - 2.0 * cases[i])
                wrong = (scores[best, i] > 0.0) != cases[i]
                errors += weights[i] * wrong
                mistakes += wrong
            outcomes[r, 0], outcomes[r, 2] = errors, mistakes
            if promised < 1e-3 and not changed and turn:
                break
        deviance = 0.0
        for i in range(samples):
            deviance += 2.0 * weights[i] * math.log1p(math.exp(residual[i]))
        for g in range(factors):
            for a in range(1, rules.shape[2]):
                deviance += RIDGE * coefficients[r, g, a] * coefficients[r, g, a]
        outcomes[r, 1] = deviance
