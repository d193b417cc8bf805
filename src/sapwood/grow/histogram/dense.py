"""A dense table's bins, and the histograms built from them."""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.packing import Packing, choose_packing, pack_rows, take_digit
from sapwood.grow.histogram.rows import Partition, partition_rows
from sapwood.grow.histogram.steps import padded
from sapwood.grow.histogram.sums import NARROW_BLOCK_ROWS, WIDE_BLOCK_ROWS, flush, move_missing, to_add
from sapwood.runtime.compiler.intrinsics import add_pair, load_four, prefetch
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros
from sapwood.runtime.threads import row_ranges, thread_map

BYTE_STEP = 2
"""A row's bytes are summed this many at a time, so a range of them starts at a multiple of it."""

_TILE = 32  # bytes whose sums are gathered in one pass over the rows
_STRIDE, _NARROW_STRIDE = 2 * 260, 264  # not 256 bins, or all bytes' first bins would share a cache set
SUMS_LENGTH = (_TILE + 1) * _STRIDE  # the last line is for unpacking
_AHEAD = 24
_TASK_ROWS = 2**17
# A little padding keeps each row within one cache line; on a large table the memory matters more.
_WHOLE_LINES, _MAX_PADDED_ROWS = {10: 16, 12: 16, 14: 16, 22: 32, 24: 32, 26: 32, 28: 32, 30: 32}, 2**19


class DenseBins(NamedTuple):
    """The same bins twice: partitioning and routing read one feature of many rows, histograms whole rows."""

    columns: np.ndarray  # features x padded rows
    tiles: np.ndarray  # groups of packed bytes x rows x the group's bytes, and padding
    width: int  # the bytes in a group
    offsets: np.ndarray
    packing: Packing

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
    packing = choose_packing(columns[:, :n_rows], offsets)
    n_tiles = max(1, -(-len(packing.n_cells) // _TILE))
    width = -(-len(packing.n_cells) // (n_tiles * BYTE_STEP)) * BYTE_STEP
    stride = _WHOLE_LINES.get(width, width) if n_tiles * n_rows <= _MAX_PADDED_ROWS else width
    bins = DenseBins(columns, aligned_zeros((n_tiles, n_rows, stride), np.uint8), width, offsets, packing)
    ranges = row_ranges(n_rows, _TASK_ROWS)
    thread_map(lambda bounds: _fill_tiles(bins, *bounds, np.empty(512, np.uint8)), ranges, n_threads)
    return bins


@kernel
def _fill_tiles(bins: DenseBins, start: int, stop: int, block: np.ndarray) -> None:
    for first in range(start, stop, len(block)):
        packed = block[: stop - first]
        for byte in range(len(bins.packing.n_cells)):
            pack_rows(bins.packing, byte, bins.columns, first, packed)
            target = bins.tiles[byte // bins.width, first:, byte % bins.width]
            for row in range(len(packed)):
                target[row] = packed[row]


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
def _flush_byte(
    bins: DenseBins,
    byte: int,
    features: tuple[int, int],
    is_narrow: bool,
    sums: np.ndarray,
    histogram: np.ndarray,
    adds: bool,
) -> None:
    """Move the sums of those of a byte's features that lie in a range; leaves zeros behind."""
    packing = bins.packing
    if byte >= len(packing.n_cells):  # padding
        sums[0] = sums[1] = 0
        return
    members, n_lower = packing.members[packing.starts[byte] : packing.starts[byte + 1]], packing.n_cells[byte]
    for feature in members:
        first, radix, own = bins.offsets[feature], packing.radices[feature], sums
        n_cells = bins.offsets[feature + 1] - first
        if len(members) == 1:
            move_missing(sums, is_narrow, n_cells)
        elif feature != members[-1]:
            n_lower, own = np.int64(np.uint32(n_lower) // np.uint32(radix)), sums[-_STRIDE:]
            take_digit(sums, n_lower, radix, is_narrow, own)
        if features[0] <= feature < features[1]:
            flush(own, is_narrow, histogram, first, n_cells, adds)
        else:
            for word in range((2 - is_narrow) * n_cells):
                own[word] = 0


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
    block_rows, (start, stop) = NARROW_BLOCK_ROWS if is_narrow else WIDE_BLOCK_ROWS, span
    stride = _NARROW_STRIDE if is_narrow else _STRIDE
    byte, end_byte = len(bins.packing.n_cells), 0
    for feature in range(*features):
        byte, end_byte = (
            min(byte, bins.packing.byte_of[feature]),
            max(end_byte, bins.packing.byte_of[feature] + 1),
        )
    byte -= byte % BYTE_STEP
    while byte < end_byte:
        tile, line = bins.tiles[byte // bins.width], byte % bins.width
        width = min(bins.width - line, -((byte - end_byte) // BYTE_STEP) * BYTE_STEP)
        for first in range(start, max(stop, start + 1), block_rows):
            before, end = 0, min(first + block_rows, stop)
            for run in range(len(runs)):
                own = rows[runs[run, 0] : runs[run, 1]]
                part, before = own[max(first - before, 0) : max(end - before, 0)], before + len(own)
                if is_narrow:
                    _gather_narrow(tile, line, width, part, gradients, sums)
                else:
                    _gather_wide(tile, line, width, part, gradients, sums)
            for at in range(width):
                _flush_byte(
                    bins, byte + at, features, is_narrow, sums[at * stride :], histogram, first > start
                )
        byte += width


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
