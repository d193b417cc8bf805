"""The NumPy predictor, for small jobs that would finish before Numba and its kernels had loaded."""

import numpy as np

from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, spans
from sapwood.model.trees.medians import weighted_median

_LEVEL_COST = 500  # of the NumPy calls that take rows down one level, however few the rows
_MAX_WALKS = 2**15  # rows x trees at once, so that the arrays stay in cache


class NumpyPredictor:
    """All rows go down all trees a level at a time. It gives the same bits as `Engine`."""

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self._ensemble, nodes, trees = ensemble, ensemble.nodes, ensemble.trees
        sets = np.flatnonzero(nodes.set_size)
        codes = ensemble.categories[spans(nodes.set_start[sets], nodes.set_size[sets])]
        # Sorted (node, category) pairs, for each category that goes left.
        self._members = np.append(np.repeat(sets, nodes.set_size[sets]) << 32 | codes, np.iinfo(np.int64).max)
        depths = np.log2(ensemble.tree_sizes)
        self._tree_cost = float((depths + trees.width).sum())
        self._call_cost = _LEVEL_COST * float(2 * depths.max(initial=0) + len(ensemble.base))

    def cost(self, n_rows: int, n_features: int) -> float:
        """The work of `scores`, roughly, in steps of one row down one tree."""
        return self._call_cost + n_rows * (self._tree_cost + n_features)

    def scores(self, block: np.ndarray) -> np.ndarray:
        """Rows x outputs, from all the features x rows."""
        size = max(_MAX_WALKS // max(self._ensemble.n_trees, 1), 1)
        starts = range(0, max(block.shape[1], 1), size)
        return np.concatenate([self._scores(block[:, start : start + size]) for start in starts])

    def _scores(self, block: np.ndarray) -> np.ndarray:
        ensemble, trees = self._ensemble, self._ensemble.trees
        starts = ensemble.nodes.value_start[self._leaves(block)]
        scores = np.tile(ensemble.base, (block.shape[1], 1))
        if ensemble.combine == "median":
            return np.asarray(scores + weighted_median(ensemble.values[starts.T], trees.weight))
        for output in range(len(ensemble.base)):
            own = np.flatnonzero((trees.output <= output) & (output < trees.output + trees.width))
            terms = trees.weight[own, None] * ensemble.values[starts[own] + output - trees.output[own, None]]
            scores[:, output] = np.cumsum(np.vstack([scores[:, output], terms]), axis=0)[-1]  # in order
        return scores

    def _leaves(self, block: np.ndarray) -> np.ndarray:
        """Trees x rows: the node that each row ends in."""
        nodes, n_rows = self._ensemble.nodes, block.shape[1]
        roots = np.repeat(self._ensemble.trees.root, n_rows)
        at, active = roots.copy(), np.flatnonzero(nodes.feature[roots] != LEAF)
        while len(active):
            node = at[active]
            value, threshold = block[nodes.feature[node], active % n_rows], nodes.threshold[node]
            left = value <= threshold
            if len(self._members) > 1:
                by_set = np.flatnonzero(np.isnan(threshold) & (value >= 0))
                keys = node[by_set] << 32 | value[by_set].astype(np.int64)
                left[by_set] = self._members[np.searchsorted(self._members, keys)] == keys
            left |= np.isnan(value) & nodes.missing_left[node]
            at[active] = node = roots[active] + nodes.left[node] + ~left
            active = active[nodes.feature[node] != LEAF]
        return at.reshape(self._ensemble.n_trees, n_rows)
