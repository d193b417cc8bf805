"""Finding a node's best split in its histogram."""

import math
from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.layout import COUNT, GRADIENT, HESSIAN, NODE
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.seeds import mix, uniform
from sapwood.table.bins import MISSING_BIN, OTHER_BIN

# A gain this small beside the node's own score is rounding error.
_ROUNDING = 1e-13
_FEW_BINS = 8
_STRIDE = 8  # cells in a cache line
# Sums of fewer rows stay under 2**51, and become floats by an integer add to the bits of this number.
_MAX_PLAIN_ROWS, _ROUNDER, _ROUNDER_BITS = 2**21, 1.5 * 2.0**52, 0x4338000000000000


class Splitter(NamedTuple):
    """What is fixed about the features, and then one thread's line of a Scratch.

    The features on a path must share one of the groups of an interaction constraint. A line of
    `feature_groups` has a bit for each group that holds the feature, and one of `node_groups` a bit for each
    that holds the node's whole path. With no constraint the lines are empty.
    """

    offsets: np.ndarray
    is_category: np.ndarray
    monotonic: np.ndarray
    feature_groups: np.ndarray
    node_groups: np.ndarray
    candidates: np.ndarray
    scores: np.ndarray
    bins: np.ndarray
    gains: np.ndarray
    node: np.ndarray


class Scratch(NamedTuple):
    """Memory to search in, with a line for each thread."""

    candidates: np.ndarray  # one entry a feature
    scores: np.ndarray  # float64, one entry a bin
    bins: np.ndarray  # 2 x one entry a bin
    gains: np.ndarray  # float64, 2 x one entry a bin
    node: np.ndarray  # one NODE, to try tests on


def make_scratch(n_features: int, n_threads: int) -> Scratch:
    candidates, bins = np.empty((n_threads, n_features), np.int64), np.empty((n_threads, 2, 256), np.int64)
    return Scratch(
        candidates, np.empty((n_threads, 256)), bins, np.empty(bins.shape), np.zeros((n_threads, 1), NODE)
    )


def make_splitter(
    offsets: np.ndarray, is_category: np.ndarray, monotonic: np.ndarray, feature_groups: np.ndarray
) -> Splitter:
    """The grower gives `node_groups` a line for each of its nodes."""
    scratch = (own[0] for own in make_scratch(len(is_category), 1))
    return Splitter(offsets, is_category, monotonic, feature_groups, feature_groups, *scratch)


@kernel(inner=True)
def may_test(splitter: Splitter, node: Any, feature: int) -> bool:
    shared = np.int64(not splitter.feature_groups.shape[1])
    for word in range(splitter.feature_groups.shape[1]):
        shared |= splitter.feature_groups[feature, word] & splitter.node_groups[node.index, word]
    return shared != 0  # type: ignore[no-any-return]


@kernel(inner=True)
def step_of(node: Any, gradient: float, hessian: float, params: Any) -> float:
    """The penalised Newton step for these sums, held within the node's bounds."""
    shrunk = gradient - min(max(gradient, -params.l1), params.l1)
    return min(max(-shrunk / (hessian + params.l2), node.lowest), node.highest)  # type: ignore[no-any-return]


@kernel(inner=True)
def _score(node: Any, gradient: float, hessian: float, params: Any) -> float:
    """Twice the fall in the penalised loss that the step brings."""
    step = step_of(node, gradient, hessian, params)
    return -step * (2 * gradient + (hessian + params.l2) * step) - 2 * params.l1 * abs(step)  # type: ignore[no-any-return]


@kernel(inner=True)
def _bounded_score(node: Any, params: Any, gradient: int, hessian: int, count: int, direction: int) -> float:
    """Both children's score where these sums go left, or minus infinity where that breaks a rule."""
    left_gradient, right_gradient = float(gradient), float(node.gradient - gradient)
    left_hessian, right_hessian = float(hessian), float(node.hessian - hessian)
    if (
        min(count, node.count - count) < params.min_leaf_rows
        or min(left_hessian, right_hessian) < params.min_hessian
    ):
        return -np.inf
    rise = step_of(node, right_gradient, right_hessian, params) - step_of(
        node, left_gradient, left_hessian, params
    )
    if rise * direction < 0:
        return -np.inf
    return _score(node, left_gradient, left_hessian, params) + _score(
        node, right_gradient, right_hessian, params
    )


@kernel(inner=True)
def _as_float(whole: int) -> float:
    """`float(whole)`, put together from two halves, since AVX2 cannot convert a vector of int64."""
    high = np.int64(whole >> 32 & 0xFFFFFFFF ^ 0x4530000080000000).view(np.float64)
    low = np.int64(whole & 0xFFFFFFFF | 0x4330000000000000).view(np.float64)
    return high - (2.0**84 + 2.0**63 + 2.0**52) + low


@kernel(inner=True)
def _both_sides(left: float, left_hessian: float, right: float, right_hessian: float) -> float:
    return (left * left * right_hessian + right * right * left_hessian) / (left_hessian * right_hessian)


@kernel(inner=True)
def _above(gradient: float, l1: float) -> float:
    excess = abs(gradient) - l1
    return excess if excess > 0 else 0.0


@kernel(inner=True)
def allowed_cuts(
    node: Any, params: Any, histogram: np.ndarray, first: int, n_bins: int, extra: tuple[int, int, int]
) -> tuple[int, int]:
    """The range of cuts that leave enough rows and hessian on each side; both only grow from cut to cut."""
    hessians, counts = histogram[HESSIAN, first:], histogram[COUNT, first:]
    min_left, max_left = params.min_leaf_rows - extra[COUNT], node.count - params.min_leaf_rows - extra[COUNT]
    start, stop = 0, n_bins
    while start + _STRIDE <= stop and counts[np.uint64(start + _STRIDE - 1)] < min_left:
        start += _STRIDE
    while start + _STRIDE <= stop and counts[np.uint64(stop - _STRIDE)] > max_left:
        stop -= _STRIDE
    lowest, highest = start, stop - 1
    for step in range(min(_STRIDE - 1, stop - start)):  # with no branch that depends on the counts
        start += counts[np.uint64(lowest + step)] < min_left
        stop -= counts[np.uint64(highest - step)] > max_left
    stop = max(start, stop)
    while start < stop and hessians[start] + extra[HESSIAN] < params.min_hessian:
        start += 1
    while start < stop and node.hessian - hessians[stop - 1] - extra[HESSIAN] < params.min_hessian:
        stop -= 1
    return start, stop


@kernel(inner=True)
def score_cuts(
    node: Any, params: Any, histogram: np.ndarray, first: int, extra: tuple[int, int, int], scores: np.ndarray
) -> float:
    """Fill `scores` with `score_cut` of allowed cuts of an unconstrained node, from cell `first` on.

    Returns the best. It is taken on the scores' bits, so that LLVM vectorises the loop.
    """
    gradients, hessians = histogram[GRADIENT, first:], histogram[HESSIAN, first:]
    l1, l2 = params.l1, params.l2
    total_gradient, total_hessian, best = float(node.gradient), float(node.hessian), 0
    left: float
    left_hessian: float
    is_plain = node.count < _MAX_PLAIN_ROWS and not l1
    for cut in range(len(scores) if is_plain else 0):  # the same numbers as below, in fewer steps
        left = np.int64(gradients[cut] + (extra[GRADIENT] + _ROUNDER_BITS)).view(np.float64) - _ROUNDER
        left_hessian = np.int64(hessians[cut] + (extra[HESSIAN] + _ROUNDER_BITS)).view(np.float64) - _ROUNDER
        right, right_hessian = total_gradient - left, total_hessian - left_hessian + l2
        scores[cut] = score = _both_sides(left, left_hessian + l2, right, right_hessian)
        best = max(best, np.float64(score).view(np.int64))  # type: ignore[assignment]
    for cut in range(0 if is_plain else len(scores)):
        left, left_hessian = (
            _as_float(gradients[cut] + extra[GRADIENT]),
            _as_float(hessians[cut] + extra[HESSIAN]),
        )
        right, right_hessian = total_gradient - left, total_hessian - left_hessian + l2  # type: ignore[assignment]
        scores[cut] = score = _both_sides(
            _above(left, l1), left_hessian + l2, _above(right, l1), right_hessian
        )
        best = max(best, np.float64(score).view(np.int64))  # type: ignore[assignment]
    return np.int64(best).view(np.float64)


@kernel(inner=True)
def missing_sums(node: Any, histogram: np.ndarray, last: int, missing_left: int) -> tuple[int, int, int]:
    """What the missing values of the feature that ends at cell `last` add to the left side."""
    return (
        missing_left * (node.gradient - histogram[GRADIENT, last - 1]),
        missing_left * (node.hessian - histogram[HESSIAN, last - 1]),
        missing_left * (node.count - histogram[COUNT, last - 1]),
    )


@kernel(inner=True)
def score_cut(
    node: Any, params: Any, histogram: np.ndarray, cell: int, extra: tuple[int, int, int], direction: int
) -> float:
    gradient, hessian = histogram[GRADIENT, cell] + extra[GRADIENT], histogram[HESSIAN, cell] + extra[HESSIAN]
    return _bounded_score(node, params, gradient, hessian, histogram[COUNT, cell] + extra[COUNT], direction)


@kernel(inner=True)
def record_cut(
    splitter: Splitter, node: Any, histogram: np.ndarray, feature: int, cut: int, missing_left: int
) -> None:
    first, last = splitter.offsets[feature], splitter.offsets[feature + 1] - 1
    extra = missing_sums(node, histogram, last, missing_left)
    node.feature, node.is_category, node.last_left_bin = feature, False, cut
    node.left_gradient = histogram[GRADIENT, first + cut] + extra[GRADIENT]
    node.left_hessian = histogram[HESSIAN, first + cut] + extra[HESSIAN]
    node.left_count = histogram[COUNT, first + cut] + extra[COUNT]
    has_missing = node.count > histogram[COUNT, last - 1]
    node.missing_left = missing_left if has_missing else 2 * node.left_count > node.count


@kernel(inner=True)
def _try_ordered(
    splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, feature: int, best: float
) -> float:
    """Record the feature's best cut in the node if its score passes `best`; returns the higher of the two."""
    first, last = splitter.offsets[feature], splitter.offsets[feature + 1] - 1
    n_bins, scores, direction = last - first, splitter.scores, np.int64(splitter.monotonic[feature])
    for missing_left in range(1 + (node.count > histogram[COUNT, last - 1])):
        extra, top = missing_sums(node, histogram, last, missing_left), -np.inf
        start, stop = allowed_cuts(node, params, histogram, first, n_bins, extra)
        if direction == 0 and node.lowest == -np.inf and node.highest == np.inf:
            top = score_cuts(node, params, histogram, first + start, extra, scores[start:stop])
        else:
            for cut in range(start, stop):
                scores[cut] = score_cut(node, params, histogram, first + cut, extra, direction)  # type: ignore[arg-type]
                top = max(top, scores[cut])
        if top > best:
            best, cut = top, start
            while scores[cut] != top:
                cut += 1
            end = cut
            while end + 1 < n_bins and histogram[COUNT, first + end + 1] == histogram[COUNT, first + cut]:
                end += 1
            # Cut halfway across bins that are empty here; past the last value, keep all values left.
            record_cut(
                splitter,
                node,
                histogram,
                feature,
                end if end + 1 == n_bins else (cut + end) // 2,
                missing_left,
            )
    return best


@kernel(inner=True)
def _try_drawn(
    splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, feature: int, best: float
) -> float:
    """As `_try_ordered`, among a few cuts drawn from those that are allowed."""
    first, last = splitter.offsets[feature], splitter.offsets[feature + 1] - 1
    direction = np.int64(splitter.monotonic[feature])
    for missing_left in range(1 + (node.count > histogram[COUNT, last - 1])):
        extra = missing_sums(node, histogram, last, missing_left)
        lowest, stop = allowed_cuts(node, params, histogram, first, last - first, extra)
        for draw in range(params.random_cuts if stop > lowest else 0):
            cut = lowest + int(uniform(node.key + draw, -1 - feature) * (stop - lowest))
            score = score_cut(node, params, histogram, first + cut, extra, direction)  # type: ignore[arg-type]
            if score > best:
                best = score
                record_cut(splitter, node, histogram, feature, cut, missing_left)
    return best


@kernel(inner=True)
def _in_cell(histogram: np.ndarray, statistic: int, first: int, index: int) -> int:
    return histogram[statistic, first + index] - (histogram[statistic, first + index - 1] if index else 0)  # type: ignore[no-any-return]


@kernel(inner=True)
def _order_categories(
    splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, first: int, n_bins: int
) -> int:
    """Put the cells with enough rows into `splitter.bins[1]`, by their shrunken step; returns how many."""
    keys, found, ordered = splitter.scores, splitter.bins[0], splitter.bins[1]
    mean, prior = node.gradient / node.hessian, params.category_smoothing * node.hessian / node.count
    min_rows, n_found = max(1.0, min(params.category_smoothing, params.min_leaf_rows)), 0
    for index in range(n_bins + 1):
        if _in_cell(histogram, COUNT, first, index) >= min_rows and (index != OTHER_BIN or index == n_bins):
            hessian = _in_cell(histogram, HESSIAN, first, index)
            keys[n_found] = (_in_cell(histogram, GRADIENT, first, index) - mean * hessian) / (hessian + prior)
            found[n_found] = index
            n_found += 1
    for index in range(n_found):  # counting beats sorting at this size: it has no branches to mispredict
        key, later, rank = keys[index], keys[index:], 0
        for other in range(index):
            rank += keys[other] <= key
        for other in range(n_found - index):
            rank += later[other] < key
        ordered[rank] = found[index]
    return n_found


@kernel(inner=True)
def try_categories(
    splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, feature: int, best: float
) -> float:
    """As `_try_ordered`. The set is taken from either end of the order, and never holds most of the rows.

    A gain counts as gain**2 / (gain + price): about the price less where it is large, and never nothing.
    """
    first = splitter.offsets[feature]
    n_bins = splitter.offsets[feature + 1] - 1 - first
    n_found, ordered = _order_categories(splitter, node, params, histogram, first, n_bins), splitter.bins[1]
    own, price = own_score(node, params), params.category_price * max(n_found - 2, 0)
    half = (best - own) / 2
    top = own + half + math.sqrt(half * (half + 2 * price)) if price else best
    for from_top in range(2):
        gradient = hessian = count = best_size = 0
        for size in range(n_found):
            index = ordered[n_found - 1 - size if from_top else size]
            gradient += _in_cell(histogram, GRADIENT, first, index)
            hessian += _in_cell(histogram, HESSIAN, first, index)
            count += _in_cell(histogram, COUNT, first, index)
            if 2 * count > node.count:
                break
            score = _bounded_score(node, params, gradient, hessian, count, 0)
            if score > top:
                top, best_size = score, size + 1
                node.left_gradient, node.left_hessian, node.left_count = gradient, hessian, count
        if best_size:
            best = top - price * (top - own) / (top - own + price) if price else top
            node.feature, node.is_category = feature, True
            for byte in range(32):
                node.left_bins[byte] = 0
            for size in range(best_size):
                index = ordered[n_found - 1 - size if from_top else size]
                member = MISSING_BIN if index == n_bins else index
                node.left_bins[member >> 3] |= 1 << (member & 7)
            node.missing_left = node.left_bins[MISSING_BIN >> 3] >> (MISSING_BIN & 7)
    return best


@kernel(inner=True)
def own_score(node: Any, params: Any) -> float:
    return _score(node, float(node.gradient), float(node.hessian), params)


@kernel(inner=True)
def min_gain(node: Any, own: float, params: Any) -> float:
    ratio = node.gradient / node.hessian
    noise = params.rounding_noise * (1 + ratio * ratio) * node.count / node.hessian
    return max(params.min_gain, abs(own) * _ROUNDING, noise)


@kernel(inner=True)
def draw_feature(candidates: np.ndarray, index: int, key: int, params: Any) -> int:
    """The next step of a shuffle of `candidates`; where all are to be tried, they stay in order."""
    if params.max_features < len(candidates):
        drawn = index + mix(key, 2 + index) % (len(candidates) - index)
        candidates[index], candidates[drawn] = candidates[drawn], candidates[index]
    return candidates[index]  # type: ignore[no-any-return]


@kernel(inner=True)
def _cannot_improve(
    node: Any, params: Any, histogram: np.ndarray, first: Any, last: Any, best: float
) -> bool:
    """Whether a feature of a few bins surely has no cut that passes `best`; quicker than finding its best."""
    if last - first > _FEW_BINS or histogram[COUNT, np.uint64(last - 1)] < node.count:
        return False
    min_left, max_left, l2 = params.min_leaf_rows, node.count - params.min_leaf_rows, params.l2
    for cell in range(np.uint64(first), np.uint64(last - 1)):
        if min_left <= histogram[COUNT, cell] <= max_left:
            left, right = float(histogram[GRADIENT, cell]), float(node.gradient - histogram[GRADIENT, cell])
            left_hessian, right_hessian = (
                histogram[HESSIAN, cell] + l2,
                node.hessian - histogram[HESSIAN, cell] + l2,
            )
            if left**2 * right_hessian + right**2 * left_hessian >= best * left_hessian * right_hessian:
                return False
    return True


@kernel(inner=True)
def find_split(
    splitter: Splitter, node: Any, params: Any, histogram: np.ndarray, features: tuple[int, int]
) -> None:
    """Record the best split among the node's draw of features, of those that lie in a range.

    If the range holds all features, the draw goes on until one has a gain.
    """
    candidates, n_features, offsets = splitter.candidates, len(splitter.candidates), splitter.offsets
    own = own_score(node, params)
    least, n_tried = min_gain(node, own, params), 0
    node.gain = 0.0
    for index in range(n_features):
        candidates[index] = index
    for index in range(n_features):
        if n_tried >= params.max_features and (node.gain > 0 or features[1] - features[0] < n_features):
            break
        feature = draw_feature(candidates, index, node.key, params)
        if not may_test(splitter, node, feature):
            continue
        to_beat, n_tried = own + max(least, node.gain), n_tried + 1
        if not features[0] <= feature < features[1]:
            continue
        if splitter.is_category[feature]:
            score = try_categories(splitter, node, params, histogram, feature, to_beat)
        elif _cannot_improve(node, params, histogram, offsets[feature], offsets[feature + 1] - 1, to_beat):
            continue
        elif params.random_cuts:
            score = _try_drawn(splitter, node, params, histogram, feature, to_beat)
        else:
            score = _try_ordered(splitter, node, params, histogram, feature, to_beat)
        if score > to_beat:
            node.gain = score - own
