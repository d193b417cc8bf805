"""The general engine: each row follows its own path down each tree."""

import numpy as np

from sapwood.model.ensemble import LEAF, Nodes, Trees
from sapwood.runtime.jit import kernel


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
def find_leaves(
    nodes: Nodes, trees: Trees, categories: np.ndarray, block: np.ndarray, leaves: np.ndarray
) -> None:
    """Fill rows x trees with the leaf reached, counted from the tree's root."""
    for tree in range(len(trees.root)):
        for row in range(block.shape[1]):
            leaves[row, tree] = _leaf_of(nodes, categories, trees.root[tree], block, row) - trees.root[tree]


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
