"""How much of the residuals a candidate explains. It puts the rows in cells, whose sums should agree.

The rows come in parts that share no group. A cell scores the products of its sums of gradients in different
parts, which are 0 on average if the candidate explains nothing, however alike the rows of one group are.
"""

from typing import NamedTuple

import numpy as np

from sapwood.learn.encoders.target import MIN_KEY_ROWS
from sapwood.runtime.compiler.jit import kernel

SIGNS = "-+*/"
NO_COLUMN = -1

N_BINS = 16
_QUANTILE_ROWS = 96
# For each cell and output: the sums of gradients and of hessians in this part, those in earlier parts, and
# the products of such sums so far.
_PART, _EARLIER, _PRODUCTS, _N_FIELDS = 0, 2, 4, 6


class Residuals(NamedTuple):
    """Rows x outputs, in units in which a gradient's variance is about its hessian.

    Part `i` has the rows from `starts[i]` up to the next. `shrinkage` is added to each cell's hessian.
    """

    gradients: np.ndarray
    hessians: np.ndarray
    starts: np.ndarray
    shrinkage: float

    def every(self, step: int) -> "Residuals":
        """Those of every so many rows."""
        gradients, hessians = (np.ascontiguousarray(own[::step]) for own in (self.gradients, self.hessians))
        return Residuals(gradients, hessians, -(-self.starts // step), self.shrinkage)


class Scored(NamedTuple):
    """Each candidate's score, and each row's cell under the last one."""

    scores: np.ndarray
    last_cells: np.ndarray


class _Workspace(NamedTuple):
    cells: np.ndarray  # int32, each row's
    sums: np.ndarray  # cells x outputs x fields
    values: np.ndarray  # each row's result of a formula, or its hash
    by_cell: np.ndarray  # the bins' edges, or the cells' hashes
    cell_at: np.ndarray  # int32, the hash table


def score_formulas(numbers: np.ndarray, formulas: np.ndarray, residuals: Residuals) -> Scored:
    """`numbers` is columns x rows. A formula is a column, a sign, a column, a sign and a column."""
    (n_rows, n_outputs), scores = residuals.gradients.shape, np.empty(len(formulas))
    work = _Workspace(
        np.empty(n_rows, np.int32),
        np.empty((N_BINS + 1, n_outputs, _N_FIELDS)),
        np.empty(n_rows, np.float32),
        np.zeros(_QUANTILE_ROWS, np.float32),
        np.empty(0, np.int32),
    )
    _score_formulas(numbers, formulas, residuals, work, scores)
    return Scored(scores, work.cells)


def score_keys(hashes: np.ndarray, keys: np.ndarray, residuals: Residuals) -> Scored:
    """`hashes` is columns x rows, with bits of its own for each column and value. A key lists columns."""
    (n_rows, n_outputs), scores = residuals.gradients.shape, np.empty(len(keys))
    work = _Workspace(
        np.empty(n_rows, np.int32),
        np.empty((n_rows // (MIN_KEY_ROWS + 1) + 1, n_outputs, _N_FIELDS)),
        np.empty(n_rows, np.int64),
        np.empty(n_rows, np.int64),
        np.empty(2 << n_rows.bit_length(), np.int32),
    )
    _score_keys(hashes, keys, residuals, work, scores)
    return Scored(scores, work.cells)


@kernel
def _score_formulas(
    numbers: np.ndarray, formulas: np.ndarray, residuals: Residuals, work: _Workspace, scores: np.ndarray
) -> None:
    values, cells, edges, sums, n_rows = work.values, work.cells, work.by_cell, work.sums, len(work.cells)
    for index in range(len(formulas)):
        formula = formulas[index]
        first = numbers[formula[0]]
        for row in range(n_rows):
            values[row] = first[row]
        for step in range(1, len(formula), 2):
            if formula[step + 1] != NO_COLUMN:
                _apply(formula[step], values, numbers[formula[step + 1]])
        _cut_at_quantiles(values, edges, cells)
        scores[index] = _score(cells, N_BINS + 1, residuals, sums)


@kernel(inner=True)
def _apply(sign: int, values: np.ndarray, operand: np.ndarray) -> None:
    if sign == 0:
        for row in range(len(values)):
            values[row] -= operand[row]
    elif sign == 1:
        for row in range(len(values)):
            values[row] += operand[row]
    elif sign == 2:
        for row in range(len(values)):
            values[row] *= operand[row]
    else:
        for row in range(len(values)):
            values[row] = values[row] / operand[row] if operand[row] != 0 else np.float32(np.nan)


@kernel(inner=True)
def _cut_at_quantiles(values: np.ndarray, edges: np.ndarray, cells: np.ndarray) -> None:
    """Each value's bin among the quantiles of a few rows. Missing values have the last."""
    n_sorted = 0
    for draw in range(len(edges)):
        value, place = values[draw * len(values) // len(edges)], n_sorted
        if value == value:
            while place and edges[place - 1] > value:
                edges[place] = edges[place - 1]
                place -= 1
            edges[place] = value
            n_sorted += 1
    for cut in range(1, N_BINS):
        edges[cut - 1] = edges[cut * n_sorted // N_BINS]
    for row in range(len(values)):
        cells[row] = 0 if values[row] == values[row] else N_BINS
    for cut in range(0, N_BINS - 1 if n_sorted >= N_BINS else 0, 3):
        low, middle, high = edges[cut], edges[cut + 1], edges[cut + 2]
        for row in range(len(values)):
            value = values[row]
            cells[row] += np.int32(value > low) + np.int32(value > middle) + np.int32(value > high)


@kernel
def _score_keys(
    hashes: np.ndarray, keys: np.ndarray, residuals: Residuals, work: _Workspace, scores: np.ndarray
) -> None:
    combined, cells, cell_at, hash_of_cell = work.values, work.cells, work.cell_at, work.by_cell
    sums, n_rows, n_places = work.sums, len(cells), len(cell_at)
    for index in range(len(keys)):
        for row in range(n_rows):
            combined[row] = 0
        for column in keys[index]:
            if column != NO_COLUMN:
                own = hashes[column]
                for row in range(n_rows):
                    combined[row] ^= own[row]
        for place in range(n_places):
            cell_at[place] = -1
        n_cells = 0
        for row in range(n_rows):
            place = combined[row] & (n_places - 1)
            while cell_at[place] >= 0 and hash_of_cell[cell_at[place]] != combined[row]:
                place = (place + 1) & (n_places - 1)
            if cell_at[place] < 0:
                cell_at[place], hash_of_cell[n_cells] = n_cells, combined[row]
                n_cells += 1
            cells[row] = cell_at[place]
        scores[index] = _score(cells, _without_rare(cells, n_cells, cell_at), residuals, sums)


@kernel(inner=True)
def _without_rare(cells: np.ndarray, n_cells: int, counts: np.ndarray) -> int:
    """Number anew the cells in which a row has enough others to get an entry. The rest become cell 0."""
    for cell in range(n_cells):
        counts[cell] = 0
    for row in range(len(cells)):
        counts[cells[row]] += 1
    n_kept = 0
    for cell in range(n_cells):
        is_kept = counts[cell] > MIN_KEY_ROWS
        n_kept += is_kept
        counts[cell] = n_kept * is_kept
    for row in range(len(cells)):
        cells[row] = counts[cells[row]]
    return n_kept + 1


@kernel(inner=True)
def _score(cells: np.ndarray, n_cells: int, residuals: Residuals, sums: np.ndarray) -> float:
    """The gain over its standard deviation by chance."""
    gradients, hessians, n_outputs = residuals.gradients, residuals.hessians, sums.shape[1]
    for cell in range(n_cells):
        for output in range(n_outputs):
            for field in range(_N_FIELDS):
                sums[cell, output, field] = 0
    for part in range(len(residuals.starts) - 1):
        for output in range(n_outputs):
            for row in range(np.uint64(residuals.starts[part]), np.uint64(residuals.starts[part + 1])):
                own = np.uint32(cells[row])
                sums[own, output, _PART] += gradients[row, output]
                sums[own, output, _PART + 1] += hessians[row, output]
            for cell in range(n_cells):
                for kind in range(2):
                    added = sums[cell, output, _PART + kind]
                    sums[cell, output, _PRODUCTS + kind] += added * sums[cell, output, _EARLIER + kind]
                    sums[cell, output, _EARLIER + kind] += added
                    sums[cell, output, _PART + kind] = 0
    gain = variance = 0.0
    for cell in range(n_cells):
        for output in range(n_outputs):
            share = 1 / (sums[cell, output, _EARLIER + 1] + residuals.shrinkage)
            gain += sums[cell, output, _PRODUCTS] * share
            variance += sums[cell, output, _PRODUCTS + 1] * share * share
    return float(gain / np.sqrt(variance)) if variance > 0 else 0.0
