"""How a row's gradient, hessian and count of 1 are summed into a bin, and then flushed into a histogram.

Wide sums are a pair of int64, updated by one vector add: the gradient, and the hessian packed with the
count. Narrow sums pack all three into one int64, which halves the cache that they need, and leaves fewer
bits. A block of rows cannot overflow either.
"""

from typing import Any

import numpy as np

from sapwood.grow.histogram.layout import COUNT, GRADIENT, HESSIAN
from sapwood.runtime.compiler.intrinsics import running_totals
from sapwood.runtime.compiler.jit import kernel
from sapwood.table.bins import MISSING_BIN

WIDE_BITS, WIDE_BLOCK_ROWS = 30, 2**16
NARROW_BITS, NARROW_BLOCK_ROWS = 12, 2**13 - 1
NARROW_HESSIAN_SHIFT, NARROW_GRADIENT_SHIFT = 13, 38

_COUNT_BITS = 17  # beside 30 bits of hessian and 16 for their sum


@kernel(inner=True)
def joined(gradient: Any, hessian: Any) -> int:
    """A row's gradient and hessian, 32 bits each, in one int64."""
    return np.int64(gradient) << 32 | np.int64(hessian)  # type: ignore[return-value]


@kernel(inner=True)
def to_add(pair: int) -> tuple[int, int]:
    """What a row's `joined` gradient and hessian add to wide sums; the second holds its count of 1."""
    return pair >> 32, (pair & 0xFFFFFFFF) << _COUNT_BITS | 1


@kernel(inner=True)
def write_cell(histogram: np.ndarray, cell: Any, gradient: int, packed: int, adds: bool) -> None:
    hessian, count = packed >> _COUNT_BITS, packed & (1 << _COUNT_BITS) - 1
    histogram[GRADIENT, cell] = gradient + (histogram[GRADIENT, cell] if adds else 0)
    histogram[HESSIAN, cell] = hessian + (histogram[HESSIAN, cell] if adds else 0)
    histogram[COUNT, cell] = count + (histogram[COUNT, cell] if adds else 0)


_move_wide = running_totals((0, 0, 64), (1, _COUNT_BITS, 64 - _COUNT_BITS), (1, 0, _COUNT_BITS))
_move_narrow = running_totals(
    (0, NARROW_GRADIENT_SHIFT, 64 - NARROW_GRADIENT_SHIFT),
    (0, NARROW_HESSIAN_SHIFT, NARROW_GRADIENT_SHIFT - NARROW_HESSIAN_SHIFT),
    (0, 0, NARROW_HESSIAN_SHIFT),
)


@kernel(inner=True)
def move_missing(sums: np.ndarray, is_narrow: bool, n_cells: int) -> None:
    """Move the sums of a feature's missing values from MISSING_BIN to its last cell."""
    n_words = 2 - is_narrow
    for word in range(n_words):
        missing, sums[n_words * MISSING_BIN + word] = sums[n_words * MISSING_BIN + word], 0
        sums[n_words * (n_cells - 1) + word] = missing


@kernel(inner=True)
def flush(
    sums: np.ndarray, is_narrow: bool, histogram: np.ndarray, first: int, n_cells: int, adds: bool
) -> None:
    """Move one feature's sums, cumulated, into its cells; leaves zeros behind."""
    if is_narrow:
        _move_narrow(sums, n_cells, histogram, first, adds)
    else:
        _move_wide(sums, n_cells, histogram, first, adds)
