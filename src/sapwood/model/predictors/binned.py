"""The binned predictor, for shallow trees: it bins rows by the thresholds, and works on bitsets of rows.

A tree's leaves are numbered by `leaf_paths.py` where that suits it, and otherwise by `bit_slices.py`.
"""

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
from sapwood.model.predictors.grid_bins import GridBins, Values, bin_by_grid, make_grid_bins
from sapwood.model.predictors.leaf_paths import (
    FIRST_TEST,
    LEVEL,
    MAX_DEPTH,
    NO_ROWS,
    find_paths,
    number_paths,
    plan_levels,
)
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, Trees, spans
from sapwood.runtime.compiler.intrinsics import load_four, prefetch
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import VECTOR_BYTES, make_vectors
from sapwood.table.bins import MAX_BINS, MISSING_BIN, OTHER_BIN, Bins, make_bins

MAX_LEAVES = 256
"""Of a tree that this predictor takes: a leaf's number is a byte."""

_EDGES_PER_LINE = MAX_BINS - 1
_TREES_PER_PASS = 8  # over the scores

_Four = tuple[float, float, float, float]


class BinnedTrees(NamedTuple):
    """A line holds one feature's bins, or some of them if a byte cannot hold all."""

    features: np.ndarray  # the feature on each line
    bins: GridBins
    trees: Trees
    tests: np.ndarray  # each distinct one
    category_sets: np.ndarray  # bitsets of the bins that go left
    is_by_path: np.ndarray  # for each tree
    levels: np.ndarray  # trees x MAX_DEPTH, for the trees that are
    selections: np.ndarray
    splits: np.ndarray  # of the other trees
    first_split: np.ndarray  # for each tree, and the end
    groups: np.ndarray  # uint32, groups x LEAVES_PER_GROUP: the leaves' nodes, padded with 0
    first_group: np.ndarray
    leaf_values: np.ndarray  # weighted; for each tree, `width` runs of one value for each leaf's number
    first_value: np.ndarray


class _SliceWorkspace(NamedTuple):
    slots: np.ndarray  # bitsets, as in `leaf_paths.py`
    reach: np.ndarray  # a bitset for each node of a tree
    scratch: np.ndarray
    leaves: np.ndarray  # uint8: SLICE_ROWS numbers for each tree of a pass


def can_bin(ensemble: TreeEnsemble) -> bool:
    return bool(
        ensemble.tree_sizes.max(initial=0) < 2 * MAX_LEAVES and ensemble.categories.max(initial=0) < OTHER_BIN
    )


def make_binned_trees(ensemble: TreeEnsemble) -> BinnedTrees:
    nodes, trees = ensemble.nodes, ensemble.trees
    inner = np.flatnonzero(nodes.feature != LEAF)
    tests = np.zeros(len(inner), TEST)
    tests["missing_left"] = nodes.missing_left[inner]
    features, bins = _assign_lines(tests, nodes.feature[inner], nodes.threshold[inner])
    category_sets = _assign_sets(tests, ensemble, inner)
    test_of_node = np.full(len(nodes.feature), -1)
    tests, test_of_node[inner] = _distinct(tests)

    paths = find_paths(ensemble, test_of_node, tests)
    is_by_path, levels = np.zeros(ensemble.n_trees, bool), np.zeros((ensemble.n_trees, MAX_DEPTH), LEVEL)
    is_by_path[paths.trees] = True
    levels[paths.trees], selections = plan_levels(paths, test_of_node, tests)

    is_by_node = ~is_by_path.repeat(ensemble.tree_sizes)
    inner, leaves = inner[is_by_node[inner]], np.flatnonzero(is_by_node & (nodes.feature == LEAF))
    n_splits = ensemble.tree_sizes // 2 * ~is_by_path
    n_leaves = n_splits + ~is_by_path
    numbers, left = np.ones(len(nodes.feature), np.uint32), nodes.left[inner] + trees.root.repeat(n_splits)
    numbers[left] = 2 * spans(np.ones_like(n_splits), n_splits)
    numbers[left + 1] = numbers[left] + 1
    splits = np.empty(len(inner), SPLIT)
    splits["node"], splits["test"] = numbers[inner], FIRST_TEST + test_of_node[inner]
    first_group = _starts(-(-n_leaves // LEAVES_PER_GROUP))
    groups = np.zeros((first_group[-1], LEAVES_PER_GROUP), np.uint32)
    groups.ravel()[spans(LEAVES_PER_GROUP * first_group[:-1], n_leaves)] = numbers[leaves]

    n_numbers, ends = n_leaves.copy(), paths.leaves
    n_numbers[paths.trees] = 2**paths.depths
    numbered = np.empty(n_numbers.sum(), np.int64)  # the leaf of each number of each tree
    numbered[~is_by_path.repeat(n_numbers)] = leaves
    numbered[is_by_path.repeat(n_numbers)] = ends[np.arange(ends.shape[1]) < n_numbers[paths.trees, None]]
    return BinnedTrees(
        features,
        make_grid_bins(bins),
        trees,
        tests,
        category_sets,
        is_by_path,
        levels,
        selections,
        splits,
        _starts(n_splits),
        groups,
        first_group,
        _leaf_values(ensemble, numbered, n_numbers),
        _starts(n_numbers * trees.width),
    )


def add_binned_trees(model: BinnedTrees, values: Values, scores: np.ndarray) -> None:
    """Add every tree, in order, to the rows x outputs of `scores`; `values` holds `model.features`."""
    length = -(-values.n_rows // SLICE_ROWS) * SLICE_ROWS + VECTOR_BYTES  # an odd stride spares the cache
    binned = _byte_lines(len(model.features), length)  # the padding's scores are dropped
    bin_by_grid(model.bins, values, binned)
    has_missing = binned[:, : values.n_rows].max(axis=1, initial=0) == MISSING_BIN
    slots, reach, scratch = map(
        make_vectors, (FIRST_TEST + len(model.tests) + MAX_LEAVES, 2 * MAX_LEAVES, N_SCRATCH)
    )
    slots[NO_ROWS] = 0
    work = _SliceWorkspace(slots, reach, scratch, _byte_lines(_TREES_PER_PASS, SLICE_ROWS).ravel())
    by_output = np.zeros((scores.shape[1], -(-len(scores) // 4) * 4))  # whole groups for `_add_pass`
    by_output[:, : len(scores)] = scores.T
    _add_slices(model, binned, has_missing, work, by_output)
    scores[:] = by_output[:, : len(scores)].T


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes))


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
def _add_slices(
    model: BinnedTrees, binned: np.ndarray, has_missing: np.ndarray, work: _SliceWorkspace, scores: np.ndarray
) -> None:
    trees, first_value, leaves = model.trees, model.first_value, work.leaves
    for first_row in range(0, scores.shape[1], SLICE_ROWS):
        run_tests(model.tests, model.category_sets, binned, first_row, work.scratch, work.slots[FIRST_TEST:])
        stop_row, tree = first_row + SLICE_ROWS, 0
        while tree < len(trees.root):
            n_trees = _TREES_PER_PASS if len(scores) == 1 and tree + _TREES_PER_PASS <= len(trees.root) else 1
            for own in range(tree, tree + n_trees):
                for place in range(
                    first_value[own], min(first_value[own + 1], first_value[own] + MAX_LEAVES), 8
                ):
                    prefetch(model.leaf_values, place)
                _number_tree(model, own, has_missing, work, leaves[(own - tree) * SLICE_ROWS :])
            if n_trees == _TREES_PER_PASS:
                _add_pass(model.leaf_values, first_value[tree:], leaves, scores[0, first_row:stop_row])
            else:
                n_numbers = (first_value[tree + 1] - first_value[tree]) // trees.width[tree]
                for offset in range(trees.width[tree]):
                    values = model.leaf_values[first_value[tree] + offset * n_numbers :]
                    totals = scores[trees.output[tree] + offset, first_row:stop_row]
                    for row in range(len(totals)):
                        totals[row] += values[leaves[row]]
            tree += n_trees


@kernel(inner=True)
def _number_tree(
    model: BinnedTrees, tree: int, has_missing: np.ndarray, work: _SliceWorkspace, found: np.ndarray
) -> None:
    if model.is_by_path[tree]:
        number_paths(model.levels[tree], model.selections, has_missing, work.slots, found)
    else:
        splits = model.splits[model.first_split[tree] : model.first_split[tree + 1]]
        groups = model.groups[model.first_group[tree] : model.first_group[tree + 1]]
        number_leaves(splits, groups, work.slots, work.reach, work.scratch, found)


@kernel(inner=True)
def _add_pass(values: np.ndarray, starts: np.ndarray, found: np.ndarray, totals: np.ndarray) -> None:
    """Add _TREES_PER_PASS trees of one output, in order. Loads are the limit, so one reads 4 rows' leaves."""
    a, b, c, d = values[starts[0] :], values[starts[1] :], values[starts[2] :], values[starts[3] :]
    e, f, g, h = values[starts[4] :], values[starts[5] :], values[starts[6] :], values[starts[7] :]
    for group in range(len(totals) // 4):
        row = 4 * group
        sums = totals[row], totals[row + 1], totals[row + 2], totals[row + 3]
        sums = _add_four(sums, a, load_four(found, row))
        sums = _add_four(sums, b, load_four(found, row + SLICE_ROWS))
        sums = _add_four(sums, c, load_four(found, row + 2 * SLICE_ROWS))
        sums = _add_four(sums, d, load_four(found, row + 3 * SLICE_ROWS))
        sums = _add_four(sums, e, load_four(found, row + 4 * SLICE_ROWS))
        sums = _add_four(sums, f, load_four(found, row + 5 * SLICE_ROWS))
        sums = _add_four(sums, g, load_four(found, row + 6 * SLICE_ROWS))
        sums = _add_four(sums, h, load_four(found, row + 7 * SLICE_ROWS))
        totals[row], totals[row + 1], totals[row + 2], totals[row + 3] = sums


@kernel(inner=True)
def _add_four(sums: _Four, values: np.ndarray, leaves: int) -> _Four:
    return (
        sums[0] + values[leaves & 255],
        sums[1] + values[leaves >> 8 & 255],
        sums[2] + values[leaves >> 16 & 255],
        sums[3] + values[leaves >> 24],
    )
