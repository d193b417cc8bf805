"""The NumPy predictor, for small jobs that would finish before Numba and its kernels had loaded."""

import numpy as np

from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, spans
from sapwood.table.encoded import Encoded


def numpy_cost(ensemble: TreeEnsemble, rows: Encoded) -> float:
    """Roughly how many array elements `numpy_scores` would process; infinite for a weighted median."""
    if ensemble.combine != "sum":
        return np.inf
    per_row = (np.log2(ensemble.tree_sizes) + ensemble.trees.width).sum() + len(rows.schema.features)
    return float(rows.n_rows * per_row + len(ensemble.nodes.feature))


def numpy_scores(ensemble: TreeEnsemble, rows: Encoded) -> np.ndarray:
    """Rows x outputs, to the same bits as `Engine.scores`. All rows go down all trees a level at a time."""
    nodes, trees, block = ensemble.nodes, ensemble.trees, rows.block()
    children = trees.root[ensemble.tree_of_node] + nodes.left
    sets = np.flatnonzero(nodes.set_size)
    codes = ensemble.categories[spans(nodes.set_start[sets], nodes.set_size[sets])]
    members = np.append(np.repeat(sets, nodes.set_size[sets]) << 32 | codes, np.iinfo(np.int64).max)

    at = np.repeat(trees.root, rows.n_rows)
    active = np.flatnonzero(nodes.feature[at] != LEAF)
    while len(active):
        node = at[active]
        value, threshold = block[nodes.feature[node], active % rows.n_rows], nodes.threshold[node]
        left = value <= threshold
        by_set = np.flatnonzero(np.isnan(threshold) & (value >= 0))
        keys = node[by_set] << 32 | value[by_set].astype(np.int64)
        left[by_set] = members[np.searchsorted(members, keys)] == keys
        missing = np.flatnonzero(np.isnan(value))
        left[missing] = nodes.missing_left[node[missing]]
        at[active] = node = children[node] + ~left
        active = active[nodes.feature[node] != LEAF]

    starts = nodes.value_start[at].reshape(ensemble.n_trees, rows.n_rows)
    scores = np.tile(ensemble.base, (rows.n_rows, 1))
    for output in range(len(ensemble.base)):
        own = np.flatnonzero((trees.output <= output) & (output < trees.output + trees.width))
        terms = trees.weight[own, None] * ensemble.values[starts[own] + output - trees.output[own, None]]
        scores[:, output] = np.cumsum(np.vstack([scores[:, output], terms]), axis=0)[-1]  # strictly in order
    return scores
