"""CSV, TSV and their relatives: from text to a grid of cells."""

import re
from collections import Counter

import polars as pl

from sapwood.runtime.errors import DataError, counted, warn
from sapwood.runtime.limits import MOST_COLUMNS
from sapwood.table.files.layout import find_table
from sapwood.table.files.source import ReadOptions, Source, option

_SEPARATORS = "\t;|,"  # the comma is last because it loses ties: it is also a decimal mark
_NO_SEPARATOR = "\x1f"
_EXCEL_HINT = re.compile(r'"?sep=([ -~\t])"?[,;\t]*(?=\n)')
_NUMBER_WITH_COMMA = re.compile(r"\W{0,3}[\d. ]+(,[\d.]+)*\W{0,3}|NA")


def read_delimited(text: str, name: str, options: ReadOptions) -> Source:
    """The table in delimited text, every cell still a string."""
    hint = _EXCEL_HINT.match(text)
    if hint:
        text = text[hint.end() :]
    separator = options.separator or (hint[1] if hint else _find_separator(text, options.header))
    text = _strictly_quoted(text if text.endswith("\n") else text + "\n", separator, name)

    unquoted = pl.Series([text]).str.replace_all('"[^"]*"', "")
    lines = unquoted.str.split("\n").explode().head(-1)
    widths = lines.str.count_matches(separator, literal=True) + 1
    widest = int(widths.to_numpy().max())
    if widest > MOST_COLUMNS:
        raise DataError(f"{name} has a row of {widest:,} cells; the limit is {MOST_COLUMNS:,} columns.")
    if widest * len(widths) > 10 * len(text) + 10**7:  # padding every row to this one would fill the memory
        raise DataError(f"Row {(widths.arg_max() or 0) + 1:,} of {name} has far more cells than the others.")

    # A first line as wide as any makes polars pad the narrower ones, such as titles.
    positions = separator.join(f'"{position}"' for position in range(widest))
    grid = pl.read_csv(f"{positions}\n{text}".encode(), separator=separator, infer_schema=False)
    table = find_table(grid, name, options)
    _check_widths(widths, table.header_row, table.row_numbers, max(table.positions.values()) + 1, name)
    return Source(name, table.frame, table.row_numbers, separator=separator)


def _find_separator(text: str, header: bool) -> str:
    """The separator that splits most of the first lines, and splits them most evenly."""
    head = text[:1_000_000].split("\n", 200)[:200]
    lines = [line for line in re.sub('"[^"]*"', "q", "\n".join(head)).split("\n") if line.strip()]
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


def _strictly_quoted(text: str, separator: str, name: str) -> str:
    """The text with its quotes as polars needs them. People leave inch marks bare, and pad with spaces."""
    if '"' not in text:
        return text
    ends = rf"\x{ord(separator):02x}\n"
    if pl.Series([text]).str.contains(rf'\A(?:(?:(?:"[^"]*")+|[^"{ends}]*)[{ends}])*\z').item():
        return text

    def requote(cell: re.Match[str]) -> str:
        if cell["open"]:
            line = text.count("\n", 0, cell.start()) + 1
            raise DataError(f"Line {line:,} of {name} opens a quote that is not closed where its cell ends.")
        return cell["quoted"] or '"' + cell[0].replace('"', '""') + '"'

    pad = "" if separator == " " else " *+"
    quoted = rf'{pad}(?P<quoted>(?:"[^"]*+")++){pad}(?=[{ends}])'
    unclosed = rf'(?P<open>{pad}"[^"{ends}]*+[{ends}])'
    return re.sub(rf'(?<![^{ends}])(?:{quoted}|{unclosed}|[^"{ends}]*+"[^{ends}]*+)', requote, text)


def _check_widths(
    widths: pl.Series, header_row: int | None, row_numbers: pl.Series, filled: int, name: str
) -> None:
    """A row with a cell too many or too few may have its values under the wrong names."""
    if row_numbers.is_empty():
        return
    first = header_row or row_numbers[0]
    expected, found = widths[first - 1], widths.gather(row_numbers - 1)
    if filled > expected:
        row = row_numbers.filter(found >= filled)[0]
        raise DataError(
            f"Row {row:,} of {name} has {widths[row - 1]:,} cells but row {first:,} has {expected:,}: "
            f"put quotes around text that holds the separator, or pass {option('header_row')} "
            f"or {option('separator')}."
        )
    short = row_numbers.filter(found < filled)
    if len(short):
        warn(
            f"{name} has {counted(len(short), 'row')} with fewer than {filled:,} cells (first row "
            f"{short[0]:,}); the last columns are read as missing there."
        )
