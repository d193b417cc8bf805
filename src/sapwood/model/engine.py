"""Scoring encoded rows with an ensemble: choosing the engine, and sharing blocks among threads."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from sapwood.model.ensemble import LEAF, TreeEnsemble, Trees
from sapwood.model.sweep import Sweep, add_swept, can_sweep, make_sweep
from sapwood.model.walk import add_trees, add_trees_in_step, compact_nodes, find_leaves, make_walkers
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.encoded import Encoded

# With fewer rows, walking is done sooner than the steps are laid out.
_FEWEST_ROWS_TO_SWEEP = 256
_FEWEST_ROWS_IN_STEP = 8


class Engine:
    """Every path adds the trees in the same order, so all give the same bits."""

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self.ensemble = ensemble
        feature = ensemble.nodes.feature
        self.features = np.flatnonzero(np.bincount(feature + 1)[1:])
        lines = np.where(feature == LEAF, LEAF, np.searchsorted(self.features, feature))
        self._nodes = ensemble.nodes._replace(feature=lines.astype(np.int32))  # blocks hold only `features`

    @functools.cached_property
    def _sweep(self) -> Sweep | None:
        return make_sweep(self.ensemble) if can_sweep(self.ensemble) else None

    @functools.cached_property
    def _compact(self) -> np.ndarray:
        return compact_nodes(self._nodes, self.ensemble.trees, self.ensemble.categories)

    @functools.cached_property
    def _has_category_tests(self) -> bool:
        return bool(np.isnan(self._nodes.threshold).any())

    def scores(self, rows: Encoded, n_threads: int = 1) -> np.ndarray:
        """Rows x outputs, before the link."""
        scores = np.tile(self.ensemble.base, (rows.n_rows, 1))
        if self.ensemble.combine == "sum" and rows.n_rows >= _FEWEST_ROWS_TO_SWEEP and self._sweep:
            _by_blocks(
                functools.partial(add_swept, self._sweep), rows, self._sweep.features, scores, n_threads
            )
        else:
            _by_blocks(self._add_walked, rows, self.features, scores, n_threads)
        return scores

    def score_row(self, features: np.ndarray) -> np.ndarray:
        """One row's scores, as 1 x outputs, from all its features."""
        scores = self.ensemble.base[None].copy()
        self._add_walked(features[self.features].reshape(-1, 1), scores)
        return scores

    def staged_scores(self, rows: Encoded, trees_a_stage: int) -> Iterator[np.ndarray]:
        """The scores after each stage of trees."""
        ensemble, block = self.ensemble, rows.block(features=self.features)
        scores = np.tile(ensemble.base, (rows.n_rows, 1))
        outputs = self._tree_outputs(block) if ensemble.combine == "median" else None
        for first, stop in row_ranges(ensemble.n_trees, trees_a_stage):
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
        """The same for a block of `features` x rows."""
        leaves = np.empty((block.shape[1], self.ensemble.n_trees), np.int64)
        self._find_leaves(block, leaves)
        return leaves

    def _find_leaves(self, block: np.ndarray, leaves: np.ndarray) -> None:
        ensemble, walkers = self.ensemble, make_walkers(block, self._has_category_tests)
        find_leaves(self._compact, self._nodes, ensemble.trees, ensemble.categories, block, walkers, leaves)

    def _tree_outputs(self, block: np.ndarray) -> np.ndarray:
        ensemble, leaves = self.ensemble, self.block_leaves(block)
        return np.asarray(ensemble.values[ensemble.nodes.value_start[leaves + ensemble.trees.root]])

    def _add_walked(self, block: np.ndarray, scores: np.ndarray) -> None:
        ensemble = self.ensemble
        if ensemble.combine == "median":
            scores += weighted_median(self._tree_outputs(block), ensemble.trees.weight)
        else:
            self._add_trees(ensemble.trees, block, scores)

    def _add_trees(self, trees: Trees, block: np.ndarray, scores: np.ndarray) -> None:
        model = (self._nodes, trees, self.ensemble.categories, self.ensemble.values)
        if block.shape[1] < _FEWEST_ROWS_IN_STEP:
            add_trees(*model, block, scores)
        else:
            add_trees_in_step(
                self._compact, *model, block, make_walkers(block, self._has_category_tests), scores
            )


def _by_blocks(
    fill: Callable[[np.ndarray, np.ndarray], None],
    rows: Encoded,
    features: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None:
    def fill_range(bounds: tuple[int, int]) -> None:
        fill(rows.block(*bounds, features), out[slice(*bounds)])

    size = min(rows.block_rows(len(features)), 8192, max(1024, -(-rows.n_rows // n_threads)))
    thread_map(fill_range, row_ranges(rows.n_rows, size), n_threads)


def median_weights(weights: np.ndarray) -> np.ndarray:
    """The weights as whole numbers, whose sums are exact in any order, so that a tie is a tie everywhere."""
    return np.asarray(np.rint(weights / (weights.sum() or 1) * 2.0**50))


def weighted_median(outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, as a column, the least output at which the weights up to it reach half their total."""
    order = np.argsort(outputs, axis=1, kind="stable")
    reached = np.cumsum(median_weights(weights)[order], axis=1)
    middle = (reached >= reached[:, -1:] / 2).argmax(axis=1, keepdims=True)
    return np.take_along_axis(outputs, np.take_along_axis(order, middle, axis=1), axis=1)
