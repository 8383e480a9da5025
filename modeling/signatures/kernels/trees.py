"""Classification trees over pre-ranked features: the one kernel behind forests, Boruta and MCFS.

A node never sorts. Its samples' ranks are set as bits in a small array, and reading the bits back yields
the samples in order. Indices are unsigned where it matters, which spares Numba's test for negative ones.
"""

import math

import numpy as np
from numpy import uint64

from modeling.signatures.kernels.compiled import draw, kernel, prefetch, trailing_zeros

LEAF = -1


@kernel
def _n_log_n(n: int) -> float:
    return n * math.log(n) if n else 0.0


@kernel
def grow_trees(
    ranks: np.ndarray,
    ordered: np.ndarray,
    labels: np.ndarray,
    bags: np.ndarray,
    pools: np.ndarray,
    seeds: np.ndarray,
    mtry: int,
    max_depth: int,
    frugal: bool,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    counts: np.ndarray,
    work: np.ndarray,
    bits: np.ndarray,
) -> int:
    """Grow a tree for each row of `bags`, with exact Gini splits, and return the number of nodes.

    `ranks[f]` gives each sample's position in `ordered[f % len(ordered)]`, the feature's sorted values.
    A bag counts how often each sample is drawn. Tree t draws `mtry` features for each node from row
    `t % len(pools)`. A node's children are `child[node]` and the node after it. A `frugal` tree stops
    where a split gains less information than it takes to state its threshold (Quinlan, 1996).
    """
    rows, packed, slots, pool = work[0], work[1], work[2], work[3]
    starts, ends, depths, left, total = work[4], work[5], work[6], work[7], work[8]
    classes, words, one = counts.shape[1], len(bits), uint64(1)
    used = 0
    for tree in range(len(bags)):
        size = 0
        for row in range(len(labels)):
            if bags[tree, row]:
                rows[size] = row
                size += 1
        offered = pools.shape[1]
        for j in range(offered):
            pool[j] = pools[tree % len(pools), j]
        root = roots[tree] = used
        starts[0], ends[0], depths[0] = 0, size, 0
        node, drawn = root - 1, 0
        used += 1
        while node + 1 < used:
            node += 1
            start, end = uint64(starts[node - root]), uint64(ends[node - root])
            for c in range(classes):
                total[c] = 0
            for i in range(start, end):
                packed[i] = bags[tree, rows[i]] << 16 | labels[rows[i]]
                total[labels[rows[i]]] += bags[tree, rows[i]]
            weight, squares = 0, 0
            for c in range(classes):
                counts[node, c] = total[c]
                weight += total[c]
                squares += total[c] * total[c]
            feature[node], threshold[node], child[node] = LEAF, 0.0, 0
            if squares == weight * weight or depths[node - root] == max_depth:
                continue

            best, best_feature, best_low, best_high = 0.0, -1, uint64(0), uint64(0)
            for j in range(mtry):
                drawn += 1
                other = j + draw(seeds[tree], drawn, offered - j)
                pool[j], pool[other] = pool[other], pool[j]
            for j in range(mtry):
                f = uint64(pool[j])
                values = uint64(pool[j] - len(ordered) * (pool[j] >= len(ordered)))
                if j + 2 < mtry:
                    for row in range(0, len(labels), 32):
                        prefetch(ranks, pool[j + 2] * len(labels) + row)
                for i in range(start, end):
                    rank = uint64(ranks[f, uint64(rows[i])])
                    bits[rank >> uint64(6)] |= one << (rank & uint64(63))
                    slots[rank] = packed[i]
                for c in range(classes):
                    left[c] = 0
                below, left_squares, right_squares, last = 0, 0, squares, uint64(0)
                for w in range(words):
                    word = bits[w]
                    bits[w] = 0
                    while word:
                        rank = uint64(w * 64) + trailing_zeros(word)
                        word &= word - one
                        above = weight - below
                        purity = float(left_squares * above + right_squares * below)
                        if purity > best * (below * above) and ordered[values, last] < ordered[values, rank]:
                            best, best_feature = purity / (below * above) + 1e-9, pool[j]
                            best_low, best_high = last, rank
                        label, times = uint64(slots[rank] & 0xFFFF), slots[rank] >> 16
                        step = times * (2 * left[label] + times)
                        left_squares += step
                        right_squares += step - 2 * times * total[label]
                        left[label] += times
                        below += times
                        last = rank
            if best_feature < 0:
                continue

            middle = start
            for i in range(start, end):
                row = rows[i]
                rows[i] = rows[middle]
                rows[middle] = row
                middle += uint64(ranks[best_feature, row] <= best_low)
            if frugal:
                for c in range(classes):
                    left[c] = 0
                below = 0
                for i in range(start, middle):
                    left[labels[rows[i]]] += bags[tree, rows[i]]
                    below += bags[tree, rows[i]]
                gain = _n_log_n(weight) - _n_log_n(below) - _n_log_n(weight - below)
                for c in range(classes):
                    gain += _n_log_n(left[c]) + _n_log_n(total[c] - left[c]) - _n_log_n(total[c])
                if gain <= math.log(weight - 1.0):
                    continue
            low = ordered[best_feature % len(ordered), best_low]
            high = ordered[best_feature % len(ordered), best_high]
            feature[node], threshold[node], child[node] = best_feature, 0.5 * low + 0.5 * high, used
            at = used - root
            starts[at], ends[at], starts[at + 1], ends[at + 1] = start, middle, middle, end
            depths[at] = depths[at + 1] = depths[node - root] + 1
            used += 2
    return used


@kernel
def find_leaves(
    x: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Fill `leaves[tree, sample]`."""
    for tree in range(len(roots)):
        for row in range(len(x)):
            node = uint64(roots[tree])
            while feature[node] != LEAF:
                node = uint64(child[node] + (x[row, uint64(feature[node])] > threshold[node]))
            leaves[tree, row] = node


@kernel
def count_losses(
    x: np.ndarray,
    labels: np.ndarray,
    unseen: np.ndarray,
    seeds: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    calls: np.ndarray,
    leaves: np.ndarray,
    work: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Fill `losses[tree, feature, class]`: right calls lost when the feature is shuffled among unseen rows."""
    rows, donors, done = work[0], work[1], work[2]
    for tree in range(len(roots)):
        size, drawn = 0, 0
        for row in range(len(x)):
            if unseen[tree, row]:
                rows[size] = donors[size] = row
                size += 1
        for split in range(roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(feature)):
            shuffled = feature[split]
            if shuffled == LEAF or done[shuffled] == tree + 1:
                continue
            done[shuffled] = tree + 1
            for i in range(size):
                drawn += 1
                other = i + draw(seeds[tree], drawn, size - i)
                donors[i], donors[other] = donors[other], donors[i]
                row, node = rows[i], roots[tree]
                while feature[node] != LEAF:
                    value = x[donors[i] if feature[node] == shuffled else row, feature[node]]
                    node = child[node] + (value > threshold[node])
                label = labels[row]
                losses[tree, shuffled, label] += int(calls[leaves[tree, row]] == label) - (
                    calls[node] == label
                )
