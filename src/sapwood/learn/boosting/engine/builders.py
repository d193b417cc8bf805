"""Tree builders: each grows trees on the shards' current gradients, and adds them to the scores."""

import functools
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from sapwood.data.source import Shards, Source
from sapwood.grow.histogram.by_features import MIN_THREAD_FEATURES
from sapwood.grow.histogram.gradients import TreeSpec
from sapwood.grow.histogram.grower import (
    Grower,
    advance,
    begin,
    deepest_symmetric,
    empty_tree,
    finish_tree,
    make_grower,
    receive,
)
from sapwood.grow.histogram.routing import set_counts
from sapwood.grow.histogram.splitter import make_splitter
from sapwood.grow.histogram.threaded import ThreadedGrower
from sapwood.learn.boosting.engine.binned import ShardSpec
from sapwood.learn.boosting.engine.shard import Shard
from sapwood.learn.boosting.engine.trees import GrownTree
from sapwood.learn.boosting.params import TreeParams
from sapwood.learn.objectives.base import Objective
from sapwood.runtime.compiler.jit import from_python
from sapwood.runtime.contention import CoreGauge, ThreadTuner
from sapwood.table.schema import Schema

_MAX_LEAVES = 2**17
# Looking further ahead wastes work, which only a network's round trips make worthwhile.
_LOCAL_LOOKAHEAD, _REMOTE_LOOKAHEAD = 5, 32
# A request costs tens of microseconds, which fewer cells than this do not repay.
_MIN_SHARD_CELLS = 2**19
# Each shard also fills a whole histogram for every node, which counts from this many cells up.
_WIDE_HISTOGRAM = 2**15
# Sharing a tree takes time, which a thread with fewer rows, or by features fewer cells, does not repay.
_MIN_THREAD_ROWS, _MIN_THREAD_CELLS = 2**12, 2**15
# With more cells than this, a call for a whole tree would keep Ctrl-C waiting.
_MAX_CALL_CELLS = 2**26
_MIN_CONCURRENT_ROWS = 1000
_MIN_HESSIAN = 1e-3
# A rounding error has a variance of at most 1/4, and the best of many cuts gains up to about 30 times that.
_ROUNDING_NOISE = 8.0
# By chance alone, the best set of categories gains about this many times the dispersion for each one.
_CATEGORY_PRICE = 2 / math.pi

_begin, _finish_tree = from_python(begin, brief=True), from_python(finish_tree, brief=True)

LeafValues = Callable[[np.ndarray], np.ndarray]
"""From a tree's nodes to what each of its leaves adds to the score."""


class TreeBuilder(Protocol):
    n_nodes: int
    """The most nodes that a tree can have while it grows."""
    n_concurrent: int
    """How many threads may call `build` at once."""

    def build(self, spec: TreeSpec, objective: Objective, leaf_values: LeafValues | None) -> GrownTree:
        """Leaves take Newton steps, unless there is a function for their values."""


def open_shards(source: Source, spec: ShardSpec, n_threads: int) -> Shards[Shard]:
    """A dense table of moderate size is one shard, whose trees threads grow together."""
    n_shards = 1
    if not _fits_one_call(source, spec):
        min_cells = _MIN_SHARD_CELLS * (int(spec.binning.offsets[-1]) // _WIDE_HISTOGRAM + 1)
        n_shards = max(1, min(n_threads, _n_cells(source, spec) // min_cells))
    return source.shards(functools.partial(Shard, spec), n_shards, n_threads)


def make_builder(
    source: Source, spec: ShardSpec, shards: Shards[Shard], growth: "Growth", n_at_once: int, n_threads: int
) -> TreeBuilder:
    """`n_at_once` is the number of a round's trees that can be grown side by side."""
    if shards.only is None or not _fits_one_call(source, spec):
        return ShardedBuilder(shards, growth)
    # The threads go to a round's trees first, and those that are left share each tree.
    n_concurrent = min(n_threads, n_at_once) if source.n_rows > _MIN_CONCURRENT_ROWS else 1
    n_by_features = len(spec.encoder.schema.features) // MIN_THREAD_FEATURES
    n_useful = max(
        source.n_rows // _MIN_THREAD_ROWS, min(n_by_features, _n_cells(source, spec) // _MIN_THREAD_CELLS)
    )
    n_tree_threads = max(1, min(n_threads // n_concurrent, n_useful))
    return LocalBuilder(shards.only, growth, n_concurrent, n_tree_threads)


class Growth:
    """Turns a run's settings into the grower's."""

    def __init__(self, params: TreeParams, spec: ShardSpec, directions: np.ndarray, n_rows: int) -> None:
        binning, self._groups = spec.binning, _feature_groups(params.interactions, spec.encoder.schema)
        self._params, self._binning, self._directions = params, binning, directions
        self._max_depth = params.max_depth
        self._max_leaves = min(params.max_leaves, 2 ** min(params.max_depth, 20), _MAX_LEAVES)
        if params.is_symmetric:
            deepest = deepest_symmetric(int(binning.offsets[-1]))
            self._max_depth = min(self._max_leaves.bit_length() - 1, deepest)
            self._max_leaves = 2**self._max_depth
        else:
            self._max_leaves = min(self._max_leaves, max(1, n_rows // params.min_leaf_rows))

    def make_grower(self, lookahead: int) -> Grower:
        params, binning = self._params, self._binning
        splitter = make_splitter(binning.offsets, binning.bins.is_category, self._directions, self._groups)
        grower = make_grower(splitter, self._max_leaves, lookahead, params.is_symmetric)
        split = grower.params
        split["max_leaves"], split["max_depth"] = self._max_leaves, self._max_depth
        split["max_features"] = max(1, round(params.feature_fraction * len(self._directions)))
        for name in ("min_leaf_rows", "min_split_rows", "category_smoothing", "random_cuts", "is_symmetric"):
            split[name] = getattr(params, name)
        return grower

    def scale_limits(self, grower: Grower, spec: TreeSpec, objective: Objective) -> None:
        """Set the penalties and limits in the units of this tree's whole-number sums."""
        split, params = grower.params[0], self._params
        per_gradient, per_hessian = (
            spec.gradient_scale / objective.gradient_unit,
            spec.hessian_scale / objective.hessian_unit,
        )
        least = _MIN_HESSIAN * spec.hessian_scale * (not objective.has_constant_hessian)
        split["l1"], split["l2"] = params.l1 and params.l1 * per_gradient, params.l2 * spec.hessian_scale
        split["min_hessian"] = (
            least if params.min_child_weight is None else params.min_child_weight * per_hessian
        )
        split["min_gain"] = params.min_gain and params.min_gain * per_gradient * per_gradient / per_hessian
        chance_gain = spec.dispersion * spec.gradient_scale * (spec.gradient_scale / spec.hessian_scale)
        split["category_price"] = _CATEGORY_PRICE * chance_gain
        split["rounding_noise"] = _ROUNDING_NOISE * spec.is_narrow


class LocalBuilder:
    """Grows each tree in one kernel call on a dense shard in this process."""

    def __init__(self, shard: Shard, growth: Growth, n_concurrent: int, n_tree_threads: int) -> None:
        self._shard, self._growth = shard, growth
        self._gauge, self._tuner = CoreGauge(n_tree_threads), ThreadTuner(n_tree_threads)
        self.n_concurrent, self._n_tree_threads = n_concurrent, n_tree_threads
        lookahead = 1 if n_tree_threads == 1 else 2 * n_tree_threads
        self._unused = [growth.make_grower(lookahead) for _ in range(n_concurrent)]
        self._idle: list[ThreadedGrower] = []
        self.n_nodes = len(self._unused[0].nodes)

    def build(self, spec: TreeSpec, objective: Objective, leaf_values: LeafValues | None) -> GrownTree:
        threaded = self._take_grower(objective)
        grower, task = threaded.grower, threaded.task
        self._growth.scale_limits(grower, spec, objective)
        with self._gauge.threads() as n_free, self._tuner.threads(n_free) as n_threads:
            threaded.grow(spec, leaf_values is None, n_threads)
        tree = _trimmed(grower, spec, task.tree, task.values, leaf_values)
        if leaf_values is not None:
            leaf_rows = self._shard.add_tree(tree, spec.per_gradient > 0)
        else:
            leaf_rows = (
                threaded.parallel.router.leaf_rows[:n_threads].sum(axis=0) if spec.per_gradient else None
            )
        if leaf_rows is not None:
            set_counts(tree.nodes, leaf_rows)
        self._idle.append(threaded)
        return tree

    def _take_grower(self, objective: Objective) -> ThreadedGrower:
        """One is made at first use, when the shard has reserved its scores."""
        try:
            return self._idle.pop()
        except IndexError:
            grower, shard = self._unused.pop(), self._shard
            task = shard.tree_task(*empty_tree(grower))
            leaves_cores_idle = objective.is_pointwise and shard.n_gradient_threads == 1
            return ThreadedGrower(grower, task, self._n_tree_threads, leaves_cores_idle)


class ShardedBuilder:
    """Finds splits here, and asks the shards, threads or a cluster's workers, for histograms."""

    n_concurrent = 1

    def __init__(self, shards: Shards[Shard], growth: Growth) -> None:
        lookahead = 1 if shards.only else _REMOTE_LOOKAHEAD if shards.is_remote else _LOCAL_LOOKAHEAD
        self._shards, self._growth, self._grower = shards, growth, growth.make_grower(lookahead)
        self.n_nodes = len(self._grower.nodes)

    def build(self, spec: TreeSpec, objective: Objective, leaf_values: LeafValues | None) -> GrownTree:
        grower, counts = self._grower, self._grower.counts[0]
        self._growth.scale_limits(grower, spec, objective)
        _begin(grower, spec)
        parts = self._shards.partial_sums(Shard.start_tree, spec)
        while True:
            for index, histograms in enumerate(parts):
                receive(grower, histograms, index == 0)
            if not advance(grower):
                break
            splits, wanted = grower.splits[: counts["splits"]], grower.wanted[: counts["wanted"]].copy()
            parts = self._shards.partial_sums(Shard.split, (grower.nodes.take(splits), wanted))
        nodes, values = empty_tree(grower)
        _finish_tree(grower, spec, nodes, values)
        tree = _trimmed(grower, spec, nodes, values, leaf_values)
        leaf_rows = self._shards.update(Shard.add_tree, tree, spec.per_gradient > 0)
        if spec.per_gradient:
            set_counts(tree.nodes, np.sum([own for own in leaf_rows if own is not None], axis=0))
        return tree


def _trimmed(
    grower: Grower, spec: TreeSpec, nodes: np.ndarray, values: np.ndarray, leaf_values: LeafValues | None
) -> GrownTree:
    n_splits = int(grower.counts[0]["chosen"])
    nodes = nodes[: 2 * n_splits + 1].view(np.uint8).copy().view(nodes.dtype)
    return GrownTree(
        spec.output, nodes, values[: n_splits + 1].copy() if leaf_values is None else leaf_values(nodes)
    )


def _feature_groups(groups: tuple[tuple[int, ...], ...], schema: Schema) -> np.ndarray:
    """Features x words, with a bit for each group that holds the feature's column, or both of a pair's."""
    members = np.zeros((len(schema.columns), -(-len(groups) // 64) * 64), bool)
    for index, group in enumerate(groups):
        members[list(group), index] = True
    words = np.packbits(members, axis=1).view(np.int64) if groups else np.empty(members.shape, np.int64)
    others = [feature.column if feature.other is None else feature.other for feature in schema.features]
    return np.asarray(words[schema.feature_columns] & words[np.array(others, np.int64)])


def _n_cells(source: Source, spec: ShardSpec) -> int:
    return source.n_rows * (16 if source.is_sparse else len(spec.encoder.schema.features))


def _fits_one_call(source: Source, spec: ShardSpec) -> bool:
    return not source.is_sparse and _n_cells(source, spec) <= _MAX_CALL_CELLS
