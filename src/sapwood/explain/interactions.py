"""SHAP interaction values (Lundberg and others, 2020), in the terms of `tree_shap.py`.

A leaf gives each of two players on its path half of

    value * (passes - cover of one) * (passes - cover of the other) * (the integral of the others' factors).
"""

from typing import NamedTuple

import numpy as np

from sapwood.explain.tree_shap import (
    PASSES,
    PlayerTrees,
    TreePath,
    compare_by_order,
    compare_by_set,
    enter_child,
    leave_child,
    turn_right,
)
from sapwood.model.trees.ensemble import LEAF, Trees
from sapwood.runtime.compiler.jit import kernel


class PairWorkspace(NamedTuple):
    """Scratch arrays for a block of rows."""

    status: np.ndarray  # int64, levels x rows
    in_set: np.ndarray  # bool, as in ShapWorkspace
    product: np.ndarray  # points x rows: all the players' factors, times the point's weight
    ratios: np.ndarray  # levels x points x rows: (passes - cover) / factor
    integral: np.ndarray  # rows


def make_pair_workspace(n_levels: int, n_points: int, n_rows: int, n_codes: int) -> PairWorkspace:
    return PairWorkspace(
        np.full((n_levels, n_rows), PASSES, np.int64),
        np.zeros(n_codes + 2, bool),
        np.empty((n_points, n_rows)),
        np.empty((n_levels, n_points, n_rows)),
        np.empty(n_rows),
    )


@kernel(inner=True)
def _measure_path(path: TreePath, depth: int, rule: np.ndarray, work: PairWorkspace) -> None:
    """Fill `product`, and `ratios` at the level of each player's last test."""
    for point in range(rule.shape[1]):
        t, product = rule[0, point], work.product[point]
        for row in range(len(product)):
            product[row] = rule[1, point]
        for level in range(1, depth + 1):
            if path.latest[path.player[level]] == level:
                cover, status, ratios = path.cover[level], work.status[level], work.ratios[level, point]
                failing = cover * (1 - t)
                if_passes, if_fails = (1 - cover) / (failing + t), rule[2, point]
                for row in range(len(product)):
                    product[row] *= failing + t if status[row] == PASSES else failing
                    ratios[row] = if_passes if status[row] == PASSES else if_fails


@kernel(inner=True)
def _integrate(work: PairWorkspace, one: int, other: int) -> None:
    integral = work.integral
    for row in range(len(integral)):
        integral[row] = 0
    for point in range(len(work.product)):
        product, first, second = work.product[point], work.ratios[one, point], work.ratios[other, point]
        for row in range(len(integral)):
            integral[row] += product[row] * first[row] * second[row]


@kernel(inner=True)
def _credit(
    first: np.ndarray, second: np.ndarray, output: int, scale: float, integral: np.ndarray, pairs: np.ndarray
) -> None:
    """Share an interaction of two players among their columns, which each lists after their number."""
    share = scale / (first[0] * second[0])
    for one in range(1, first[0] + 1):
        for other in range(1, second[0] + 1):
            own = pairs[first[one], second[other], output]
            for row in range(len(integral)):
                own[row] += share * integral[row]


@kernel
def add_interactions(
    model: PlayerTrees,
    trees: Trees,
    rule: np.ndarray,
    block: np.ndarray,
    path: TreePath,
    work: PairWorkspace,
    players: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add to columns x columns x outputs x rows, on one side of the diagonal or the other."""
    nodes = model.nodes
    for tree in range(len(trees.root)):
        root = path.node[0] = trees.root[tree]
        level = side = 0
        while True:
            node = path.node[level]
            is_leaf = nodes.feature[node] == LEAF
            if not is_leaf and side < 2:
                level += 1
                enter_child(model, path, root, level, side)
                status, before = work.status[level], work.status[path.earlier[level]]
                cells, missing_left = block[model.line[nodes.feature[node]]], nodes.missing_left[node]
                if side == 1:
                    turn_right(status)
                elif nodes.threshold[node] == nodes.threshold[node]:
                    compare_by_order(cells, nodes.threshold[node], missing_left, before, status)
                else:
                    codes = model.categories[nodes.set_start[node] :][: nodes.set_size[node]]
                    compare_by_set(cells, codes, missing_left, before, status, work.in_set)
                side = 0
                continue
            if level == 0:
                break
            if is_leaf:
                _measure_path(path, level, rule, work)
            for one in range(1, level if is_leaf else 0):
                for other in range(one + 1, level + 1):
                    first, second = path.player[one], path.player[other]
                    if path.latest[first] != one or path.latest[second] != other:
                        continue
                    _integrate(work, one, other)
                    for offset in range(trees.width[tree]):
                        scale = trees.weight[tree] * model.values[nodes.value_start[node] + offset] / 2
                        if scale != 0:
                            output = trees.output[tree] + offset
                            _credit(players[first], players[second], output, scale, work.integral, pairs)
            side = 1 if leave_child(model, path, root, level) else 2
            level -= 1
