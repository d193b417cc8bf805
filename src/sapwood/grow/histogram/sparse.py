"""A sparse table's bins. Histograms visit only stored cells, and get each zero bin by subtraction."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.dense import empty_columns
from sapwood.grow.histogram.rows import Partition, partition_rows
from sapwood.grow.histogram.sums import WIDE_BLOCK_ROWS, to_add, write_cell
from sapwood.runtime.compiler.intrinsics import add_pair
from sapwood.runtime.compiler.jit import kernel
from sapwood.table.bins import MISSING_BIN


class SparseBins(NamedTuple):
    """Stored values by column, as bins, and by row, as histogram cells."""

    column_starts: np.ndarray
    rows: np.ndarray
    bins: np.ndarray
    zero_bins: np.ndarray
    row_starts: np.ndarray
    cells: np.ndarray
    offsets: np.ndarray

    def columns_for(self, tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lines of bins for just the features that a tree tests, and each feature's line."""
        distinct, lines = (
            np.unique(tree["feature"][tree["left"] > 0]),
            np.zeros(len(self.zero_bins), np.int64),
        )
        lines[distinct] = np.arange(len(distinct))
        columns = empty_columns(len(distinct), len(self.row_starts) - 1)
        _spread_all(self, distinct.astype(np.int64), columns)
        return columns, lines

    def make_sums(self) -> np.ndarray:
        return np.zeros((self.offsets[-1], 2), np.int64)

    def serve(
        self,
        partition: Partition,
        gradients: np.ndarray,
        is_narrow: bool,
        sums: np.ndarray,
        request: tuple[np.ndarray, np.ndarray],
        histograms: np.ndarray,
    ) -> None:
        """Apply a request's splits, and build the histograms that it wants, always in wide sums."""
        _serve(self, partition, gradients, sums, np.empty(len(gradients), np.uint8), *request, histograms)


def make_sparse_bins(matrix: Any, bins: np.ndarray, zero_bins: np.ndarray, offsets: np.ndarray) -> SparseBins:
    """From a CSC matrix, the bin of each of its stored values, and each feature's bin for zero."""
    features = np.repeat(np.arange(matrix.shape[1], dtype=np.int32), np.diff(matrix.indptr))
    cells = np.where(bins == MISSING_BIN, offsets[1:][features] - 1, offsets[features] + bins).astype(
        np.uint32
    )
    by_row = type(matrix)((cells, matrix.indices, matrix.indptr), matrix.shape).tocsr()
    starts, rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
    return SparseBins(starts, rows, bins, zero_bins, by_row.indptr.astype(np.int64), by_row.data, offsets)


@kernel(inner=True)
def _spread(bins: SparseBins, feature: int, column: np.ndarray) -> None:
    zero = bins.zero_bins[feature]
    for row in range(len(column)):
        column[row] = zero
    for at in range(bins.column_starts[feature], bins.column_starts[feature + 1]):
        column[bins.rows[at]] = bins.bins[at]


@kernel
def _spread_all(bins: SparseBins, features: np.ndarray, columns: np.ndarray) -> None:
    for line in range(len(features)):
        _spread(bins, features[line], columns[line])


@kernel(inner=True)
def _build(
    bins: SparseBins, rows: np.ndarray, gradients: np.ndarray, pairs: np.ndarray, histogram: np.ndarray
) -> None:
    for first in range(0, max(len(rows), 1), WIDE_BLOCK_ROWS):
        total_gradient = total_packed = 0
        for row in rows[first : first + WIDE_BLOCK_ROWS]:
            gradient, packed = to_add(gradients[row])
            total_gradient += gradient
            total_packed += packed
            for cell in bins.cells[bins.row_starts[row] : bins.row_starts[row + 1]]:
                add_pair(pairs, 2 * np.int64(cell), gradient, packed)
        for feature in range(len(bins.zero_bins)):
            start, stop = np.uint64(bins.offsets[feature]), np.uint64(bins.offsets[feature + 1])
            zero_gradient, zero_packed = total_gradient, total_packed
            for cell in range(start, stop):
                zero_gradient -= pairs[cell, 0]
                zero_packed -= pairs[cell, 1]
            zero, gradient, packed = start + bins.zero_bins[feature], 0, 0
            for cell in range(start, stop):  # as `flush`, without vectors, which suits a few bins
                gradient += pairs[cell, 0] + (zero_gradient if cell == zero else 0)
                packed += pairs[cell, 1] + (zero_packed if cell == zero else 0)
                pairs[cell, 0] = pairs[cell, 1] = 0
                write_cell(histogram, cell, gradient, packed, first > 0)


@kernel
def _serve(
    bins: SparseBins,
    partition: Partition,
    gradients: np.ndarray,
    sums: np.ndarray,
    column: np.ndarray,
    splits: np.ndarray,
    wanted: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for at in range(len(splits)):
        _spread(bins, np.int64(splits[at].feature), column)  # type: ignore[arg-type]
        partition_rows(partition, 0, splits[at], column)
    for at in range(len(wanted)):
        rows = partition.rows[partition.bounds[0, wanted[at], 0] : partition.bounds[0, wanted[at], 1]]
        _build(bins, rows, gradients, sums, histograms[at])
