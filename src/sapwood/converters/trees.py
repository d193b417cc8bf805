"""Trees with their nodes in any order, and how they become a `TreeEnsemble`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapwood.model.checks import require
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, concatenate, make_nodes, make_trees


@dataclass
class SourceTree:
    """Node 0 is the root, and a leaf has a negative `left`. Only the leaves' values and weights are read.

    Tests mean what they do in `Nodes`: a node in `left_sets` sends those category codes left, and all others,
    unseen ones included, right.
    """

    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_left: np.ndarray
    values: np.ndarray  # nodes, or nodes x width
    weight: np.ndarray
    rows: np.ndarray | None = None
    gain: np.ndarray | None = None
    left_sets: Mapping[int, Sequence[int]] = field(default_factory=dict)
    output: int = 0
    scale: float = 1.0

    def swap_children(self, nodes: Any) -> None:
        self.left[nodes], self.right[nodes] = self.right[nodes].copy(), self.left[nodes].copy()
        self.missing_left[nodes] = ~self.missing_left[nodes]


def float32_at_most(limits: Any) -> np.ndarray:
    """The float64 thresholds that send a value left exactly when its nearest float32 is at most `limits`."""
    limits = np.asarray(limits, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        low = limits.astype(np.float32)
        low = np.where(low > limits, np.nextafter(low, np.float32(-np.inf)), low)
        # Rounding overflows midway between the largest float32 and 2^128.
        ends = np.array([low, np.nextafter(low, np.float32(np.inf))], np.float64).clip(-(2.0**128), 2.0**128)
        middle = ends.mean(axis=0)
        middle = np.where(middle.astype(np.float32) <= low, middle, np.nextafter(middle, -np.inf))
    return np.where(low == np.inf, np.inf, middle)


def float32_below(limits: Any) -> np.ndarray:
    """The same for a nearest float32 that is less than `limits`, which stand for float32s."""
    with np.errstate(over="ignore"):
        return float32_at_most(np.nextafter(np.asarray(limits, np.float32), np.float32(-np.inf)))


def set_bits(words: Any) -> list[int]:
    """The members of a set that is stored as bits in 32-bit words."""
    bits = np.unpackbits(np.ascontiguousarray(words, "<u4").view(np.uint8), bitorder="little")
    return list(np.flatnonzero(bits).tolist())


def ensemble_of(trees: Sequence[SourceTree]) -> TreeEnsemble:
    """The trees in order, with the columns as features and no base."""
    require(trees, "it has no trees")
    return concatenate([_in_level_order(tree) for tree in trees])


def _in_level_order(tree: SourceTree) -> TreeEnsemble:
    levels, n_nodes = [np.zeros(1, np.int64)], 1
    while len(parents := levels[-1][tree.left[levels[-1]] >= 0]):
        levels.append(np.stack([tree.left[parents], tree.right[parents]], axis=1).ravel())
        n_nodes += len(levels[-1])
        require(n_nodes <= len(tree.left) and levels[-1].min() > 0, "its nodes do not form trees")
    order = np.concatenate(levels)
    is_split = tree.left[order] >= 0
    require((tree.column[order][is_split] >= 0).all(), "a node tests an unknown column")
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1, 0)
    values = np.array(tree.values, np.float64).reshape(len(tree.left), -1)[order]
    weight, gain = np.array(tree.weight, np.float64)[order], np.zeros(n_nodes)
    rows = np.zeros(n_nodes) if tree.rows is None else tree.rows[order]

    stop = n_nodes
    for level in reversed(levels):
        own = stop - len(level) + np.flatnonzero(is_split[stop - len(level) : stop])
        one, other, stop = left[own], left[own] + 1, stop - len(level)
        weight[own], rows[own] = weight[one] + weight[other], rows[one] + rows[other]
        share = np.divide(weight[one], weight[own], out=np.full(len(own), 0.5), where=weight[own] > 0)
        step = values[one] - values[other]
        values[own] = values[other] + share[:, None] * step
        gain[own] = weight[other] * share * (step**2).sum(axis=1)  # the variance that the split explains

    threshold, sizes, sets = np.where(is_split, tree.threshold[order], 0.0), np.zeros(n_nodes, np.int64), []
    for node in np.flatnonzero(is_split & np.isin(order, list(tree.left_sets))):
        sets.append(np.unique(np.array(tree.left_sets[int(order[node])], np.int32)))
        threshold[node], sizes[node] = np.nan, len(sets[-1])
    nodes = make_nodes(
        n_nodes,
        feature=np.where(is_split, tree.column[order], LEAF),
        threshold=threshold,
        left=left,
        missing_left=tree.missing_left[order] & is_split,
        set_start=np.cumsum(sizes) - sizes,
        set_size=sizes,
        value_start=np.arange(n_nodes) * values.shape[1],
        weight=weight,
        rows=rows,
        gain=gain if tree.gain is None else np.where(is_split, tree.gain[order], 0),
    )
    trees = make_trees(np.zeros(1), tree.scale, tree.output, values.shape[1])
    return TreeEnsemble(
        nodes, trees, np.concatenate([np.empty(0, np.int32), *sets]), values.ravel(), np.zeros(1)
    )
