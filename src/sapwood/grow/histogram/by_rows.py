"""Sharing a request's histograms among threads by rows, which suits large nodes.

The wanted nodes' rows are laid end to end and cut into a piece a thread. Only a node that is cut needs
partial histograms, so a request merges fewer of them than there are threads.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.balance import share_range
from sapwood.grow.histogram.dense import build_histogram
from sapwood.grow.histogram.grower import Grower, new_nodes, search
from sapwood.grow.histogram.rows import Partition
from sapwood.grow.histogram.splitter import Splitter
from sapwood.grow.histogram.task import TreeTask
from sapwood.runtime.compiler.jit import kernel

ROWS_PER_BIN = 5
"""Flushing and searching a histogram cost about as much as summing this many rows for each bin."""


class RowPieces(NamedTuple):
    cuts: np.ndarray  # where each piece starts: a position in `wanted`, and a row of that node
    parts: np.ndarray  # the partial histogram of the node in which each piece starts
    is_searched: np.ndarray  # for each of the request's splits


def make_row_pieces(grower: Grower, n_threads: int) -> RowPieces:
    parts = np.empty((n_threads, *grower.pool.shape[1:]), np.int64)
    return RowPieces(np.zeros((n_threads + 1, 2), np.int64), parts, np.zeros(len(grower.splits), bool))


@kernel(inner=True)
def cut_pieces(pieces: RowPieces, loads: np.ndarray, n_threads: int, grower: Grower) -> None:
    """A node is not cut where either side would be mostly overhead."""
    nodes, n_wanted, offsets = grower.nodes, grower.counts[0].wanted, grower.splitter.offsets
    overhead, total = ROWS_PER_BIN * offsets[-1] // (len(offsets) - 1), 0
    for at in range(n_wanted):
        total += nodes[grower.wanted[at]].count + overhead
        pieces.is_searched[nodes[grower.wanted[at]].request] = False
    at = before = 0
    for piece in range(1, n_threads + 1):
        goal, row = share_range(loads, piece - 1, n_threads, total)[1], 0
        while at < n_wanted:
            count = nodes[grower.wanted[at]].count
            row = goal - before - overhead // 2
            if 2 * row < count or row < count - overhead:
                break
            at, before, row = at + 1, before + count + overhead, 0
        pieces.cuts[piece, 0], pieces.cuts[piece, 1] = at, row if row > overhead else 0


@kernel(inner=True)
def sum_piece(
    pieces: RowPieces,
    piece: int,
    n_threads: int,
    partition: Partition,
    sums: np.ndarray,
    splitter: Splitter,
    grower: Grower,
    task: TreeTask,
) -> None:
    """A node that lies whole in the piece is searched at once, while its histogram is in the cache."""
    first, last, spec = pieces.cuts[piece, 0], pieces.cuts[piece + 1, 0], task.spec[0]
    gradients, features = task.gradients[spec.output], (0, len(splitter.is_category))
    for at in range(first, last + (pieces.cuts[piece + 1, 1] > 0)):
        node = grower.nodes[grower.wanted[at]]
        start = pieces.cuts[piece, 1] if at == first else 0
        stop = pieces.cuts[piece + 1, 1] if at == last else node.count
        histogram = pieces.parts[piece] if start else grower.pool[node.histogram]
        runs = partition.bounds[:n_threads, node.index]
        build_histogram(
            task.bins,
            partition.rows,
            runs,
            (start, stop),
            features,
            gradients,
            spec.is_narrow,
            sums,
            histogram,
        )
        is_alone = not node.index or grower.nodes[grower.splits[node.request]].histogram >= 0
        if not start and at < last and is_alone:
            for new in range(*new_nodes(grower, np.int64(node.request))):  # type: ignore[arg-type]
                search(grower, splitter, grower.nodes[new])
            pieces.is_searched[node.request] = True


@kernel(inner=True)
def merge_cells(pieces: RowPieces, share: int, n_threads: int, grower: Grower) -> None:
    """Add one share of the cells of every partial histogram to the pool."""
    n_cells = grower.pool.shape[2]
    start, stop = n_cells * share // n_threads, n_cells * (share + 1) // n_threads
    for piece in range(1, n_threads):
        for statistic in range(3 if pieces.cuts[piece, 1] else 0):
            total = grower.pool[
                grower.nodes[grower.wanted[pieces.cuts[piece, 0]]].histogram, statistic, start:stop
            ]
            part = pieces.parts[piece, statistic, start:stop]
            for cell in range(len(total)):
                total[cell] += part[cell]


@kernel(inner=True)
def search_rest(pieces: RowPieces, share: int, n_threads: int, splitter: Splitter, grower: Grower) -> None:
    """Search one share of the nodes that `sum_piece` could not."""
    turn = 0
    for index in range(max(grower.counts[0].splits, 1)):
        for node in range(*new_nodes(grower, index)):
            if not pieces.is_searched[index]:
                if turn % n_threads == share:
                    search(grower, splitter, grower.nodes[node])
                turn += 1
