"""The TreeSHAP kernels: one tour of each tree serves a whole block of rows.

On the way to a leaf, let `kept` be the share of training weight that a player's tests let through, and
`passes` be 1 if the row passes them all, else 0. With the factor `kept * (1 - t) + passes * t` for each
player, the leaf gives a player

    value * (passes - kept) * (the integral over [0, 1] of the other players' factors' product).

Gauss-Legendre points integrate that polynomial exactly. The product at each point is handed down the
tree, and its sum over leaves is handed up, so a node costs a few operations a point. A later test of the
same player takes back the credit of the earlier one. Nothing is divided by a share, so depth costs no
accuracy.
"""

from typing import NamedTuple

import numpy as np

from sapwood.model.ensemble import LEAF, Nodes, Trees
from sapwood.runtime.jit import kernel

# How a row stands with the player whose test leads to a node.
_FAILED_EARLIER, _FAILS_HERE, _PASSES = 0, 1, 2


class Game(NamedTuple):
    """An ensemble whose features are grouped into players."""

    nodes: Nodes
    categories: np.ndarray
    values: np.ndarray
    line: np.ndarray  # int64, by feature: its line in a block
    player: np.ndarray  # int64, by feature


class Path(NamedTuple):
    """From the root to the present node, an entry a level. Level 0 also stands for "not yet tested"."""

    node: np.ndarray  # int64
    player: np.ndarray  # int64: whose test leads here
    earlier: np.ndarray  # int64: the level to which that player's previous test led
    kept: np.ndarray  # float64: the share of weight that all its tests so far let through
    latest: np.ndarray  # int64, by player: the level to which its latest test led


class Room(NamedTuple):
    """What each row of a block holds at each level."""

    standing: np.ndarray  # int64, levels x rows
    products: np.ndarray  # levels x points x rows
    sums: np.ndarray  # levels x width x points x rows: value * product, over the leaves visited below
    has_sum: np.ndarray  # bool, levels x width: most of a classifier's subtrees lack most classes
    in_set: np.ndarray  # bool, by category code + 1; the last entry is for all higher codes


class Edge(NamedTuple):
    """The way into a node: its player's `kept` with and without the last test, and how each row stands."""

    kept: float
    kept_before: float
    standing: np.ndarray


def make_path(n_levels: int, n_players: int) -> Path:
    node, player, earlier = np.zeros((3, n_levels), np.int64)
    return Path(node, player, earlier, np.ones(n_levels), np.zeros(n_players, np.int64))


def make_room(n_levels: int, width: int, n_points: int, n_rows: int, n_codes: int) -> Room:
    return Room(
        np.full((n_levels, n_rows), _PASSES, np.int64),
        np.ones((n_levels, n_points, n_rows)),
        np.empty((n_levels, width, n_points, n_rows)),
        np.zeros((n_levels, width), bool),
        np.zeros(n_codes + 2, bool),
    )


@kernel(inner=True)
def _enter(game: Game, path: Path, root: int, level: int, side: int) -> float:
    """Put a child of the node above `level` on the path; returns its share of that node's weight."""
    nodes, parent = game.nodes, path.node[level - 1]
    left, player = root + nodes.left[parent], game.player[nodes.feature[parent]]
    total = nodes.weight[left] + nodes.weight[left + 1]
    share = nodes.weight[left + side] / total if total > 0 else 0.5
    path.node[level], path.player[level], path.earlier[level] = left + side, player, path.latest[player]
    path.kept[level] = path.kept[path.earlier[level]] * share
    path.latest[player] = level
    return share


@kernel(inner=True)
def _leave(game: Game, path: Path, root: int, level: int) -> bool:
    """Take the node at `level` off the path; returns whether it was a left child."""
    path.latest[path.player[level]] = path.earlier[level]
    return path.node[level] == root + game.nodes.left[path.node[level - 1]]  # type: ignore[no-any-return]


@kernel
def survey(
    game: Game, trees: Trees, path: Path, reach: np.ndarray, shapes: np.ndarray, means: np.ndarray
) -> None:
    """Fill trees x 2 with each tree's depth and most players on a path, and add its mean to `means`."""
    for tree in range(len(trees.root)):
        root = path.node[0] = trees.root[tree]
        level = side = n_players = 0
        reach[0] = trees.weight[tree]
        while True:
            node = path.node[level]
            if game.nodes.feature[node] == LEAF:
                shapes[tree, 0], shapes[tree, 1] = (
                    max(shapes[tree, 0], level),
                    max(shapes[tree, 1], n_players),
                )
                for offset in range(trees.width[tree]):
                    value = game.values[game.nodes.value_start[node] + offset]
                    means[trees.output[tree] + offset] += reach[level] * value
            elif side < 2:
                level += 1
                reach[level] = reach[level - 1] * _enter(game, path, root, level, side)
                n_players += path.earlier[level] == 0
                side = 0
                continue
            if level == 0:
                break
            n_players -= path.earlier[level] == 0
            side = 1 if _leave(game, path, root, level) else 2
            level -= 1


@kernel(inner=True)
def _test_order(
    cells: np.ndarray, threshold: float, missing_left: bool, before: np.ndarray, standing: np.ndarray
) -> None:
    """Set how each row stands at a left child, from how it stood `before` with the same player."""
    for row in range(len(cells)):
        left = (cells[row] <= threshold) | ((cells[row] != cells[row]) & missing_left)
        standing[row] = _FAILS_HERE + left if before[row] == _PASSES else _FAILED_EARLIER


@kernel(inner=True)
def _test_set(
    cells: np.ndarray,
    codes: np.ndarray,
    missing_left: bool,
    before: np.ndarray,
    standing: np.ndarray,
    in_set: np.ndarray,
) -> None:
    """The same for a test by category."""
    for code in codes:
        in_set[code + 1] = True
    for row in range(len(cells)):
        left = missing_left if cells[row] != cells[row] else in_set[min(int(cells[row]) + 1, len(in_set) - 1)]
        standing[row] = _FAILS_HERE + left if before[row] == _PASSES else _FAILED_EARLIER
    for code in codes:
        in_set[code + 1] = False


@kernel(inner=True)
def _turn_right(standing: np.ndarray) -> None:
    """From how rows stood at a left child to how they stand at its sibling."""
    for row in range(len(standing)):
        standing[row] = _FAILED_EARLIER if standing[row] == _FAILED_EARLIER else 3 - standing[row]


@kernel(inner=True)
def _hand_down(edge: Edge, share: float, rule: np.ndarray, above: np.ndarray, products: np.ndarray) -> None:
    """A node's products: those above it, with the player's new factor in place of its old one."""
    kept, kept_before, standing = edge
    for point in range(rule.shape[1]):
        t = rule[0, point]
        over_old = 1 / (kept_before * (1 - t) + t)
        if_passes, if_fails = (kept * (1 - t) + t) * over_old, kept * (1 - t) * over_old
        for row in range(len(standing)):
            change = if_fails if standing[row] == _FAILS_HERE else share
            products[point, row] = above[point, row] * (if_passes if standing[row] == _PASSES else change)


@kernel(inner=True)
def _hand_up(
    edge: Edge,
    scale: float,
    sums: np.ndarray,
    rule: np.ndarray,
    credit: np.ndarray,
    above: np.ndarray,
    above_is_set: bool,
) -> None:
    """Credit the player for `scale * sums`, the total of the leaves below, and add that to the parent's."""
    kept, kept_before, standing = edge
    for point in range(rule.shape[1]):
        t, weight = rule[0, point], rule[1, point]
        taken_back = (1 - kept_before) / (kept_before * (1 - t) + t)
        if_passes = weight * ((1 - kept) / (kept * (1 - t) + t) - taken_back)
        if_fails = weight * (-1 / (1 - t) - taken_back)
        for row in range(len(standing)):
            amount, rate = scale * sums[point, row], if_fails if standing[row] == _FAILS_HERE else 0.0
            credit[row] += amount * (if_passes if standing[row] == _PASSES else rate)
            above[point, row] = amount + (above[point, row] if above_is_set else 0.0)


@kernel(inner=True)
def _edge_at(path: Path, standing: np.ndarray, level: int) -> Edge:
    return Edge(path.kept[level], path.kept[path.earlier[level]], standing[level])


@kernel
def add_credits(
    game: Game,
    trees: Trees,
    rule: np.ndarray,
    block: np.ndarray,
    path: Path,
    room: Room,
    credits: np.ndarray,
) -> None:
    """Add the trees' Shapley values to players x outputs x rows. `rule` is the points, then their weights."""
    nodes = game.nodes
    for tree in range(len(trees.root)):
        root = path.node[0] = trees.root[tree]
        level = side = 0
        while True:
            node = path.node[level]
            is_leaf = nodes.feature[node] == LEAF
            if not is_leaf and side < 2:
                level += 1
                share = _enter(game, path, root, level, side)
                standing, before = room.standing[level], room.standing[path.earlier[level]]
                cells, missing_left = block[game.line[nodes.feature[node]]], nodes.missing_left[node]
                if side == 1:
                    _turn_right(standing)
                elif nodes.threshold[node] == nodes.threshold[node]:
                    _test_order(cells, nodes.threshold[node], missing_left, before, standing)
                else:
                    codes = game.categories[nodes.set_start[node] :][: nodes.set_size[node]]
                    _test_set(cells, codes, missing_left, before, standing, room.in_set)
                for offset in range(trees.width[tree] if side == 0 else 0):
                    room.has_sum[level - 1, offset] = False
                edge = _edge_at(path, room.standing, level)
                _hand_down(edge, share, rule, room.products[level - 1], room.products[level])
                side = 0
                continue
            if level == 0:
                break
            for offset in range(trees.width[tree]):
                if is_leaf:
                    scale = trees.weight[tree] * game.values[nodes.value_start[node] + offset]
                    sums = room.products[level]
                else:
                    scale, sums = 1.0 * room.has_sum[level, offset], room.sums[level, offset]
                if scale != 0:
                    credit = credits[path.player[level], trees.output[tree] + offset]
                    above, is_set = room.sums[level - 1, offset], room.has_sum[level - 1, offset]
                    _hand_up(_edge_at(path, room.standing, level), scale, sums, rule, credit, above, is_set)
                    room.has_sum[level - 1, offset] = True
            side = 1 if _leave(game, path, root, level) else 2
            level -= 1
