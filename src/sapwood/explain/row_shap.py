"""TreeSHAP for one row, to the same bits as `tree_shap.py`.

For a single row, keeping the path costs more than the arithmetic. So each node's part of the path is stored
once, and a row takes flat passes over each tree, with vector instructions across the points.
"""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.explain.tree_shap import PlayerTrees, TreePath, enter_child, factors, leave_child, rates
from sapwood.model.predictors.traversal import goes_left
from sapwood.model.trees.ensemble import LEAF, Trees
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import VECTOR_BYTES, Symbol, VectorArray, make_vectors, on_vectors

_LANES = VECTOR_BYTES // 8


class NodePaths(NamedTuple):
    """One entry a node. Nodes are counted from their tree's root, which also stands for "not yet tested"."""

    share: np.ndarray  # float64: of its parent's weight
    cover: np.ndarray  # float64: as in `TreePath`
    player: np.ndarray  # uint32: whose test leads here
    earlier: np.ndarray  # uint32: the node to which that player's previous test led
    post_order: np.ndarray  # uint32: each tree's nodes, children first
    splits_first: np.ndarray  # uint32: each tree's splits, parents first, then its leaves
    size: np.ndarray  # uint32: at a root, its tree's number of nodes


class TreeOrder(NamedTuple):
    """The trees in the order in which they are added, each with its quadrature rule."""

    trees: Trees
    n_points: np.ndarray
    rule_of_tree: np.ndarray
    rules: np.ndarray  # rules x vectors of points x 3 x _LANES


def make_tree_order(batches: Sequence[tuple[Trees, np.ndarray]]) -> TreeOrder:
    """From one or more batches of trees, each with its rule of 3 x points."""
    n_points, sizes = np.array([(rule.shape[1], len(trees.root)) for trees, rule in batches]).T
    rules = np.full((len(batches), 3, -(-n_points.max() // _LANES) * _LANES), 0.5)
    for padded, (_, rule) in zip(rules, batches, strict=True):
        padded[:, : rule.shape[1]] = rule
    trees = Trees(*map(np.concatenate, zip(*(trees for trees, _ in batches), strict=True)))
    by_vector = rules.reshape(len(rules), 3, -1, _LANES).swapaxes(1, 2).copy()
    return TreeOrder(trees, n_points.repeat(sizes), np.arange(len(rules)).repeat(sizes), by_vector)


def make_row_workspace(order: TreeOrder, n_nodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For trees of up to `n_nodes`."""
    n_vectors = order.rules.shape[1]
    floats = make_vectors(4, n_nodes * n_vectors).view(np.float64)
    scratch, terms = floats[:3].reshape(n_vectors, n_nodes, 3, _LANES), floats[3].reshape(n_nodes, -1, _LANES)
    return np.empty(n_nodes, bool), scratch, terms


def make_node_paths(model: PlayerTrees, trees: Trees, path: TreePath) -> NodePaths:
    n_nodes = len(model.nodes.feature)
    paths = NodePaths(*np.ones((2, n_nodes)), *np.zeros((5, n_nodes), np.uint32))
    _fill_node_paths(model, trees, path, paths)
    return paths


@kernel
def _fill_node_paths(model: PlayerTrees, trees: Trees, path: TreePath, paths: NodePaths) -> None:
    for root in trees.root:
        path.node[0] = root
        level = side = n_done = 0
        while True:
            if model.nodes.feature[path.node[level]] != LEAF and side < 2:
                level += 1
                share = enter_child(model, path, root, level, side)
                node, side = path.node[level], 0
                paths.share[node], paths.cover[node] = share, path.cover[level]
                paths.player[node] = path.player[level]
                paths.earlier[node] = path.node[path.earlier[level]] - root
                continue
            paths.post_order[root + n_done] = path.node[level] - root
            n_done += 1
            if level == 0:
                break
            side = 1 if leave_child(model, path, root, level) else 2
            level -= 1
        paths.size[root], n_splits = n_done, 0
        for node in range(n_done):
            is_split = model.nodes.feature[root + node] != LEAF
            paths.splits_first[root + (n_splits if is_split else n_done // 2 + node - n_splits)] = node
            n_splits += is_split


# A node has three vectors in `scratch` for each vector of points.
_PRODUCTS, _RATES, _SUMS = range(3)
_factors: Any = inspect.unwrap(factors)  # as Python functions, to take symbols
_rates: Any = inspect.unwrap(rates)


@on_vectors
def _enter_failed(scratch: VectorArray, parent: Symbol, child: Symbol, share: Symbol) -> None:
    """The row has already failed a test of this split's player."""
    scratch[child + _PRODUCTS], scratch[child + _RATES] = scratch[parent + _PRODUCTS] * share, 0


@on_vectors
def _enter_both(
    scratch: VectorArray, rule: VectorArray, parent: Symbol, taken: Symbol, other: Symbol, *covers: Symbol
) -> None:
    (passing, failing, before), above, t = covers, scratch[parent + _PRODUCTS], rule[0]
    scratch[taken + _RATES], scratch[other + _RATES] = _rates(passing, before, t, rule[1], rule[2])
    scratch[taken + _PRODUCTS] = above * _factors(passing, before, t)[0]
    scratch[other + _PRODUCTS] = above * _factors(failing, before, t)[1]


@on_vectors
def _sum_leaf(scratch: VectorArray, node: Symbol, value: Symbol, terms: VectorArray) -> None:
    scratch[node + _SUMS] = amount = value * scratch[node + _PRODUCTS]
    terms[0] = amount * scratch[node + _RATES]


@on_vectors
def _sum_children(scratch: VectorArray, node: Symbol, left: Symbol, terms: VectorArray) -> None:
    scratch[node + _SUMS] = amount = scratch[left + _SUMS] + scratch[left + 3 + _SUMS]
    terms[0] = amount * scratch[node + _RATES]


@kernel(inner=True)
def _pass_down(
    model: PlayerTrees,
    paths: NodePaths,
    root: np.uint64,
    rule: np.ndarray,
    row: np.ndarray,
    passed: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """For one vector of points, find each node's products, and its player's part of the sum below it."""
    nodes, passed[0] = model.nodes, True
    for point in range(_LANES):
        scratch[0, _PRODUCTS, point] = 1
    for done in range(paths.size[root] // 2):
        node = paths.splits_first[root + np.uint64(done)]
        left = np.uint64(nodes.left[root + node])
        position: Any = np.int64(root + node)
        value = row[np.uint64(model.line[np.uint32(nodes.feature[root + node])])]
        is_left = goes_left(nodes, model.categories, position, value)
        taken, other = left + np.uint64(not is_left), left + np.uint64(is_left)
        earlier = paths.earlier[root + left]
        passed[taken], passed[other] = passed[earlier], False
        if passed[earlier]:
            covers = paths.cover[root + taken], paths.cover[root + other], paths.cover[root + earlier]
            _enter_both(scratch, rule, 3 * node, 3 * np.int64(taken), 3 * np.int64(other), *covers)
        else:
            _enter_failed(scratch, 3 * node, 3 * np.int64(taken), paths.share[root + taken])
            _enter_failed(scratch, 3 * node, 3 * np.int64(other), paths.share[root + other])


@kernel(inner=True)
def _pass_up(
    model: PlayerTrees,
    paths: NodePaths,
    root: np.uint64,
    weight: float,
    offset: int,
    scratch: np.ndarray,
    terms: np.ndarray,
) -> None:
    """For one vector of points, fill in the terms that each node adds to its player's value."""
    nodes, n_splits = model.nodes, paths.size[root] // 2
    for done in range(n_splits, paths.size[root]):
        node = paths.splits_first[root + np.uint64(done)]
        value = weight * model.values[np.uint64(nodes.value_start[root + node] + offset)]
        _sum_leaf(scratch, 3 * node, value, terms[node])
    for done in range(n_splits - 1, 0, -1):
        node = paths.splits_first[root + np.uint64(done)]
        _sum_children(scratch, 3 * node, 3 * nodes.left[root + node], terms[node])


@kernel(inner=True)
def _prefetch_tree(model: PlayerTrees, paths: NodePaths, root: int, n_nodes: int) -> None:
    nodes = model.nodes
    for node in range(root, root + n_nodes, 8):
        prefetch(nodes.threshold, node)
        prefetch(nodes.value_start, node)
        prefetch(paths.cover, node)
        prefetch(paths.share, node)
        prefetch(nodes.feature, node)
        prefetch(nodes.left, node)
        prefetch(paths.player, node)
        prefetch(paths.earlier, node)
        prefetch(paths.splits_first, node)
        prefetch(paths.post_order, node)


@kernel
def add_row_contributions(
    model: PlayerTrees,
    paths: NodePaths,
    order: TreeOrder,
    row: np.ndarray,
    passed: np.ndarray,
    scratch: np.ndarray,
    terms: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Add to players x outputs. The room that it needs is what `make_row_workspace` gives."""
    trees = order.trees
    for tree in range(len(trees.root)):
        root, n_points = np.uint64(trees.root[tree]), order.n_points[tree]
        _prefetch_tree(model, paths, trees.root[min(tree + 1, len(trees.root) - 1)], paths.size[root])
        rule, n_vectors = order.rules[order.rule_of_tree[tree]], -(-n_points // _LANES)
        for part in range(n_vectors):
            _pass_down(model, paths, root, rule[part], row, passed, scratch[part])
        for offset in range(trees.width[tree]):
            for part in range(n_vectors):
                _pass_up(model, paths, root, trees.weight[tree], offset, scratch[part], terms[:, part])
            output = np.uint64(trees.output[tree] + offset)
            for done in range(np.uint64(paths.size[root] - 1)):
                node = paths.post_order[root + done]
                total = contributions[paths.player[root + node], output]
                for point in range(np.uint64(n_points)):
                    total += terms[node, point // np.uint64(_LANES), point % np.uint64(_LANES)]
                contributions[paths.player[root + node], output] = total
