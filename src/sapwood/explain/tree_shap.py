"""Path-dependent TreeSHAP (Lundberg and others, 2020): one pass over a tree serves a block of rows.

On the way to a leaf, let `cover` be the share of training weight that a player's tests let through, and
`passes` be 1 if the row passes them all, else 0. With the factor `cover * (1 - t) + passes * t` for each
player, the leaf gives a player

    value * (passes - cover) * (the integral over [0, 1] of the other players' factors' product).

Gauss-Legendre points integrate that polynomial exactly. The product at each point is passed down the
tree, and its sum over leaves is passed up, so a node costs a few operations a point. A later test of the
same player takes back the contribution of the earlier one. Nothing is divided by a share, so depth costs no
accuracy.
"""

from typing import NamedTuple

import numpy as np

from sapwood.model.trees.ensemble import LEAF, Nodes, Trees
from sapwood.runtime.compiler.jit import kernel

# A row's status at a node: how it did in the tests of the player whose test leads there.
_FAILED_EARLIER, _FAILS_HERE, PASSES = 0, 1, 2


class PlayerTrees(NamedTuple):
    """An ensemble whose features are grouped into players."""

    nodes: Nodes
    categories: np.ndarray
    values: np.ndarray
    line: np.ndarray  # int64, by feature: its line in a block
    player: np.ndarray  # int64, by feature


class TreePath(NamedTuple):
    """From the root to the present node, an entry a level. Level 0 also stands for "not yet tested"."""

    node: np.ndarray  # int64
    player: np.ndarray  # int64: whose test leads here
    earlier: np.ndarray  # int64: the level to which that player's previous test led
    cover: np.ndarray  # float64: the share of weight that all its tests so far let through
    latest: np.ndarray  # int64, by player: the level to which its latest test led


class ShapWorkspace(NamedTuple):
    """Scratch arrays for a block of rows, with an entry for each level of a tree."""

    status: np.ndarray  # int64, levels x rows
    products: np.ndarray  # levels x points x rows
    sums: np.ndarray  # levels x width x points x rows: value * product, over the leaves visited below
    has_sum: np.ndarray  # bool, levels x width: most of a classifier's subtrees lack most classes
    in_set: np.ndarray  # bool, by category code + 1; the last entry is for all higher codes


class Edge(NamedTuple):
    """The edge into a node: its player's `cover` with and without the last test, and each row's status."""

    cover: float
    cover_before: float
    status: np.ndarray


def make_path(n_levels: int, n_players: int) -> TreePath:
    node, player, earlier = np.zeros((3, n_levels), np.int64)
    return TreePath(node, player, earlier, np.ones(n_levels), np.zeros(n_players, np.int64))


def make_workspace(n_levels: int, width: int, n_points: int, n_rows: int, n_codes: int) -> ShapWorkspace:
    return ShapWorkspace(
        np.full((n_levels, n_rows), PASSES, np.int64),
        np.ones((n_levels, n_points, n_rows)),
        np.empty((n_levels, width, n_points, n_rows)),
        np.zeros((n_levels, width), bool),
        np.zeros(n_codes + 2, bool),
    )


@kernel(inner=True)
def enter_child(model: PlayerTrees, path: TreePath, root: int, level: int, side: int) -> float:
    """Put a child of the node above `level` on the path; returns its share of that node's weight."""
    nodes, parent = model.nodes, path.node[level - 1]
    left, player = root + nodes.left[parent], model.player[nodes.feature[parent]]
    total = nodes.weight[left] + nodes.weight[left + 1]
    share = nodes.weight[left + side] / total if total > 0 else 0.5
    path.node[level], path.player[level], path.earlier[level] = left + side, player, path.latest[player]
    path.cover[level] = path.cover[path.earlier[level]] * share
    path.latest[player] = level
    return share


@kernel(inner=True)
def leave_child(model: PlayerTrees, path: TreePath, root: int, level: int) -> bool:
    """Take the node at `level` off the path; returns whether it was a left child."""
    path.latest[path.player[level]] = path.earlier[level]
    return path.node[level] == root + model.nodes.left[path.node[level - 1]]  # type: ignore[no-any-return]


@kernel
def measure_trees(
    model: PlayerTrees, trees: Trees, path: TreePath, reach: np.ndarray, shapes: np.ndarray, means: np.ndarray
) -> None:
    """Fill trees x 2 with each tree's depth and most players on a path, and add its mean to `means`."""
    for tree in range(len(trees.root)):
        root = path.node[0] = trees.root[tree]
        level = side = n_players = 0
        reach[0] = trees.weight[tree]
        while True:
            node = path.node[level]
            if model.nodes.feature[node] == LEAF:
                shapes[tree, 0], shapes[tree, 1] = (
                    max(shapes[tree, 0], level),
                    max(shapes[tree, 1], n_players),
                )
                for offset in range(trees.width[tree]):
                    value = model.values[model.nodes.value_start[node] + offset]
                    means[trees.output[tree] + offset] += reach[level] * value
            elif side < 2:
                level += 1
                reach[level] = reach[level - 1] * enter_child(model, path, root, level, side)
                n_players += path.earlier[level] == 0
                side = 0
                continue
            if level == 0:
                break
            n_players -= path.earlier[level] == 0
            side = 1 if leave_child(model, path, root, level) else 2
            level -= 1


@kernel(inner=True)
def compare_by_order(
    cells: np.ndarray, threshold: float, missing_left: bool, before: np.ndarray, status: np.ndarray
) -> None:
    """Set each row's status at a left child, from its status `before`, at the same player's previous test."""
    for row in range(len(cells)):
        left = (cells[row] <= threshold) | ((cells[row] != cells[row]) & missing_left)
        status[row] = _FAILS_HERE + left if before[row] == PASSES else _FAILED_EARLIER


@kernel(inner=True)
def compare_by_set(
    cells: np.ndarray,
    codes: np.ndarray,
    missing_left: bool,
    before: np.ndarray,
    status: np.ndarray,
    in_set: np.ndarray,
) -> None:
    """The same for a test by category."""
    for code in codes:
        in_set[code + 1] = True
    for row in range(len(cells)):
        left = missing_left if cells[row] != cells[row] else in_set[min(int(cells[row]) + 1, len(in_set) - 1)]
        status[row] = _FAILS_HERE + left if before[row] == PASSES else _FAILED_EARLIER
    for code in codes:
        in_set[code + 1] = False


@kernel(inner=True)
def turn_right(status: np.ndarray) -> None:
    """Turn the rows' status at a left child into their status at its sibling."""
    for row in range(len(status)):
        status[row] = _FAILED_EARLIER if status[row] == _FAILED_EARLIER else 3 - status[row]


@kernel(inner=True)
def factors(cover: float, cover_before: float, t: float) -> tuple[float, float]:
    """The player's new factor over its old one, for a row that passes its test and for one that fails it."""
    over_old = 1 / (cover_before * (1 - t) + t)
    return (cover * (1 - t) + t) * over_old, cover * (1 - t) * over_old


@kernel(inner=True)
def rates(cover: float, cover_before: float, t: float, weight: float, failing: float) -> tuple[float, float]:
    """The player's part of the sum below, for a row that passes its test and for one that fails it."""
    taken_back = (1 - cover_before) / (cover_before * (1 - t) + t)
    return weight * ((1 - cover) / (cover * (1 - t) + t) - taken_back), weight * (failing - taken_back)


@kernel(inner=True)
def _pass_down(edge: Edge, share: float, rule: np.ndarray, above: np.ndarray, products: np.ndarray) -> None:
    """A node's products: those above it, with the player's new factor in place of its old one."""
    cover, cover_before, status = edge
    for point in range(rule.shape[1]):
        if_passes, if_fails = factors(cover, cover_before, rule[0, point])
        for row in range(len(status)):
            change = if_fails if status[row] == _FAILS_HERE else share
            products[point, row] = above[point, row] * (if_passes if status[row] == PASSES else change)


@kernel(inner=True)
def _pass_up(
    edge: Edge,
    scale: float,
    sums: np.ndarray,
    rule: np.ndarray,
    contribution: np.ndarray,
    above: np.ndarray,
    above_is_set: bool,
) -> None:
    """Credit the player for `scale * sums`, the total of the leaves below, and add that to the parent's."""
    cover, cover_before, status = edge
    for point in range(rule.shape[1]):
        if_passes, if_fails = rates(cover, cover_before, rule[0, point], rule[1, point], rule[2, point])
        for row in range(len(status)):
            amount, rate = scale * sums[point, row], if_fails if status[row] == _FAILS_HERE else 0.0
            contribution[row] += amount * (if_passes if status[row] == PASSES else rate)
            above[point, row] = amount + (above[point, row] if above_is_set else 0.0)


@kernel(inner=True)
def _edge_at(path: TreePath, status: np.ndarray, level: int) -> Edge:
    return Edge(path.cover[level], path.cover[path.earlier[level]], status[level])


@kernel
def add_contributions(
    model: PlayerTrees,
    trees: Trees,
    rule: np.ndarray,
    block: np.ndarray,
    path: TreePath,
    workspace: ShapWorkspace,
    contributions: np.ndarray,
) -> None:
    """Add the trees' Shapley values to players x outputs x rows. `rule` is the quadrature rule."""
    nodes = model.nodes
    for tree in range(len(trees.root)):
        root = path.node[0] = trees.root[tree]
        level = side = 0
        while True:
            node = path.node[level]
            is_leaf = nodes.feature[node] == LEAF
            if not is_leaf and side < 2:
                level += 1
                share = enter_child(model, path, root, level, side)
                status, before = workspace.status[level], workspace.status[path.earlier[level]]
                cells, missing_left = block[model.line[nodes.feature[node]]], nodes.missing_left[node]
                if side == 1:
                    turn_right(status)
                elif nodes.threshold[node] == nodes.threshold[node]:
                    compare_by_order(cells, nodes.threshold[node], missing_left, before, status)
                else:
                    codes = model.categories[nodes.set_start[node] :][: nodes.set_size[node]]
                    compare_by_set(cells, codes, missing_left, before, status, workspace.in_set)
                for offset in range(trees.width[tree] if side == 0 else 0):
                    workspace.has_sum[level - 1, offset] = False
                edge = _edge_at(path, workspace.status, level)
                _pass_down(edge, share, rule, workspace.products[level - 1], workspace.products[level])
                side = 0
                continue
            if level == 0:
                break
            for offset in range(trees.width[tree]):
                if is_leaf:
                    scale = trees.weight[tree] * model.values[nodes.value_start[node] + offset]
                    sums = workspace.products[level]
                else:
                    scale, sums = 1.0 * workspace.has_sum[level, offset], workspace.sums[level, offset]
                if scale != 0:
                    contribution = contributions[path.player[level], trees.output[tree] + offset]
                    above, is_set = workspace.sums[level - 1, offset], workspace.has_sum[level - 1, offset]
                    _pass_up(
                        _edge_at(path, workspace.status, level),
                        scale,
                        sums,
                        rule,
                        contribution,
                        above,
                        is_set,
                    )
                    workspace.has_sum[level - 1, offset] = True
            side = 1 if leave_child(model, path, root, level) else 2
            level -= 1
