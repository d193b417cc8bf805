"""Sharing a request's histograms among threads by features, which suits small nodes.

A thread builds, subtracts and searches the cells of its own features, so histograms never pass between
cores; only each node's best split among those features does. The price is that every thread reads every row.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.balance import share_range
from sapwood.grow.histogram.by_rows import ROWS_PER_BIN
from sapwood.grow.histogram.dense import BYTE_STEP, build_histogram
from sapwood.grow.histogram.grower import Grower, is_to_search, new_nodes, set_root_sums, subtract_sibling
from sapwood.grow.histogram.layout import NODE
from sapwood.grow.histogram.packing import Packing
from sapwood.grow.histogram.rows import Partition
from sapwood.grow.histogram.splitter import Splitter, find_split, own_score
from sapwood.grow.histogram.task import TreeTask
from sapwood.runtime.compiler.jit import kernel

MIN_THREAD_FEATURES = 8
"""With fewer, reading a row costs a thread as much as summing it, and shares cannot be even."""

_MAX_ROWS_PER_CELL = 4  # with more in a request, reading them all costs more than passing histograms
_NEAR_TIE = 1e-10  # of a split's score: far more than rounding can move it
_TYPICAL_NODES = 3  # a tree's wanted nodes hold its rows about this many times over


class FeatureShares(NamedTuple):
    bounds: np.ndarray  # each thread's first feature, and the number of features
    found: np.ndarray  # threads x the request's splits x their new nodes, each with the thread's best split


def make_feature_shares(grower: Grower, n_threads: int) -> FeatureShares:
    return FeatureShares(
        np.zeros(n_threads + 1, np.int64), np.zeros((n_threads, len(grower.splits), 2), NODE)
    )


@kernel(inner=True)
def cut_features(
    shares: FeatureShares, loads: np.ndarray, n_threads: int, grower: Grower, packing: Packing
) -> None:
    """Once for a tree, give each thread a range of features whose cost follows its load."""
    offsets, n_features = grower.splitter.offsets, len(grower.splitter.is_category)
    rows = _TYPICAL_NODES * grower.nodes[0].count // grower.params[0].max_leaves
    total, feature, n_bytes = rows * len(packing.n_cells) + ROWS_PER_BIN * offsets[-1], 0, 0
    for share in range(1, n_threads):
        goal = share_range(loads, share, n_threads, total)[0]
        while feature + BYTE_STEP < n_features:
            middle = feature + BYTE_STEP // 2
            n_bytes = max(n_bytes, packing.byte_of[middle])
            if rows * n_bytes + ROWS_PER_BIN * offsets[middle] > goal:
                break
            feature += BYTE_STEP
        shares.bounds[share] = feature
    shares.bounds[n_threads] = n_features


@kernel(inner=True)
def suits_features(n_threads: int, grower: Grower) -> bool:
    """Whether the request is better shared by features than by rows."""
    n_rows, splitter = 0, grower.splitter
    for at in range(grower.counts[0].wanted):
        n_rows += grower.nodes[grower.wanted[at]].count
    is_wide = 1 < n_threads <= len(splitter.is_category) // MIN_THREAD_FEATURES
    return is_wide and n_rows < _MAX_ROWS_PER_CELL * splitter.offsets[-1]


@kernel(inner=True)
def serve_features(
    shares: FeatureShares,
    share: int,
    n_threads: int,
    partition: Partition,
    sums: np.ndarray,
    splitter: Splitter,
    grower: Grower,
    task: TreeTask,
) -> None:
    """For one thread's features, build the wanted histograms and search the new nodes."""
    nodes, spec, params = grower.nodes, task.spec[0], grower.params[0]
    features, gradients = (shares.bounds[share], shares.bounds[share + 1]), task.gradients[spec.output]
    at = 0
    for index in range(max(grower.counts[0].splits, 1)):
        while at < grower.counts[0].wanted and nodes[grower.wanted[at]].request == index:
            node, at = nodes[grower.wanted[at]], at + 1
            runs, histogram = partition.bounds[:n_threads, node.index], grower.pool[node.histogram]
            build_histogram(
                task.bins,
                partition.rows,
                runs,
                (0, node.count),
                features,
                gradients,
                spec.is_narrow,
                sums,
                histogram,
            )
        first, stop = new_nodes(grower, index)
        for side in range(stop - first):
            shares.found[share, index, side] = nodes[first + side]
            own = shares.found[share, index, side]
            subtract_sibling(grower, own, features)
            if not first and features[0] < features[1]:
                set_root_sums(grower, own, features[0])
            if features[0] < features[1] and is_to_search(own, params):
                find_split(splitter, own, params, grower.pool[own.histogram], features)


@kernel(inner=True)
def choose_splits(shares: FeatureShares, n_threads: int, grower: Grower) -> None:
    """Give each new node the best of the threads' splits.

    Where none is clearly the best, the order of the features decides, so the node is searched again whole.
    """
    nodes, params, n_features = grower.nodes, grower.params[0], len(grower.splitter.is_category)
    if not grower.counts[0].splits:
        set_root_sums(grower, nodes[0], 0)
    for index in range(max(grower.counts[0].splits, 1)):
        first, stop = new_nodes(grower, index)
        for side in range(stop - first):
            found, node = shares.found[:n_threads, index, side], nodes[first + side]
            if not is_to_search(node, params):
                continue
            best, second = 0, 0.0
            for share in range(1, n_threads):
                second = max(second, min(found[share].gain, found[best].gain))
                best = share if found[share].gain > found[best].gain else best
            gain = found[best].gain
            if gain - second > _NEAR_TIE * (abs(own_score(node, params)) + gain):
                nodes[first + side] = found[best]
            elif gain > 0 or params.max_features < n_features:
                find_split(grower.splitter, node, params, grower.pool[node.histogram], (0, n_features))
