"""Quantile regression forests: a row's distribution is the average of its leaves' training targets."""

from typing import NamedTuple

import numpy as np

from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import LEAF
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.encoded import Encoded

_SEARCHES_PER_BLOCK = 2**19


class LeafTargets(NamedTuple):
    """One entry for each row of each leaf: leaf after leaf, and within one by rising target."""

    targets: np.ndarray  # float64
    reached: np.ndarray  # float32: the share of the leaf's weight up to and including this row


def leaf_targets_of(leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> LeafTargets:
    """The entries for one tree's training rows."""
    order = np.lexsort((targets, leaves))
    shares = (weights / np.bincount(leaves, weights)[leaves])[order]
    earlier_leaves = np.cumsum(np.diff(leaves[order], prepend=leaves[order[0]]) > 0)
    return LeafTargets(targets[order], (np.cumsum(shares) - earlier_leaves).astype(np.float32))


def forest_quantiles(
    engine: Engine, kept: LeafTargets, rows: Encoded, levels: np.ndarray, n_threads: int
) -> np.ndarray:
    """Rows x levels: the least training target up to which each level's share of the weight lies."""
    ensemble = engine.ensemble
    bounds = np.append(0, np.cumsum(np.where(ensemble.nodes.feature == LEAF, ensemble.nodes.rows, 0)))
    quantiles = np.empty((rows.n_rows, len(levels)))

    def fill(span: tuple[int, int]) -> None:
        leaves = engine.leaves(rows.take(slice(*span))) + ensemble.trees.root
        _search(kept, bounds[leaves], bounds[leaves + 1], levels, quantiles[slice(*span)])

    size = 1 + _SEARCHES_PER_BLOCK // (ensemble.n_trees * len(levels))
    thread_map(fill, row_ranges(rows.n_rows, size), n_threads)
    return quantiles


@kernel
def _search(
    kept: LeafTargets, starts: np.ndarray, stops: np.ndarray, levels: np.ndarray, quantiles: np.ndarray
) -> None:
    """Halve a range of targets until one is left, so that a large leaf costs only its logarithm."""
    targets, n_trees = kept.targets, starts.shape[1]
    for row in range(len(starts)):
        for index in range(len(levels)):
            low, high = np.inf, -np.inf
            for tree in range(n_trees):
                low, high = min(low, targets[starts[row, tree]]), max(high, targets[stops[row, tree] - 1])
            while low < high and levels[index] < 1:
                middle = low / 2 + high / 2
                middle = middle if low <= middle < high else low
                share, under, over = 0.0, low, high
                for tree in range(n_trees):
                    at, end = starts[row, tree], stops[row, tree]
                    while at < end:
                        half = (at + end) >> 1
                        at, end = (half + 1, end) if targets[half] <= middle else (at, half)
                    if at > starts[row, tree]:
                        share, under = share + kept.reached[at - 1], max(under, targets[at - 1])
                    if at < stops[row, tree]:
                        over = min(over, targets[at])
                enough = share >= levels[index] * n_trees * (1 - 2e-7)  # shares are single precision
                low, high = (low, under) if enough else (over, high)
            quantiles[row, index] = high
