"""Tree builders: each grows trees on the shards' current gradients, and adds them to the scores."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sapwood.data.source import Shards, Source
from sapwood.grow.histogram.by_features import MIN_THREAD_FEATURES
from sapwood.grow.histogram.gradients import TreeSpec
from sapwood.grow.histogram.grower import (
    Grower,
    advance,
    deepest_symmetric,
    empty_tree,
    finish_tree,
    make_grower,
    receive,
)
from sapwood.grow.histogram.routing import set_counts
from sapwood.grow.histogram.splitter import make_splitter
from sapwood.grow.histogram.task import TREE_SPEC
from sapwood.learn.boosting.engine.binned import ShardSpec
from sapwood.learn.boosting.engine.round_kernel import make_workshop
from sapwood.learn.boosting.engine.scaling import start_tree, tree_settings
from sapwood.learn.boosting.engine.shard import Shard
from sapwood.learn.boosting.engine.threaded import ThreadedGrower
from sapwood.learn.boosting.engine.trees import GrownTree
from sapwood.learn.boosting.params import TreeParams
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.compiled import compiled_loss
from sapwood.runtime.compiler.jit import from_python
from sapwood.runtime.contention import CoreGauge
from sapwood.runtime.threads import stop_if_cancelled, thread_map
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
# A call keeps the nodes of its trees, and the watched rows' scores after each round, up to these numbers.
_MAX_CALL_NODES, _MAX_LOGGED_SCORES = 2**13, 2**18

_start_tree, _finish_tree = from_python(start_tree, brief=True), from_python(finish_tree, brief=True)
_set_counts = from_python(set_counts, brief=True)

LeafValues = Callable[[int, np.ndarray], np.ndarray]
"""From a tree's output and nodes to what each of its leaves adds to the score."""


class TreeBuilder(Protocol):
    max_rounds: int
    """How many rounds one call of `build` can grow."""

    def build(self, rounds: range, gradients: Callable[[], np.ndarray], logs_sample: bool) -> list[GrownTree]:
        """The trees of these rounds, with some missing if the gradients are not finite.

        `gradients` has the shards compute a round's, and returns their statistics. Several rounds leave the
        validation scores after each in the shard's log, and the sample's too if `logs_sample`.
        """


def open_shards(source: Source, spec: ShardSpec, n_threads: int) -> Shards[Shard]:
    """A dense table of moderate size is one shard, whose trees threads grow together."""
    n_shards = 1
    if not _fits_one_call(source, spec):
        min_cells = _MIN_SHARD_CELLS * (int(spec.binning.offsets[-1]) // _WIDE_HISTOGRAM + 1)
        n_shards = max(1, min(n_threads, _n_cells(source, spec) // min_cells))
    return source.shards(functools.partial(Shard, spec), n_shards, n_threads)


def make_builder(
    source: Source,
    spec: ShardSpec,
    shards: Shards[Shard],
    growth: "Growth",
    objectives: Sequence[Objective],
    leaf_values: LeafValues | None,
    n_watched: int,
    n_threads: int,
) -> TreeBuilder:
    """Leaves take Newton steps, unless there is a function for their values.

    `n_watched` is the number of rows that may be measured after each round.
    """
    if shards.only is None or not _fits_one_call(source, spec):
        return ShardedBuilder(shards, growth, growth.settings(objectives), leaf_values)
    # The threads go to a round's trees first, and those that are left share each tree. Functions for
    # the leaves' values share one workspace, so their trees take turns.
    n_at_once = 1 if leaf_values else len(objectives) * objectives[0].n_outputs
    n_concurrent = min(n_threads, n_at_once) if source.n_rows > _MIN_CONCURRENT_ROWS else 1
    n_by_features = len(spec.encoder.schema.features) // MIN_THREAD_FEATURES
    n_useful = max(
        source.n_rows // _MIN_THREAD_ROWS, min(n_by_features, _n_cells(source, spec) // _MIN_THREAD_CELLS)
    )
    n_tree_threads = max(1, min(n_threads // n_concurrent, n_useful))
    max_trees = min(
        _MAX_CALL_CELLS // max(_n_cells(source, spec), 1),
        _MAX_CALL_NODES // (2 * growth.max_leaves),
        _MAX_LOGGED_SCORES // max(n_watched, 1),
    )
    limits = _CallLimits(1 if leaf_values else max(max_trees, 1), n_concurrent, n_tree_threads)
    return LocalBuilder(shards.only, growth, objectives, leaf_values, limits)


class Growth:
    """Turns a run's settings into the grower's."""

    def __init__(
        self, params: TreeParams, spec: ShardSpec, directions: np.ndarray, n_rows: int, seed: int
    ) -> None:
        binning, self._groups = spec.binning, _feature_groups(params.interactions, spec.encoder.schema)
        self._params, self._binning, self._directions = params, binning, directions
        self._n_rows, self._seed, self._max_depth = n_rows, seed, params.max_depth
        self.max_leaves = min(params.max_leaves, 2 ** min(params.max_depth, 20), _MAX_LEAVES)
        if params.is_symmetric:
            deepest = deepest_symmetric(int(binning.offsets[-1]))
            self._max_depth = min(self.max_leaves.bit_length() - 1, deepest)
            self.max_leaves = 2**self._max_depth
        else:
            self.max_leaves = min(self.max_leaves, max(1, n_rows // params.min_leaf_rows))

    @property
    def max_nodes(self) -> int:
        """The most nodes that a tree can have while it grows, however far it looks ahead."""
        return 4 * self.max_leaves

    def make_grower(self, lookahead: int) -> Grower:
        params, binning = self._params, self._binning
        splitter = make_splitter(binning.offsets, binning.bins.is_category, self._directions, self._groups)
        grower = make_grower(splitter, self.max_leaves, lookahead, params.is_symmetric)
        split = grower.params
        split["max_leaves"], split["max_depth"] = self.max_leaves, self._max_depth
        split["max_features"] = max(1, round(params.feature_fraction * len(self._directions)))
        for name in ("min_leaf_rows", "min_split_rows", "category_smoothing", "random_cuts", "is_symmetric"):
            split[name] = getattr(params, name)
        return grower

    def settings(self, objectives: Sequence[Objective]) -> np.ndarray:
        return tree_settings(self._params, objectives, self._n_rows, self._seed)


class _CallLimits(NamedTuple):
    """How many trees a call of the kernel may grow, how many calls run at once, and each one's threads."""

    max_trees: int
    n_concurrent: int
    n_threads: int


class LocalBuilder:
    """Grows trees on a dense shard in this process, several in each call of one kernel."""

    def __init__(
        self,
        shard: Shard,
        growth: Growth,
        objectives: Sequence[Objective],
        leaf_values: LeafValues | None,
        limits: _CallLimits,
    ) -> None:
        self._shard, self._growth, self._leaf_values, self._limits = shard, growth, leaf_values, limits
        self._gauge = CoreGauge(limits.n_threads)
        self._settings = growth.settings(objectives)
        self._loss = compiled_loss(objectives, shard.training.labels, limits.n_threads)
        n_rounds = limits.max_trees // len(self._settings)
        self._computes_gradients = bool(self._loss.kind and n_rounds and limits.n_concurrent == 1)
        self.max_rounds = n_rounds if self._computes_gradients else 1
        self._helpers_stay = self._computes_gradients or (
            objectives[0].is_pointwise and shard.n_gradient_threads == 1
        )
        self._idle: list[ThreadedGrower] = []

    def build(self, rounds: range, gradients: Callable[[], np.ndarray], logs_sample: bool) -> list[GrownTree]:
        trees = range(rounds.start * len(self._settings), rounds.stop * len(self._settings))
        if self._computes_gradients:
            return self._grow(None, logs_sample, trees)
        # Several calls for each thread even out trees of unequal cost.
        n_calls = 1 if self._limits.n_concurrent == 1 else 4 * self._limits.n_concurrent
        size = min(self._limits.max_trees, -(-len(trees) // n_calls))
        jobs = [trees[first : first + size] for first in range(0, len(trees), size)]
        grown = thread_map(functools.partial(self._grow, gradients(), False), jobs, self._limits.n_concurrent)
        return [tree for job in grown for tree in job]

    def _grow(self, stats: np.ndarray | None, logs_sample: bool, numbers: range) -> list[GrownTree]:
        threaded = self._take_grower()
        with self._gauge.threads() as n_threads:
            trees = threaded.grow(numbers, stats, logs_sample, n_threads)
        if trees and self._leaf_values is not None:
            tree = trees[0] = trees[0]._replace(values=self._leaf_values(trees[0].output, trees[0].nodes))
            leaf_rows = self._shard.add_tree(tree, bool(threaded.shop.task.spec[0]["per_gradient"]))
            if leaf_rows is not None:
                _set_counts(tree.nodes, leaf_rows[None])
        self._idle.append(threaded)
        return trees

    def _take_grower(self) -> ThreadedGrower:
        """One is made at first use, so that a run of no rounds compiles nothing."""
        try:
            return self._idle.pop()
        except IndexError:
            n_threads = self._limits.n_threads
            grower = self._growth.make_grower(1 if n_threads == 1 else 2 * n_threads)
            task = self._shard.tree_task(*empty_tree(grower))
            task.spec["adds_scores"] = self._leaf_values is None
            shop = make_workshop(
                grower, task, self._settings, self._loss, self._shard.log, self._limits.max_trees
            )
            return ThreadedGrower(shop, self._helpers_stay)


class ShardedBuilder:
    """Finds splits here, and asks the shards, threads or a cluster's workers, for histograms."""

    max_rounds = 1

    def __init__(
        self, shards: Shards[Shard], growth: Growth, settings: np.ndarray, leaf_values: LeafValues | None
    ) -> None:
        lookahead = 1 if shards.only else _REMOTE_LOOKAHEAD if shards.is_remote else _LOCAL_LOOKAHEAD
        self._shards, self._grower = shards, growth.make_grower(lookahead)
        self._settings, self._leaf_values = settings, leaf_values

    def build(self, rounds: range, gradients: Callable[[], np.ndarray], logs_sample: bool) -> list[GrownTree]:
        stats, spec, trees = gradients(), np.zeros(1, TREE_SPEC)[0], []
        for number in range(rounds.start * len(stats), rounds.stop * len(stats)):
            stop_if_cancelled()
            if _start_tree(self._grower, self._settings, stats, number, spec):
                trees.append(self._grow(TreeSpec(*spec.item()[: len(TreeSpec._fields)])))
        return trees

    def _grow(self, spec: TreeSpec) -> GrownTree:
        grower, counts = self._grower, self._grower.counts[0]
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
        n_leaves = int(counts["chosen"]) + 1
        nodes = nodes[: 2 * n_leaves - 1].view(np.uint8).copy().view(nodes.dtype)
        values = (
            values[:n_leaves].copy() if self._leaf_values is None else self._leaf_values(spec.output, nodes)
        )
        tree = GrownTree(spec.output, nodes, values)
        leaf_rows = self._shards.update(Shard.add_tree, tree, spec.per_gradient > 0)
        if spec.per_gradient:
            _set_counts(nodes, np.array(leaf_rows))
        return tree


def _feature_groups(groups: tuple[tuple[int, ...], ...], schema: Schema) -> np.ndarray:
    """Features x words, with a bit for each group that holds all of the feature's columns."""
    members = np.zeros((len(schema.columns), -(-len(groups) // 64) * 64), bool)
    for index, group in enumerate(groups):
        members[list(group), index] = True
    words = np.packbits(members, axis=1).view(np.int64) if groups else np.empty(members.shape, np.int64)
    found = np.asarray(words[schema.feature_columns])
    for at, feature in enumerate(schema.features if groups else ()):
        found[at] = np.bitwise_and.reduce(words[list(feature.columns)])
    return found


def _n_cells(source: Source, spec: ShardSpec) -> int:
    return source.n_rows * (16 if source.is_sparse else len(spec.encoder.schema.features))


def _fits_one_call(source: Source, spec: ShardSpec) -> bool:
    return not source.is_sparse and _n_cells(source, spec) <= _MAX_CALL_CELLS
