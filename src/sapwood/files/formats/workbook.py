"""Excel workbooks: from a sheet to a grid of cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import fastexcel
import numpy as np
import polars as pl

from sapwood.files.cells.numbers import AMBIGUOUS_POINT
from sapwood.files.formats.xlsx import XLSX_ERRORS, Cell, SheetOutline, outline_of
from sapwood.files.layout.extent import TableFinder
from sapwood.files.layout.grid import Grid, is_too_sparse
from sapwood.files.source import FileTable, ReadOptions, option
from sapwood.runtime.errors import DataError, listed, suggestion

_DAY_ZERO = datetime(1899, 12, 31)


def read_workbook(data: bytes, name: str, options: ReadOptions) -> FileTable:
    """The table on one sheet, every cell a string, so that a column may mix stored and typed-in values."""
    with _readable(name):
        book = fastexcel.read_excel(data)
        title = _choose_sheet(book, data, name, options.sheet)
        outline = outline_of(data, title)
        if _is_too_sparse(outline):  # fastexcel would ask for the whole rectangle, and abort the process
            corners = " and ".join(dict.fromkeys([outline.lowest, outline.rightmost]))
            raise DataError(
                f"Sheet {title!r} of {name} reaches {corners}, "
                f"but only {outline.n_filled:,} cells are filled: delete the stray cells far from the table."
            )
        sheet = _load(book, title, "string")
        shown, numbers = sheet.to_polars(), _load(book, title, "float").to_polars()
    cells = pl.DataFrame([_in_full(*pair) for pair in zip(shown, numbers, strict=True)])
    if cells.is_empty():
        raise DataError(f"{name} is empty.")
    finder = TableFinder(name, options)
    table = finder.find(Grid.from_frame(cells))

    doubtful = {at: cells.to_series(at).str.contains(AMBIGUOUS_POINT) for at in finder.positions.values()}
    stored = set()
    if any(is_doubtful.any() for is_doubtful in doubtful.values()):
        # A stored number converts to a date; text does not.
        moments = _load(book, title, "datetime").to_polars()
        for label, at in finder.positions.items():
            if moments.to_series(at).filter(doubtful[at]).null_count() == 0:
                stored.add(label)
    frame = table.frame
    if outline.merged and options.fill_merged_cells:
        columns = np.array(list(finder.positions.values())) + sheet.selected_columns[0].absolute_index
        frame = _unmerged(frame, table.row_numbers - 1, columns, outline.merged)
    return FileTable(name, frame, pl.Series(table.row_numbers), stored_as_numbers=frozenset(stored))


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (fastexcel.FastExcelError, *XLSX_ERRORS):
        raise DataError(f"{name} is damaged, protected by a password, or not an Excel workbook.") from None


def _load(book: fastexcel.ExcelReader, title: str, dtype: "fastexcel.DType") -> fastexcel.ExcelSheet:
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype)


def _is_too_sparse(outline: SheetOutline) -> bool:
    return is_too_sparse(outline.height * outline.width, outline.n_filled)


def _choose_sheet(book: fastexcel.ExcelReader, data: bytes, name: str, wanted: str | None) -> str:
    titles = book.sheet_names
    if wanted is not None:
        if wanted not in titles:
            raise DataError(
                f"{name} has no sheet {wanted!r}{suggestion(wanted, titles)}; it has {listed(titles)}."
            )
        return wanted
    if len(titles) == 1:
        return titles[0]
    sides = {}  # the shorter side of each visible sheet
    for title in titles:
        outline = outline_of(data, title)
        if outline.is_visible and _is_too_sparse(outline):
            sides[title] = min(outline.height, outline.width)
        elif outline.is_visible:
            sheet = book.load_sheet(title, header_row=None, dtypes="string")
            sides[title] = min(sheet.height, sheet.width) if sheet.visible == "visible" else 0
    tables = [title for title, side in sides.items() if side > 1]
    candidates = tables or [title for title, side in sides.items() if side] or titles[:1]
    if len(candidates) > 1:
        raise DataError(
            f"{name} has tables on the sheets {listed(candidates)}: choose one with {option('sheet')}."
        )
    return candidates[0]


def _unmerged(
    frame: pl.DataFrame, rows: np.ndarray, columns: np.ndarray, merged: list[tuple[Cell, Cell]]
) -> pl.DataFrame:
    """The table with a merged cell's value in each place that it covers.

    `rows` and `columns` say where the table's are on the sheet. A cell as wide as the table is a heading or
    a note, not a value of every column.
    """
    origins: dict[int, np.ndarray] = {}  # for a column, the flat index of the cell that each row shows
    for (top, left), (bottom, right) in merged:
        first, end = np.searchsorted(rows, (top, bottom + 1))
        covered = range(*np.searchsorted(columns, (left, right + 1)))
        if first < end and covered and (rows[first], columns[covered[0]]) == (top, left):
            for at in covered[:1] if len(covered) == frame.width else covered:
                if at not in origins:
                    origins[at] = np.arange(frame.height) + at * frame.height
                origins[at][first:end] = covered[0] * frame.height + first
    cells = frame.get_columns()
    flat = pl.concat(cells)
    for at, origin in origins.items():
        cells[at] = flat.gather(origin).alias(cells[at].name)
    return pl.DataFrame(cells)


def _in_full(shown: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo what fastexcel's strings lose: digits past the ninth decimal, and that a time has no day."""
    if not shown.count():
        return shown
    cell, number = pl.col("cell"), pl.col("number")
    cells = pl.DataFrame({"cell": shown, "number": numbers})
    exact = pl.when(cell.cast(pl.Float64, strict=False) != number).then(number.cast(pl.String))
    written = exact.otherwise(cell.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))

    # Times of day and elapsed times are stored as moments just after Excel's day zero.
    stamps = shown.filter(shown.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    if len(stamps) and (stamps < "1900-03").all() and (stamps > "1899-12-31").all():
        moment = cell.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        clock = pl.format("{}:{}", (moment - _DAY_ZERO).dt.total_hours(), moment.dt.strftime("%M:%S%.f"))
        written = clock.fill_null(written)
    return cells.select(written.alias(shown.name)).to_series()
