"""Finding the table in a grid of cells: its header, and the rows around it that are not data."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from sapwood.files.cells.text import tidied
from sapwood.files.layout.grid import Grid, Row
from sapwood.files.layout.header import first_row_of_table, is_data, is_units, joined_names, two_row_header
from sapwood.files.layout.totals import totals_and_footnotes
from sapwood.files.source import ReadOptions, option
from sapwood.runtime.errors import DataError, counted, listed, warn

_ROWS_EXAMINED, _COLUMNS_EXAMINED = 60, 500
_MAX_UNIT_ROWS = 2
# The last two are the borders and the count that a database's shell prints.
_REMARK = r"^(#( |$)|//|```|[-+]*--\+[-+]*$|\(\d+ rows?\)$)"
_RULE = re.compile(r"[-:=]{3,}")  # below each name in Markdown


@dataclass(frozen=True)
class FoundTable:
    frame: pl.DataFrame
    row_numbers: np.ndarray
    width: int  # of the grid, up to the last column that has a name or data


class TableFinder:
    """Cuts grids down to named columns of data, and reports every filled row that it leaves out.

    The first grid has the header. Any further ones are the following rows of the same file.
    """

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self.positions: dict[str, int] = {}  # where each column is in the grid
        self.header_row: int | None = None
        self.n_rows = 0  # of the grids so far
        self._headers: list[Row] = []  # the rows of names and units, which a later section may repeat
        self._title_sizes: list[int] = []  # how many cells each row above the header fills

    def find(self, grid: Grid, *, has_cells: np.ndarray | None = None, is_last: bool = True) -> FoundTable:
        """The rows of data. `has_cells` is false for a blank line, which is not a row of empty cells."""
        if self.positions:
            positions = np.array(list(self.positions.values()))
        else:
            positions = np.flatnonzero(grid.filled.any(0))
        if not len(positions):
            raise DataError(f"{self._name} is empty.")
        own, sizes = grid.select(positions), grid.filled.sum(1)
        is_skipped = np.zeros(len(sizes), bool)
        if own.width > 1 and self._options.header_row is None and (sizes == 1).any():
            is_skipped = (sizes == 1) & own.column(0).str.contains(_REMARK).fill_null(False).to_numpy()
        rows, start, labels = np.flatnonzero((sizes > 0) & ~is_skipped), 0, None
        is_doubtful = np.zeros(len(sizes), bool)
        if not self.positions:
            start, labels = self._read_header(own, rows, is_skipped, is_doubtful)
            rows = rows[rows >= start]

        for copy in (copy for header in self._headers for copy in own.rows_like(header) if copy >= start):
            is_doubtful[[copy, *self._section_titles(rows, copy, sizes)]] = True
        if len(rows) > 1 or labels is None:
            is_doubtful[totals_and_footnotes(own, rows[~is_doubtful[rows]], is_last)] = True
        body = self._without(rows, is_skipped, is_doubtful)

        if own.width == 1 and len(body):  # with one column, a blank line between values is a missing value
            body = np.arange(start, body[-1] + 1)
        elif self._options.keep_empty_rows:
            body = self._with_empty_rows(body, start, sizes > 0, has_cells)
        has_data = grid.filled[body].any(0)
        if labels is not None:
            self._name_columns(labels, positions, has_data[positions])
        kept = np.array(list(self.positions.values()))
        frame = own.select(np.searchsorted(positions, kept)).take(body)
        frame.columns = list(self.positions)
        row_numbers = body + self.n_rows + 1
        self.n_rows += len(sizes)
        return FoundTable(frame, row_numbers, int(max(kept[-1], np.flatnonzero(has_data).max(initial=0))) + 1)

    def _read_header(
        self, grid: Grid, rows: np.ndarray, is_skipped: np.ndarray, is_doubtful: np.ndarray
    ) -> tuple[int, Row]:
        """The first row below the header, and the columns' labels. Marks the titles and the units."""
        name, options = self._name, self._options
        if options.header_row is not None:
            if options.header_row - 1 not in rows:
                raise DataError(f"Row {options.header_row:,} of {name} is empty, so it cannot be the header.")
            rows = rows[rows >= options.header_row - 1]
        if not len(rows):
            raise DataError(f"{name} holds only remarks; pass {option('header_row')} if they are a table.")
        head = grid.take(rows[:_ROWS_EXAMINED])[:, :_COLUMNS_EXAMINED].rows()
        top = last = 0 if options.header_row else first_row_of_table(head, options.header)
        if not options.header:
            is_skipped[rows[:top]] = True
            return rows[top], (None,) * grid.width

        if head[top] in head[top + 4 :]:  # a later section's names and units are no evidence of data
            head = head[: head.index(head[top], top + 4)]
        upper = two_row_header(head, top) if options.join_header_rows and not options.header_row else None
        if not options.header_row and is_data(head[top], head[top + 1 + (upper == top) :]):
            raise DataError(
                f"Row {rows[top] + 1:,} of {name} looks like data, not column names: pass {option('header')} "
                f"if it is data, or {option('header_row')} with the number of the row that holds the names."
            )
        labels = grid.row(rows[top])
        if upper is not None and rows[upper] + 1 == rows[upper + 1]:
            top, last = upper, upper + 1
            labels = joined_names(grid.row(rows[top]), grid.row(rows[last]))
            warn(
                f"Rows {rows[top] + 1:,} and {rows[last] + 1:,} of {name} name its columns together; "
                f"pass {option('header_row')} if only one of them does.",
                kind="joined_header_rows",
            )
        end = last + 1
        if end < len(head) and all(cell and _RULE.fullmatch(cell) for cell in head[end]):
            end += 1
        while end <= last + _MAX_UNIT_ROWS and end + 1 < len(head) and is_units(head[end], head[end + 1 :]):
            end += 1
        is_skipped[rows[:top]] = is_doubtful[rows[last + 1 : end]] = True
        self.header_row = int(rows[last]) + 1
        self._headers = [grid.row(row) for row in rows[top:end]]
        self._title_sizes = grid.filled[rows[:top]].sum(1).tolist()
        return rows[last] + 1, labels

    def _section_titles(self, rows: np.ndarray, header: int, sizes: np.ndarray) -> list[int]:
        """The rows above a copy of the header that are no fuller than those above the first header, and
        the lone cells between it and an empty row."""
        above = rows[: np.searchsorted(rows, header)][::-1][:_ROWS_EXAMINED].tolist()
        titles: list[int] = []
        for row, title_size in zip(above, self._title_sizes[::-1], strict=False):
            if sizes[row] > title_size:
                break
            titles.append(row)
        for count, row in enumerate(above, 1):
            if sizes[row] > 1:
                break
            if row and not sizes[row - 1]:
                titles += above[:count]
        return titles

    def _without(self, rows: np.ndarray, is_skipped: np.ndarray, is_doubtful: np.ndarray) -> np.ndarray:
        """The rows of data. Doubtful ones are left out unless the user has said where the data begins."""
        name = self._name
        if self._options.header_row is None:
            is_skipped = is_skipped | is_doubtful
        elif is_doubtful.any():
            warn(
                f"Read as data what may be names, units or totals in {name} ({self._listed(is_doubtful)}).",
                kind="doubtful_rows",
            )
        if is_skipped.any():
            warn(
                f"Skipped {counted(is_skipped.sum(), 'row')} of titles, notes, units or totals in {name} "
                f"({self._listed(is_skipped)}).",
                kind="skipped_rows",
            )
        return rows.compress(~is_skipped[rows])

    def _with_empty_rows(
        self, body: np.ndarray, start: int, is_filled: np.ndarray, has_cells: np.ndarray | None
    ) -> np.ndarray:
        """The rows of data, and the empty ones among them. Beside a title or a total, one is a spacer."""
        is_body = np.zeros(len(is_filled) + 1, bool)
        is_body[body] = True
        filled = np.r_[-1, np.flatnonzero(is_filled), len(is_filled)]
        empty = np.flatnonzero(~is_filled if has_cells is None else ~is_filled & has_cells)
        at = np.searchsorted(filled, empty)
        before, after = filled[at - 1], filled[at]
        is_inner = np.zeros(len(is_filled), bool)
        is_inner[empty] = (empty >= start) & (is_body[before] | (before < start)) & is_body[after]
        if is_inner.any():
            warn(
                f"{self._name} has {counted(is_inner.sum(), 'row')} of empty cells "
                f"({self._listed(is_inner)}), read as missing values so that later rows do not shift.",
                kind="empty_rows",
            )
        return np.flatnonzero(is_body[:-1] | is_inner)

    def _listed(self, is_chosen: np.ndarray) -> str:
        return "row " + listed((np.flatnonzero(is_chosen) + self.n_rows + 1).tolist())

    def _name_columns(self, labels: Row, positions: np.ndarray, has_data: np.ndarray) -> None:
        """Keep each column that has a label or any data."""
        tidy = tidied(pl.Series(labels, dtype=pl.String)).to_list()
        kept = [at for at, label in enumerate(tidy) if label or has_data[at]]
        names = [tidy[at] or f"column_{n}" for n, at in enumerate(kept, 1)]
        if repeated := [label for label, count in Counter(names).items() if count > 1]:
            raise DataError(
                f"{self._name} has more than one column named {listed(repeated)}: rename them, or pass "
                f"{option('header')} if the first row is data."
            )
        self.positions = dict(zip(names, positions[kept].tolist(), strict=True))
        self._headers = [tuple(header[at] for at in kept) for header in self._headers]
