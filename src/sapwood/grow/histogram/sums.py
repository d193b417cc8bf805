"""Sums in the making: a pair of int64 for each bin, the gradient and the hessian packed with the count.

One vector add updates a pair. A block of rows cannot overflow it, and is then flushed into a histogram.
"""

from typing import Any

import numpy as np

from sapwood.grow.histogram.layout import COUNT, GRADIENT, HESSIAN
from sapwood.runtime.jit import kernel

BLOCK_ROWS = 2**16

_COUNT_BITS = 17  # beside 30 bits of hessian and 16 for their sum


@kernel(inner=True)
def joined(gradient: Any, hessian: Any) -> int:
    """A row's gradient and hessian, 32 bits each, in one int64."""
    return np.int64(gradient) << 32 | np.int64(hessian)  # type: ignore[return-value]


@kernel(inner=True)
def to_add(pair: int) -> tuple[int, int]:
    """What a row's `joined` gradient and hessian add to a bin; the second holds its count of 1."""
    return pair >> 32, (pair & 0xFFFFFFFF) << _COUNT_BITS | 1


@kernel(inner=True)
def write_cell(histogram: np.ndarray, cell: Any, gradient: int, packed: int, adds: bool) -> None:
    hessian, count = packed >> _COUNT_BITS, packed & (1 << _COUNT_BITS) - 1
    histogram[GRADIENT, cell] = gradient + (histogram[GRADIENT, cell] if adds else 0)
    histogram[HESSIAN, cell] = hessian + (histogram[HESSIAN, cell] if adds else 0)
    histogram[COUNT, cell] = count + (histogram[COUNT, cell] if adds else 0)


@kernel(inner=True)
def flush(
    sums: np.ndarray, missing_at: int, histogram: np.ndarray, first: int, stop: int, adds: bool
) -> None:
    """Move one feature's sums, cumulated, into its cells; leaves zeros behind."""
    last = stop - first - 1
    gradient, packed = sums[2 * missing_at], sums[2 * missing_at + 1]
    sums[2 * missing_at] = sums[2 * missing_at + 1] = 0
    sums[2 * last], sums[2 * last + 1] = gradient, packed
    gradient = packed = 0
    for cell in range(last + 1):
        gradient += sums[2 * cell]
        packed += sums[2 * cell + 1]
        sums[2 * cell] = sums[2 * cell + 1] = 0
        write_cell(histogram, np.uint64(first + cell), gradient, packed, adds)
