"""Telling rows of column names from titles, units and data, by the first rows of a grid."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from sapwood.files.cells.text import MISSING, MISSING_AMONG_VALUES
from sapwood.files.layout.grid import Row

# Loosely a number, a date or a time: enough to tell a row of data from a row of names.
_VALUE = re.compile(r"([^\w<>\s]\s*){0,3}\d[\d\s.,:/'+-]*([eET][\d.:+-]+Z?)?[^\w+]{0,2}|(?i:true|false)")
_NO_UNIT = (None, "-", "--", "[-]", "(-)", "\u2013", "\u2014")


def first_row_of_table(head: list[Row], header: bool) -> int:
    """Pass over titles, export details and rows of group names, which all fill fewer cells than a header."""
    # An index column has no name, so a row that lacks only its first cell is full.
    filled = [len(row) if all(row[1:]) else sum(map(bool, row)) for row in head]
    usual = sorted(filled)[len(filled) * 9 // 10]
    if not header:  # a row of data may be half empty
        return next(n for n, count in enumerate(filled) if count > 1 or usual <= 2)
    top = next((n for n, count in enumerate(filled) if 2 * count > usual), 0)
    for n in range(top + 1, len(head)):
        if filled[n] > filled[top] and not any(map(_is_value, head[n])):
            words = _words_above_values(head[n], head[n + 1 :])
            if words and filled[n] >= usual:
                return n
        if filled[n] >= usual and any(map(_is_value, head[n])):
            break
    return top


def two_row_header(head: list[Row], top: int) -> int | None:
    """The first of two rows that name the columns together, where row `top` does not name them alone."""
    labels = [label for label in head[top] if label]
    if top and sum(map(bool, head[top - 1])) > 1:
        upper = head[top - 1]
        names_the_rest = all(above or own for above, own in zip(upper, head[top], strict=True))
        lacks_names = len(labels) < len(upper) and names_the_rest
        if (lacks_names or _has_repeats(labels)) and not _has_repeats(joined_names(upper, head[top])):
            return top - 1
    if len(head) > top + 2 and _is_subheader(head[top], head[top + 1], head[top + 2 :]):
        return None if _has_repeats(joined_names(head[top], head[top + 1])) else top
    return None


def joined_names(upper: Row, lower: Row) -> Row:
    """Names such as "Price: min". An upper label also covers the blanks to its right."""
    groups: list[str | None] = []
    for label, own in zip(upper, lower, strict=True):
        groups.append(label or (groups[-1] if groups and own else None))
    sizes, uses = Counter(groups), Counter(lower)
    # A survey's "Response" stands below many questions, and adds nothing to any.
    return tuple(
        group if sizes[group] == 1 and uses[own] > 1 and group else ": ".join(filter(None, parts)) or None
        for group, own in zip(groups, lower, strict=True)
        for parts in [dict.fromkeys((group, own))]
    )


def is_data(row: Row, below: list[Row]) -> bool:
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


def is_units(row: Row, below: list[Row]) -> bool:
    if len(row) == 1 or any(map(_is_value, row)):
        return False
    # A row that repeats a category from further down is data, however poor its numbers.
    if any(_is_word(cell) and cell == other[n] for other in below for n, cell in enumerate(row)):
        return False
    words = _words_above_values(row, below)
    return words > 1 or words == sum(cell not in _NO_UNIT for cell in row) > 0


def _is_subheader(upper: Row, row: Row, below: list[Row]) -> bool:
    """Whether a row goes on naming the columns, as the second row of a survey's export does."""
    if not any(row) or not all(_is_word(cell) for cell in row if cell):
        return False
    columns = [[other[n] for other in below if other[n] and other != row] for n in range(len(row))]
    # Only the column of a ticked option repeats its own label, and it holds nothing else.
    if any(cell in cells and len(set(cells)) > 1 for cell, cells in zip(row, columns, strict=True)):
        return False
    if _has_repeats(upper) or any(row[n] and not upper[n] and any(upper[:n]) for n in range(len(row))):
        lacks_id = any(
            cell is None and len(cells) == len(below) >= 3 and all(map(_is_value, cells))
            for cell, cells in zip(row, columns, strict=True)
        )
        if lacks_id or _words_above_values(row, below):
            return True
    above_categories = [
        cell
        for cell, cells in zip(row, columns, strict=True)
        if cell not in cells and 0 < 3 * len(set(cells)) <= len(cells) and all(map(_is_word, cells))
    ]
    return _has_repeats(above_categories)


def _has_repeats(labels: Sequence[str | None]) -> bool:
    return any(count > 1 for count in Counter(filter(None, labels)).values())


def _is_value(cell: str | None) -> bool:
    return cell is not None and len(cell) < 50 and _VALUE.fullmatch(cell) is not None


def _is_word(cell: str | None) -> bool:
    return not (cell is None or cell in MISSING or cell.lower() in MISSING_AMONG_VALUES or _is_value(cell))


def _words_above_values(row: Row, below: list[Row]) -> int:
    """In how many columns of numbers or dates the row has a word: the mark of a header."""
    columns = ([other[n] for other in below[:20]] for n, cell in enumerate(row) if _is_word(cell))
    return sum(sum(map(_is_value, cells)) > 2 * sum(map(_is_word, cells)) for cells in columns)
