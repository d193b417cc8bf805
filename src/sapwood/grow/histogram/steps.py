"""A shallow tree as a list of steps, each applied to many rows' bins at once.

Every row keeps one byte, its slot, which starts at 0. Step `k` moves the rows of its `source` slot that
go right into slot `k + 1`. After the last step a slot is a leaf.
"""

import numpy as np

from sapwood.runtime.compiler.intrinsics import LANES, move_above, move_outside
from sapwood.runtime.compiler.jit import kernel

MAX_LEAVES = 256  # a slot is a byte
STEP_ROWS = 1024

STEP = np.dtype(
    [
        ("line", np.int32),
        ("source", np.uint8),
        ("is_category", np.bool_),
        ("missing_left", np.uint8),
        ("last_left_bin", np.uint8),
        ("left_bins", np.uint8, 32),  # a bit for each bin, the missing one included
    ]
)


def padded(n_rows: int) -> int:
    """How long a line of bins must be for steps to run over it; an odd stride spares the cache."""
    return (-(-n_rows // LANES) | 1) * LANES


@kernel(inner=True)
def run_steps(steps: np.ndarray, binned: np.ndarray, first_row: int, n_rows: int, slots: np.ndarray) -> None:
    """Leave in `slots` where each of at most STEP_ROWS rows of `binned` (lines x padded rows) ends."""
    for row in range(STEP_ROWS):
        slots[row] = 0
    for index in range(len(steps)):
        step = steps[index]
        first, source, target = step.line * binned.shape[1] + first_row, step.source, np.uint8(index + 1)
        if step.is_category:
            left_bins = step.left_bins[:]
            for row in range(0, n_rows, LANES // 2):
                move_outside(slots, row, binned, first + row, left_bins, source, target)
        else:  # adding 1 wraps the missing bin round to the far left
            shift = step.missing_left
            limit = np.uint8(step.last_left_bin + shift)
            for row in range(0, n_rows, LANES):
                move_above(slots, row, binned, first + row, shift, limit, source, target)
