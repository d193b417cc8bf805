"""Finding the table in a grid of cells: its header, and the rows around it that are not data."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from sapwood.runtime.errors import DataError, counted, listed, warn
from sapwood.table.files.source import ReadOptions, option
from sapwood.table.files.text import MISSING, MISSING_AMONG_VALUES, tidied, trimmed
from sapwood.table.files.totals import totals_and_footnotes

Row = tuple[str | None, ...]

_ROWS_EXAMINED = 60
# Loosely a number, a date or a time: enough to tell a row of data from a row of names.
_VALUE = re.compile(r"([^\w<>\s]\s*){0,3}\d[\d\s.,:/'+-]*([eET][\d.:+-]+Z?)?[^\w+]{0,2}|(?i:true|false)")
_NO_UNIT = (None, "-", "--", "[-]", "(-)", "\u2013", "\u2014")
_REMARK = "^(#( |$)|//|```)"


@dataclass(frozen=True)
class FoundTable:
    frame: pl.DataFrame
    row_numbers: pl.Series
    header_row: int | None
    positions: dict[str, int]  # where each column is in the grid
    width: int  # of the grid, up to the last column that has a name or data


def find_table(grid: pl.DataFrame, name: str, options: ReadOptions, *, is_last: bool = True) -> FoundTable:
    """Cut a grid of strings down to named columns of data. Every filled row left out is reported."""
    grid = grid.select(trimmed(pl.all()))
    position_of = {column: position for position, column in enumerate(grid.columns)}
    grid = grid.select(column.name for column in grid if column.null_count() < grid.height)
    if grid.width == 0:
        raise DataError(f"{name} is empty.")
    filled, remarks = _filled_and_remarks(grid)
    rows = ((filled > 0) & ~remarks).arg_true()
    skipped = remarks.arg_true().to_list()
    if options.header_row is not None:
        rows, skipped = (filled > 0).arg_true(), []
        if options.header_row - 1 not in rows:
            raise DataError(f"Row {options.header_row:,} of {name} is empty, so it cannot be the header.")
        rows = rows.filter(rows >= options.header_row - 1)
    head = grid[rows.head(_ROWS_EXAMINED)].rows()
    top = 0 if options.header_row else _first_row_of_table(head, options.header)
    first = top + options.header
    if options.header and not options.header_row and _is_data(head[top], head[first:]):
        raise DataError(
            f"Row {rows[top] + 1:,} of {name} looks like data, not column names: pass {option('header')} "
            f"if it is data, or {option('header_row')} with the number of the row that holds the names."
        )

    body = rows[first:]
    doubtful = [row for row in _rows_like(grid, head[top]) if row > rows[top]] if options.header else []
    if options.header and len(body) > 1 and _is_units(head[first], head[first + 1 :]):
        doubtful.append(body[0])
    if len(body) > 1:
        doubtful += totals_and_footnotes(grid, body.filter(~body.is_in(doubtful)), is_last)
    body = _without(body, [*skipped, *rows[:top]], doubtful, name, options)

    labels = head[top] if options.header else (None,) * grid.width
    if grid.width == 1 and len(body):  # with one column, a blank line between values is a missing value
        body = pl.int_range(rows[top] + options.header, body[-1] + 1, eager=True)
    data = grid.slice(body[0], len(body)) if len(body) and body[-1] - body[0] < len(body) else grid[body]
    names = _names(data, labels, name)
    return FoundTable(
        frame=pl.DataFrame([data[column].alias(label) for column, label in names.items()]),
        row_numbers=body + 1,
        header_row=rows[top] + 1 if options.header else None,
        positions={label: position_of[column] for column, label in names.items()},
        width=max(position_of[column] for column in names) + 1,
    )


def rest_of_table(
    grid: pl.DataFrame,
    name: str,
    options: ReadOptions,
    positions: dict[str, int],
    first: int,
    *,
    is_last: bool,
) -> FoundTable:
    """A later stretch of a table whose columns are known. The grid starts after `first` rows of the file."""
    grid = grid.select(trimmed(pl.all()))
    own = grid.select(pl.nth(list(positions.values())))
    filled, remarks = _filled_and_remarks(own)
    remarks &= options.header_row is None
    has_cells = grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    rows = (has_cells & ~remarks).arg_true()
    if own.width == 1 and len(rows):
        rows = pl.int_range(rows[-1] + 1 if is_last else len(filled), eager=True)
    doubtful = _rows_like(own, tuple(positions)) if options.header else []
    doubtful += totals_and_footnotes(own, rows.filter(~rows.is_in(doubtful)), is_last)
    skipped = (remarks.arg_true() + first).to_list()
    body = _without(rows + first, skipped, [row + first for row in doubtful], name, options)
    data = own[body - first]
    width = max([*positions.values(), *(at for at, cells in enumerate(grid) if cells.count())]) + 1
    return FoundTable(pl.DataFrame(dict(zip(positions, data, strict=True))), body + 1, None, positions, width)


def _filled_and_remarks(grid: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    filled = grid.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    return filled, (filled == 1) & grid.to_series().str.contains(_REMARK).fill_null(False) & (grid.width > 1)


def _without(
    body: pl.Series, skipped: list[int], doubtful: list[int], name: str, options: ReadOptions
) -> pl.Series:
    """The rows of data. Doubtful ones are left out unless the user has said where the data begins."""
    if options.header_row is None:
        skipped, body = skipped + doubtful, body.filter(~body.is_in(doubtful))
    elif doubtful:
        warn(f"Read as data what may be names, units or totals in {name} ({_row_list(doubtful)}).")
    if skipped:
        warn(
            f"Skipped {counted(len(set(skipped)), 'row')} of titles, notes, units or totals in {name} "
            f"({_row_list(skipped)})."
        )
    return body


def _row_list(rows: list[int]) -> str:
    return "row " + listed(sorted({row + 1 for row in rows}))


def _names(data: pl.DataFrame, labels: Row, name: str) -> dict[str, str]:
    """The name of each column that has a label or any data."""
    tidy = tidied(pl.Series(labels, dtype=pl.String))
    kept = [(cells, label) for cells, label in zip(data, tidy, strict=True) if label or cells.count()]
    names = {cells.name: label or f"column_{n}" for n, (cells, label) in enumerate(kept, 1)}
    repeated = [label for label, count in Counter(names.values()).items() if count > 1]
    if repeated:
        raise DataError(
            f"{name} has more than one column named {listed(repeated)}: rename them, or pass "
            f"{option('header')} if the first row is data."
        )
    return names


def _first_row_of_table(head: list[Row], header: bool) -> int:
    """Pass over titles, export details and rows of group names, which all fill fewer cells than a header."""
    # An index column has no name, so a row that lacks only its first cell is full.
    filled = [len(row) if all(row[1:]) else sum(map(bool, row)) for row in head]
    usual = sorted(filled)[len(filled) * 9 // 10]
    if not header:  # a row of data may be half empty
        return next(n for n, count in enumerate(filled) if count > 1 or usual <= 2)
    top = next(n for n, count in enumerate(filled) if 2 * count > usual)
    for n in range(top + 1, len(head)):
        if filled[n] > filled[top] and not any(map(_is_value, head[n])):
            words = _words_above_values(head[n], head[n + 1 :])
            if words and filled[n] >= usual:
                return n
        if filled[n] >= usual and any(map(_is_value, head[n])):
            break
    return top


def _is_value(cell: str | None) -> bool:
    return cell is not None and len(cell) < 50 and _VALUE.fullmatch(cell) is not None


def _is_word(cell: str | None) -> bool:
    return not (cell is None or cell in MISSING or cell.lower() in MISSING_AMONG_VALUES or _is_value(cell))


def _words_above_values(row: Row, below: list[Row]) -> int:
    """In how many columns of numbers or dates the row has a word: the mark of a header."""
    columns = ([other[n] for other in below[:20]] for n, cell in enumerate(row) if _is_word(cell))
    return sum(sum(map(_is_value, cells)) > 2 * sum(map(_is_word, cells)) for cells in columns)


def _is_data(row: Row, below: list[Row]) -> bool:
    values = [cell for cell in row if cell and _is_value(cell)]
    if _words_above_values(row, below):
        return False
    if not values:  # categories come again further down; names do not
        others = [other for other in below if other != row]
        again = [cell for n, cell in enumerate(row) if cell and any(other[n] == cell for other in others)]
        return 2 * len(again) > len(row)
    if not below and 2 * len(values) < len(row):
        return False
    # Names may count upwards: 0, 1, 2 from an unnamed frame, or one year a column.
    if all(cell.isdecimal() for cell in values):
        numbers = [int(cell) for cell in values]
        counts_up = all(b == a + 1 for a, b in pairwise(numbers))
        return not (counts_up and len(numbers) > 2 and (numbers[0] == 0 or 1800 < numbers[0] < 2200))
    return True


def _is_units(row: Row, below: list[Row]) -> bool:
    if len(row) == 1 or any(map(_is_value, row)):
        return False
    # A row that repeats a category from further down is data, however poor its numbers.
    if any(_is_word(cell) and cell == other[n] for other in below for n, cell in enumerate(row)):
        return False
    words = _words_above_values(row, below)
    return words > 1 or words == sum(cell not in _NO_UNIT for cell in row) > 0


def _rows_like(grid: pl.DataFrame, header: Row) -> list[int]:
    """Copies of the header, as files joined end to end have."""
    names = [(column, label) for column, label in zip(grid.columns, header, strict=True) if label]
    if len(names) < 2:
        return []
    same = grid.select(pl.all_horizontal(pl.col(column) == label for column, label in names)).to_series()
    return same.arg_true().to_list()
