"""The rows that people add to a table without being data: totals, subtotals, averages and footnotes."""

import polars as pl

from sapwood.table.files.numbers import parse_numbers
from sapwood.table.files.text import CELLS, MISSING, MISSING_AMONG_VALUES

_TOTAL = r"(?i)^((grand )?totals?|sum|summe|gesamt):?$"
_SUBTOTAL = r"(?i)^sub-? ?totals?:?$"
_SUMMARY = r"(?i)^(grand |sub-? ?)?totals?\b| total$|^(sum|summe|gesamt|average|mean|median):?$"
_COLUMNS_EXAMINED, _FOOTNOTES_EXAMINED = 8, 20


def totals_and_footnotes(grid: pl.DataFrame, body: pl.Series, is_last: bool) -> list[int]:
    """Those of the rows `body` that sum up others, and the notes below the table."""
    if grid.width < 2 or body.is_empty():
        return []
    n_notes = _n_lone_cells_at_end(grid, body) if is_last else 0
    rows, notes = body.head(len(body) - n_notes), body.tail(n_notes)
    totals = _labelled_totals(grid, rows)
    rest = rows.filter(~rows.is_in(totals))
    if is_last and len(rest) and _is_closing_total(grid, rest):
        totals.append(rest[-1])
    # Right below data, a lone cell may be a row that is all but empty.
    are_apart = n_notes and (rows[-1] in totals or notes[0] > rows[-1] + 1)
    return totals + (notes.to_list() if are_apart else [])


def _n_lone_cells_at_end(grid: pl.DataFrame, rows: pl.Series) -> int:
    """How many of the last rows are one cell of words, in a table that is too wide for that to be usual."""
    for count, row in enumerate(rows.tail(_FOOTNOTES_EXAMINED).reverse()):
        cells = [cell for cell in grid.row(row) if cell is not None]
        if grid.width < 3 or len(cells) != 1 or not any(map(str.isalpha, cells[0])):
            return count
    return 0


def _labelled_totals(grid: pl.DataFrame, rows: pl.Series) -> list[int]:
    """Rows such as "North Total". Since a film may be named so too, they must also have a telling gap."""
    labelled = pl.repeat(False, grid.height, eager=True)
    for cells in grid[:, :_COLUMNS_EXAMINED]:
        if (matches := cells.str.contains(_SUMMARY).fill_null(False)).any():
            labelled |= matches & (cells.is_unique() | cells.str.contains(_SUBTOTAL).fill_null(False))
    is_labelled = labelled.gather(rows)
    if not is_labelled.any():
        return []
    full = _full_columns(grid, rows.filter(~is_labelled))
    candidates = ((row, grid.row(row)) for row in rows.filter(is_labelled))
    return [row for row, cells in candidates if len(_labels(cells)) <= 1 and _has_gap(cells, full)]


def _is_closing_total(grid: pl.DataFrame, rows: pl.Series) -> bool:
    """Whether the last row is labelled just "Total", or has a telling gap and the sum of a column."""
    cells, above = grid.row(rows[-1]), rows.head(-1)
    labels = _labels(cells)
    amounts = [at for at, cell in enumerate(cells) if cell and any(map(str.isdigit, cell))]
    if len(labels) > 1 or not amounts:
        return False
    for at in labels:
        if (grid.to_series(at) == cells[at]).sum() == 1 and pl.Series([cells[at]]).str.contains(_TOTAL)[0]:
            return True
    if None not in cells or not _has_gap(cells, _full_columns(grid, above)):
        return False
    return any(_ends_with_sum(grid.to_series(at).gather(rows)) for at in amounts[-_COLUMNS_EXAMINED:])


def _ends_with_sum(cells: pl.Series) -> bool:
    for reading in parse_numbers(cells.alias(CELLS)).readings.values():
        numbers = reading.cast(pl.Float64, strict=False)
        parts, last = numbers.head(-1), numbers[-1]
        # The parts may be shown rounded. With few, or one that is most of the sum, a match may be chance.
        is_telling = last is not None and parts.count() >= 5 and (parts.abs() < abs(last) / 2).all()
        if is_telling and abs(parts.sum() - last) <= abs(last) / 1000:
            return True
    return False


def _labels(cells: tuple[str | None, ...]) -> list[int]:
    """The positions of the cells that hold words and no amount."""
    return [
        at
        for at, cell in enumerate(cells)
        if cell and not (any(map(str.isdigit, cell)) or cell in MISSING or cell in MISSING_AMONG_VALUES)
    ]


def _full_columns(grid: pl.DataFrame, rows: pl.Series) -> list[int]:
    return [at for at, cells in enumerate(grid) if len(rows) and not cells.is_null().gather(rows).any()]


def _has_gap(cells: tuple[str | None, ...], full_columns: list[int]) -> bool:
    """Whether a row leaves blank what every row of data fills."""
    return any(cells[at] is None for at in full_columns)
