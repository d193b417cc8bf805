"""Tree traversal, for trees of any size: many rows interleaved in a tree, or one row in many trees."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.model.trees.ensemble import LEAF, Nodes, Trees
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel

# Four nodes fit in a cache line. A category test keeps its set in place of a threshold, as a bit for each
# code. A leaf leads to itself, and keeps its `value_start` there, in the spare bits of a NaN. `test` is the
# line of the block, above three flags.
_COMPACT = np.dtype(
    {
        "names": ["threshold", "members", "left", "test"],
        "formats": ["f8", "u8", "u4", "u4"],
        "offsets": [0, 0, 8, 12],
    }
)
_MISSING_RIGHT, _BY_BITS, _BY_SEARCH, _FLAG_BITS = 1, 2, 4, 3
_NO_MEMBER = 63
_NAN_BITS = np.uint64(0x7FF8 << 48)
_PREFETCHED_NODES_PER_ROW = 8
_TILE_ROWS, _LEVELS_PER_PASS = 256, 3


class Cursors(NamedTuple):
    """Scratch arrays that track where a block's rows are during interleaved traversal."""

    rows: np.ndarray  # uint32: those of a tile that may not have reached a leaf
    at: np.ndarray  # uint32: the node of each of those
    leaves: np.ndarray  # uint32, for each row of the block
    has_missing: bool
    has_category_tests: bool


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


def compact_nodes(nodes: Nodes, trees: Trees, categories: np.ndarray) -> np.ndarray:
    compact = np.empty(len(nodes.feature), _COMPACT)
    _fill_compact(nodes, np.append(trees.root, len(compact)), categories, compact)
    return compact


def make_cursors(block: np.ndarray, has_category_tests: bool) -> Cursors:
    rows, at, leaves = (np.empty(size, np.uint32) for size in (_TILE_ROWS, _TILE_ROWS, block.shape[1]))
    return Cursors(rows, at, leaves, bool(np.isnan(block.min(initial=0))), has_category_tests)


@kernel
def _fill_compact(nodes: Nodes, bounds: np.ndarray, categories: np.ndarray, compact: np.ndarray) -> None:
    for tree in range(len(bounds) - 1):
        for index in range(bounds[tree], bounds[tree + 1]):
            node = compact[index]
            if nodes.feature[index] == LEAF:
                node.members = _NAN_BITS | np.uint64(nodes.value_start[index])
                node.left, node.test = index - bounds[tree], 0
                continue
            node.threshold, node.left = nodes.threshold[index], nodes.left[index]
            node.test = nodes.feature[index] << _FLAG_BITS | (
                0 if nodes.missing_left[index] else _MISSING_RIGHT
            )
            if np.isnan(nodes.threshold[index]):
                node.members, node.test = 0, node.test | _BY_BITS
                for code in categories[nodes.set_start[index] :][: nodes.set_size[index]]:
                    node.members |= np.uint64(1 << min(code, _NO_MEMBER))
                    node.test |= _BY_SEARCH * (code >= _NO_MEMBER)


@kernel(inner=True)
def _goes_right(node: Any, value: float, has_category_tests: bool, has_missing: bool) -> Any:
    """1 or 0, unless the node is `_BY_SEARCH`. Computing every kind of test avoids unpredictable branches."""
    right = np.int64(value > node.threshold)
    if has_category_tests:
        code = np.int64(value if abs(value) < _NO_MEMBER else -1.0) & _NO_MEMBER
        right ^= (right ^ ~np.int64(node.members) >> code) & node.test // _BY_BITS & 1
    if has_missing:
        right ^= (right ^ node.test) & (value != value)
    return right


@kernel(inner=True)
def _descend(
    tree: np.ndarray,
    nodes: Nodes,
    categories: np.ndarray,
    root: int,
    block: np.ndarray,
    cursors: Cursors,
    n_active: int,
) -> None:
    """Move each active row down one level."""
    rows, at = cursors.rows, cursors.at
    for index in range(n_active):
        node = tree[at[index]]
        value = block[np.uint32(node.test >> _FLAG_BITS), rows[index]]
        right = _goes_right(node, value, cursors.has_category_tests, cursors.has_missing)
        if cursors.has_category_tests and node.test & _BY_SEARCH:
            right = np.int64(not goes_left(nodes, categories, root + at[index], value))
        at[index] = node.left + right
        prefetch(tree, at[index])  # the node loads while the other rows move


@kernel(inner=True)
def _traverse_interleaved(
    compact: np.ndarray,
    nodes: Nodes,
    categories: np.ndarray,
    roots: np.ndarray,
    block: np.ndarray,
    cursors: Cursors,
) -> None:
    """In the tree at `roots[0]`, take a tile of rows a few levels down, drop those at a leaf, and repeat.

    Each step of one row depends on the previous step. Steps of different rows are independent, so the
    processor overlaps them.
    """
    root, rows, at = roots[0], cursors.rows, cursors.at
    tree = compact[root : roots[1] if len(roots) > 1 else len(compact)]
    for ahead in range(0, min(len(tree), _PREFETCHED_NODES_PER_ROW * block.shape[1]), 4):
        prefetch(tree, ahead)  # one sequential read is quicker than scattered cache misses
    for first in range(0, block.shape[1], _TILE_ROWS):
        n_active = min(_TILE_ROWS, block.shape[1] - first)
        for index in range(n_active):
            rows[index], at[index] = first + index, 0
        while n_active:
            for _ in range(_LEVELS_PER_PASS if tree[0].left else 0):
                _descend(tree, nodes, categories, root, block, cursors, n_active)
            n_left = 0
            for index in range(n_active):
                row, node = rows[index], at[index]
                cursors.leaves[row] = at[np.uint64(n_left)] = node
                rows[np.uint64(n_left)] = row
                n_left += tree[node].left != node
            n_active = n_left


@kernel
def find_leaves(
    compact: np.ndarray,
    nodes: Nodes,
    trees: Trees,
    categories: np.ndarray,
    block: np.ndarray,
    cursors: Cursors,
    leaves: np.ndarray,
) -> None:
    """Fill rows x trees with the leaf reached, counted from the tree's root."""
    for tree in range(len(trees.root)):
        _traverse_interleaved(compact, nodes, categories, trees.root[tree:], block, cursors)
        for row in range(block.shape[1]):
            leaves[row, tree] = cursors.leaves[row]


@kernel
def add_trees(
    compact: np.ndarray,
    nodes: Nodes,
    trees: Trees,
    categories: np.ndarray,
    values: np.ndarray,
    block: np.ndarray,
    cursors: Cursors,
    scores: np.ndarray,
) -> None:
    """Add each tree's weighted leaf, in order, to the rows x outputs of `scores`."""
    for tree in range(len(trees.root)):
        _traverse_interleaved(compact, nodes, categories, trees.root[tree:], block, cursors)
        own, weight = compact[trees.root[tree] :], trees.weight[tree]
        output, width = np.uint64(trees.output[tree]), np.uint64(trees.width[tree])
        for row in range(block.shape[1]):
            start = own[cursors.leaves[row]].members ^ _NAN_BITS
            for offset in range(width):
                scores[row, output + offset] += weight * values[start + offset]


@kernel
def add_trees_for_row(
    compact: np.ndarray,
    nodes: Nodes,
    trees: Trees,
    categories: np.ndarray,
    values: np.ndarray,
    row: np.ndarray,
    has_category_tests: bool,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """`add_trees` for one row, with the trees interleaved. `scratch` is uint64, 4 x trees."""
    active, roots, at, leaves, n_active = scratch[0], scratch[1], scratch[2], scratch[3], len(trees.root)
    for tree in range(n_active):
        active[tree], roots[tree], at[tree] = tree, trees.root[tree], trees.root[tree]
    has_missing = False
    for value in row:
        has_missing |= value != value
    while n_active:
        for _ in range(_LEVELS_PER_PASS if len(row) else 0):
            for index in range(n_active):
                node = compact[at[index]]
                value = row[np.uint32(node.test >> _FLAG_BITS)]
                right = _goes_right(node, value, has_category_tests, has_missing)
                if has_category_tests and node.test & _BY_SEARCH:
                    right = np.int64(not goes_left(nodes, categories, np.int64(at[index]), value))  # type: ignore[arg-type]
                at[index] = roots[index] + np.uint64(node.left + right)
                prefetch(compact, np.int64(at[index]))
        n_left = np.uint64(0)
        for index in range(n_active):
            own, root, position = active[index], roots[index], at[index]
            active[n_left], roots[n_left], at[n_left], leaves[own] = own, root, position, position
            n_left += np.uint64(root + compact[position].left != position)
        n_active = np.int64(n_left)  # type: ignore[assignment]
    for tree in range(len(trees.root)):
        start, output = compact[leaves[tree]].members ^ _NAN_BITS, np.uint64(trees.output[tree])
        for offset in range(np.uint64(trees.width[tree])):
            scores[output + offset] += trees.weight[tree] * values[start + offset]
