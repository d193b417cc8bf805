"""The binned predictor, for shallow trees: it bins rows by the thresholds and runs `bit_slices.py`."""

from typing import NamedTuple

import numpy as np

from sapwood.model.predictors.bit_slices import (
    LEAVES_PER_GROUP,
    N_SCRATCH,
    SLICE_ROWS,
    SPLIT,
    TEST,
    number_leaves,
    run_tests,
)
from sapwood.model.predictors.grid_bins import GridBins, bin_by_grid, make_grid_bins
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, Trees, spans
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import VECTOR_BYTES, make_vectors
from sapwood.table.bins import MAX_BINS, MISSING_BIN, OTHER_BIN, Bins, make_bins

MAX_LEAVES = 256
"""Of a tree that this predictor takes: a leaf's number is a byte."""

_EDGES_PER_LINE = MAX_BINS - 1
_TREES_PER_PASS = 4  # over the scores


class BinnedTrees(NamedTuple):
    """A line holds one feature's bins, or some of them if a byte cannot hold all."""

    features: np.ndarray  # the feature on each line
    bins: GridBins
    trees: Trees
    tests: np.ndarray  # each distinct one
    category_sets: np.ndarray  # bitsets of the bins that go left
    splits: np.ndarray
    first_split: np.ndarray  # for each tree, and the end
    groups: np.ndarray  # uint32, groups x LEAVES_PER_GROUP: the leaves' nodes, padded with 0
    first_group: np.ndarray
    leaf_values: np.ndarray  # weighted; for each tree, `width` runs of one value a leaf


class _SliceWorkspace(NamedTuple):
    right: np.ndarray  # a bitset for each test
    reach: np.ndarray  # and for each node of a tree
    scratch: np.ndarray
    leaves: np.ndarray  # uint8, _TREES_PER_PASS x SLICE_ROWS


def can_bin(ensemble: TreeEnsemble) -> bool:
    return bool(
        ensemble.tree_sizes.max(initial=0) < 2 * MAX_LEAVES and ensemble.categories.max(initial=0) < OTHER_BIN
    )


def make_binned_trees(ensemble: TreeEnsemble) -> BinnedTrees:
    nodes, trees, n_splits = ensemble.nodes, ensemble.trees, ensemble.tree_sizes // 2
    inner, leaves = np.flatnonzero(nodes.feature != LEAF), np.flatnonzero(nodes.feature == LEAF)
    numbers, left = np.ones(len(nodes.feature), np.uint32), nodes.left[inner] + trees.root.repeat(n_splits)
    numbers[left] = 2 * spans(np.ones_like(n_splits), n_splits)
    numbers[left + 1] = numbers[left] + 1

    tests = np.zeros(len(inner), TEST)
    tests["missing_left"] = nodes.missing_left[inner]
    features, bins = _assign_lines(tests, nodes.feature[inner], nodes.threshold[inner])
    category_sets = _assign_sets(tests, ensemble, inner)
    splits = np.empty(len(inner), SPLIT)
    splits["node"] = numbers[inner]
    tests, splits["test"] = _distinct(tests)

    first_group = np.append(0, np.cumsum(n_splits // LEAVES_PER_GROUP + 1))
    groups = np.zeros((first_group[-1], LEAVES_PER_GROUP), np.uint32)
    groups.ravel()[spans(LEAVES_PER_GROUP * first_group[:-1], n_splits + 1)] = numbers[leaves]
    first_split, values = np.append(0, np.cumsum(n_splits)), _leaf_values(ensemble, leaves, n_splits + 1)
    return BinnedTrees(
        features,
        make_grid_bins(bins),
        trees,
        tests,
        category_sets,
        splits,
        first_split,
        groups,
        first_group,
        values,
    )


def add_binned_trees(model: BinnedTrees, block: np.ndarray, scores: np.ndarray) -> None:
    """Add every tree, in order, to the rows x outputs of `scores`; `block` holds `model.features`."""
    length = -(-block.shape[1] // SLICE_ROWS) * SLICE_ROWS + VECTOR_BYTES  # an odd stride spares the cache
    binned = _byte_lines(len(block), length)  # the padding's leaves are never read
    bin_by_grid(model.bins, block, np.empty(block.shape[1], np.int32), binned)
    right, reach, scratch = map(make_vectors, (len(model.tests), 2 * MAX_LEAVES, N_SCRATCH))
    work = _SliceWorkspace(right, reach, scratch, _byte_lines(_TREES_PER_PASS, SLICE_ROWS))
    by_output = np.ascontiguousarray(scores.T)
    _add_slices(model, binned, work, by_output)
    scores[:] = by_output.T


def _byte_lines(n_lines: int, length: int) -> np.ndarray:
    return make_vectors(n_lines, length // VECTOR_BYTES).reshape(n_lines, length)


def _distinct(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct entries of an array, in the order of their bytes, and where each entry is among them."""
    as_bytes = records.view(f"V{records.itemsize * int(np.prod(records.shape[1:]))}").ravel()
    _, firsts, positions = np.unique(as_bytes, return_index=True, return_inverse=True)
    return records[firsts], positions


def _assign_lines(tests: np.ndarray, features: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, Bins]:
    """Fill in each test's line and bin, and return the lines."""
    line_features: list[int] = []
    edges: list[np.ndarray] = []
    order = np.argsort(features, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(features[order])) + 1) if len(order) else []:
        distinct, rank = np.unique(thresholds[own], return_inverse=True)
        tests["line"][own] = len(edges) + rank // _EDGES_PER_LINE
        tests["first_right_bin"][own] = rank % _EDGES_PER_LINE + 1
        edges += [
            distinct[first : first + _EDGES_PER_LINE] for first in range(0, len(distinct), _EDGES_PER_LINE)
        ]
        line_features += [features[own[0]]] * (len(edges) - len(line_features))
    is_category = np.array([np.isnan(line[0]) for line in edges], bool)
    return np.array(line_features, np.int64), make_bins(edges, is_category)


def _assign_sets(tests: np.ndarray, ensemble: TreeEnsemble, inner: np.ndarray) -> np.ndarray:
    """Fill in each test's set of categories, and return the sets."""
    is_category, nodes = np.isnan(ensemble.nodes.threshold[inner]), ensemble.nodes
    own = inner[is_category]
    sets, sizes = np.zeros((len(own), VECTOR_BYTES), np.uint8), nodes.set_size[own]
    codes = ensemble.categories[spans(nodes.set_start[own], sizes)]
    np.bitwise_or.at(sets, (np.arange(len(own)).repeat(sizes), codes // 8), (1 << codes % 8).astype(np.uint8))
    sets[nodes.missing_left[own], MISSING_BIN // 8] |= 1 << MISSING_BIN % 8
    tests["category_set"] = -1
    sets, tests["category_set"][is_category] = _distinct(sets)
    return sets


def _leaf_values(ensemble: TreeEnsemble, leaves: np.ndarray, n_leaves: np.ndarray) -> np.ndarray:
    trees = ensemble.trees
    tree = np.arange(len(n_leaves)).repeat(trees.width)  # of each run
    sizes, offset = n_leaves[tree], spans(np.zeros_like(trees.width), trees.width)
    starts = ensemble.nodes.value_start[leaves[spans((np.cumsum(n_leaves) - n_leaves)[tree], sizes)]]
    return np.asarray(trees.weight[tree].repeat(sizes) * ensemble.values[starts + offset.repeat(sizes)])


@kernel
def _add_slices(model: BinnedTrees, binned: np.ndarray, work: _SliceWorkspace, scores: np.ndarray) -> None:
    trees, first_split, leaves = model.trees, model.first_split, work.leaves
    for first_row in range(0, scores.shape[1], SLICE_ROWS):
        run_tests(model.tests, model.category_sets, binned, first_row, work.scratch, work.right)
        n_rows, first_value, tree = min(SLICE_ROWS, scores.shape[1] - first_row), 0, 0
        while tree < len(trees.root):
            n_trees = _TREES_PER_PASS if len(scores) == 1 and tree + _TREES_PER_PASS <= len(trees.root) else 1
            for own in range(tree, tree + n_trees):
                splits = model.splits[first_split[own] : first_split[own + 1]]
                groups = model.groups[model.first_group[own] : model.first_group[own + 1]]
                number_leaves(splits, groups, work.right, work.reach, work.scratch, leaves[own - tree])
            if n_trees == _TREES_PER_PASS:  # a tree has one more leaf than it has splits
                a, b = model.leaf_values[first_value:], model.leaf_values[first_split[tree + 1] + tree + 1 :]
                c = model.leaf_values[first_split[tree + 2] + tree + 2 :]
                d = model.leaf_values[first_split[tree + 3] + tree + 3 :]
                totals, first_value = scores[0, first_row:], first_split[tree + 4] + tree + 4
                for row in range(n_rows):
                    totals[row] = (
                        totals[row]
                        + a[leaves[0, row]]
                        + b[leaves[1, row]]
                        + c[leaves[2, row]]
                        + d[leaves[3, row]]
                    )
            else:
                for offset in range(trees.width[tree]):
                    values, totals = (
                        model.leaf_values[first_value:],
                        scores[trees.output[tree] + offset, first_row:],
                    )
                    for row in range(n_rows):
                        totals[row] += values[leaves[0, row]]
                    first_value += first_split[tree + 1] - first_split[tree] + 1
            tree += n_trees
