"""The general engines: each row follows its own path down each tree, alone or in step with others."""

from typing import NamedTuple

import numpy as np

from sapwood.model.ensemble import LEAF, Nodes, Trees
from sapwood.runtime.jit import kernel

# A leaf's `left` is 0. Four nodes fit in a cache line.
_COMPACT = np.dtype([("threshold", np.float64), ("left", np.uint32), ("line_and_missing", np.uint32)])


class Walkers(NamedTuple):
    """Room for one block's rows to walk in step."""

    active: np.ndarray  # int64: node << 32 | row, for the rows that have not reached a leaf
    leaves: np.ndarray  # uint32, by row


@kernel(inner=True)
def goes_left(nodes: Nodes, categories: np.ndarray, node: int, value: float) -> bool:
    """The one definition of a node's test."""
    if value != value:
        return nodes.missing_left[node]  # type: ignore[no-any-return]
    threshold = nodes.threshold[node]
    if threshold == threshold:
        return value <= threshold  # type: ignore[no-any-return]
    low, end = nodes.set_start[node], nodes.set_start[node] + nodes.set_size[node]
    high = end
    while low < high:
        middle = (low + high) // 2
        if categories[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low < end and categories[low] == value  # type: ignore[no-any-return]


@kernel(inner=True)
def _leaf_of(nodes: Nodes, categories: np.ndarray, root: int, block: np.ndarray, row: int) -> int:
    node = root
    while nodes.feature[node] != LEAF:
        left = goes_left(nodes, categories, node, block[nodes.feature[node], row])
        node = root + nodes.left[node] + (0 if left else 1)
    return node


@kernel
def add_trees(
    nodes: Nodes,
    trees: Trees,
    categories: np.ndarray,
    values: np.ndarray,
    block: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add each tree's weighted leaf, in order, to the rows x outputs of `scores`."""
    for tree in range(len(trees.root)):
        for row in range(block.shape[1]):
            start = nodes.value_start[_leaf_of(nodes, categories, trees.root[tree], block, row)]
            for offset in range(trees.width[tree]):
                scores[row, trees.output[tree] + offset] += trees.weight[tree] * values[start + offset]


def compact_nodes(nodes: Nodes) -> np.ndarray:
    compact = np.empty(len(nodes.feature), _COMPACT)
    _fill_compact(nodes, compact)
    return compact


def make_walkers(n_rows: int) -> Walkers:
    return Walkers(np.empty(n_rows, np.int64), np.empty(n_rows, np.uint32))


@kernel
def _fill_compact(nodes: Nodes, compact: np.ndarray) -> None:
    for index in range(len(compact)):
        node = compact[index]
        if nodes.feature[index] == LEAF:
            node.threshold, node.left, node.line_and_missing = np.inf, 0, 0
        else:
            node.threshold, node.left = nodes.threshold[index], nodes.left[index]
            node.line_and_missing = 2 * nodes.feature[index] + (not nodes.missing_left[index])


@kernel(inner=True)
def _walk_in_step(
    compact: np.ndarray, nodes: Nodes, categories: np.ndarray, root: int, block: np.ndarray, walkers: Walkers
) -> None:
    """Take every row one level down, again and again.

    One row's steps each wait for the last and are hard to predict. Different rows' steps overlap, and
    need no branch.
    """
    active, leaves, tree = walkers.active, walkers.leaves, compact[root:]
    n_active = block.shape[1] if tree[0].left else 0
    for row in range(block.shape[1]):
        active[row], leaves[row] = row, 0
    while n_active:
        n_left = 0
        for index in range(n_active):
            row, at = np.uint32(active[index]), np.uint32(active[index] >> 32)
            node = tree[at]
            value, threshold = block[node.line_and_missing >> np.uint32(1), row], node.threshold
            right = (value > threshold) | (value != value) & node.line_and_missing
            if threshold != threshold:
                right = not goes_left(nodes, categories, root + at, value)
            leaves[row] = at
            active[np.uint64(n_left)] = (node.left + right) << 32 | row
            n_left += node.left != 0
        n_active = n_left


@kernel
def find_leaves(
    compact: np.ndarray,
    nodes: Nodes,
    trees: Trees,
    categories: np.ndarray,
    block: np.ndarray,
    walkers: Walkers,
    leaves: np.ndarray,
) -> None:
    """Fill rows x trees with the leaf reached, counted from the tree's root."""
    for tree in range(len(trees.root)):
        _walk_in_step(compact, nodes, categories, trees.root[tree], block, walkers)
        for row in range(block.shape[1]):
            leaves[row, tree] = walkers.leaves[row]


@kernel
def add_trees_in_step(
    compact: np.ndarray,
    nodes: Nodes,
    trees: Trees,
    categories: np.ndarray,
    values: np.ndarray,
    block: np.ndarray,
    walkers: Walkers,
    scores: np.ndarray,
) -> None:
    """The same as `add_trees`, bit for bit, and faster for all but a few rows."""
    for tree in range(len(trees.root)):
        _walk_in_step(compact, nodes, categories, trees.root[tree], block, walkers)
        starts, weight = nodes.value_start[trees.root[tree] :], trees.weight[tree]
        output, width = np.uint64(trees.output[tree]), np.uint64(trees.width[tree])
        for row in range(block.shape[1]):
            start = np.uint64(starts[walkers.leaves[row]])
            for offset in range(width):
                scores[row, output + offset] += weight * values[start + offset]
