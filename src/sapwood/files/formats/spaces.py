"""Text whose cells have only spaces between them: one space, any number, or enough to line columns up."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import polars as pl

from sapwood.files.cells.dates import parse_dates
from sapwood.files.cells.durations import parse_durations
from sapwood.files.cells.numbers import parse_numbers
from sapwood.files.cells.spellings import any_reading
from sapwood.files.cells.text import MISSING, MISSING_AMONG_VALUES
from sapwood.runtime.errors import DataError

CELL_END = "\x1f"  # ASCII's unit separator, which takes the place of the gaps between aligned cells

Span = tuple[int, int]  # the first character of a line, and one past the last

_QUOTED = re.compile(r'(?<!\S)(?:"(?:[^"\\]|\\.)*+")++(?!\S)')
_WORD, _PHRASE = re.compile(r"\S+"), re.compile(r"\S+(?: \S+)*")
_RULE = re.compile(r"[ +]*[-=]{2}[-=+ ]*")
_REMARK = re.compile(r"#( |$)|//|```")
_COMMENTED_NAMES = re.compile(r"(?P<above>(?:#.*\n){0,50}?)# (?P<names>.*)\n(?P<row>[^#\n].*)")
_NUMBER = re.compile(r"[-+$(]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?[%)]?")
_MIN_ROWS_OF_WORDS, _MAX_TITLES = 6, 4


def table_lines(lines: Sequence[str]) -> list[str]:
    """The first lines of a file without its remarks, rules, and the titles and notes that stand apart."""
    kept = (line for line in lines if not (_REMARK.match(line) or _RULE.fullmatch(line)))
    paragraphs = [list(own) for is_blank, own in groupby(kept, lambda line: not line.strip()) if not is_blank]
    longest = max(paragraphs, key=len, default=[])
    n_words = min(map(len, map(_words, longest)), default=0)
    return [
        line for own in paragraphs if 2 * len(_words(own[0])) > n_words + 1 or own is longest for line in own
    ]


def spaced_table(lines: list[str], header: bool) -> list[str] | None:
    """The lines from the table's first, if spaces are all that can separate its cells."""
    for start in range(min(_MAX_TITLES + 1, len(lines) - 1) if header else 1):
        table = lines[start:]
        if start and not _is_header_above_numbers(table):
            continue
        if AlignedColumns.of("", table, header) or _has_even_words(table, header):
            return table
    return None


def without_commented_names(text: str) -> str:
    """NumPy writes the names as a remark, right above rows of as many numbers."""
    found = _COMMENTED_NAMES.match(text)
    if found and len(found["names"].split()) == len(cells := found["row"].split()) > 1 and are_numbers(cells):
        return f"{found['above']}  {text[found.start('names') :]}"
    return text


def _is_header_above_numbers(lines: list[str]) -> bool:
    """What it takes to call the lines above these titles, and not values of a single column."""
    names, *rows = (line.split() for line in lines)
    n_numeric = sum(len(row) > 1 and any(map(_NUMBER.fullmatch, row)) for row in rows)
    return not any(map(_NUMBER.fullmatch, names)) and n_numeric > max(1, len(rows) // 2)


def _has_even_words(lines: Sequence[str], header: bool) -> bool:
    """Whether lines that have as many words each are rows of cells, and not one column of phrases."""
    words = list(map(_words, lines))
    names, rows = words[0], words[header:]
    usual, n_usual = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    if usual - len(names) not in (0, 1) or 4 * n_usual < 3 * len(rows):
        return False
    rows = [row for row in rows if len(row) == usual]
    labels = [row[0] for row in rows if usual > len(names)]
    if header and usual > 1 and all(text.startswith('"') for text in (*names, *labels)):
        return True
    if len(names) < 2 or _are_values([line.strip() for line in lines[header:]]):
        return False
    columns = list(zip(*rows, strict=True))[-len(names) :]
    has_numbers = any(map(are_numbers, columns))
    return has_numbers or (len(names) > 2 and n_usual == len(words) - header >= _MIN_ROWS_OF_WORDS)


@dataclass
class AlignedColumns:
    """Cuts lines into `n_columns` cells. `spans` are the columns' places, if the first lines kept to them."""

    name: str
    first_line: str
    n_columns: int
    spans: list[Span]
    _n_lines: int = 0
    _has_begun: bool = False

    @classmethod
    def of(cls, name: str, lines: Sequence[str], header: bool) -> "AlignedColumns | None":
        """None unless the lines are padded, and either leave the same places blank or have as many gaps."""
        masked = [_masked(line.rstrip()) for line in lines]
        if len(lines) < 2 or 2 * sum("  " in line for line in masked) < len(lines):
            return None
        n_phrases = {len(_PHRASE.findall(line)) for line in masked}
        n_words = {len(line.split()) for line in masked}
        spans = _column_spans(masked, header)
        # Runs of spaces that line nothing up may still leave some places blank.
        is_chance = len(n_words) == 1 and n_words != {len(spans)} and n_phrases != {len(spans)}
        are_named = not header or all(masked[0][start:end].strip() for start, end in spans[1:])
        if len(spans) > 1 and are_named and not is_chance and _are_cells(masked[header:], spans):
            return cls(name, lines[0], len(spans), spans)
        if len(n_phrases) == 1 and n_phrases != {1} and len(n_words) > 1:
            return cls(name, lines[0], n_phrases.pop(), [])
        return None

    def delimited(self, text: str) -> str:
        """Whole lines, with `CELL_END` between their cells."""
        lines = text.split("\n")[:-1]
        gaps = [slice(left[1], right[0]) for left, right in pairwise(self.spans)]
        starts = [0, *(gap.stop for gap in gaps), None]
        cells_of = itemgetter(*(slice(*pair) for pair in pairwise(starts)))
        gaps_of, is_in_table = itemgetter(*gaps or [slice(None)]), self._has_begun
        for at, line in enumerate(lines):
            self._has_begun = self._has_begun or line == self.first_line
            if not line.strip():
                is_in_table = False
            elif _RULE.fullmatch(line) and (self._n_lines + at < 2 or line.count("-") > 2 * self.n_columns):
                lines[at] = ""
            elif self._has_begun and not _REMARK.match(line):
                fits = not "".join(gaps_of(line)).strip()
                cells = cells_of(line) if fits else self._shifted(line, self._n_lines + at + 1, is_in_table)
                lines[at], is_in_table = CELL_END.join(cells), len(cells) > 1
        self._n_lines += len(lines)
        return "\n".join([*lines, ""])

    def _shifted(self, line: str, number: int, is_in_table: bool) -> list[str]:
        """The cells of a line in which one is too long for its place; or a note, as one cell."""
        masked = _masked(line)
        phrases, words = ([own.span() for own in kind.finditer(masked)] for kind in (_PHRASE, _WORD))
        if len(phrases) == 1 and (not is_in_table or len(words) < self.n_columns):
            return [line]
        for pieces in (phrases, words):
            if len(pieces) == self.n_columns:
                return [line[start:end] for start, end in pieces]
        places = [self._column_under(phrase) for phrase in phrases]
        if None in places or len(set(places)) < len(places):
            raise DataError(
                f"Line {number:,} of {self.name} does not line up with the columns above it: "
                "leave two spaces between its cells, and write NA for an empty one."
            )
        cells = {place: line[start:end] for place, (start, end) in zip(places, phrases, strict=True)}
        return [cells.get(place, "") for place in range(self.n_columns)]

    def _column_under(self, phrase: Span) -> int | None:
        first = bisect_right(self.spans, phrase[0], key=itemgetter(1))
        end = bisect_right(self.spans, phrase[1] - 1, key=itemgetter(0))
        return first if end == first + 1 else None


def single_spaced(text: str) -> str:
    """Strictly quoted rows with runs of spaces or tabs between cells, with one space there."""
    spaced = pl.Series([text]).str.replace_all("\t", " ", literal=True)
    return str(spaced.str.replace_all(r'("[^"]*")|(?m:^ +| +$)|( ) *', "${1}${2}").item())


def _column_spans(lines: list[str], header: bool) -> list[Span]:
    """The places between those that every line leaves blank, joined where the blank is inside a cell."""
    is_used = np.zeros(max(map(len, lines)), bool)
    for line in lines:
        is_used[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    edges = np.flatnonzero(np.diff(is_used, prepend=False, append=False)).tolist()
    chains: list[list[_Strip]] = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        strip = _Strip(start, end, [line[start:end].ljust(end - start) for line in lines], header)
        if chains and chains[-1][-1].may_run_into(strip):
            chains[-1].append(strip)
        else:
            chains.append([strip])
    return [span for chain in chains for span in _columns_of(chain)]


@dataclass(frozen=True)
class _Strip:
    """What the lines hold between two places that all leave blank: a column, or some words of one."""

    start: int
    end: int
    texts: list[str]
    header: bool

    @property
    def cells(self) -> list[str]:
        return [text.strip() for text in self.texts[self.header :]]

    @property
    def is_column(self) -> bool:
        if self.header and self.texts[0].strip():
            return any(self.cells)
        is_full = all(self.cells)
        are_labels = self.start == 0 and all(map(str.isdecimal, self.cells)) and "1" in self.cells[:2]
        return is_full and (are_labels or not self.header)

    def may_run_into(self, later: "_Strip") -> bool:
        """Whether no line has more than one space between the two, as in "unit price" or "5 years"."""
        pairs = zip(self.texts, later.texts, strict=True)
        return later.start == self.end + 1 and not any(
            " " in (left[-1], right[0]) for left, right in pairs if left.strip() and right.strip()
        )


def _columns_of(chain: list[_Strip]) -> list[Span]:
    """Stray words between two columns start the later one if cells are set to the right, and else end the
    earlier one."""
    columns = [at for at, strip in enumerate(chain) if strip.is_column]
    firsts = [0]
    for left, right in pairwise(columns):
        is_set_right = any(text[0] == " " and text.strip() for text in chain[left].texts + chain[right].texts)
        firsts.append(left + 1 if is_set_right or are_numbers(chain[left].cells) else right)
    return [(chain[first].start, chain[end - 1].end) for first, end in pairwise([*firsts, len(chain)])]


def _are_cells(rows: list[str], spans: list[Span]) -> bool:
    """A line that overflows joins two columns, which then show as padding or as two numbers in one cell."""
    for start, end in spans:
        cells = [row[start:end].strip() for row in rows]
        if 4 * sum("  " in cell for cell in cells) > len(cells):
            return False
        if all(" " in cell and are_numbers(cell.split()) for cell in cells) and not _are_values(cells):
            return False
    return True


def _masked(line: str) -> str:
    """With no space left inside quotes, and each character in its place."""
    return _QUOTED.sub(lambda cell: cell[0].replace(" ", "_"), line) if '"' in line else line


def _words(line: str) -> list[str]:
    return _masked(line).split()


def are_numbers(cells: Sequence[str]) -> bool:
    filled = [
        cell for cell in cells if cell and cell not in MISSING and cell.lower() not in MISSING_AMONG_VALUES
    ]
    return bool(filled) and all(map(_NUMBER.fullmatch, filled))


def _are_values(texts: list[str]) -> bool:
    """Whether each is one value despite its spaces, as 1 250, 12 kg and 14 Mar 2022 are."""
    cells = pl.Series(texts)
    numbers = parse_numbers(cells)
    are_numbers = (any_reading(numbers.readings) & numbers.affixes["is_listed"]).all()
    return (
        are_numbers
        or any_reading(parse_dates(cells).readings).all()
        or not parse_durations(cells).values.has_nulls()
    )
