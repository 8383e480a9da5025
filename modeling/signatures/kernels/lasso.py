"""Penalised logistic regression by coordinate descent (Friedman, Hastie and Tibshirani, 2010)."""

import math

import numpy as np

from modeling.signatures.kernels.compiled import summing_kernel

TOLERANCE = 1e-8
MOST_SWEEPS = 2000
MOST_STEPS = 100


@summing_kernel
def descend_path(
    x: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    lambdas: np.ndarray,
    ridge: float,
    path: np.ndarray,
    eta: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill `path[lambda, class, feature]`, each lambda starting from the one before.

    `x` is features by samples, and its last row is the ones of the unpenalised intercept. `targets` has one
    row for two classes and otherwise one for each. `weights` sum to 1, and `eta` starts at zero.
    """
    features, samples = x.shape
    classes = len(targets)
    curvature, residual, spread = work[0], work[1], work[2]
    for at in range(len(lambdas)):
        for c in range(classes):
            for j in range(features):
                path[at, c, j] = path[at - 1, c, j] if at else 0.0
        for _ in range(MOST_STEPS):
            moved = 0.0
            for c in range(classes):
                for i in range(samples):
                    rivals = math.exp(-eta[c, i]) if classes == 1 else 0.0
                    for other in range(classes):
                        if other != c:
                            rivals += math.exp(eta[other, i] - eta[c, i])
                    p = 1.0 / (1.0 + rivals)
                    curvature[i] = weights[i] * (p * (1.0 - p) + 1e-5)
                    residual[i] = weights[i] * (targets[c, i] - p)
                for j in range(features):
                    spread[j] = -1.0
                everything = True
                for _ in range(MOST_SWEEPS):
                    largest = 0.0
                    for j in range(features):
                        old, penalised = path[at, c, j], j < features - 1
                        if old == 0.0 and penalised and not everything:
                            continue
                        slope, cost = 0.0, lambdas[at] * penalised
                        for i in range(samples):
                            slope += x[j, i] * residual[i]
                        if old == 0.0 and abs(slope) <= cost:
                            continue
                        if spread[j] < 0.0:
                            total = 0.0
                            for i in range(samples):
                                total += curvature[i] * x[j, i] * x[j, i]
                            spread[j] = total
                        slope += old * spread[j]
                        shrunk = slope - cost if slope > cost else slope + cost if slope < -cost else 0.0
                        path[at, c, j] = shrunk / (spread[j] + ridge * penalised)
                        change = path[at, c, j] - old
                        for i in range(samples):
                            residual[i] -= change * curvature[i] * x[j, i]
                            eta[c, i] += change * x[j, i]
                        gain = spread[j] * change * change
                        largest = gain if gain > largest else largest
                    moved = largest if largest > moved else moved
                    if largest < TOLERANCE and everything:
                        break
                    everything = largest < TOLERANCE
            if moved < TOLERANCE:
                break
