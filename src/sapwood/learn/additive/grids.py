"""Boosting a pair's table on its histogram alone, as `curves.py` does a feature's.

A step is a weighted mean of every way to cut the grid into four quadrants. Each line of an axis is a test:
of an ordered axis, for the lines up to it; of categories, for that line alone. A working grid has one more
line on each axis, for the test that all rows pass. An axis's `carry` is 1 if it is ordered, and otherwise 0.
"""

from typing import Any, NamedTuple

import numpy as np

from sapwood.learn.additive.curves import GAIN, SMOOTH, TINY, VOTES, end_votes, start_votes, vote_of
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import on_vectors

# What `work` holds of each cell: a value for each quadrant, the vote, and the last step's coefficient.
_EASE, _VOTE = 0, 4
CELL_FIELDS = 5


class Grid(NamedTuple):
    height: int
    width: int
    down_carry: float
    across_carry: float


@on_vectors
def _clear(grid: Any, at: Any) -> None:
    grid[at] = 0


@on_vectors
def _pass_on(source: Any, at: Any, target: Any, to: Any, before: Any, total: Any, carry: Any) -> None:
    value = source[at]
    target[to] = value + carry * target[before]
    target[total] += value


@kernel(inner=True)
def _sum_tests(sums: np.ndarray, side: int, grid: Grid, passed: np.ndarray) -> None:
    """For each two tests, the sum of the residuals (`side` 0) or the weights of the cells that pass both."""
    height, width, down, across = grid
    stride = width + 1
    for row in range(height):
        first = row * stride
        _clear(passed, first + width)
        for column in range(width):
            before = first + (column - 1 if column else width)
            _pass_on(
                sums, 2 * (row * width + column) + side, passed, first + column, before, first + width, across
            )
    for column in range(stride):
        _clear(passed, height * stride + column)
    for row in range(height):
        above = (row - 1 if row else height) * stride
        for column in range(stride):
            at = row * stride + column
            _pass_on(passed, at, passed, at, above + column, height * stride + column, down)


def _quadrants(passed: Any, both: Any, first: Any, second: Any, corner: Any) -> tuple[Any, ...]:
    """The sums that pass both tests, only the first, only the second, and neither."""
    only_second = passed[second] - passed[both]
    return (
        passed[both],
        passed[first] - passed[both],
        only_second,
        passed[corner] - passed[first] - only_second,
    )


@on_vectors
def _prepare(
    passed: Any, both: Any, first: Any, second: Any, corner: Any, work: Any, at: Any, l2: Any
) -> None:
    for field, weight in enumerate(_quadrants(passed, both, first, second, corner)):
        work[at + (_EASE + field)] = 1 / (weight + l2)


@on_vectors
def _vote(
    passed: Any, both: Any, first: Any, second: Any, corner: Any, work: Any, at: Any, totals: Any
) -> None:
    """The gain is that of the interaction alone: the contrast of the four means, over its variance."""
    eases = [work[at + (_EASE + field)] for field in range(4)]
    means = [
        own * ease for own, ease in zip(_quadrants(passed, both, first, second, corner), eases, strict=True)
    ]
    contrast = (means[0] - means[1]) - (means[2] - means[3])
    gain = contrast * contrast / ((eases[0] + eases[1]) + (eases[2] + eases[3]))
    work[at + _VOTE] = vote = vote_of(gain)
    totals[VOTES] += vote
    totals[GAIN] += vote * gain


@on_vectors
def _add_quadrants(
    passed: Any,
    both: Any,
    first: Any,
    second: Any,
    corner: Any,
    work: Any,
    at: Any,
    totals: Any,
    per_cut: Any,
    steps: Any,
) -> None:
    """Write a cut's step as what the cells that pass each two tests are given."""
    rate = totals[SMOOTH] * per_cut + totals[VOTES] * work[at + _VOTE]
    sums = _quadrants(passed, both, first, second, corner)
    inside, beside, below, outside = (
        rate * own * work[at + (_EASE + field)] for field, own in enumerate(sums)
    )
    steps[both] = (inside - beside) - (below - outside)
    steps[first] += beside - outside
    steps[second] += below - outside
    steps[corner] += outside


@on_vectors
def _pass_back(steps: Any, at: Any, after: Any, carry: Any) -> None:
    steps[at] += carry * steps[after]


@on_vectors
def _apply(
    steps: Any, both: Any, first: Any, second: Any, corner: Any, sums: Any, change: Any, cell: Any
) -> None:
    step = (steps[both] + steps[first]) + (steps[second] + steps[corner])
    change[cell] += step
    sums[cell + cell] -= sums[cell + cell + 1] * step


@kernel(inner=True)
def _take_step(grid: Grid, steps: np.ndarray, sums: np.ndarray, change: np.ndarray) -> None:
    """Give each cell the steps of all the tests that it passes."""
    height, width, down, across = grid
    stride = width + 1
    for at in range((height - 1) * stride - 1, -1, -1):
        _pass_back(steps, at, at + stride, down)
    for column in range(width - 2, -1, -1):
        for at in range(column, (height + 1) * stride, stride):
            _pass_back(steps, at, at + 1, across)
    last = height * stride
    for row in range(height):
        for column in range(width):
            first, cell = row * stride, row * width + column
            _apply(steps, first + column, first + width, last + column, last + width, sums, change, cell)


@kernel(inner=True)
def boost_grid(
    sums: np.ndarray,
    grid: Grid,
    n_steps: int,
    l2: float,
    change: np.ndarray,
    work: np.ndarray,
    totals: np.ndarray,
) -> None:
    """With no steps it only measures the gain."""
    height, width = grid.height, grid.width
    stride, size = width + 1, (height + 1) * (width + 1)
    passed, steps, last = work[CELL_FIELDS * size :], work[(CELL_FIELDS + 1) * size :], height * stride
    _sum_tests(sums, 1, grid, passed)
    for first in range(0, last, stride):
        for column in range(width):
            at = first + column
            _prepare(passed, at, first + width, last + column, size - 1, work, CELL_FIELDS * at, l2)
    for _ in range(max(n_steps, 1)):
        _sum_tests(sums, 0, grid, passed)
        start_votes(totals, TINY)
        for first in range(0, last, stride):
            for column in range(width):
                at = first + column
                _vote(passed, at, first + width, last + column, size - 1, work, CELL_FIELDS * at, totals)
        end_votes(totals)
        if not n_steps:
            return
        for at in range(last, size):
            _clear(steps, at)
        per_cut = 1 / (height * width)
        for first in range(0, last, stride):
            _clear(steps, first + width)
            for column in range(width):
                at = first + column
                _add_quadrants(
                    passed,
                    at,
                    first + width,
                    last + column,
                    size - 1,
                    work,
                    CELL_FIELDS * at,
                    totals,
                    per_cut,
                    steps,
                )
        _take_step(grid, steps, sums, change)
