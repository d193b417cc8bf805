"""Scoring encoded rows with an ensemble: choosing the predictor, and sharing blocks among threads."""

import functools
from collections.abc import Callable, Iterator, Sequence
from struct import Struct
from typing import Any

import numpy as np

from sapwood.model.predictors.binned import BinnedTrees, add_binned_trees, can_bin, make_binned_trees
from sapwood.model.predictors.grid_bins import values_of_block, values_of_rows
from sapwood.model.predictors.leaf_masks import make_leaf_masks, score_by_masks
from sapwood.model.predictors.traversal import (
    add_trees,
    add_trees_for_row,
    compact_nodes,
    find_leaves,
    make_cursors,
)
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, Trees, renumbered
from sapwood.model.trees.medians import weighted_median
from sapwood.runtime.compiler.jit import for_arguments
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.encoded import Encoded

# With fewer rows, traversal finishes before the binned predictor is even built.
_MIN_ROWS_TO_BIN = 256


class Engine:
    """The compiled predictors of one ensemble. All add the trees in the same order and give the same bits."""

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self.ensemble, self._is_sum = ensemble, ensemble.combine == "sum"
        is_tested = np.zeros(ensemble.nodes.feature.max(initial=LEAF) + 2, bool)  # the last is for leaves
        is_tested[ensemble.nodes.feature] = True
        self.features, lines = np.flatnonzero(is_tested[:-1]), np.cumsum(is_tested[:-1]) - 1
        # Blocks hold only `features`.
        self._nodes = (ensemble if is_tested[:-1].all() else renumbered(ensemble, lines)).nodes

    @functools.cached_property
    def _binned_trees(self) -> BinnedTrees | None:
        return make_binned_trees(self.ensemble) if can_bin(self.ensemble) else None

    @functools.cached_property
    def _compact(self) -> np.ndarray:
        return compact_nodes(self._nodes, self.ensemble.trees, self.ensemble.categories)

    @functools.cached_property
    def _has_category_tests(self) -> bool:
        return bool(np.isnan(self._nodes.threshold).any())

    def scores(self, rows: Encoded, n_threads: int = 1) -> np.ndarray:
        """Rows x outputs, before the link."""
        scores = np.tile(self.ensemble.base, (rows.n_rows, 1))
        if self._is_sum and rows.n_rows >= _MIN_ROWS_TO_BIN and self._binned_trees:
            binned = self._binned_trees

            def add(start: int, stop: int) -> None:
                add_binned_trees(
                    binned, values_of_rows(rows, start, stop, binned.features), scores[start:stop]
                )

            _by_ranges(add, rows, len(binned.features), n_threads)
        else:
            _by_blocks(self._add_traversed, rows, self.features, scores, n_threads)
        return scores

    def warm_up(self) -> None:
        """Build the predictors of tables, and load their kernels."""
        scores = np.zeros((1, len(self.ensemble.base)))
        self._add_traversed(np.zeros((len(self.features), 1)), scores)
        if self._is_sum and (binned := self._binned_trees):
            for dtype in (np.float32, np.float64):
                add_binned_trees(binned, values_of_block(np.zeros((len(binned.features), 1), dtype)), scores)

    def row_scorer(self, n_features: int) -> Callable[[Sequence[float]], np.ndarray]:
        """The fastest function from one row's features, all of them, to its scores."""
        base, masks = self.ensemble.base, make_leaf_masks(self.ensemble) if self._is_sum else None
        if masks is None:
            self._traverse_row([0.0] * n_features)  # loads its kernel
            return self._traverse_row
        n_outputs, start, run = len(base), base.nbytes, for_arguments(score_by_masks, masks, np.empty(1))
        size, pack_into = n_outputs + n_features + masks.scratch_size, Struct(f"{n_features}d").pack_into

        def score(features: Sequence[float]) -> np.ndarray:
            work: Any = np.empty(size)  # a new one for each call, so that threads share nothing
            pack_into(work, start, *features)
            run(masks, work)
            return work[:n_outputs]  # type: ignore[no-any-return]

        return score

    def _traverse_row(self, features: Sequence[float]) -> np.ndarray:
        ensemble, row = self.ensemble, np.array(features, np.float64)[self.features]
        scores = ensemble.base.copy()
        if self._is_sum:
            model = (self._compact, self._nodes, ensemble.trees, ensemble.categories, ensemble.values)
            scratch = np.empty((4, ensemble.n_trees), np.uint64)
            add_trees_for_row(*model, row, self._has_category_tests, scratch, scores)
        else:
            self._add_traversed(row.reshape(-1, 1), scores[None])
        return scores

    def staged_scores(self, rows: Encoded, trees_per_stage: int) -> Iterator[np.ndarray]:
        """The scores after each stage of trees."""
        ensemble, block = self.ensemble, rows.block(features=self.features)
        scores = np.tile(ensemble.base, (rows.n_rows, 1))
        outputs = self._tree_outputs(block) if ensemble.combine == "median" else None
        for first, stop in row_ranges(ensemble.n_trees, trees_per_stage):
            if outputs is not None:
                yield scores + weighted_median(outputs[:, :stop], ensemble.trees.weight[:stop])
            else:
                self._add_trees(Trees(*(field[first:stop] for field in ensemble.trees)), block, scores)
                yield scores.copy()

    def leaves(self, rows: Encoded, n_threads: int = 1) -> np.ndarray:
        """Rows x trees: the leaf that each row reaches, counted from its tree's root."""
        leaves = np.empty((rows.n_rows, self.ensemble.n_trees), np.int64)
        _by_blocks(self._find_leaves, rows, self.features, leaves, n_threads)
        return leaves

    def block_leaves(self, block: np.ndarray) -> np.ndarray:
        """`leaves` for a block of `features` x rows."""
        leaves = np.empty((block.shape[1], self.ensemble.n_trees), np.int64)
        self._find_leaves(block, leaves)
        return leaves

    def _find_leaves(self, block: np.ndarray, leaves: np.ndarray) -> None:
        ensemble, cursors = self.ensemble, make_cursors(block, self._has_category_tests)
        find_leaves(self._compact, self._nodes, ensemble.trees, ensemble.categories, block, cursors, leaves)

    def _tree_outputs(self, block: np.ndarray) -> np.ndarray:
        ensemble, leaves = self.ensemble, self.block_leaves(block)
        return np.asarray(ensemble.values[ensemble.nodes.value_start[leaves + ensemble.trees.root]])

    def _add_traversed(self, block: np.ndarray, scores: np.ndarray) -> None:
        ensemble = self.ensemble
        if ensemble.combine == "median":
            scores += weighted_median(self._tree_outputs(block), ensemble.trees.weight)
        else:
            self._add_trees(ensemble.trees, block, scores)

    def _add_trees(self, trees: Trees, block: np.ndarray, scores: np.ndarray) -> None:
        model = (self._nodes, trees, self.ensemble.categories, self.ensemble.values)
        add_trees(self._compact, *model, block, make_cursors(block, self._has_category_tests), scores)


def _by_blocks(
    fill: Callable[[np.ndarray, np.ndarray], None],
    rows: Encoded,
    features: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None:
    def fill_range(start: int, stop: int) -> None:
        fill(rows.block(start, stop, features), out[start:stop])

    _by_ranges(fill_range, rows, len(features), n_threads)


def _by_ranges(work: Callable[[int, int], None], rows: Encoded, n_features: int, n_threads: int) -> None:
    size = min(rows.block_rows(n_features), 8192, max(1024, -(-rows.n_rows // n_threads)))
    thread_map(lambda bounds: work(*bounds), row_ranges(rows.n_rows, size), n_threads)
