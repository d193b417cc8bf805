"""A binary heap of ENTRY records: the highest priority comes out first, and of equals the lowest entry."""

import numpy as np

from sapwood.grow.exact.state import Record
from sapwood.runtime.compiler.jit import kernel


@kernel(inner=True)
def _precedes(priority: float, entry: int, other: Record) -> bool:
    return bool(priority > other.priority or (priority == other.priority and entry < other.entry))


@kernel(inner=True)
def push(heap: np.ndarray, size: int, priority: float, entry: int) -> None:
    """Add to a heap that holds `size` entries."""
    at = size
    while at > 0 and _precedes(priority, entry, heap[(at - 1) >> 1]):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at].priority, heap[at].entry = priority, entry


@kernel(inner=True)
def pop(heap: np.ndarray, size: int) -> int:
    """Remove the first of `size` entries, and return it."""
    first, last, at = heap[0].entry, heap[size - 1], 0
    while 2 * at + 2 < size:
        child = 2 * at + 1
        if child + 2 < size and _precedes(heap[child + 1].priority, heap[child + 1].entry, heap[child]):
            child += 1
        if _precedes(last.priority, last.entry, heap[child]):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = last
    return first  # type: ignore[no-any-return]
