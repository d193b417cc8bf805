"""CSV, TSV and their relatives: from text to a grid of cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from sapwood.files.formats.quoting import QuoteNormalizer
from sapwood.files.formats.row_labels import escapes_quotes, has_row_labels, whole_rows
from sapwood.files.formats.spaces import (
    CELL_END,
    AlignedColumns,
    single_spaced,
    spaced_table,
    table_lines,
    without_commented_names,
)
from sapwood.files.layout.extent import TableFinder
from sapwood.files.layout.grid import Grid, is_too_sparse
from sapwood.files.source import FileTable, ReadOptions, option
from sapwood.runtime.errors import DataError, counted, warn
from sapwood.runtime.limits import MAX_COLUMNS

_SEPARATORS = "\t;|,"  # the comma is last because it loses ties: it is also a decimal mark
_NO_SEPARATOR = CELL_END
_EXCEL_HINT = re.compile(r'"?sep=([ -~\t])"?[,;\t]*(?=\n)')
_NUMBER_WITH_COMMA = re.compile(r"\W{0,3}[\d. ]+(,[\d.]+)*\W{0,3}|NA")
_HEAD_LINES, _HEAD_CHARACTERS = 200, 1_000_000
_MAX_HELD_ROWS = 20


class DelimitedReader:
    """Reads delimited text, whole or a block of lines at a time, with every cell still a string."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._finder = TableFinder(name, options)
        self._width = 0  # of the header, or else of the first row of data
        self._aligned: AlignedColumns | None = None
        self._has_runs = False  # of spaces, each of which is one separator
        self._escapes_quotes = False  # with a backslash, as R does

    def read(self, blocks: Iterable[tuple[str, bool]]) -> Iterator[FileTable]:
        """The table's rows, from blocks of whole lines that each say whether they are the last."""
        held = ""
        for number, (text, is_last) in enumerate(blocks):
            text = text if text.endswith("\n") else text + "\n"
            if number == 0:
                text = self._choose_dialect(text)
            text = text.replace('\\"', '""') if self._escapes_quotes else text
            rows = self._quotes.rows(self._aligned.delimited(text) if self._aligned else text, is_last)
            text = held + (single_spaced(rows) if self._has_runs else rows)
            grid, widths = self._grid(text)
            n_ready = len(widths) if is_last else _n_ready(grid)
            held = _last_rows(text, len(widths) - n_ready)
            if n_ready or is_last:
                yield self._source(grid.head(n_ready), widths[:n_ready], is_last)

    def _choose_dialect(self, text: str) -> str:
        """Choose the separator by the first block. Return the block without Excel's `sep=` line, and with
        a cell in the header for any labels of rows."""
        name, header, hint = self._name, self._options.header, _EXCEL_HINT.match(text)
        if hint:
            text = text[hint.end() :]
        text = without_commented_names(text) if header else text
        head = text[: text.index("\n", min(_HEAD_CHARACTERS, len(text) - 1)) + 1].split("\n", _HEAD_LINES)
        head = head[:_HEAD_LINES]
        unquoted = re.sub('"[^"]*"', "q", re.sub(r'\\"(?![,;|\t\n])', "", "\n".join(head)))
        lines, table = [line for line in unquoted.split("\n") if line.strip()], table_lines(whole_rows(head))
        told = self._options.separator or (hint and hint[1])
        separator = told or _find_separator(lines, header)
        may_be_spaced = separator == " " if told else separator in (_NO_SEPARATOR, ",", ";")
        if may_be_spaced and (spaced := _spaced_despite(separator, table, header)):
            separator, table = " ", spaced
            self._aligned = None if told else AlignedColumns.of(name, table, header)
        usual, n_usual = _commonest(line.count(separator) for line in lines)
        if separator == " " and not self._aligned:
            # Where single spaces give more even rows than runs do, two spaces enclose an empty cell.
            self._has_runs = _commonest(len(line.split()) - 1 for line in lines)[1] >= n_usual
            if told and (self._has_runs or n_usual < len(lines) or lines[0].startswith("  ")):
                self._aligned = AlignedColumns.of(name, table, header)
        if self._aligned:
            separator, usual, self._has_runs = CELL_END, self._aligned.n_columns - 1, False
        elif table:
            has_labels = header and has_row_labels(table, separator)
            self._escapes_quotes = (has_labels or separator == " ") and escapes_quotes(table)
            above, first, rows = f"\n{text}".partition(f"\n{table[0]}\n")
            if first and separator == " " and self._options.header_row is None:  # a title is one cell
                above = re.sub(r"(?m)^.*\S.*", lambda line: '"' + line[0].replace('"', "") + '"', above)
            if first and has_labels:
                first = f'\n""{separator}{first[1:]}'
                self._warn_of_labels(table[0])
            text = (above + first + rows)[1:]
        self._separator, self._quotes = separator, QuoteNormalizer(name, separator, usual)
        return text

    def _warn_of_labels(self, names: str) -> None:
        if not names.startswith('"'):  # R's quotes leave no doubt
            warn(
                f"The rows of {self._name} have one cell more than its header, so the first is read as a "
                "label without a name; if that is wrong, add the missing name.",
                kind="row_labels",
            )

    def _grid(self, text: str) -> tuple[Grid, np.ndarray]:
        """The cells of strictly quoted rows, and how many of them each row has."""
        name, separator = self._name, self._separator
        lines = pl.Series([text]).str.replace_all('"[^"]*"', "").str.split("\n").explode().head(-1)
        widths = lines.str.count_matches(separator, literal=True).to_numpy() + 1
        widest = max(int(widths.max(initial=1)), self._width)
        if widest > MAX_COLUMNS:
            raise DataError(f"{name} has a row of {widest:,} cells; the limit is {MAX_COLUMNS:,} columns.")
        if is_too_sparse(widest * len(widths), len(text)):
            row = self._finder.n_rows + widths.argmax() + 1
            raise DataError(f"Row {row:,} of {name} has far more cells than the others.")

        # A first line as wide as any makes polars pad the narrower ones, such as titles.
        positions = separator.join(f'"{position}"' for position in range(widest))
        frame = pl.read_csv(f"{positions}\n{text}".encode(), separator=separator, infer_schema=False)
        return Grid.from_frame(frame), widths

    def _source(self, grid: Grid, widths: np.ndarray, is_last: bool) -> FileTable:
        """The table in a grid. A row with a cell too many or too few may put values under wrong names."""
        first = self._finder.n_rows + 1
        table = self._finder.find(grid, has_cells=widths > 1, is_last=is_last)
        rows, filled = table.row_numbers, table.width
        if not self._width:
            self._model_row = self._finder.header_row or (rows[0] if len(rows) else 1)
            self._width = int(widths[self._model_row - 1])
        found = widths[rows - first]
        if filled > self._width and len(rows):
            at = (found >= filled).argmax()
            raise DataError(
                f"Row {rows[at]:,} of {self._name} has {found[at]:,} cells but row {self._model_row:,} has "
                f"{self._width:,}: put quotes around text that holds the separator, or pass "
                f"{option('header_row')} or {option('separator')}."
            )
        if len(short := rows[found < filled]):
            warn(
                f"{self._name} has {counted(len(short), 'row')} with fewer than {filled:,} cells (first row "
                f"{short[0]:,}); the last columns are read as missing there.",
                kind="short_rows",
            )
        return FileTable(self._name, table.frame, pl.Series(rows), separator=self._separator)


def _n_ready(grid: Grid) -> int:
    """How many rows of a block to read now. Empty or sparse ones at its end may be spacers, titles or notes,
    which only the rows after them can show."""
    sizes = grid.filled.sum(1)
    filled, full = np.flatnonzero(sizes), np.flatnonzero(2 * sizes > sizes.max(initial=0))
    return int(max(full[-1], filled[-_MAX_HELD_ROWS:][0])) + 1 if len(filled) else 0


def _last_rows(text: str, count: int) -> str:
    start = len(text)
    for _ in range(count):
        end, start = start, text.rfind("\n", 0, start - 1) + 1
        while text.count('"', start, end) % 2:
            start = text.rfind("\n", 0, text.rfind('"', 0, start)) + 1
    return text[start:]


def _spaced_despite(separator: str, lines: list[str], header: bool) -> list[str] | None:
    """The lines of a table with spaces between its cells, if any separator is only part of some cells, as
    the comma of 1,250 is. One among the names is a separator."""

    def splits_names(table: list[str]) -> bool:
        first, *second = (re.sub('"[^"]*"', "0", line) for line in table[:2])
        names = [first, *(line for line in second if not re.search(r"\d", line))]
        return separator != " " and any(separator in line for line in names)

    if not lines or splits_names(lines):
        return None
    table = spaced_table(lines, header)
    return None if table is None or splits_names(table) else table


def _commonest(counts: Iterable[int]) -> tuple[int, int]:
    """The commonest count above zero, and how often it occurs."""
    return next(iter(Counter(filter(None, counts)).most_common(1)), (0, 0))


def _find_separator(lines: list[str], header: bool) -> str:
    """The separator that splits most of the first lines, and splits them most evenly."""
    best, best_score = _NO_SEPARATOR, 0
    for separator in _SEPARATORS:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        split = counts.total()
        if not split or (separator not in lines[0] and (split < 2 or 3 * split < len(lines))):
            continue
        score = split + max(counts.values())
        if score > best_score:
            best, best_score = separator, score
    if best == "," and header and "," not in lines[0] and all(map(_NUMBER_WITH_COMMA.fullmatch, lines[1:])):
        return _NO_SEPARATOR  # one name above numbers such as 1,5
    return best
