"""Putting a node's items in the order of one feature."""

import math

import numpy as np

from sapwood.grow.exact.ranks import MEDIUM, NARROW, WIDE, Ranks
from sapwood.grow.exact.state import LOW_HALF, PREFETCH_DISTANCE, Record
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel

_SEARCH_COST = 12  # of one binary search, in cells scanned


@kernel(inner=True)
def gather(
    ranks: Ranks, info: Record, rows: np.ndarray, place: np.ndarray, whole: bool, keys: np.ndarray
) -> tuple[int, int, int]:
    """Make a key for each row, and return their number and the lowest and highest rank.

    Unless `whole`, a sparse feature's absent cells get no key.
    """
    start, stride = (
        (info.row_major_start, info.stride) if len(rows) <= info.max_rows_row_major else (info.start, 1)
    )
    if info.form == NARROW:
        return _gather_dense(ranks.narrow[start:], stride, rows, keys)
    if info.form == MEDIUM:
        return _gather_dense(ranks.medium[start:], stride, rows, keys)
    if info.form == WIDE:
        return _gather_dense(ranks.wide[start:], stride, rows, keys)
    return _gather_sparse(ranks.sparse[start : start + info.size], info.zero_rank, rows, place, whole, keys)


@kernel(inner=True)
def _gather_dense(ranks: np.ndarray, stride: int, rows: np.ndarray, keys: np.ndarray) -> tuple[int, int, int]:
    low, high = LOW_HALF, 0
    for index in range(len(rows)):
        if index + PREFETCH_DISTANCE < len(rows):
            prefetch(ranks, rows[np.uint64(index + PREFETCH_DISTANCE)] * stride)
        rank = np.int64(ranks[rows[index] * np.uint64(stride)])
        keys[index] = rank << 32 | index
        low, high = min(low, rank), max(high, rank)  # type: ignore[assignment]
    return len(rows), low, high


@kernel(inner=True)
def _gather_sparse(
    cells: np.ndarray, zero_rank: int, rows: np.ndarray, place: np.ndarray, whole: bool, keys: np.ndarray
) -> tuple[int, int, int]:
    """Scan the feature's cells for the node's rows or, where that is cheaper, search for each row."""
    searching = len(rows) * _SEARCH_COST < len(cells)
    n_found, low, high, at = 0, LOW_HALF, 0, 0
    for index in range(len(rows) if whole else 0):
        keys[index] = zero_rank << 32 | index
    for step in range(len(rows) if searching else len(cells)):
        if searching:
            index, end = step, len(cells) - 1
            while at < end:
                middle = (at + end) >> 1
                at, end = (middle + 1, end) if cells[middle] & LOW_HALF < rows[index] else (at, middle)
        else:
            at, index = step, place[cells[step] & LOW_HALF]
        if index < len(rows) and rows[index] == cells[at] & LOW_HALF:
            rank = cells[at] >> 32
            keys[index if whole else n_found] = rank << 32 | index
            n_found, low, high = n_found + 1, min(low, rank), max(high, rank)
    if n_found < len(rows):
        low, high = min(low, zero_rank), max(high, zero_rank)
    return len(rows) if whole else n_found, low, high


@kernel(inner=True)
def complete(
    job: Record, zero_rank: int, items: np.ndarray, totals: np.ndarray, keys: np.ndarray, n_found: int
) -> int:
    """Add keys for the later outputs, then one merged item a slot for the rows that have no key."""
    n_rows, n_keys = job.n_items // job.n_outputs, n_found * job.n_outputs
    for index in range(n_found, n_keys):
        keys[index] = keys[index - n_found] + n_rows
    if n_found < n_rows:
        rest = items[job.n_items :]
        for slot in range(job.n_slots):
            rest[slot] = totals[slot]
            rest[slot].slot = slot
        for index in range(n_keys):
            item = items[keys[index] & LOW_HALF]
            rest[item.slot].weight -= item.weight
            rest[item.slot].amount -= item.amount
            rest[item.slot].count -= 1
        for slot in range(job.n_slots):
            keys[n_keys] = zero_rank << 32 | (job.n_items + slot)
            n_keys += rest[slot].count > 0
    return n_keys  # type: ignore[no-any-return]


@kernel(inner=True)
def draw_cut(levels: np.ndarray, draw: float, low: int, high: int, keys: np.ndarray) -> tuple[int, float]:
    """Draw a threshold between the node's extremes; return an equivalent rank and the threshold."""
    missing = len(levels)
    if high == missing:
        high = low
        for index in range(len(keys)):
            high = max(high, (keys[index] >> 32) * (keys[index] >> 32 < missing))
    threshold = draw_threshold(levels, draw, low, high)
    return rank_of(levels, threshold, low, high), threshold


@kernel(inner=True)
def draw_threshold(levels: np.ndarray, draw: float, low: int, high: int) -> float:
    threshold = levels[low] * (1 - draw) + levels[high] * draw
    if not math.isfinite(threshold) or not levels[low] <= threshold < levels[high]:
        threshold = levels[low + int(draw * (high - low))]
    return threshold  # type: ignore[no-any-return]


@kernel(inner=True)
def rank_of(levels: np.ndarray, threshold: float, low: int, high: int) -> int:
    """The last rank up to the threshold. A search by quarters overlaps three cache misses, with no branch."""
    cut, span = low, high - low
    while span > 1:
        span, n_under = (span + 3) >> 2, 0
        for quarter in range(1, 4):
            n_under += levels[np.uint64(min(cut + quarter * span, high))] <= threshold
        cut += n_under * span
    return cut


@kernel(inner=True)
def mark_sides(cut: int, missing: int, keys: np.ndarray) -> tuple[int, int]:
    """Make ranks 0 up to `cut`, 1 over it and 2 where missing; return the two ranks around the cut."""
    under, over = 0, missing
    for index in range(len(keys)):
        rank = keys[index] >> 32
        is_over = (cut - rank) >> 63
        under, over = max(under, rank & ~is_over), min(over, rank | ~is_over & LOW_HALF)
        keys[index] = ((rank == missing) - is_over) << 32 | keys[index] & LOW_HALF
    return under, over
