"""From grown trees, which speak of bins, to the one tree model, which speaks of values."""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.layout import NODE
from sapwood.model.trees.ensemble import LEAF, Link, TreeEnsemble, make_nodes, make_trees
from sapwood.table.bins import MISSING_BIN, Bins


class GrownTree(NamedTuple):
    """A tree's nodes, and what each slot adds to the score `output`."""

    output: int
    nodes: np.ndarray
    values: np.ndarray


def to_ensemble(grown: list[GrownTree], bins: Bins, base: np.ndarray, link: Link) -> TreeEnsemble:
    # NumPy would join records one field at a time.
    nodes = np.frombuffer(b"".join(tree.nodes.view(np.uint8).data for tree in grown), NODE)
    sizes = np.array([len(tree.nodes) for tree in grown], np.int64)
    n_leaves = sizes // 2 + 1
    is_split = nodes["left"] > 0
    by_set, by_order = is_split & nodes["is_category"], is_split & ~nodes["is_category"]

    threshold = np.where(by_set, np.nan, 0.0)
    threshold[by_order] = bins.edges[nodes["feature"][by_order], nodes["last_left_bin"][by_order]]
    members = np.unpackbits(nodes["left_bins"][by_set], axis=1, count=MISSING_BIN, bitorder="little")
    set_size = np.zeros(len(nodes), np.int64)
    set_size[by_set] = members.sum(axis=1)
    return TreeEnsemble(
        make_nodes(
            len(nodes),
            feature=np.where(is_split, nodes["feature"], LEAF),
            threshold=threshold,
            left=nodes["left"],
            missing_left=nodes["missing_left"] * is_split,
            set_start=(np.cumsum(set_size) - set_size) * (set_size > 0),
            set_size=set_size,
            value_start=np.repeat(np.cumsum(n_leaves) - n_leaves, sizes) + nodes["slot"],
            weight=nodes["count"],
            rows=nodes["count"],
            gain=nodes["gain"],
        ),
        make_trees(np.cumsum(sizes) - sizes, 1.0, np.array([tree.output for tree in grown]), 1),
        np.nonzero(members)[1].astype(np.int32),
        np.concatenate([np.empty(0), *(tree.values for tree in grown)]),
        base,
        link,
    )


def keep_monotone(nodes: np.ndarray, values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Slots' values moved just enough that each constrained split's sides meet at most in the middle."""
    means, weights, left = values[nodes["slot"]], nodes["hessian"].astype(np.float64), nodes["left"]
    splits = np.flatnonzero(left)
    for node in splits[::-1]:
        children = slice(left[node], left[node] + 2)
        means[node] = np.average(means[children], weights=weights[children])
    lowest, highest = np.full(len(nodes), -np.inf), np.full(len(nodes), np.inf)
    for node in splits:
        children = slice(left[node], left[node] + 2)
        lowest[children], highest[children] = lowest[node], highest[node]
        if direction := directions[nodes["feature"][node]]:
            low, high = (left[node], left[node] + 1)[::direction]
            highest[low] = lowest[high] = means[children].clip(lowest[node], highest[node]).mean()
    bounded = values.copy()
    bounded[nodes["slot"][left == 0]] = means.clip(lowest, highest)[left == 0]
    return bounded
