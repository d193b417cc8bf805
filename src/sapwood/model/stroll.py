"""An engine in plain NumPy, for a job that is done sooner than Numba and its kernels load."""

import numpy as np

from sapwood.model.ensemble import LEAF, TreeEnsemble, spans
from sapwood.table.encoded import Encoded

_MOST_STEPS = 2**23


def is_short(ensemble: TreeEnsemble, rows: Encoded) -> bool:
    steps = (np.log2(ensemble.tree_sizes) + ensemble.trees.width).sum() + len(rows.schema.features)
    return ensemble.combine == "sum" and rows.n_rows * steps <= _MOST_STEPS


def stroll(ensemble: TreeEnsemble, rows: Encoded) -> np.ndarray:
    """Rows x outputs, to the same bits as `Engine.scores`. All rows go down all trees a level at a time."""
    nodes, trees, block = ensemble.nodes, ensemble.trees, rows.block()
    children = trees.root[ensemble.tree_of_node] + nodes.left
    sets = np.flatnonzero(nodes.set_size)
    codes = ensemble.categories[spans(nodes.set_start[sets], nodes.set_size[sets])]
    members = np.append(np.repeat(sets, nodes.set_size[sets]) << 32 | codes, np.iinfo(np.int64).max)

    at = np.repeat(trees.root, rows.n_rows)
    walking = np.flatnonzero(nodes.feature[at] != LEAF)
    while len(walking):
        node = at[walking]
        value, threshold = block[nodes.feature[node], walking % rows.n_rows], nodes.threshold[node]
        left = value <= threshold
        by_set = np.flatnonzero(np.isnan(threshold) & (value >= 0))
        keys = node[by_set] << 32 | value[by_set].astype(np.int64)
        left[by_set] = members[np.searchsorted(members, keys)] == keys
        missing = np.flatnonzero(np.isnan(value))
        left[missing] = nodes.missing_left[node[missing]]
        at[walking] = node = children[node] + ~left
        walking = walking[nodes.feature[node] != LEAF]

    starts = nodes.value_start[at].reshape(ensemble.n_trees, rows.n_rows)
    scores = np.tile(ensemble.base, (rows.n_rows, 1))
    for output in range(len(ensemble.base)):
        own = np.flatnonzero((trees.output <= output) & (output < trees.output + trees.width))
        terms = trees.weight[own, None] * ensemble.values[starts[own] + output - trees.output[own, None]]
        scores[:, output] = np.cumsum(np.vstack([scores[:, output], terms]), axis=0)[-1]  # strictly in order
    return scores
