"""Stratified folds, and running them side by side with the same result on any number of threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from warehouse import resources

Item = TypeVar("Item")
Result = TypeVar("Result")

_COPIES = 8  # a fit holds about this many copies of its matrix, counting its inner folds


def assign_folds(strata: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Every stratum, and every run of adjacent strata, is spread evenly."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    fold = np.empty(len(strata), int)
    fold[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % folds
    return fold


def held_out(fold: np.ndarray) -> list[np.ndarray]:
    """For each fold, a mask of the rows that it holds out."""
    return [fold == number for number in np.unique(fold)]


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], *, matrix_bytes: int) -> list[Result]:
    """`work` on each item, one thread each, and as many at once as the thread and memory limits allow."""
    fitting = resources.memory_mib() * 2**20 // (_COPIES * max(matrix_bytes, 1))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(max(1, min(resources.threads(), fitting))) as pool:
        return list(pool.map(work, items))
