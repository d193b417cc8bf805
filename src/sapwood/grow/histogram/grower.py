"""Growing a tree best-first, by asking for splits and histograms in batches.

A batch may hold leaves that best-first order has not reached yet. Their children are kept aside, and
enter the tree only when their turn comes, so the tree does not depend on how far ahead it looked.
"""

from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.gradients import TreeSpec
from sapwood.grow.histogram.layout import COUNT, GRADIENT, HESSIAN, NODE, SPLIT_PARAMS
from sapwood.grow.histogram.levels import LEVEL_TEST, find_level_split
from sapwood.grow.histogram.splitter import Splitter, find_split, step_of
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.seeds import mix

_POOL_BYTES = 2**29
_DEEPEST_SYMMETRIC = 16

_COUNTS = np.dtype(
    [
        (name, np.int64)
        for name in ("nodes", "waiting", "chosen", "free", "splits", "wanted", "batch", "levels")
    ]
)


class Grower(NamedTuple):
    """One tree in the making. `counts` counts the entries in use in the arrays of the same names."""

    params: np.ndarray
    splitter: Splitter
    counts: np.ndarray
    nodes: np.ndarray
    waiting: np.ndarray  # a heap of the tree's leaves that have a gain
    ahead: np.ndarray  # a copy of it, to look ahead in
    chosen: np.ndarray  # the nodes that are split for good, in order
    pool: np.ndarray  # histograms
    free: np.ndarray  # unused places in the pool
    splits: np.ndarray  # the request: nodes whose rows are to be partitioned ...
    wanted: np.ndarray  # ... and nodes whose histograms are to be built
    level_tests: np.ndarray  # for a symmetric tree, each feature's best test of the next level


def deepest_symmetric(n_cells: int) -> int:
    """The depth of the deepest symmetric tree for which a whole level's histograms can be held."""
    return min(max(1, (_POOL_BYTES // (24 * max(n_cells, 1))).bit_length()), _DEEPEST_SYMMETRIC)


def make_grower(splitter: Splitter, max_leaves: int, batch: int, is_symmetric: bool = False) -> Grower:
    """A grower that asks for up to `batch` splits at a time, and can be used for tree after tree."""
    n_cells, n_nodes = int(splitter.offsets[-1]), max_leaves * (2 if batch == 1 else 4)
    affordable = _POOL_BYTES // (24 * max(n_cells, 1))
    batch = max_leaves if is_symmetric else max(1, min(batch, affordable // 8))
    n_histograms = max_leaves // 2 if is_symmetric else 2 * batch + 1 + min(n_nodes // 2, affordable)
    counts = np.zeros(1, _COUNTS)
    counts["batch"] = batch
    waiting, ahead, chosen, free, splits, wanted = (
        np.empty(size, np.int64) for size in (n_nodes, n_nodes, max_leaves, n_histograms, batch, 2 * batch)
    )
    nodes, pool = np.zeros(n_nodes, NODE), np.empty((n_histograms, 3, n_cells), np.int64)
    nodes["index"] = np.arange(n_nodes)
    splitter = splitter._replace(node_groups=np.full((n_nodes, splitter.feature_groups.shape[1]), -1))
    params, tests = np.zeros(1, SPLIT_PARAMS), np.zeros(len(splitter.is_category) * is_symmetric, LEVEL_TEST)
    return Grower(params, splitter, counts, nodes, waiting, ahead, chosen, pool, free, splits, wanted, tests)


@kernel(inner=True)
def _before(nodes: np.ndarray, first: int, second: int) -> bool:
    one, other = nodes[first], nodes[second]
    return one.gain > other.gain or (one.gain == other.gain and one.key > other.key)  # type: ignore[no-any-return]


@kernel(inner=True)
def _push(nodes: np.ndarray, heap: np.ndarray, size: int, node: int) -> int:
    """Add the node if it has a gain; returns the new size."""
    if nodes[node].gain <= 0:
        return size
    at = size
    while at and _before(nodes, node, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = node
    return size + 1


@kernel(inner=True)
def _replace_top(nodes: np.ndarray, heap: np.ndarray, size: int) -> int:
    """Take the best node off the heap, and add its children if it has any; returns the new size."""
    left, size = np.int64(nodes[heap[0]].left), size - 1
    last, at = heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _before(nodes, heap[child + 1], heap[child]):
            child += 1
        if not _before(nodes, heap[child], last):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = last
    for child in range(left, left + 2 if left else 0):
        size = _push(nodes, heap, size, child)
    return size


@kernel(inner=True)
def _may_split(node: Any, params: Any) -> bool:
    min_rows = max(2 * params.min_leaf_rows, params.min_split_rows)
    return node.depth < params.max_depth and node.count >= min_rows  # type: ignore[no-any-return]


@kernel(inner=True)
def _make_children(grower: Grower, parent: Any) -> None:
    counts, params, groups = grower.counts[0], grower.params[0], grower.splitter.node_groups
    parent.left = counts.nodes
    counts.nodes += 2
    left, right = grower.nodes[parent.left], grower.nodes[parent.left + 1]
    left.gradient, left.hessian, left.count = parent.left_gradient, parent.left_hessian, parent.left_count
    right.gradient, right.hessian = parent.gradient - left.gradient, parent.hessian - left.hessian
    right.count = parent.count - left.count
    for side in range(2):
        child = grower.nodes[parent.left + side]
        child.key, child.depth = mix(parent.key, side), parent.depth + 1
        child.lowest, child.highest = parent.lowest, parent.highest
        child.gain, child.left, child.histogram, child.request = 0.0, 0, -1, counts.splits
        for word in range(groups.shape[1]):
            groups[child.index, word] = (
                groups[parent.index, word] & grower.splitter.feature_groups[parent.feature, word]
            )
        child.value = step_of(parent, float(child.gradient), float(child.hessian), params)
    middle, direction = (left.value + right.value) / 2, grower.splitter.monotonic[parent.feature]
    if direction > 0:
        left.highest = right.lowest = middle
    elif direction < 0:
        left.lowest = right.highest = middle


@kernel(inner=True)
def _want(grower: Grower, node: int) -> None:
    counts = grower.counts[0]
    counts.free -= 1
    grower.nodes[node].histogram = grower.free[counts.free]
    grower.wanted[counts.wanted] = node
    counts.wanted += 1


@kernel(inner=True)
def _release(grower: Grower, node: Any) -> None:
    if node.histogram >= 0:
        grower.free[grower.counts[0].free] = node.histogram
        grower.counts[0].free += 1
        node.histogram = -1


@kernel(inner=True)
def _request(grower: Grower, index: int, is_last: bool) -> None:
    """Give a node children, and ask for the histograms that they need and subtraction cannot give."""
    parent, params, counts = grower.nodes[index], grower.params[0], grower.counts[0]
    _make_children(grower, parent)
    smaller = parent.left + (2 * parent.left_count > parent.count)
    larger = 2 * parent.left + 1 - smaller
    if is_last or not _may_split(grower.nodes[larger], params):
        _release(grower, parent)
        return
    grower.splits[counts.splits] = index
    counts.splits += 1
    _want(grower, smaller)
    if parent.histogram < 0:
        _want(grower, larger)
    else:
        grower.nodes[larger].histogram = parent.histogram


@kernel(inner=True)
def _plan(grower: Grower) -> None:
    """Split for good whatever is ready, then fill the next request; it stays empty if the tree is done."""
    nodes, counts = grower.nodes, grower.counts[0]
    counts.splits = counts.wanted = 0
    while not counts.splits:
        remaining = grower.params[0].max_leaves - 1 - counts.chosen
        if not remaining or not counts.waiting:
            return
        top = grower.waiting[0]
        if nodes[top].left:
            grower.chosen[counts.chosen] = top
            counts.chosen += 1
            counts.waiting = _replace_top(nodes, grower.waiting, counts.waiting)
            continue
        _request(grower, top, remaining == 1)
    if counts.batch == 1:
        return
    # A leaf among the next half of the remaining splits is seldom overtaken before the leaves run out.
    size = counts.waiting
    for index in range(size):
        grower.ahead[index] = grower.waiting[index]
    for _ in range((remaining + 1) // 2):
        if not size or counts.splits == counts.batch or counts.nodes + 2 * remaining + 2 > len(nodes):
            break
        top = grower.ahead[0]
        size = _replace_top(nodes, grower.ahead, size)
        if not nodes[top].left:
            _request(grower, top, False)


@kernel(inner=True)
def level_key(grower: Grower) -> int:
    """Seeds the draw of features for a symmetric tree's next level."""
    return mix(grower.nodes[0].key, 2 + grower.counts[0].levels)


@kernel(inner=True)
def _plan_level(grower: Grower) -> None:
    """As `_plan`, for a symmetric tree, whose leaves that may still be split are all in `waiting`."""
    nodes, counts, params = grower.nodes, grower.counts[0], grower.params[0]
    counts.splits = counts.wanted = 0
    while not counts.splits and counts.waiting and counts.levels < params.max_depth:
        level = grower.ahead[: counts.waiting]
        for index in range(len(level)):
            level[index] = grower.waiting[index]
        find_level_split(
            grower.splitter, nodes, level, params, grower.pool, level_key(grower), grower.level_tests
        )
        counts.levels, counts.waiting = counts.levels + 1, 0
        for index in level:
            first, stop = index, index + 1
            if nodes[index].gain > 0:
                grower.chosen[counts.chosen] = index
                counts.chosen += 1
                _request(grower, index, counts.levels == params.max_depth)
                first, stop = nodes[index].left, nodes[index].left + 2
            for leaf in range(first, stop):
                grower.waiting[counts.waiting] = leaf
                counts.waiting += nodes[leaf].histogram >= 0 and _may_split(nodes[leaf], params)


@kernel(inner=True)
def begin(grower: Grower, spec: Any) -> None:
    """Start the tree of a TREE_SPEC: the first request asks for the root's histogram."""
    counts, root = grower.counts[0], grower.nodes[0]
    counts.nodes, counts.waiting, counts.chosen, counts.splits, counts.wanted = 1, 0, 0, 0, 1
    counts.levels, counts.free = 0, len(grower.free) - 1
    for place in range(counts.free):
        grower.free[place] = counts.free - place
    root.key, root.depth, root.lowest, root.highest = mix(spec.seed, -2 - spec.output), 0, -np.inf, np.inf
    root.gain, root.left, root.histogram = 0.0, 0, 0
    grower.wanted[0] = 0


@kernel
def receive(grower: Grower, histograms: np.ndarray, is_first: bool) -> None:
    """Take one shard's part of the wanted histograms."""
    for index in range(grower.counts[0].wanted):
        for statistic in range(3):
            total = grower.pool[grower.nodes[grower.wanted[index]].histogram, statistic]
            part = histograms[index, statistic]
            for cell in range(len(total)):
                total[cell] = part[cell] if is_first else total[cell] + part[cell]


@kernel(inner=True)
def new_nodes(grower: Grower, index: int) -> tuple[int, int]:
    """The range of nodes that a request's split made; before any split, the root."""
    left = np.int64(grower.nodes[grower.splits[index]].left if grower.counts[0].splits else 0)
    return left, left + (2 if left else 1)  # type: ignore[return-value]


@kernel(inner=True)
def set_root_sums(grower: Grower, root: Any, feature: int) -> None:
    """Any feature's last cell holds them."""
    totals = grower.pool[0, :, grower.splitter.offsets[feature + 1] - 1]
    root.gradient, root.hessian, root.count = totals[GRADIENT], totals[HESSIAN], totals[COUNT]
    root.value = step_of(root, float(root.gradient), float(max(root.hessian, 1)), grower.params[0])


@kernel(inner=True)
def subtract_sibling(grower: Grower, node: Any, features: tuple[int, int]) -> None:
    """If a new node took over its parent's histogram, make a range of features' cells its own."""
    if not node.index:
        return
    parent, offsets = grower.nodes[grower.splits[node.request]], grower.splitter.offsets
    if parent.histogram != node.histogram:
        return
    built = grower.nodes[2 * parent.left + 1 - node.index].histogram
    start, stop = offsets[features[0]], offsets[features[1]]
    for statistic in range(3):
        total, part = (
            grower.pool[parent.histogram, statistic, start:stop],
            grower.pool[built, statistic, start:stop],
        )
        for cell in range(len(total)):
            total[cell] -= part[cell]


@kernel(inner=True)
def is_to_search(node: Any, params: Any) -> bool:
    return not params.is_symmetric and _may_split(node, params)


@kernel(inner=True)
def search(grower: Grower, splitter: Splitter, node: Any) -> None:
    """With the wanted histograms in the pool, find a new node's best split; it changes no other node."""
    params, features = grower.params[0], (0, len(splitter.is_category))
    if not node.index:
        set_root_sums(grower, node, 0)
    subtract_sibling(grower, node, features)
    if is_to_search(node, params):
        find_split(splitter, node, params, grower.pool[node.histogram], features)


@kernel(inner=True)
def plan_request(grower: Grower) -> bool:
    """Once all new nodes are searched, make the next request; returns whether there is one."""
    nodes, counts, params = grower.nodes, grower.counts[0], grower.params[0]
    if not counts.splits:
        grower.waiting[0] = 0
        counts.waiting = _may_split(nodes[0], params) if params.is_symmetric else nodes[0].gain > 0
    if params.is_symmetric:
        _plan_level(grower)
    else:
        for index in range(counts.splits):
            first, stop = new_nodes(grower, index)
            for node in range(first, stop):
                if nodes[node].gain <= 0 or counts.free < 2 * counts.batch:
                    _release(grower, nodes[node])
        _plan(grower)
    return counts.splits > 0  # type: ignore[no-any-return]


@kernel
def advance(grower: Grower) -> bool:
    """With the wanted histograms in the pool, search the new nodes; returns whether more is wanted."""
    for index in range(max(grower.counts[0].splits, 1)):
        for node in range(*new_nodes(grower, index)):
            search(grower, grower.splitter, grower.nodes[node])
    return plan_request(grower)


def empty_tree(grower: Grower) -> tuple[np.ndarray, np.ndarray]:
    """Arrays for `finish_tree`: the nodes and the leaves' values of the largest tree."""
    return np.empty(2 * len(grower.chosen) - 1, NODE), np.empty(len(grower.chosen))


@kernel(inner=True)
def finish_tree(grower: Grower, spec: TreeSpec, tree: np.ndarray, values: np.ndarray) -> None:
    """Write the chosen nodes, and the values by slot. The `k`th split gives its right child slot `k + 1`."""
    nodes, n_splits, to_step = grower.nodes, 0, spec.hessian_scale / spec.gradient_scale
    for index in range(grower.counts[0].nodes):
        nodes[index].slot = 0
    for index in range(grower.counts[0].chosen):
        nodes[grower.chosen[index]].slot = 1  # marks it as chosen
    tree[0] = nodes[0]
    is_chosen = grower.ahead
    is_chosen[0], tree[0].slot = nodes[0].slot, 0
    for index in range(2 * grower.counts[0].chosen + 1):
        node = tree[index]
        if not is_chosen[index]:
            node.left, node.gain, step = 0, 0.0, node.value * to_step * spec.step_unit
            values[node.slot] = max(min(step, spec.max_step), -spec.max_step) * spec.learning_rate
            continue
        first = 2 * n_splits + 1
        n_splits += 1
        for side in range(2):
            tree[first + side] = nodes[node.left + side]
            is_chosen[first + side] = tree[first + side].slot
            tree[first + side].slot = n_splits if side else node.slot
        node.left, node.gain = first, node.gain * to_step / spec.gradient_scale
