"""A dense table's bins, and the histograms built from them."""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.rows import Partition, partition_rows
from sapwood.grow.histogram.steps import padded
from sapwood.grow.histogram.sums import NARROW_BLOCK_ROWS, WIDE_BLOCK_ROWS, flush, to_add
from sapwood.runtime.compiler.intrinsics import add_pair, load_four, prefetch
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros
from sapwood.runtime.threads import row_ranges, thread_map

FEATURE_STEP = 2
"""Features are summed this many at a time, so a range of them starts at a multiple of it."""

_TILE = 32  # features whose sums are gathered in one pass over the rows
_STRIDE, _NARROW_STRIDE = 2 * 260, 264  # not 256 bins, or all features' first bins would share a cache set
SUMS_LENGTH = _TILE * _STRIDE
_AHEAD = 24
_TASK_ROWS = 2**17
# A little padding keeps each row within one cache line; on a large table the memory matters more.
_WHOLE_LINES, _MAX_PADDED_ROWS = {10: 16, 12: 16, 14: 16, 22: 32, 24: 32, 26: 32, 28: 32, 30: 32}, 2**19


class DenseBins(NamedTuple):
    """The same bytes twice: partitioning and routing read one feature of many rows, histograms whole rows."""

    columns: np.ndarray  # features x padded rows
    tiles: np.ndarray  # groups of features x rows x the group's features, and padding
    width: int  # the features in a group
    offsets: np.ndarray

    def columns_for(self, tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lines of bins that include those that a tree tests, and each feature's line."""
        return self.columns, np.arange(len(self.columns))

    def make_sums(self) -> np.ndarray:
        return aligned_zeros((SUMS_LENGTH,), np.int64)

    def serve(
        self,
        partition: Partition,
        gradients: np.ndarray,
        is_narrow: bool,
        sums: np.ndarray,
        request: tuple[np.ndarray, np.ndarray],
        histograms: np.ndarray,
    ) -> None:
        """Apply a request's splits, and build the histograms that it wants."""
        _serve(self, partition, gradients, is_narrow, sums, *request, histograms)


def empty_columns(n_features: int, n_rows: int) -> np.ndarray:
    return aligned_zeros((n_features, padded(n_rows)), np.uint8)


def make_dense_bins(columns: np.ndarray, n_rows: int, offsets: np.ndarray, n_threads: int) -> DenseBins:
    """Bins for the first `n_rows` rows of `columns`."""
    n_tiles = max(1, -(-len(columns) // _TILE))
    width = -(-len(columns) // (n_tiles * FEATURE_STEP)) * FEATURE_STEP
    stride = _WHOLE_LINES.get(width, width) if n_tiles * n_rows <= _MAX_PADDED_ROWS else width
    tiles = aligned_zeros((n_tiles, n_rows, stride), np.uint8)
    ranges = row_ranges(n_rows, _TASK_ROWS)
    thread_map(lambda bounds: _transpose(columns, width, tiles, *bounds), ranges, n_threads)
    return DenseBins(columns, tiles, width, offsets)


@kernel
def _transpose(columns: np.ndarray, width: int, tiles: np.ndarray, start: int, stop: int) -> None:
    for first in range(start, stop, 512):
        for feature in range(len(columns)):
            source, target = columns[feature, first:], tiles[feature // width, first:, feature % width]
            for row in range(min(512, stop - first)):
                target[row] = source[row]


@kernel(inner=True)
def _gather_wide(
    tile: np.ndarray, start: int, width: int, rows: np.ndarray, gradients: np.ndarray, sums: np.ndarray
) -> None:
    for position in range(len(rows)):
        _prefetch_row(tile, start, width, rows, position, gradients)
        (gradient, hessian), bins = to_add(gradients[rows[position]]), tile[rows[position]]
        for group in range(_TILE // 4):  # constant bounds, so that LLVM unrolls all of it
            if 4 * group >= width:
                break
            four, first = load_four(bins, start + 4 * group), 4 * group * _STRIDE
            add_pair(sums, first + 2 * (four & 255), gradient, hessian)
            add_pair(sums, first + _STRIDE + 2 * (four >> 8 & 255), gradient, hessian)
            if 4 * group + 2 >= width:
                break
            add_pair(sums, first + 2 * _STRIDE + 2 * (four >> 16 & 255), gradient, hessian)
            add_pair(sums, first + 3 * _STRIDE + 2 * (four >> 24), gradient, hessian)


@kernel(inner=True)
def _gather_narrow(
    tile: np.ndarray, start: int, width: int, rows: np.ndarray, gradients: np.ndarray, sums: np.ndarray
) -> None:
    for position in range(len(rows)):
        _prefetch_row(tile, start, width, rows, position, gradients)
        packed, bins = gradients[rows[position]], tile[rows[position]]
        for group in range(_TILE // 4):
            if 4 * group >= width:
                break
            four, first = load_four(bins, start + 4 * group), 4 * group * _NARROW_STRIDE
            sums[np.uint64(first + (four & 255))] += packed
            sums[np.uint64(first + _NARROW_STRIDE + (four >> 8 & 255))] += packed
            if 4 * group + 2 >= width:
                break
            sums[np.uint64(first + 2 * _NARROW_STRIDE + (four >> 16 & 255))] += packed
            sums[np.uint64(first + 3 * _NARROW_STRIDE + (four >> 24))] += packed


@kernel(inner=True)
def _prefetch_row(
    tile: np.ndarray, start: int, width: int, rows: np.ndarray, position: int, gradients: np.ndarray
) -> None:
    coming = np.int64(rows[np.uint64(min(position + _AHEAD, len(rows) - 1))])
    prefetch(tile, coming * tile.shape[1] + start)
    prefetch(tile, coming * tile.shape[1] + start + width - 1)
    prefetch(gradients, coming)


@kernel(inner=True)
def _flush_features(
    bins: DenseBins,
    start: int,
    width: int,
    is_narrow: bool,
    sums: np.ndarray,
    histogram: np.ndarray,
    adds: bool,
) -> None:
    for line in range(width):
        feature, own = start + line, sums[line * (_NARROW_STRIDE if is_narrow else _STRIDE) :]
        if feature >= len(bins.columns):
            own[0] = own[1] = 0
            continue
        first = bins.offsets[feature]
        flush(own, is_narrow, histogram, first, bins.offsets[feature + 1] - first, adds)


@kernel(inner=True)
def build_histogram(
    bins: DenseBins,
    rows: np.ndarray,
    runs: np.ndarray,
    span: tuple[int, int],
    features: tuple[int, int],
    gradients: np.ndarray,
    is_narrow: bool,
    sums: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """A range of features' cells, for a `span` of a node's rows, counted along its `runs` in `rows`."""
    block_rows, (start, stop), feature = (
        NARROW_BLOCK_ROWS if is_narrow else WIDE_BLOCK_ROWS,
        span,
        features[0],
    )
    while feature < features[1]:
        tile, line = bins.tiles[feature // bins.width], feature % bins.width
        width = min(bins.width - line, -((feature - features[1]) // FEATURE_STEP) * FEATURE_STEP)
        for first in range(start, max(stop, start + 1), block_rows):
            before, end = 0, min(first + block_rows, stop)
            for run in range(len(runs)):
                own = rows[runs[run, 0] : runs[run, 1]]
                part, before = own[max(first - before, 0) : max(end - before, 0)], before + len(own)
                if is_narrow:
                    _gather_narrow(tile, line, width, part, gradients, sums)
                else:
                    _gather_wide(tile, line, width, part, gradients, sums)
            _flush_features(bins, feature, width, is_narrow, sums, histogram, first > start)
        feature += width


@kernel
def _serve(
    bins: DenseBins,
    partition: Partition,
    gradients: np.ndarray,
    is_narrow: bool,
    sums: np.ndarray,
    splits: np.ndarray,
    wanted: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for at in range(len(splits)):
        partition_rows(partition, 0, splits[at], bins.columns[splits[at].feature])
    for at in range(len(wanted)):
        runs = partition.bounds[:1, wanted[at]]
        span, features = (0, runs[0, 1] - runs[0, 0]), (0, len(bins.columns))
        build_histogram(
            bins, partition.rows, runs, span, features, gradients, is_narrow, sums, histograms[at]
        )
