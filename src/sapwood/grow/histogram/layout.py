"""The records that the grower and the shards pass between them.

A histogram is an int64 array of 3 x cells: gradient, hessian and row count. Feature `f` owns the cells
from `offsets[f]` up to `offsets[f + 1]`, one for each bin and a last one for missing values. Within a
feature the sums are cumulative, so a cell holds all that a cut there sends left. Cumulative histograms
add and subtract like plain ones, and leave the search for the best cut free to vectorise.
"""

import numpy as np

from sapwood.runtime.compiler.jit import kernel
from sapwood.table.bins import MISSING_BIN

GRADIENT, HESSIAN, COUNT = 0, 1, 2

NODE = np.dtype(
    [
        ("gradient", np.int64),
        ("hessian", np.int64),
        ("count", np.int64),
        ("key", np.int64),  # a hash of the path from the root: seeds the node's draws and breaks ties
        ("lowest", np.float64),  # bounds on the value, from monotone constraints
        ("highest", np.float64),
        ("value", np.float64),
        ("depth", np.int32),
        ("histogram", np.int32),  # a place in the grower's pool, or -1
        ("index", np.int32),  # its place among the grower's nodes
        ("request", np.int32),  # the place, in a request, of the split that made it
        ("left", np.int32),  # the left child, or 0 where there is none; the right child is the next node
        ("slot", np.int32),  # in a finished tree, the number of the leaf reached by always going left
        # The best split; none where the gain is 0.
        ("gain", np.float64),
        ("left_gradient", np.int64),
        ("left_hessian", np.int64),
        ("left_count", np.int64),
        ("feature", np.int32),
        ("is_category", np.bool_),
        ("missing_left", np.uint8),
        ("last_left_bin", np.uint8),
        ("left_bins", np.uint8, 32),  # for a category, a bit for each bin that goes left
    ],
    align=True,
)

SPLIT_PARAMS = np.dtype(
    [
        ("max_leaves", np.int64),
        ("max_depth", np.int64),
        ("min_leaf_rows", np.int64),
        ("min_split_rows", np.int64),
        ("max_features", np.int64),
        ("category_smoothing", np.float64),  # in rows
        ("random_cuts", np.int64),  # how many drawn cuts of a feature are tried; 0 for all its cuts
        ("is_symmetric", np.int64),
        ("rounding_noise", np.float64),  # a bound on the gain that random rounding alone gives
        # These are in the units of the integer sums.
        ("l1", np.float64),
        ("l2", np.float64),
        ("min_hessian", np.float64),
        ("min_gain", np.float64),
        ("category_price", np.float64),  # what a set's gain is discounted by, for each category past two
    ]
)


@kernel(inner=True)
def bin_goes_left(node: np.void, found: int) -> bool:
    if found == MISSING_BIN:
        return node["missing_left"] != 0  # type: ignore[no-any-return]
    if node["is_category"]:
        return (node["left_bins"][found >> 3] >> (found & 7)) & 1 != 0  # type: ignore[no-any-return]
    return found <= node["last_left_bin"]  # type: ignore[no-any-return]
