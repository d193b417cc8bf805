"""The fast path of extra trees: a random threshold on a dense number with no missing values.

The node's column is gathered once, as values where a row-major copy has them and otherwise as ranks.
Scoring the cut and partitioning the rows both read that column.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.exact.gathering import draw_threshold, rank_of
from sapwood.grow.exact.ranks import MEDIUM, NARROW, Ranks
from sapwood.grow.exact.sorting import four_from
from sapwood.grow.exact.state import PREFETCH_DISTANCE, TIE, ZERO, Record
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel

_PADDING = 16  # columns and addends are read in whole blocks of this many entries


class CutWorkspace(NamedTuple):
    """Growth takes None in its place where there is no use for it, and then compiles none of this file."""

    columns: np.ndarray  # float64, 2 x rows: the best feature's so far, and a spare
    addends: np.ndarray  # int64, (weight, amount) x rows: the items laid out for vector sums


def make_cut_workspace(n_rows: int) -> CutWorkspace:
    return CutWorkspace(np.empty((2, n_rows + _PADDING)), np.empty((2, n_rows + _PADDING), np.int64))


@kernel(inner=True)
def fill_addends(items: np.ndarray, addends: np.ndarray) -> None:
    for index in range(len(items)):
        addends[0, index], addends[1, index] = items[index].weight, items[index].amount


@kernel(inner=True)
def draw_from_values(
    values: np.ndarray, stride: int, rows: np.ndarray, draw: float, column: np.ndarray
) -> float:
    """Fill `column` with values, and return a threshold between them; NaN where they are all equal."""
    lowest, highest = _gather(values, stride, rows, column)
    threshold = lowest * (1 - draw) + highest * draw
    return threshold if lowest <= threshold < highest else lowest if lowest < highest else np.nan


@kernel(inner=True)
def draw_from_ranks(
    ranks: Ranks, info: Record, rows: np.ndarray, draw: float, column: np.ndarray
) -> tuple[float, float]:
    """Fill `column` with ranks. Return the last rank on the left and the threshold, or NaNs."""
    is_small = len(rows) <= info.max_rows_row_major
    start, stride = (info.row_major_start, info.stride) if is_small else (info.start, 1)
    if info.form == NARROW:
        lowest, highest = _gather(ranks.narrow[start:], stride, rows, column)
    elif info.form == MEDIUM:
        lowest, highest = _gather(ranks.medium[start:], stride, rows, column)
    else:
        lowest, highest = _gather(ranks.wide[start:], stride, rows, column)
    if lowest == highest:
        return np.nan, np.nan
    levels = ranks.levels[info.first_level : info.first_level + info.n_levels]
    threshold = draw_threshold(levels, draw, int(lowest), int(highest))
    return float(rank_of(levels, threshold, int(lowest), int(highest))), threshold


@kernel(inner=True)
def _gather(pool: np.ndarray, stride: int, rows: np.ndarray, column: np.ndarray) -> tuple[float, float]:
    lowest, highest = np.inf, -np.inf
    for index in range(len(rows)):
        if index + PREFETCH_DISTANCE < len(rows):
            prefetch(pool, rows[np.uint64(index + PREFETCH_DISTANCE)] * stride)
        column[index] = value = float(pool[rows[index] * np.uint64(stride)])
        lowest, highest = value if value < lowest else lowest, value if value > highest else highest
    return lowest, highest


@kernel(inner=True)
def improves(job: Record, total_amount: int, addends: np.ndarray, column: np.ndarray, cut: float) -> bool:
    """Score the cut as the sweep of one slot would, and raise `job.gain` if it is the best so far."""
    weights, amounts = addends[0], addends[1]
    weight = amount = count = 0
    n_rows = job.n_items
    for index in range(_PADDING):
        column[np.uint64(n_rows + index)] = np.inf
    for index in range((n_rows + _PADDING - 1) // _PADDING * _PADDING):  # a scalar remainder would branch
        is_left = -np.int64(column[index] <= cut)
        weight += weights[index] & is_left
        amount += amounts[index] & is_left
        count -= is_left  # type: ignore[assignment]
    total = job.weight
    excess, product = amount - weight * (total_amount / total), float(weight) * float(total - weight)
    allowed = (
        min(count, job.n_items - count) >= job.min_leaf and min(weight, total - weight) >= job.min_weight
    )
    if not (allowed and excess * excess > job.gain * TIE / total * product):
        return False
    job.gain = excess * excess / product * total
    return True


@kernel(inner=True)
def partition_by_column(rows: np.ndarray, column: np.ndarray, cut: float, spare: np.ndarray) -> int:
    """Move the rows up to the cut to the front, keeping the order on each side, and count them."""
    n_left, n_whole = ZERO, len(rows) // 4 * 4
    for index in range(0, n_whole, 4):
        own, values = four_from(rows, index), four_from(column, index)
        for step in range(4):
            rows[np.uint64(n_left)] = spare[np.uint64(index + step - n_left)] = own[step]
            n_left += values[step] <= cut
    for index in range(n_whole, len(rows)):
        rows[np.uint64(n_left)] = spare[np.uint64(index - n_left)] = rows[index]
        n_left += column[index] <= cut
    for index in range(len(rows) - n_left):
        rows[n_left + index] = spare[index]
    return int(n_left)
