"""Excel workbooks: from a sheet to a grid of cells."""

from datetime import datetime

import fastexcel
import polars as pl

from sapwood.runtime.errors import DataError, listed, suggestion
from sapwood.table.files.layout import find_table
from sapwood.table.files.numbers import AMBIGUOUS_POINT
from sapwood.table.files.source import ReadOptions, Source, option

_DAY_ZERO = datetime(1899, 12, 31)


def read_workbook(data: bytes, name: str, options: ReadOptions) -> Source:
    """The table on one sheet, every cell a string, so that a column may mix stored and typed-in values."""
    try:
        book = fastexcel.read_excel(data)
        sheet = _choose_sheet(book, name, options.sheet)
        shown, numbers = _cells(book, sheet, "string"), _cells(book, sheet, "float")
        grid = pl.DataFrame([_in_full(cells, numbers[cells.name]) for cells in shown])
        table = find_table(grid, name, options)

        doubtful = {cells.name: cells.str.contains(AMBIGUOUS_POINT) for cells in grid}
        stored = set()
        if any(cells.any() for cells in doubtful.values()):
            moments = _cells(book, sheet, "datetime")  # a stored number converts to a date; text does not
            for label, position in table.positions.items():
                column = grid.columns[position]
                if moments[column].filter(doubtful[column]).null_count() == 0:
                    stored.add(label)
    except fastexcel.FastExcelError:
        raise DataError(f"{name} is damaged, protected by a password, or not an Excel workbook.") from None
    return Source(name, table.frame, table.row_numbers, stored_as_numbers=frozenset(stored))


def _cells(book: fastexcel.ExcelReader, sheet: str, dtype: "fastexcel.DType") -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _choose_sheet(book: fastexcel.ExcelReader, name: str, wanted: str | None) -> str:
    titles = book.sheet_names
    if wanted is not None:
        if wanted not in titles:
            raise DataError(
                f"{name} has no sheet {wanted!r}{suggestion(wanted, titles)}; it has {listed(titles)}."
            )
        return wanted
    if len(titles) == 1:
        return titles[0]
    sheets = [book.load_sheet(title, header_row=None, dtypes="string") for title in titles]
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    tables = [sheet.name for sheet in filled if sheet.width > 1 and sheet.height > 1]
    candidates = tables or [sheet.name for sheet in filled] or titles[:1]
    if len(candidates) > 1:
        raise DataError(
            f"{name} has tables on the sheets {listed(candidates)}: choose one with {option('sheet')}."
        )
    return candidates[0]


def _in_full(shown: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo what fastexcel's strings lose: digits past the ninth decimal, and that a time has no day."""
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
