"""Binning by table lookup, which is several times quicker than searching the edges.

A monotone function maps a value to one of 2,048 cells, which are finest near the median edge. A table gives
the number of edges in lower cells, and a comparison settles each edge in the value's own cell. So the bins
are exact however the edges are spread.
"""

from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel
from sapwood.table.bins import MISSING_BIN, Bins, bin_block

# One plus the distance from the centre, in units, lies in [1, 256). The cell is its exponent and first 7 bits
# of mantissa, as a float32.
_MAX_UNITS, _DROPPED_BITS, _SIDE_CELLS = 254.0, 16, 8 * 128
_ONE = int(np.float32(1).view(np.int32))
_MISSING_CELL = 2 * _SIDE_CELLS


class GridBins(NamedTuple):
    bins: Bins
    scales: (
        np.ndarray
    )  # float64, lines x (centre, 1 / unit); 0 units for a line that is binned without a grid
    first_bin: np.ndarray  # uint8, lines x cells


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
        units = (values[row] - centre) * per_unit
        distance = np.float32(abs(units) if abs(units) < _MAX_UNITS else _MAX_UNITS) + np.float32(1)
        step = (np.float32(distance).view(np.int32) - _ONE) >> _DROPPED_BITS
        cell = _SIDE_CELLS - step if units < 0 else _SIDE_CELLS + step
        cells[row] = cell if units == units else _MISSING_CELL


@kernel
def bin_by_grid(grid: GridBins, block: np.ndarray, cells: np.ndarray, binned: np.ndarray) -> None:
    """The same as `bin_block`. `cells` is int32 room for a line."""
    for line in range(len(block)):
        values, found, edges, first_bin = (
            block[line],
            binned[line],
            grid.bins.edges[line],
            grid.first_bin[line],
        )
        if grid.scales[line, 1] == 0:
            own_bins = Bins(grid.bins.edges[line:], grid.bins.is_category[line:])
            bin_block(own_bins, block[line : line + 1], binned[line:])
            continue
        _find_cells(values, grid.scales[line], cells)
        for row in range(len(values)):
            own = np.uint64(first_bin[np.uint32(cells[row])])
            own += np.uint64(edges[own] < values[row])
            while edges[own] < values[row]:
                own += np.uint64(1)
            found[row] = own
