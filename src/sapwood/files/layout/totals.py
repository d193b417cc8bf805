"""The rows that people add to a table without being data: totals, subtotals, averages and footnotes."""

import numpy as np
import polars as pl

from sapwood.files.cells.numbers import parse_numbers
from sapwood.files.cells.text import CELLS, MISSING, MISSING_AMONG_VALUES
from sapwood.files.layout.grid import Grid, Row

_TOTAL = r"(?i)^((grand )?totals?|sum|summe|gesamt):?$"
_SUBTOTAL = r"(?i)^sub-? ?totals?:?$"
_SUMMARY = r"(?i)^(grand |sub-? ?)?totals?\b| total$|^(sum|summe|gesamt|average|mean|median):?$"
_COLUMNS_EXAMINED, _FOOTNOTES_EXAMINED = 8, 20


def totals_and_footnotes(grid: Grid, body: np.ndarray, is_last: bool) -> list[int]:
    """Those of the rows `body` that sum up others, and the notes below the table."""
    if grid.width < 2 or not len(body):
        return []
    n_notes = _n_lone_cells_at_end(grid, body) if is_last else 0
    rows, notes = np.split(body, [len(body) - n_notes])
    totals = _labelled_totals(grid, rows)
    rest = rows[~np.isin(rows, totals)]
    if is_last and len(rest) and _is_closing_total(grid, rest):
        totals.append(rest[-1])
    # Right below data, a lone cell may be a row that is all but empty.
    are_apart = n_notes and (rows[-1] in totals or notes[0] > rows[-1] + 1)
    return totals + (notes.tolist() if are_apart else [])


def _n_lone_cells_at_end(grid: Grid, rows: np.ndarray) -> int:
    """How many of the last rows are one cell of words, in a table that is too wide for that to be usual."""
    for count, row in enumerate(rows[::-1][:_FOOTNOTES_EXAMINED]):
        cells = [cell for cell in grid.row(row) if cell is not None]
        if grid.width < 3 or len(cells) != 1 or not any(map(str.isalpha, cells[0])):
            return count
    return 0


def _labelled_totals(grid: Grid, rows: np.ndarray) -> list[int]:
    """Rows such as "North Total" that also leave a full column blank, as a film of that name would not."""
    labelled = np.zeros(grid.cells.height, bool)
    for cells in grid.cells[:, :_COLUMNS_EXAMINED]:
        if (matches := cells.str.contains(_SUMMARY).fill_null(False)).any():
            is_label = cells.is_unique() | cells.str.contains(_SUBTOTAL).fill_null(False)
            labelled |= (matches & is_label).to_numpy()
    is_labelled = labelled[rows]
    if not is_labelled.any():
        return []
    full = _full_columns(grid, rows[~is_labelled])
    candidates = ((row, grid.row(row)) for row in rows[is_labelled])
    return [row for row, cells in candidates if len(_labels(cells)) <= 1 and _has_blank(cells, full)]


def _is_closing_total(grid: Grid, rows: np.ndarray) -> bool:
    """Whether the last row is labelled just "Total", or leaves a full column blank and sums another."""
    cells, above = grid.row(rows[-1]), rows[:-1]
    labels = _labels(cells)
    numeric = [at for at, cell in enumerate(cells) if cell and any(map(str.isdigit, cell))]
    if len(labels) > 1 or not numeric:
        return False
    for at in labels:
        if (grid.column(at) == cells[at]).sum() == 1 and pl.Series([cells[at]]).str.contains(_TOTAL)[0]:
            return True
    if None not in cells or not _has_blank(cells, _full_columns(grid, above)):
        return False
    return any(_ends_with_sum(grid.column(at).gather(rows)) for at in numeric[-_COLUMNS_EXAMINED:])


def _ends_with_sum(cells: pl.Series) -> bool:
    for reading in parse_numbers(cells.alias(CELLS)).readings.values():
        numbers = reading.cast(pl.Float64, strict=False)
        parts, last = numbers.head(-1), numbers[-1]
        # The parts may be shown rounded. With few, or one that is most of the sum, a match may be chance.
        is_evidence = last is not None and parts.count() >= 5 and (parts.abs() < abs(last) / 2).all()
        if is_evidence and abs(parts.sum() - last) <= abs(last) / 1000:
            return True
    return False


def _labels(cells: Row) -> list[int]:
    """The positions of the cells that hold words and no number."""
    return [
        at
        for at, cell in enumerate(cells)
        if cell and not (any(map(str.isdigit, cell)) or cell in MISSING or cell in MISSING_AMONG_VALUES)
    ]


def _full_columns(grid: Grid, rows: np.ndarray) -> list[int]:
    return np.flatnonzero(grid.filled[rows].all(0)).tolist() if len(rows) else []


def _has_blank(cells: Row, full_columns: list[int]) -> bool:
    """Whether a row leaves blank what every row of data fills."""
    return any(cells[at] is None for at in full_columns)
