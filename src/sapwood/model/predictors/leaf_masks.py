"""The one-row predictor for shallow trees, after QuickScorer (Lucchese and others, 2015).

Each leaf has a bit, from left to right, in its tree's 64-bit words. A split that sends a row right clears
the bits of its left subtree, and the lowest bit that is left is the row's leaf. A feature's splits are sorted
by threshold, so a value fails a prefix of them. A table holds the result of every `stride` splits, so a row
ANDs one table row per feature, and then applies the few splits that remain.
"""

from typing import NamedTuple

import numpy as np

from sapwood.model.trees.ensemble import LEAF, Nodes, TreeEnsemble, spans
from sapwood.runtime.compiler.intrinsics import leading_zeros, prefetch, trailing_zeros
from sapwood.runtime.compiler.jit import kernel

_ALL = ~np.uint64(0)
_MAX_READS_PER_TREE = 200  # words x features; with more, traversal is quicker
_MAX_BYTES = 2**26
_WORDS_PER_STRIDE = 8  # a shorter stride makes the table too large for the cache


class LeafMasks(NamedTuple):
    """A value's position is the number of its feature's `edges` that are below it."""

    table: np.ndarray  # uint64, rows x words: for each feature, NaN's row, then one every `stride` splits
    edges: np.ndarray  # float64, each feature's distinct thresholds, or its codes from -1, and then infinity
    n_failed: np.ndarray  # uint64, edges x (the feature's splits below that edge, the same among `clears`)
    clears: np.ndarray  # uint64, splits x (word, mask): the effect of a value above that split
    features: np.ndarray  # uint64, tested features x (feature, first edge, edges, first row, log2 stride)
    trees: np.ndarray  # uint64, trees x (first word, first value, output, width)
    values: np.ndarray  # float64: the weighted values of each tree's leaves, from left to right
    base: np.ndarray

    @property
    def scratch_size(self) -> int:
        return 3 * len(self.features) + len(self.table[0]) + len(self.trees)


def make_leaf_masks(ensemble: TreeEnsemble) -> LeafMasks | None:
    """None where traversal is quicker, or the table would be too large."""
    nodes, trees, tree_of_node = ensemble.nodes, ensemble.trees, ensemble.tree_of_node
    tested, n_leaves = np.flatnonzero(np.bincount(nodes.feature + 1)[1:]), ensemble.tree_sizes // 2 + 1
    first_word = np.append(0, np.cumsum(-(-n_leaves // 64)))
    n_words, n_codes = int(first_word[-1]), int(ensemble.categories.max(initial=0)) + 1
    set_tests = nodes.feature[np.isnan(nodes.threshold) & (nodes.feature != LEAF)]
    category_bytes = n_codes * (len(set_tests) + 8 * n_words * len(np.unique(set_tests)))
    if not 0 < n_words * len(tested) <= _MAX_READS_PER_TREE * ensemble.n_trees:
        return None
    if category_bytes + 8 * (_WORDS_PER_STRIDE + 4) * len(nodes.left) > _MAX_BYTES:
        return None

    left_child = trees.root[tree_of_node] + nodes.left
    n_below, first_bit = np.ones(len(left_child), np.int64), 64 * first_word[tree_of_node]
    _number_leaves(nodes, left_child, n_below, first_bit)
    shift = (n_words // _WORDS_PER_STRIDE).bit_length()
    parts = []
    for feature in tested:
        splits = np.flatnonzero(nodes.feature == feature)
        splits = splits[np.argsort(nodes.threshold[splits], kind="stable")]
        owners, words, masks = _clear_bits(first_bit[splits], n_below[left_child[splits]])
        parts.append(_feature_table(ensemble, splits[owners], words, masks, n_words, shift))
    tables, thresholds, clears, shifts = zip(*parts, strict=True)
    edges, n_failed = zip(
        *(np.unique(np.append(own, np.inf), return_index=True) for own in thresholds), strict=True
    )
    first_clear = np.cumsum([0, *map(len, clears)])[:-1].repeat(list(map(len, edges)))
    first_edge, first_row = (np.append(0, np.cumsum(list(map(len, own)))) for own in (edges, tables))

    leaves = np.flatnonzero(nodes.feature == LEAF)
    leaves = leaves[np.argsort(first_bit[leaves])]
    widths, n_values = trees.width[tree_of_node[leaves]], n_leaves * trees.width
    weights = np.repeat(trees.weight[tree_of_node[leaves]], widths)
    by_tree = [first_word[:-1], np.cumsum(n_values) - n_values, trees.output, trees.width]
    return LeafMasks(
        np.concatenate(tables),
        np.concatenate(edges),
        np.column_stack([np.concatenate(n_failed), np.concatenate(n_failed) + first_clear]).astype(np.uint64),
        np.concatenate(clears),
        np.column_stack([tested, first_edge[:-1], np.diff(first_edge), first_row[:-1], shifts]).astype(
            np.uint64
        ),
        np.column_stack(by_tree).astype(np.uint64),
        weights * ensemble.values[spans(nodes.value_start[leaves], widths)],
        ensemble.base,
    )


def _clear_bits(first: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each word that a run of bits touches: the run, the word, and the mask that clears the run there."""
    n_words = (first + count - 1) // 64 - first // 64 + 1
    runs, words = np.repeat(np.arange(len(first)), n_words), spans(first // 64, n_words)
    low, high = (np.clip(bit[runs] - 64 * words, 0, 64).astype(np.uint64) for bit in (first, first + count))
    return runs, words, ~(_ALL >> np.uint64(64) - (high - low) << low)


def _feature_table(
    ensemble: TreeEnsemble, splits: np.ndarray, words: np.ndarray, masks: np.ndarray, n_words: int, shift: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """One feature's part of `table`, its thresholds, their `clears`, and its log2 stride."""
    nodes, edges = ensemble.nodes, ensemble.nodes.threshold[splits]
    if np.isnan(edges[0]):  # a stride of 1 gives each code a row, and never reads `clears`
        codes = ensemble.categories[spans(nodes.set_start[splits], nodes.set_size[splits])]
        edges, shift = np.arange(-1.0, codes.max(initial=0) + 1), 0
        goes_right = np.ones((len(edges) + 1, len(splits)), bool)
        goes_right[codes + 1, np.repeat(np.arange(len(splits)), nodes.set_size[splits])] = False
        table, clears = np.full((len(edges) + 2, n_words), _ALL), np.zeros((len(edges), 2), np.uint64)
        for row, right in zip(table[1:], goes_right, strict=True):
            np.bitwise_and.at(row, words[right], masks[right])
    else:
        table = np.full(((len(edges) >> shift) + 3, n_words), _ALL)
        np.bitwise_and.at(table, ((np.arange(len(edges)) >> shift) + 2, words), masks)
        table, clears = (
            np.bitwise_and.accumulate(table[:-1]),
            np.column_stack([words.astype(np.uint64), masks]),
        )
    right = ~nodes.missing_left[splits]
    np.bitwise_and.at(table[0], words[right], masks[right])
    return table, edges, clears, shift


@kernel
def _number_leaves(nodes: Nodes, left_child: np.ndarray, n_below: np.ndarray, first_bit: np.ndarray) -> None:
    """Count the leaves under each node, and find the bit of its leftmost leaf from its root's."""
    for node in range(len(left_child) - 1, -1, -1):
        if nodes.feature[node] != LEAF:
            n_below[node] = n_below[left_child[node]] + n_below[left_child[node] + 1]
    for node in range(len(left_child)):
        if nodes.feature[node] != LEAF:
            first_bit[left_child[node]] = first_bit[node]
            first_bit[left_child[node] + 1] = first_bit[node] + n_below[left_child[node]]


@kernel(inner=True)
def _find_positions(edges: np.ndarray, features: np.ndarray, row: np.ndarray, positions: np.ndarray) -> None:
    """A binary search without branches. Features take turns, so that their steps overlap."""
    one, longest = np.uint64(1), np.uint64(0)
    for line in range(len(features)):
        positions[line], longest = 0, max(longest, features[line, 2] - one)
    for level in range(63 - np.int64(leading_zeros(longest)), -1, -1):
        for line in range(len(features)):
            edge = features[line, 1] + min(positions[line] + (one << level), features[line, 2]) - one
            positions[line] += np.uint64(edges[edge] < row[features[line, 0]]) << level


@kernel(inner=True)
def _find_words(masks: LeafMasks, row: np.ndarray, scratch: np.ndarray, words: np.ndarray) -> None:
    """Leave the bits of the leaves that no split rules out. Memory is asked for early, as misses dominate."""
    features, table, clears = masks.features, masks.table, masks.clears
    rows, starts, stops = scratch[: len(features)], scratch[len(features) :], scratch[2 * len(features) :]
    _find_positions(masks.edges, features, row, rows)
    for line in range(len(features)):
        edge, shift = features[line, 1] + rows[line], features[line, 4]
        n_failed, stops[line] = masks.n_failed[edge, 0], masks.n_failed[edge, 1]
        starts[line] = stops[line] - (n_failed - (n_failed >> shift << shift))
        rows[line] = features[line, 3] + (n_failed >> shift) + np.uint64(not np.isnan(row[features[line, 0]]))
        prefetch(table, np.int64(rows[line]) * len(words))
        prefetch(clears, 2 * np.int64(starts[line]))
        prefetch(clears, 2 * np.int64(stops[line]) - 1)
    for word in range(len(words)):
        words[word] = _ALL
    for line in range(0, len(rows), 4):  # four rows a pass; ANDing the last one again is harmless
        last = len(rows) - 1
        a, b = table[rows[line]], table[rows[min(line + 1, last)]]
        c, d = table[rows[min(line + 2, last)]], table[rows[min(line + 3, last)]]
        for word in range(len(words)):
            words[word] &= a[word] & b[word] & c[word] & d[word]
    for line in range(len(features)):
        for split in range(starts[line], stops[line]):
            words[clears[split, 0]] &= clears[split, 1]


@kernel(brief=True)
def score_by_masks(masks: LeafMasks, work: np.ndarray) -> None:
    """`work` has room for the scores, then the row's features, then room for `scratch_size` numbers."""
    trees, values, base, n_words = masks.trees, masks.values, masks.base, masks.table.shape[1]
    scratch = work[len(work) - 3 * len(masks.features) - n_words - len(trees) :].view(np.uint64)
    leaves, words = scratch[: len(trees)], scratch[len(trees) : len(trees) + n_words]
    _find_words(masks, work[len(base) :], scratch[len(trees) + n_words :], words)
    if len(base) == 1 and len(words) == len(trees):  # the commonest case keeps its sum in a register
        score = base[0]
        for tree in range(len(trees)):
            score += values[trees[tree, 1] + trailing_zeros(words[tree])]
        work[0] = score
        return
    for tree in range(len(trees)):
        at = trees[tree, 0]
        while not words[at]:
            at += np.uint64(1)
        leaf = (at - trees[tree, 0]) * np.uint64(64) + trailing_zeros(words[at])
        leaves[tree] = trees[tree, 1] + leaf * trees[tree, 3]
        prefetch(values, np.int64(leaves[tree]))
    for output in range(len(base)):
        work[output] = base[output]
    for tree in range(len(trees)):
        for offset in range(trees[tree, 3]):
            work[trees[tree, 2] + offset] += values[leaves[tree] + offset]
