"""Cost-complexity pruning: the subtree that minimises `loss + alpha * leaves`, for every alpha at once."""

from dataclasses import replace

import numpy as np

from sapwood.grow.exact.grower import ExactTree
from sapwood.grow.exact.heap import pop, push
from sapwood.grow.exact.state import ENTRY, ZERO
from sapwood.model.trees.ensemble import LEAF, Nodes, parents_of, spans
from sapwood.runtime.compiler.jit import kernel


def collapse_alphas(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """For one tree: the smallest alpha that removes each split, and the splits that are weakest links.

    A leaf's alpha is 0. A node's is never above its parent's.
    """
    parents, splits = parents_of(nodes), np.flatnonzero(nodes.feature != LEAF)
    alphas, heads = np.zeros(len(parents)), np.arange(len(parents))
    heap = np.empty(2 * len(splits), ENTRY)
    _join_links(
        splits, parents, nodes.continues, nodes.gain.copy(), np.ones(len(parents)), heads, heap, alphas
    )
    return alphas, splits[heads[splits] == splits]


@kernel
def _join_links(
    splits: np.ndarray,
    parents: np.ndarray,
    continues: np.ndarray,
    gains: np.ndarray,
    sizes: np.ndarray,
    heads: np.ndarray,
    heap: np.ndarray,
    alphas: np.ndarray,
) -> None:
    """Group the splits that are pruned together, strongest first, in O(n log n).

    The group with the most gain for each split lasts as long as its parent's does. So it joins that
    group, unless that one is settled already; then its own ratio is its alpha. Gains are only ever
    added, so no alpha can round to below zero.
    """
    for split in splits:
        alphas[split] = -1.0
        if continues[split]:  # a multiway split is pruned as a whole
            heads[split] = heads[parents[split]]
            sizes[heads[split]] += 1
    size = ZERO
    for split in splits:
        push(heap, size, gains[split] / sizes[split], split)
        size += 1
    while size:
        group = pop(heap, size)
        size -= 1
        if heads[group] != group or alphas[group] >= 0:
            continue
        above = max(parents[group], 0)
        while heads[above] != above:
            heads[above] = heads[heads[above]]
            above = heads[above]
        if group == 0 or alphas[above] >= 0:
            alphas[group] = min(gains[group] / sizes[group], alphas[above] if group else np.inf)
        else:
            heads[group] = above
            gains[above] += gains[group]
            sizes[above] += sizes[group]
            push(heap, size, gains[above] / sizes[above], above)
            size += 1
    for split in splits:
        alphas[split] = alphas[heads[split]]


def pruned(grown: ExactTree, alpha: float) -> ExactTree:
    """The tree without the splits that `alpha` removes; 0 removes none. It needs its inner values."""
    if alpha == 0:
        return grown
    tree = grown.tree
    stays = collapse_alphas(tree.nodes)[0] > alpha
    kept = stays[parents_of(tree.nodes)]
    kept[0] = True
    nodes, stays = Nodes(*(field[kept] for field in tree.nodes)), stays[kept]
    nodes.left[:] = (np.cumsum(kept) - 1)[nodes.left]
    for field in (nodes.threshold, nodes.left, nodes.missing_left, nodes.set_size, nodes.gain):
        field[~stays] = 0
    nodes.feature[~stays] = LEAF
    categories = tree.categories[spans(nodes.set_start, nodes.set_size)]
    nodes.set_start[:] = np.where(nodes.set_size, np.cumsum(nodes.set_size) - nodes.set_size, 0)
    used, positions = np.unique(np.where(stays, 0, nodes.value_start), return_inverse=True)
    width = len(tree.base)
    nodes.value_start[:] = positions * width
    values = tree.values[used[:, None] + np.arange(width)].ravel()
    tree = replace(tree, nodes=nodes, categories=categories, values=values)
    return ExactTree(tree, grown.neighbours[kept], grown.rows, grown.starts[kept])
