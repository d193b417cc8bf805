"""Finding the one test that suits a whole level of a symmetric tree.

Having to serve every leaf at once, such a test seldom follows one leaf's noise. A leaf that it does not
help stays whole. A category column is shared too, but each leaf takes its own set.
"""

from typing import Any

import numpy as np

from sapwood.grow.histogram.layout import COUNT, GRADIENT, HESSIAN
from sapwood.grow.histogram.splitter import (
    Splitter,
    allowed_cuts,
    draw_feature,
    may_test,
    min_gain,
    missing_sums,
    own_score,
    record_cut,
    score_cut,
    score_cuts,
    try_categories,
)
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel

LEVEL_TEST = np.dtype([("gain", np.float64), ("cut", np.int64), ("is_known", np.bool_)], align=True)


@kernel(inner=True)
def _add_gains(splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, feature: int) -> None:
    """Add what the node would gain from each cut to `splitter.gains[0]`."""
    first, last = splitter.offsets[feature], splitter.offsets[feature + 1] - 1
    own, totals, gains = own_score(node, params), splitter.gains[0], splitter.gains[1]
    has_missing = node.count > histogram[COUNT, last - 1]
    for cut in range(last - first if has_missing else 0):
        gains[cut] = 0.0
    for missing_left in range(1 + has_missing):
        extra = missing_sums(node, histogram, last, missing_left)
        start, stop = allowed_cuts(node, params, histogram, first, last - first, extra)
        scores, sums = splitter.scores[start:stop], (gains if has_missing else totals)[start:]
        score_cuts(node, params, histogram, first + start, extra, scores)
        for cut in range(len(scores)):
            gain = max(scores[cut] - own, 0.0)
            sums[cut] = max(sums[cut], gain) if has_missing else sums[cut] + gain
    for cut in range(last - first if has_missing else 0):
        totals[cut] += gains[cut]


@kernel(inner=True)
def _take_test(
    splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, feature: int, cut: int
) -> float:
    """Record the test in the node, and return its gain there."""
    own = own_score(node, params)
    best = needed = own + min_gain(node, own, params)
    if not may_test(splitter, node, feature):
        best = needed
    elif splitter.is_category[feature]:
        best = try_categories(splitter, node, params, histogram, feature, best)
    else:
        first, last = splitter.offsets[feature], splitter.offsets[feature + 1] - 1
        for missing_left in range(2):
            extra = missing_sums(node, histogram, last, missing_left)
            score = score_cut(node, params, histogram, first + cut, extra, 0)
            if score > best:
                best = score
                record_cut(splitter, node, histogram, feature, cut, missing_left)
    node.gain = best - own if best > needed else 0.0
    return node.gain  # type: ignore[no-any-return]


@kernel(inner=True)
def _prefetch_cells(histogram: np.ndarray, first: int, n_bins: int) -> None:
    """A level's histograms outgrow the near caches. Of the counts, mostly the ends are read."""
    for cell in range(first, first + n_bins, 8):
        prefetch(histogram, GRADIENT * histogram.shape[1] + cell)
        prefetch(histogram, HESSIAN * histogram.shape[1] + cell)
    prefetch(histogram, COUNT * histogram.shape[1] + first)
    prefetch(histogram, COUNT * histogram.shape[1] + first + n_bins - 1)


@kernel(inner=True)
def _score_feature(
    splitter: Splitter,
    nodes: np.ndarray,
    level: np.ndarray,
    params: Any,
    pool: np.ndarray,
    feature: int,
    test: Any,
) -> None:
    """Record the feature's best test in `test`, and leave the nodes as they are."""
    totals, n_bins = splitter.gains[0], splitter.offsets[feature + 1] - splitter.offsets[feature] - 1
    for cut in range(n_bins):
        totals[cut] = 0.0
    for at in range(len(level)):
        node, coming = nodes[level[at]], pool[nodes[level[min(at + 1, len(level) - 1)]].histogram]
        _prefetch_cells(coming, splitter.offsets[feature], n_bins)
        if splitter.is_category[feature]:
            splitter.node[0] = node
            totals[0] += _take_test(splitter, splitter.node[0], params, pool[node.histogram], feature, 0)
        elif may_test(splitter, node, feature):
            _add_gains(splitter, node, params, pool[node.histogram], feature)
    gain, best_cut = 0.0, 0
    for cut in range(n_bins):
        if totals[cut] > gain:
            gain, best_cut = totals[cut], cut
    test.gain, test.cut, test.is_known = gain, best_cut, True


@kernel(inner=True)
def score_level(
    splitter: Splitter,
    nodes: np.ndarray,
    level: np.ndarray,
    params: Any,
    pool: np.ndarray,
    key: int,
    features: tuple[int, int],
    tests: np.ndarray,
) -> None:
    """Do one thread's part of `find_level_split` ahead of it: the drawn features that lie in a range."""
    candidates = splitter.candidates
    for index in range(len(candidates)):
        candidates[index] = index
    for index in range(min(params.max_features, len(candidates))):
        feature = draw_feature(candidates, index, key, params)
        if features[0] <= feature < features[1]:
            _score_feature(splitter, nodes, level, params, pool, feature, tests[feature])


@kernel(inner=True)
def find_level_split(
    splitter: Splitter,
    nodes: np.ndarray,
    level: np.ndarray,
    params: Any,
    pool: np.ndarray,
    key: int,
    tests: np.ndarray,
) -> None:
    """Record in each of the level's nodes the test with the greatest total gain among a draw of features.

    `tests` has a LEVEL_TEST for each feature, and none is known afterwards.
    """
    candidates = splitter.candidates
    best, best_feature, best_cut = 0.0, 0, 0
    for index in range(len(candidates)):
        candidates[index] = index
    for index in range(len(candidates)):
        if index >= params.max_features and best > 0:
            break
        feature = draw_feature(candidates, index, key, params)
        test = tests[feature]
        if not test.is_known:
            _score_feature(splitter, nodes, level, params, pool, feature, test)
        test.is_known = False
        if test.gain > best:
            best, best_feature, best_cut = test.gain, feature, test.cut
    for member in level:
        _take_test(splitter, nodes[member], params, pool[nodes[member].histogram], best_feature, best_cut)
