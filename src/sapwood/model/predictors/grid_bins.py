"""Binning by table lookup, which is several times quicker than searching the edges.

A monotone function maps a value to one of 2,048 cells, which are finest near the median edge. A table gives
the number of edges in lower cells, and a comparison settles each edge in the value's own cell. So the bins
are exact however the edges are spread.
"""

from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel
from sapwood.table.bins import MISSING_BIN, Bins, bin_line
from sapwood.table.encoded import Encoded

# One plus the distance from the centre, in units, lies in [1, 256). The cell is its exponent and first 7 bits
# of mantissa, as a float32.
_MAX_UNITS, _DROPPED_BITS, _SIDE_CELLS = 254.0, 16, 8 * 128
_ONE = int(np.float32(1).view(np.int32))
_MISSING_CELL = 2 * _SIDE_CELLS
_TILE_ROWS = 256  # few enough that a tile of a matrix stays in cache for all its lines


class GridBins(NamedTuple):
    bins: Bins
    scales: (
        np.ndarray
    )  # float64, lines x (centre, 1 / unit); 0 units for a line that is binned without a grid
    first_bin: np.ndarray  # uint8, lines x cells


class Values(NamedTuple):
    """Lines of values, where they lie: a line's value for a row is at `starts[line] + row * stride`."""

    flat: np.ndarray
    starts: np.ndarray
    stride: int
    n_rows: int


def values_of_block(block: np.ndarray) -> Values:
    """From lines x rows."""
    return Values(
        _read_only(np.ascontiguousarray(block)), np.arange(len(block)) * block.shape[1], 1, block.shape[1]
    )


def values_of_rows(rows: Encoded, start: int, stop: int, features: np.ndarray) -> Values:
    """A plain matrix is read in place, since transposing it would take as long as binning it."""
    matrix = rows.matrix
    is_plain = isinstance(matrix, np.ndarray) and matrix.dtype in (np.float32, np.float64)
    if is_plain and matrix.flags.forc and matrix.flags.aligned and rows.in_matrix[features].all():
        row_step, column_step = (matrix.shape[1], 1) if matrix.flags.c_contiguous else (1, len(matrix))
        starts = rows.schema.feature_columns[features] * column_step + start * row_step
        return Values(_read_only(matrix), starts, row_step, stop - start)
    return values_of_block(rows.block(start, stop, features))


def _read_only(array: np.ndarray) -> np.ndarray:
    """Flat, and of one type to the compiler, whether or not the user's array may be written."""
    flat = array.ravel("A").view()
    flat.flags.writeable = False
    return flat


def make_grid_bins(bins: Bins) -> GridBins:
    n_lines, cells = len(bins.edges), np.empty(MISSING_BIN, np.int32)
    scales, first_bin = np.zeros((n_lines, 2)), np.full((n_lines, _MISSING_CELL + 1), MISSING_BIN, np.uint8)
    for line in np.flatnonzero(~bins.is_category):
        edges = bins.edges[line, :MISSING_BIN]
        finite = edges[np.abs(edges) < 1e150]
        centre = finite[len(finite) // 2] if len(finite) else 0.0
        scales[line] = centre, _MAX_UNITS / max(np.abs(finite - centre).max(initial=0), 1e-150)
        _find_cells(edges, scales[line], cells)
        first_bin[line, :-1] = np.searchsorted(cells, np.arange(_MISSING_CELL))
        if np.count_nonzero(np.diff(cells[: len(finite)]) == 0) > len(edges) // 8:  # too many share a cell
            scales[line] = 0
    return GridBins(bins, scales, first_bin)


@kernel
def _find_cells(values: np.ndarray, scale: np.ndarray, cells: np.ndarray) -> None:
    centre, per_unit = scale[0], scale[1]
    for row in range(len(values)):
        # In 32 bits throughout, so that a vector takes twice as many.
        units, most = np.float32((values[row] - centre) * per_unit), np.float32(_MAX_UNITS)
        distance = np.float32((abs(units) if abs(units) < most else most) + np.float32(1))
        step = np.int32(np.int32(distance.view(np.int32) - _ONE) >> _DROPPED_BITS)
        cell = np.int32(_SIDE_CELLS - step) if units < 0 else np.int32(_SIDE_CELLS + step)
        cells[row] = cell if units == units else np.int32(_MISSING_CELL)


def bin_by_grid(grid: GridBins, values: Values, binned: np.ndarray) -> None:
    """The same as `bin_block`."""
    _bin_tiles(grid, *values, np.empty(_TILE_ROWS), np.empty(_TILE_ROWS, np.int32), binned)


@kernel
def _bin_tiles(
    grid: GridBins,
    flat: np.ndarray,
    starts: np.ndarray,
    stride: int,
    n_rows: int,
    tile: np.ndarray,
    cells: np.ndarray,
    binned: np.ndarray,
) -> None:
    for first in range(0, n_rows, _TILE_ROWS):
        values = tile[: n_rows - first]
        for line in range(len(starts)):
            source = flat[starts[line] + first * stride :]
            for row in range(len(values)):
                values[row] = source[np.uint64(row * stride)]
            for row in range(line % 8, _TILE_ROWS, 8):  # 8 neighbours share a cache line, and so the fetching
                prefetch(source, (_TILE_ROWS + row) * stride)
            _bin_values(grid, line, values, cells, binned[line, first:])


@kernel(inner=True)
def _bin_values(grid: GridBins, line: int, values: np.ndarray, cells: np.ndarray, found: np.ndarray) -> None:
    if grid.scales[line, 1] == 0:
        bin_line(grid.bins, line, values, found)
        return
    edges, first_bin = grid.bins.edges[line], grid.first_bin[line]
    _find_cells(values, grid.scales[line], cells)
    for row in range(len(values)):
        own = np.uint64(first_bin[np.uint32(cells[row])])
        own += np.uint64(edges[own] < values[row])
        while edges[own] < values[row]:
            own += np.uint64(1)
        found[row] = own
