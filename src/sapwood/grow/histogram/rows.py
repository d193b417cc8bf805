"""The rows of the tree being grown, kept so that each node's rows are one run in each stripe."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.layout import bin_goes_left
from sapwood.runtime.compiler.intrinsics import prefetch, split_eight
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros
from sapwood.table.bins import MISSING_BIN

_MASK_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_ORDERS = np.argsort(1 - _MASK_BITS, axis=1, kind="stable").astype(np.uint8).ravel()
_AHEAD = 96
_MASKS = 64  # found in one go, so that no load of a bin waits for a store whose place is not yet known


class Partition(NamedTuple):
    """A stripe is a range of the rows, which one thread at a time partitions."""

    rows: np.ndarray  # uint32, rising within each run
    spare: np.ndarray
    bounds: np.ndarray  # stripes x nodes x the run's start and stop in `rows`
    goes_left: np.ndarray  # stripes x bins
    masks: np.ndarray  # stripes x groups of 8 rows


def make_partition(n_rows: int, n_nodes: int, n_stripes: int = 1) -> Partition:
    rows, spare = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    bounds = np.zeros((n_stripes, n_nodes, 2), np.int64)
    return Partition(
        rows, spare, bounds, *(aligned_zeros((n_stripes, size), np.uint8) for size in (256, _MASKS))
    )


@kernel(inner=True)
def partition_rows(partition: Partition, stripe: int, node: Any, column: np.ndarray) -> None:
    """Divide a node's rows between its children, in order and without branches."""
    bounds, goes_left = partition.bounds[stripe], partition.goes_left[stripe]
    start, stop = bounds[node.index, 0], bounds[node.index, 1]
    rows, spare = partition.rows[start:stop], partition.spare[bounds[0, 0] :]
    for found in range(256):
        goes_left[found] = found <= node.last_left_bin
    for found in range(0 if node.is_category else MISSING_BIN, 256):
        goes_left[found] = bin_goes_left(node, found)
    n_left, n_whole, masks = 0, len(rows) // 8 * 8, partition.masks[stripe]
    for first in range(0, n_whole, 8 * _MASKS):
        n_masks = min(_MASKS, (n_whole - first) // 8)
        for group in range(n_masks):
            at, mask = first + 8 * group, 0
            prefetch(column, np.int64(rows[np.uint64(min(at + _AHEAD, n_whole - 1))]))
            for lane in range(7, -1, -1):
                mask = 2 * mask + goes_left[column[rows[np.uint64(at + lane)]]]
            masks[group] = mask
        for group in range(n_masks):
            at = first + 8 * group
            n_left += split_eight(rows, at, _ORDERS, np.int64(masks[group]), n_left, spare, at - n_left)
    for position in range(n_whole, len(rows)):
        row = rows[position]
        rows[n_left] = spare[position - n_left] = row
        n_left += goes_left[column[row]]
    right = rows[n_left:]
    for position in range(len(right)):
        right[position] = spare[position]
    middle = start + n_left
    bounds[node.left, 0], bounds[node.left, 1] = start, middle
    bounds[node.left + 1, 0], bounds[node.left + 1, 1] = middle, stop
