"""Load balancing: how much of a tree's work each thread takes.

Cores differ in speed, by design or because another program has their second hardware thread, and with equal
shares the slowest sets the pace. Sums are integers, so the shares do not change the model.
"""

import numpy as np

from sapwood.runtime.compiler.jit import kernel

_FULL = 2**16
_LEAST, _STEP = _FULL // 4, _FULL // 64


def equal_loads(n_threads: int) -> np.ndarray:
    """Loads are running totals of the threads' weights, from 0."""
    return np.arange(n_threads + 1, dtype=np.int64) * _FULL


@kernel(inner=True)
def share_range(loads: np.ndarray, thread: int, n_threads: int, total: int) -> tuple[int, int]:
    """The start and stop of a thread's share of `total` items."""
    return total * loads[thread] // loads[n_threads], total * loads[thread + 1] // loads[n_threads]


@kernel(inner=True)
def relieve(loads: np.ndarray, slowest: int, n_threads: int) -> None:
    """Move a little from the thread that ended last to the others, so that each comes to be last as often."""
    before = 0
    for thread in range(len(loads) - 1):
        weight, before = loads[thread + 1] - before, loads[thread + 1]
        if thread < n_threads:
            weight += -_STEP if thread == slowest else _STEP // (n_threads - 1)
        loads[thread + 1] = loads[thread] + min(max(weight, _LEAST), _FULL)
