"""Numbering a shallow tree's leaves by their paths: bit `d` says whether a row went right at level `d`.

Where a whole level has one test, as in a symmetric tree, that test's bitset is the bit, and the level's nodes
cost nothing. Elsewhere the earlier bits select among the level's tests, by a reduced decision diagram
(Bryant, 1986). A row may sit out a level, in a leaf or in a node that a later level splits. Its bit may then
be anything, so a leaf's value stands under every such number.

All bitsets lie in one array of slots: a path's 8 bits, no rows, the tests, and then the selections' results.
"""

from typing import NamedTuple

import numpy as np

from sapwood.model.predictors.bit_slices import bits_to_bytes
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import Symbol, VectorArray, on_vectors

MAX_DEPTH = 8
NO_ROWS, FIRST_TEST = MAX_DEPTH, MAX_DEPTH + 1  # slots

_MAX_NUMBERS_PER_LEAF = 8  # so that a sparse tree's values do not crowd the cache
_ANY = -1  # in place of a slot, for rows that sit out a level

SELECTION = np.dtype([(name, np.uint32) for name in ("result", "bit", "if_left", "if_right")])
LEVEL = np.dtype(
    [
        ("first", np.uint32),  # of its selections
        ("stop", np.uint32),
        ("result", np.uint32),
        ("line", np.int32),  # if its tests differ only on that line's missing values; else -1
        ("any_test", np.uint32),
    ]
)


class Paths(NamedTuple):
    """The trees that are numbered by path. The other arrays are those trees x paths."""

    trees: np.ndarray
    depths: np.ndarray
    splits: list[np.ndarray]  # for each level: the node that splits the path so far, or -1
    leaves: np.ndarray


def find_paths(ensemble: TreeEnsemble, test_of_node: np.ndarray, tests: np.ndarray) -> Paths:
    """A tree with few enough cuts gets a level for each. In any other, a level is a depth."""
    turns = _turns_by_cut(ensemble, np.append(_cuts(tests), 0)[test_of_node])
    is_by_cut = np.isin(np.arange(ensemble.n_trees), _walk(ensemble, turns).trees)
    return _walk(ensemble, turns * is_by_cut.repeat(ensemble.tree_sizes))


def _cuts(tests: np.ndarray) -> np.ndarray:
    """A number for each test, the same for those that differ only in their missing side or their set."""
    return np.asarray(256 * tests["line"].astype(np.int64) + tests["first_right_bin"])


def _turns_by_cut(ensemble: TreeEnsemble, cuts: np.ndarray) -> np.ndarray:
    """For each node, a number that orders its tree's cuts so that a parent's comes before its child's."""
    nodes, tree = ensemble.nodes, ensemble.tree_of_node
    inner, turns = np.flatnonzero(nodes.feature != LEAF), np.zeros(len(tree), np.int64)
    _, turns[inner] = np.unique(tree[inner] * (cuts.max(initial=0) + 1) + cuts[inner], return_inverse=True)
    left = ensemble.trees.root[tree[inner]] + nodes.left[inner]
    parents, children = np.tile(inner, 2), np.append(left, left + 1)
    is_step = (nodes.feature[children] != LEAF) & (turns[children] != turns[parents])
    earlier, later, ranks = turns[parents[is_step]], turns[children[is_step]], np.zeros_like(turns)
    for _ in range(MAX_DEPTH - 1):
        np.maximum.at(ranks, later, ranks[earlier] + 1)
    return np.asarray(ranks[turns] * len(turns) + turns)


def _walk(ensemble: TreeEnsemble, turns: np.ndarray) -> Paths:
    """Each level splits those of the nodes reached whose turn is earliest."""
    nodes, roots = ensemble.nodes, ensemble.trees.root[:, None]
    at, depths, splits = roots, np.zeros(len(roots), np.int64), list[np.ndarray]()
    max_numbers = np.minimum(_MAX_NUMBERS_PER_LEAF * (ensemble.tree_sizes // 2 + 1), 2**MAX_DEPTH)
    while (is_split := nodes.feature[at] != LEAF).any():
        depths += is_split.any(axis=1)
        if 2 * at.shape[1] > max_numbers.max():
            break
        waiting = np.where(is_split, turns[at], np.iinfo(np.int64).max)
        is_split &= waiting == waiting.min(axis=1, keepdims=True)
        splits.append(np.where(is_split, at, -1))
        left = np.where(is_split, roots + nodes.left[at], at)
        at = np.hstack([left, left + is_split])
    trees = np.flatnonzero(2**depths <= max_numbers)
    return Paths(trees, depths[trees], [level[trees] for level in splits], at[trees])


def plan_levels(paths: Paths, test_of_node: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trees x MAX_DEPTH levels, and all their selections."""
    levels, planned = np.zeros((len(paths.trees), MAX_DEPTH), LEVEL), [np.empty(0, SELECTION)]
    levels["result"], levels["line"] = NO_ROWS, -1
    cuts = np.where(tests["category_set"] < 0, _cuts(tests), -1 - np.arange(len(tests)))  # sets must match
    for depth, nodes in enumerate(paths.splits):
        own, level = np.where(nodes < 0, -1, test_of_node[nodes]), levels[:, depth]
        one = own.max(axis=1)
        is_one_cut = ((own < 0) | (cuts[own] == cuts[one, None])).all(axis=1) & (one >= 0)
        level["line"], level["any_test"] = np.where(is_one_cut, tests["line"][one], -1), FIRST_TEST + one
        slots = np.where(own < 0, _ANY, FIRST_TEST + own)
        results, counts, selections = _reduced(slots, FIRST_TEST + len(tests))
        level["result"] = np.where(results == _ANY, NO_ROWS, results)
        level["stop"] = sum(map(len, planned)) + np.cumsum(counts)
        level["first"] = level["stop"] - counts
        planned.append(selections)
    return levels, np.concatenate(planned)


def _reduced(slots: np.ndarray, first_free: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From trees x paths: each tree's final slot, its number of selections, and those, tree after tree."""
    counts, n_slots = np.zeros(len(slots), np.int64), first_free + 2**MAX_DEPTH
    owners, selections = [np.empty(0, np.int64)], [np.empty(0, SELECTION)]
    for bit in reversed(range(slots.shape[1].bit_length() - 1)):
        left, right = np.hsplit(slots, 2)
        trees, columns = np.nonzero((left != right) & (left != _ANY) & (right != _ANY))
        keys = (trees * n_slots + left[trees, columns]) * n_slots + right[trees, columns]
        keys, positions = np.unique(keys, return_inverse=True)
        owner, new = keys // n_slots**2, np.empty(len(keys), SELECTION)
        new["result"] = first_free + counts[owner] + np.arange(len(keys)) - np.searchsorted(owner, owner)
        new["bit"], new["if_left"], new["if_right"] = bit, keys // n_slots % n_slots, keys % n_slots
        slots = np.maximum(left, right)
        slots[trees, columns] = new["result"][positions]
        counts += np.bincount(owner, minlength=len(counts))
        owners.append(owner)
        selections.append(new)
    return slots[:, 0], counts, np.concatenate(selections)[np.argsort(np.concatenate(owners), kind="stable")]


@on_vectors
def _select(slots: VectorArray, result: Symbol, bit: Symbol, if_left: Symbol, if_right: Symbol) -> None:
    left = slots[if_left]
    slots[result] = left ^ (left ^ slots[if_right]) & slots[bit]


@on_vectors
def _copy(slots: VectorArray, target: Symbol, source: Symbol) -> None:
    slots[target] = slots[source]


@kernel(inner=True)
def number_paths(
    levels: np.ndarray, selections: np.ndarray, has_missing: np.ndarray, slots: np.ndarray, found: np.ndarray
) -> None:
    """Write a byte for each row: its path down one tree."""
    for depth in range(MAX_DEPTH):
        level = levels[depth]
        if level.line >= 0 and not has_missing[level.line]:
            _copy(slots, depth, level.any_test)
            continue
        for index in range(level.first, level.stop):
            own = selections[index]
            _select(slots, own.result, own.bit, own.if_left, own.if_right)
        _copy(slots, depth, level.result)
    bits_to_bytes(slots, found)
