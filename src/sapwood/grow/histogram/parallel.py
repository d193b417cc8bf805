"""The phases in which threads grow a tree together, from its gradients to the updated scores.

A phase has one task for each thread, which any thread may do. Between phases, one thread plans the next.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.balance import equal_loads, share_range
from sapwood.grow.histogram.by_features import (
    FeatureShares,
    choose_splits,
    cut_features,
    make_feature_shares,
    serve_features,
    suits_features,
)
from sapwood.grow.histogram.by_rows import (
    RowPieces,
    cut_pieces,
    make_row_pieces,
    merge_cells,
    search_rest,
    sum_piece,
)
from sapwood.grow.histogram.dense import SUMS_LENGTH
from sapwood.grow.histogram.gradients import prepare_rows
from sapwood.grow.histogram.grower import Grower, finish_tree, level_key, plan_request
from sapwood.grow.histogram.levels import score_level
from sapwood.grow.histogram.routing import RoutedRows, Router, add_leaf_values, make_router
from sapwood.grow.histogram.rows import Partition, make_partition, partition_rows
from sapwood.grow.histogram.splitter import Scratch, Splitter, make_scratch
from sapwood.grow.histogram.task import TreeTask, spec_of
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros

ROWS, PIECES, MERGE, SEARCH, FEATURES, LEVEL, SCORES, FINISHED = range(8)  # kinds of phase


class ParallelGrower(NamedTuple):
    """Memory to work in, with a line for each thread."""

    loads: np.ndarray
    partition: Partition
    sums: np.ndarray
    scratch: Scratch
    router: Router
    pieces: RowPieces
    shares: FeatureShares


def make_parallel_grower(grower: Grower, n_rows: int, n_threads: int) -> ParallelGrower:
    return ParallelGrower(
        equal_loads(n_threads),
        make_partition(n_rows, len(grower.nodes), n_threads),
        aligned_zeros((n_threads, SUMS_LENGTH), np.int64),
        make_scratch(len(grower.splitter.is_category), n_threads),
        make_router(len(grower.chosen), n_threads),
        make_row_pieces(grower, n_threads),
        make_feature_shares(grower, n_threads),
    )


@kernel(inner=True)
def _arrange_stripe(
    partition: Partition, loads: np.ndarray, stripe: int, n_stripes: int, grower: Grower, task: TreeTask
) -> None:
    """Draw the root's rows, or apply the request's splits."""
    for at in range(grower.counts[0].splits):
        node = grower.nodes[grower.splits[at]]
        partition_rows(partition, stripe, node, task.bins.columns[node.feature])
    if not grower.counts[0].splits:
        spec, (start, stop) = spec_of(task), share_range(loads, stripe, n_stripes, len(partition.rows))
        gradients = task.gradients[spec.output]
        count = prepare_rows(spec, gradients, task.numbers, True, start, partition.rows[start:stop])
        partition.bounds[stripe, 0, 0], partition.bounds[stripe, 0, 1] = start, start + count


@kernel(inner=True)
def _add_scores(
    router: Router, loads: np.ndarray, share: int, n_threads: int, grower: Grower, task: TreeTask
) -> None:
    n_splits, spec = grower.counts[0].chosen, task.spec[0]
    tree, values = task.tree[: 2 * n_splits + 1], task.values[: n_splits + 1]
    for is_training in range(2):
        rows = task.training if is_training else task.validation
        own = RoutedRows(rows.columns, rows.lines, rows.scores[spec.output])
        add_leaf_values(
            tree, values, own, router, loads, share, n_threads, is_training * spec.per_gradient > 0
        )


@kernel(inner=True)
def do_task(
    parallel: ParallelGrower, kind: int, index: int, n_threads: int, grower: Grower, task: TreeTask
) -> None:
    shared, own, partition, sums = grower.splitter, parallel.scratch, parallel.partition, parallel.sums[index]
    splitter = Splitter(
        shared.offsets,
        shared.is_category,
        shared.monotonic,
        shared.feature_groups,
        shared.node_groups,
        own.candidates[index],
        own.scores[index],
        own.bins[index],
        own.gains[index],
        own.node[index],
    )
    if kind == ROWS:
        _arrange_stripe(partition, parallel.loads, index, n_threads, grower, task)
    elif kind == PIECES:
        sum_piece(parallel.pieces, index, n_threads, partition, sums, splitter, grower, task)
    elif kind == MERGE:
        merge_cells(parallel.pieces, index, n_threads, grower)
    elif kind == SEARCH:
        search_rest(parallel.pieces, index, n_threads, splitter, grower)
    elif kind == FEATURES:
        serve_features(parallel.shares, index, n_threads, partition, sums, splitter, grower, task)
    elif kind == LEVEL:
        level, features = grower.waiting[: grower.counts[0].waiting], parallel.shares.bounds[index:]
        score_level(
            splitter,
            grower.nodes,
            level,
            grower.params[0],
            grower.pool,
            level_key(grower),
            (features[0], features[1]),
            grower.level_tests,
        )
    else:
        _add_scores(parallel.router, parallel.loads, index, n_threads, grower, task)


@kernel(inner=True)
def _share_request(parallel: ParallelGrower, n_threads: int, grower: Grower, task: TreeTask) -> int:
    """Choose how the threads share the wanted histograms; returns that kind of phase."""
    nodes, counts, bounds = grower.nodes, grower.counts[0], parallel.partition.bounds
    if not counts.splits:
        nodes[0].count = 0
        for stripe in range(n_threads):
            nodes[0].count += bounds[stripe, 0, 1] - bounds[stripe, 0, 0]
        cut_features(parallel.shares, parallel.loads, n_threads, grower, task.bins.packing)
    if suits_features(n_threads, grower):
        return FEATURES
    cut_pieces(parallel.pieces, parallel.loads, n_threads, grower)
    return PIECES


@kernel(inner=True)
def next_kind(parallel: ParallelGrower, kind: int, n_threads: int, grower: Grower, task: TreeTask) -> int:
    """Do what one thread must do after a phase, and say which comes next."""
    counts = grower.counts[0]
    if kind == ROWS:
        return _share_request(parallel, n_threads, grower, task)
    if kind == SCORES:
        return FINISHED
    for piece in range(n_threads if kind == PIECES else 0):
        if parallel.pieces.cuts[piece, 1]:
            return MERGE
    for index in range(max(counts.splits, 1) if kind <= MERGE else 0):
        if not parallel.pieces.is_searched[index]:
            return SEARCH
    if kind == FEATURES:
        choose_splits(parallel.shares, n_threads, grower)
    if kind != LEVEL and grower.params[0].is_symmetric and counts.splits and n_threads > 1:
        return LEVEL
    if plan_request(grower):
        return ROWS
    finish_tree(grower, spec_of(task), task.tree, task.values)
    return SCORES if task.spec[0].adds_scores else FINISHED
