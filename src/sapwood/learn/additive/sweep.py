"""A sweep of boosting: the terms in turn fit what is left of the rows' residuals, in all bags at once.

The loss is taken as quadratic during a sweep, so one pass over the rows serves many steps of a term.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.learn.additive import curves
from sapwood.learn.additive.bags import N_BAGS
from sapwood.learn.additive.curves import GAIN, GREEDY, PENALTY, SMOOTH, boost_categories, boost_curve
from sapwood.learn.additive.grids import CELL_FIELDS, Grid, boost_grid
from sapwood.model.additive.term import Axis
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros, on_vectors

TERM = np.dtype(
    [
        (name, np.int64)
        for name in (
            "first",
            "second",
            "height",
            "width",
            "first_ordered",
            "second_ordered",
            "direction",
            "start",
        )
    ]
)
"""Its two axes among the rows' `lines`, their sizes, and where its table starts. A curve is 1 wide."""

TERM_STATE = GAIN + 1
"""The vectors that each term keeps between sweeps: the first of `curves.py`'s totals."""


class Layout(NamedTuple):
    """A TERM for each term, and the axes that they refer to."""

    terms: np.ndarray
    axes: list[Axis]

    @property
    def n_cells(self) -> int:
        return int((self.terms["height"] * self.terms["width"]).sum())


def lay_out(terms: Sequence[Sequence[Axis]], directions: np.ndarray | None = None) -> Layout:
    """`directions` has one for each feature."""
    places = {axis: at for at, axis in enumerate(dict.fromkeys(axis for axes in terms for axis in axes))}
    records, start = [], 0
    for axes in terms:
        first, second = axes[0], axes[-1]
        width = second.n_lines if len(axes) == 2 else 1
        kinds = (not first.is_category, not second.is_category)
        direction = 0 if directions is None else directions[first.feature]
        records.append((places[first], places[second], first.n_lines, width, *kinds, direction, start))
        start += first.n_lines * width
    return Layout(np.array(records, TERM), list(places))


class Scratch(NamedTuple):
    """One thread's arrays. `rows` has each row's residual and then its weight."""

    rows: np.ndarray
    cells: np.ndarray
    sums: np.ndarray
    change: np.ndarray
    work: np.ndarray
    totals: np.ndarray


def make_scratch(n_rows: int, terms: np.ndarray) -> Scratch:
    n_cells = int(((terms["height"] + 1) * (terms["width"] + 1)).max(initial=1))
    sizes = (2 * n_cells, n_cells, (CELL_FIELDS + 2) * n_cells, curves.N_TOTALS)
    return Scratch(vectors(2 * n_rows), np.empty(n_rows, np.uint16), *map(vectors, sizes))


def vectors(*shape: int) -> np.ndarray:
    """Zeros, with a last axis for the bags."""
    return aligned_zeros((*shape, N_BAGS), np.float64)


@kernel
def start_sweep(
    gradients: np.ndarray,
    hessians: np.ndarray,
    weights: np.ndarray,
    limit: float,
    rows: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Turn gradients into residuals. Raising a hessian to keep one within `limit` only shortens the steps.

    Adds to each bag's `totals` the weighted residuals, their squares and their weights.
    """
    for row in range(len(weights)):
        for bag in range(N_BAGS):
            gradient = np.float64(gradients[row * N_BAGS + bag])
            hessian = max(np.float64(hessians[row * N_BAGS + bag]), abs(gradient) / limit, 1e-30)
            rows[2 * row, bag], rows[2 * row + 1, bag] = -gradient / hessian, hessian * weights[row, bag]
    for row in range(len(weights)):
        _add_moments(rows, 2 * row, totals)


@on_vectors
def _add_moments(rows: Any, at: Any, totals: Any) -> None:
    weighted = rows[at] * rows[at + 1]
    totals[0] += weighted
    totals[1] += weighted * weighted
    totals[2] += rows[at + 1]


@on_vectors
def _update_and_sum(rows: Any, at: Any, change: Any, changed: Any, sums: Any, cell: Any) -> None:
    rows[at] = residual = rows[at] - change[changed]
    weight = rows[at + 1]
    sums[cell] += residual * weight
    sums[cell + 1] += weight


@on_vectors
def _add_scaled(target: Any, to: Any, source: Any, at: Any, factor: Any) -> None:
    target[to] += source[at] * factor


@on_vectors
def _set_scaled(target: Any, to: Any, source: Any, at: Any, factor: Any) -> None:
    target[to] = source[at] * factor


@on_vectors
def _clear(target: Any, at: Any) -> None:
    target[at] = 0


@kernel(inner=True)
def _sum_rows(term: Any, lines: np.ndarray, n_rows: int, scratch: Scratch) -> None:
    """Take the last term's change from the residuals, and make this term's histogram."""
    rows, cells, sums, change = scratch.rows, scratch.cells, scratch.sums, scratch.change
    first, second, width = lines[term.first], lines[term.second], term.width
    for at in range(2 * term.height * width):
        _clear(sums, at)
    is_pair = np.int64(width > 1)
    for row in range(n_rows):
        cell = first[row] * width + second[row] * is_pair
        _update_and_sum(rows, 2 * row, change, cells[row], sums, 2 * cell)
        cells[row] = cell
    for at in range(term.height * width):
        _clear(change, at)


class Noise(NamedTuple):
    """What shrinks the steps: penalties on a side of a cut, the variance of a residual of weight 1, and
    the share of the table's rows that a sweep sees."""

    l2: float
    pair_l2: float
    dispersion: float
    share: float


@kernel
def sweep(
    terms: np.ndarray,
    chosen: np.ndarray,
    lines: np.ndarray,
    states: np.ndarray,
    tables: np.ndarray,
    scores: np.ndarray,
    unit: float,
    noise: Noise,
    scratch: Scratch,
) -> None:
    """Boost the `chosen` terms by the amounts in their `states`, and leave their gains there.

    The rows' `scores` follow the `tables`, times `unit`. A term of no amount is only measured.
    """
    rows, change, totals, n_rows = scratch.rows, scratch.change, scratch.totals, len(scores)
    _clear(change, 0)
    for row in range(n_rows):
        scratch.cells[row] = 0
        _add_scaled(scores, row, rows, 2 * row, unit)
    for index in chosen:
        term, state, largest = terms[index], states[index], 0.0
        for bag in range(N_BAGS):
            largest = max(largest, state[SMOOTH, bag] + state[GREEDY, bag])
        n_steps, table = math.ceil(largest), tables[term.start :]
        _set_scaled(totals, SMOOTH, state, SMOOTH, 1 / max(n_steps, 1))
        _set_scaled(totals, GREEDY, state, GREEDY, 1 / max(n_steps, 1))
        _set_scaled(totals, PENALTY, state, PENALTY, 1.0)
        _sum_rows(term, lines, n_rows, scratch)
        if term.width > 1:
            grid = Grid(term.height, term.width, float(term.first_ordered), float(term.second_ordered))
            boost_grid(scratch.sums, grid, n_steps, noise.pair_l2, change, scratch.work, totals)
        elif term.first_ordered:
            n_bands = term.height - 1
            boost_curve(
                scratch.sums, n_bands, term.direction, table, n_steps, noise.l2, change, scratch.work, totals
            )
        else:
            boost_categories(
                scratch.sums, term.height, table, n_steps, noise.dispersion, noise.share, change, totals
            )
        for cell in range(term.height * term.width if n_steps else 0):
            _add_scaled(table, cell, change, cell, 1.0)
        for field in (PENALTY, GAIN):
            _set_scaled(state, field, totals, field, 1.0)
        _clear(state, SMOOTH)
        _clear(state, GREEDY)
    for row in range(n_rows):
        _add_scaled(rows, 2 * row, change, scratch.cells[row], -1.0)
        _add_scaled(scores, row, rows, 2 * row, -unit)


@kernel
def add_tables(
    terms: np.ndarray,
    lines: np.ndarray,
    tables: np.ndarray,
    unit: float,
    scores: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add each term's effects, times `unit`, to the scores of a range of rows, which should fit in cache."""
    for term in terms:
        first, second = lines[term.first, start:stop], lines[term.second, start:stop]
        table, width, is_pair = tables[term.start :], term.width, np.int64(term.width > 1)
        for row in range(stop - start):
            _add_scaled(scores, start + row, table, first[row] * width + second[row] * is_pair, unit)
