"""Summing the items of each rank and slot into one, which orders few ranks with no sort.

The sums stand after the node's own items. Each function lists their keys in order, and returns how many.
"""

import numpy as np

from sapwood.grow.exact.ranks import MEDIUM, NARROW, Ranks
from sapwood.grow.exact.state import LOW_HALF, ZERO, Record
from sapwood.runtime.compiler.intrinsics import add_pair
from sapwood.runtime.compiler.jit import kernel

_COPIES, _ROWS_PER_COPY = 4, 16


@kernel(inner=True)
def merge_sides(job: Record, items: np.ndarray, total: Record, source: np.ndarray, target: np.ndarray) -> int:
    """For one slot and the ranks 0 and 1, with the sums kept in registers."""
    weight = amount = count = 0
    for index in range(len(source)):
        item, is_over = items[source[index] & LOW_HALF], -(source[index] >> 32)
        weight += item.weight & is_over
        amount += item.amount & is_over
        count += item.count & is_over
    first = job.n_items + 1
    under, over = items[first], items[first + 1]
    under.weight, under.amount, under.count = (
        total.weight - weight,
        total.amount - amount,
        total.count - count,
    )
    over.weight, over.amount, over.count = weight, amount, count
    under.slot = over.slot = 0
    target[0], target[1] = first, 1 << 32 | (first + 1)
    return 2


@kernel(inner=True)
def merge_keys(
    job: Record, items: np.ndarray, source: np.ndarray, target: np.ndarray, low: int, high: int
) -> int:
    """For keys whose ranks run from `low` to `high`."""
    n_slots, cells = job.n_slots, items[job.n_items + job.n_slots :]
    _empty(cells, (high - low + 1) * n_slots)
    for index in range(len(source)):
        item = items[source[index] & LOW_HALF]
        _add(cells, ((source[index] >> 32) - low) * n_slots + item.slot, item)
    return _list_cells(job, cells, low, high, target)


@kernel(inner=True)
def merge_rows(
    job: Record, items: np.ndarray, ranks: Ranks, info: Record, rows: np.ndarray, target: np.ndarray
) -> int:
    """Straight from a narrow or medium feature's ranks, for one output."""
    start, stride = (
        (info.row_major_start, info.stride) if len(rows) <= info.max_rows_row_major else (info.start, 1)
    )
    n_cells = (info.n_levels + 1) * job.n_slots
    # A sum must wait for the last one to the same cell, so rows take turns among copies of few cells.
    n_copies = _COPIES if n_cells * _COPIES * _ROWS_PER_COPY <= len(rows) else 1
    cells = items[job.n_items + job.n_slots :]
    _empty(cells, n_cells * n_copies)
    if info.form == NARROW:
        _add_rows(job.n_slots, items, ranks.narrow[start:], stride, rows, cells, n_copies)
    else:
        _add_rows(job.n_slots, items, ranks.medium[start:], stride, rows, cells, n_copies)
    for cell in range(n_cells if n_copies > 1 else 0):
        cells[cell] = cells[cell * n_copies]
        for copy in range(1, n_copies):
            _add(cells, cell, cells[cell * n_copies + copy])
    return _list_cells(job, cells, ZERO, info.n_levels, target)


@kernel(inner=True)
def can_merge_rows(job: Record, info: Record) -> bool:
    small = info.form <= MEDIUM and (info.n_levels + 1) * job.n_slots <= job.n_items
    return bool(small and job.n_outputs == 1 and (info.is_category or not job.random_cuts))


@kernel(inner=True)
def _add_rows(
    n_slots: int,
    items: np.ndarray,
    ranks: np.ndarray,
    stride: int,
    rows: np.ndarray,
    cells: np.ndarray,
    n_copies: int,
) -> None:
    for index in range(len(rows)):
        item, rank = items[index], np.int64(ranks[rows[index] * np.uint64(stride)])
        _add(cells, (rank * n_slots + item.slot) * n_copies + (index & n_copies - 1), item)


@kernel(inner=True)
def _add(cells: np.ndarray, cell: int, item: Record) -> None:
    cells[np.uint64(cell)].count += item.count
    add_pair(cells, cell, item.weight, item.amount)


@kernel(inner=True)
def _empty(cells: np.ndarray, n_cells: int) -> None:
    for cell in range(n_cells):
        cells[cell].weight = cells[cell].amount = cells[cell].count = cells[cell].slot = 0


@kernel(inner=True)
def _list_cells(job: Record, cells: np.ndarray, low: int, high: int, target: np.ndarray) -> int:
    n_slots, first = job.n_slots, job.n_items + job.n_slots
    n_keys = cell = 0
    for rank in range(low, high + 1):
        for slot in range(n_slots):
            own = cells[np.uint64(cell)]
            own.slot, target[np.uint64(n_keys)] = slot, rank << 32 | (first + cell)
            n_keys += own.count > 0
            cell += 1
    return n_keys
