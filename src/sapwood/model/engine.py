"""Scoring encoded rows with an ensemble: choosing the engine, and sharing blocks among threads."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from sapwood.model.ensemble import LEAF, TreeEnsemble, Trees
from sapwood.model.sweep import Sweep, add_swept, can_sweep, make_sweep
from sapwood.model.walk import add_trees, find_leaves
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.encoded import Encoded

# With fewer rows, walking is done sooner than the steps are laid out.
_FEWEST_ROWS_TO_SWEEP = 256


class Engine:
    """Every path adds the trees in the same order, so all give the same bits."""

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self.ensemble = ensemble
        feature = ensemble.nodes.feature
        self._features = np.flatnonzero(np.bincount(feature + 1)[1:])
        lines = np.where(feature == LEAF, LEAF, np.searchsorted(self._features, feature))
        self._nodes = ensemble.nodes._replace(feature=lines.astype(np.int32))  # blocks hold only `_features`

    @functools.cached_property
    def _sweep(self) -> Sweep | None:
        return make_sweep(self.ensemble) if can_sweep(self.ensemble) else None

    def scores(self, rows: Encoded, n_threads: int = 1) -> np.ndarray:
        """Rows x outputs, before the link."""
        scores = np.tile(self.ensemble.base, (rows.n_rows, 1))
        if self.ensemble.combine == "sum" and rows.n_rows >= _FEWEST_ROWS_TO_SWEEP and self._sweep:
            _by_blocks(
                functools.partial(add_swept, self._sweep), rows, self._sweep.features, scores, n_threads
            )
        else:
            _by_blocks(self._add_walked, rows, self._features, scores, n_threads)
        return scores

    def score_row(self, features: np.ndarray) -> np.ndarray:
        """One row's scores, as 1 x outputs, from all its features."""
        scores = self.ensemble.base[None].copy()
        self._add_walked(features[self._features].reshape(-1, 1), scores)
        return scores

    def staged_scores(self, rows: Encoded, trees_a_stage: int) -> Iterator[np.ndarray]:
        """The scores after each stage of trees."""
        ensemble, block = self.ensemble, rows.block(features=self._features)
        scores = np.tile(ensemble.base, (rows.n_rows, 1))
        outputs = self._tree_outputs(block) if ensemble.combine == "median" else None
        for first, stop in row_ranges(ensemble.n_trees, trees_a_stage):
            if outputs is not None:
                yield scores + _weighted_median(outputs[:, :stop], ensemble.trees.weight[:stop])
            else:
                stage = Trees(*(field[first:stop] for field in ensemble.trees))
                add_trees(self._nodes, stage, ensemble.categories, ensemble.values, block, scores)
                yield scores.copy()

    def leaves(self, rows: Encoded, n_threads: int = 1) -> np.ndarray:
        """Rows x trees: the leaf that each row reaches, counted from its tree's root."""
        leaves = np.empty((rows.n_rows, self.ensemble.n_trees), np.int64)
        _by_blocks(self._find_leaves, rows, self._features, leaves, n_threads)
        return leaves

    def _find_leaves(self, block: np.ndarray, leaves: np.ndarray) -> None:
        find_leaves(self._nodes, self.ensemble.trees, self.ensemble.categories, block, leaves)

    def _tree_outputs(self, block: np.ndarray) -> np.ndarray:
        ensemble = self.ensemble
        leaves = np.empty((block.shape[1], ensemble.n_trees), np.int64)
        self._find_leaves(block, leaves)
        return np.asarray(ensemble.values[ensemble.nodes.value_start[leaves + ensemble.trees.root]])

    def _add_walked(self, block: np.ndarray, scores: np.ndarray) -> None:
        ensemble = self.ensemble
        if ensemble.combine == "median":
            scores += _weighted_median(self._tree_outputs(block), ensemble.trees.weight)
        else:
            add_trees(self._nodes, ensemble.trees, ensemble.categories, ensemble.values, block, scores)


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


def _weighted_median(outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, as a column, the least output at which the weights up to it reach half their total."""
    order = np.argsort(outputs, axis=1, kind="stable")
    reached = np.cumsum(weights[order], axis=1)
    middle = (reached >= reached[:, -1:] / 2).argmax(axis=1, keepdims=True)
    return np.take_along_axis(outputs, np.take_along_axis(order, middle, axis=1), axis=1)
