"""CSV, TSV and their relatives: from text to a grid of cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from sapwood.files.formats.quoting import QuoteNormalizer
from sapwood.files.layout.extent import TableFinder
from sapwood.files.layout.grid import Grid, is_too_sparse
from sapwood.files.source import FileTable, ReadOptions, option
from sapwood.runtime.errors import DataError, counted, warn
from sapwood.runtime.limits import MAX_COLUMNS

_SEPARATORS = "\t;|,"  # the comma is last because it loses ties: it is also a decimal mark
_NO_SEPARATOR = "\x1f"
_EXCEL_HINT = re.compile(r'"?sep=([ -~\t])"?[,;\t]*(?=\n)')
_NUMBER_WITH_COMMA = re.compile(r"\W{0,3}[\d. ]+(,[\d.]+)*\W{0,3}|NA")
_SPACED_NUMBERS = re.compile(r".*\S  +[-+]?[\d.]+( .*)?|\s*[-+.\deE]+( +[-+.\deE]+){2,}\s*")
_MAX_HELD_ROWS = 20


class DelimitedReader:
    """Reads delimited text, whole or a block of lines at a time, with every cell still a string."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._finder = TableFinder(name, options)
        self._width = 0  # of the header, or else of the first row of data

    def read(self, blocks: Iterable[tuple[str, bool]]) -> Iterator[FileTable]:
        """The table's rows, from blocks of whole lines that each say whether they are the last."""
        held = ""
        for number, (text, is_last) in enumerate(blocks):
            if number == 0:
                text = self._choose_dialect(text)
            rows = self._quotes.rows(text if text.endswith("\n") else text + "\n", is_last)
            text = held + (_single_spaced(rows) if self._is_aligned else rows)
            grid, widths = self._grid(text)
            n_ready = len(widths) if is_last else _n_ready(grid)
            held = _last_rows(text, len(widths) - n_ready)
            if n_ready or is_last:
                yield self._source(grid.head(n_ready), widths[:n_ready], is_last)

    def _choose_dialect(self, text: str) -> str:
        """Choose the separator by the first block, and return the block without Excel's `sep=` line."""
        hint = _EXCEL_HINT.match(text)
        if hint:
            text = text[hint.end() :]
        head = text[:1_000_000].split("\n", 200)[:200]
        lines = [line for line in re.sub('"[^"]*"', "q", "\n".join(head)).split("\n") if line.strip()]
        separator = self._options.separator or (
            hint[1] if hint else _find_separator(lines, self._options.header)
        )
        usual, n_usual = _commonest(line.count(separator) for line in lines)
        spaces, n_spaced = _commonest(len(line.split()) - 1 for line in lines)
        # Where single spaces give more even rows than runs do, two spaces enclose an empty cell.
        self._is_aligned = separator == " " and n_spaced >= n_usual
        is_even = n_spaced == len(lines) > 2
        if separator == _NO_SEPARATOR and is_even and all(map(_SPACED_NUMBERS.fullmatch, lines[1:])):
            warn(
                f"{self._name} is read as one column; if spaces separate its {spaces + 1:,} columns, "
                f"pass a space as {option('separator')}.",
                kind="one_column",
            )
        self._separator, self._quotes = separator, QuoteNormalizer(self._name, separator, usual)
        return text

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


def _single_spaced(text: str) -> str:
    """Rows whose columns were lined up with spaces or tabs, with one space between cells."""
    spaced = pl.Series([text]).str.replace_all("\t", " ", literal=True)
    return str(spaced.str.replace_all(r'("[^"]*")|(?m:^ +| +$)|( ) *', "${1}${2}").item())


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
