"""Making the quotes of delimited text strict, as polars needs them.

People leave inch marks bare and pad cells with spaces, and tab-separated files often use no quoting at all.
"""

import re

import numpy as np
import polars as pl

from sapwood.runtime.errors import DataError, counted, warn

_MAX_CELL_LENGTH = 2**25  # how far past the end of a block the closing quote of a cell is looked for


class QuoteNormalizer:
    """Takes a file's text a block of lines at a time. A row has `n_separators`, as far as is known."""

    def __init__(self, name: str, separator: str, n_separators: int) -> None:
        self._name, self._separator, self._n_separators = name, separator, n_separators
        self._unfinished, self._n_lines = "", 0
        ends = rf"\x{ord(separator):02x}\n"
        pad = "" if separator == " " else " *+"
        # Between tabs, a cell that spans lines or holds a tab needs a closer look.
        inner = f'[^"{ends}]' if separator == "\t" else '[^"]'
        self._strict = rf'\A(?:(?:(?:"{inner}*")+|[^"{ends}]*)[{ends}])*\z'
        quoted = rf'{pad}(?P<quoted>(?:"[^"]*+")++){pad}(?=[{ends}])'
        unfinished = rf'(?P<unfinished>{pad}(?:"[^"]*+")*+"[^"]*+\Z)'
        unclosed = rf'(?P<unclosed>{pad}"[^"{ends}]*+(?=[{ends}]))'
        bare = rf'[^"{ends}]*+"[^{ends}]*+'
        self._cell = re.compile(rf"(?<![^{ends}])(?:{quoted}|{unfinished}|{unclosed}|{bare})")
        self._unquoted_cell = re.compile(rf"(?<![^{ends}])(?:{unclosed}|{bare})")

    def rows(self, lines: str, is_last: bool) -> str:
        """Whole rows, strictly quoted. A row whose quoted cell runs past these lines waits for the next."""
        text, self._unfinished = self._unfinished + lines, ""
        if '"' in text:
            end = len(text) if is_last else _end_of_last_row(text)
            if 2 * end > len(text) and pl.Series([text[:end]]).str.contains(self._strict).item():
                text, self._unfinished = text[:end], text[end:]
            else:
                text = self._requoted(text, is_last)
            self._warn_of_swallowed_rows(text)
        self._n_lines += text.count("\n")
        return text

    def _requoted(self, text: str, is_last: bool) -> str:
        parts, done, literal = [], 0, []
        while cell := self._cell.search(text, done):
            start = cell.start()
            parts.append(text[done:start])
            if cell["unfinished"] and not is_last and len(text) - start < _MAX_CELL_LENGTH:
                strict = "".join(parts)
                end = _end_of_last_row(strict)
                parts, self._unfinished = [strict[:end]], strict[end:] + text[start:]
                break
            if quoted := cell["quoted"]:
                if not (("\n" in quoted or "\t" in quoted) and self._are_unquoted_rows(text, *cell.span())):
                    parts.append(quoted)
                    done = cell.end()
                    continue
                literal.append(start)
            cell = self._unquoted_cell.match(text, start)
            assert cell is not None
            if cell["unclosed"] and not self._are_unquoted_rows(text, *cell.span()):
                line = self._n_lines + text.count("\n", 0, start) + 1
                raise DataError(
                    f"Line {line:,} of {self._name} opens a quote that is not closed where its cell ends."
                )
            parts.append('"' + cell[0].replace('"', '""') + '"')
            done = cell.end()
        else:
            parts.append(text[done:])
        if literal:
            line = self._n_lines + text.count("\n", 0, literal[0]) + 1
            warn(
                f"{self._name} has {counted(len(literal), 'cell')} whose opening quote is read as text "
                f"(first on line {line:,}), since each line up to the closing quote is a whole row.",
                kind="literal_quotes",
            )
        return "".join(parts)

    def _are_unquoted_rows(self, text: str, start: int, end: int) -> bool:
        """Whether every line that this span touches is a whole tab-separated row, if quotes are ignored."""
        if self._separator != "\t" or not self._n_separators:
            return False
        lines = text[text.rfind("\n", 0, start) + 1 : text.index("\n", end)].split("\n")
        return all(line.count("\t") == self._n_separators for line in lines if line)

    def _warn_of_swallowed_rows(self, text: str) -> None:
        """Two stray quotes make one valid cell of all the rows between them."""
        lines = pl.Series([text]).str.split("\n").explode()
        is_open = lines.str.count_matches('"', literal=True).to_numpy().cumsum() % 2 == 1
        if not is_open.any() or not self._n_separators:
            return
        is_whole = lines.str.count_matches(self._separator, literal=True).to_numpy() == self._n_separators
        row_of_line = np.r_[0, np.cumsum(~is_open[:-1])]
        n_lines, n_whole = np.bincount(row_of_line), np.bincount(row_of_line, is_whole)
        if len(rows := np.flatnonzero((n_lines > 2) & (n_whole == n_lines))):
            first = self._n_lines + np.searchsorted(row_of_line, rows[0]) + 1
            warn(
                f"Lines {first:,} to {first + n_lines[rows[0]] - 1:,} of {self._name} each look like a "
                "row, but quotes join them into one; if they are rows, remove the stray quotes.",
                kind="joined_lines",
            )


def _end_of_last_row(text: str) -> int:
    """Where the last line ends that is outside quotes, if the text is strictly quoted."""
    end = text.rfind("\n")
    quotes = text.count('"', 0, max(end, 0))
    while quotes % 2 and end > 0:
        earlier = text.rfind("\n", 0, text.rfind('"', 0, end))
        quotes, end = quotes - text.count('"', earlier + 1, end), earlier
    return end + 1
