"""The cells that a user named as meaning "no value", such as -999, in every type that can hold them."""

import contextlib
import datetime
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from sapwood.table.columns import NANOSECONDS, Categorical, Level, Numbers, RawColumn, nanoseconds_of

_DECIMAL_COMMA = re.compile(r"^([-+]?\d+),(\d\d?)$")
_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")


@dataclass(frozen=True)
class Markers:
    """`numbers` are those that the `texts` spell, and `seconds` the dates, counted from 1970 with no zone."""

    texts: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    seconds: tuple[int, ...] = ()

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Markers":
        texts = tuple(filter(None, texts))
        numbers = {number for text in texts for number in _numbers(text)}
        seconds = {own for own in map(_seconds, texts) if own is not None}
        return cls(texts, tuple(sorted(numbers)), tuple(sorted(seconds)))

    def __contains__(self, level: Level) -> bool:
        return not isinstance(level, bool) and level in (
            self.texts if isinstance(level, str) else self.numbers
        )

    def blanked(self, cells: RawColumn) -> RawColumn:
        """The cells, with the markers missing."""
        if not self.texts:
            return cells
        if isinstance(cells, Categorical):
            is_marker = np.array([*(level in self for level in cells.levels), False])[cells.codes]
            return replace(cells, codes=np.where(is_marker, -1, cells.codes))
        if isinstance(cells, Numbers):
            if cells.values.dtype.kind == "b" or not (is_marker := np.isin(cells.values, self.numbers)).any():
                return cells
            exact = cells.exact and replace(cells.exact, codes=np.where(is_marker, -1, cells.exact.codes))
            if cells.values.dtype.kind == "f":
                return Numbers(np.where(is_marker, np.nan, cells.values), exact=exact)
            return Numbers(cells.values, cells.missing() | is_marker, exact)
        if cells.is_duration or cells.zone is not None:
            return cells
        seconds, fraction = np.divmod(cells.ticks, cells.per_second)
        is_marker = np.isin(seconds, self.seconds) & (fraction == 0)
        return replace(cells, ticks=np.where(is_marker, np.datetime64("NaT").view(np.int64), cells.ticks))


def _numbers(text: str) -> list[float]:
    """The number that the text spells, and what a float32 makes of a fraction such as -999.9."""
    try:
        number = float(_DECIMAL_COMMA.sub(r"\1.\2", text))
    except ValueError:
        return []
    if math.isnan(number):
        return []
    return [number] if number.is_integer() else [number, float(np.float32(number))]


def _seconds(text: str) -> int | None:
    """An ISO date, or one that has a single reading, as 31/12/9999 and 01.01.1900 have."""
    spellings, dates = [text], set()
    if match := _DATE.fullmatch(text):
        first, second, year = match.groups()
        spellings = [f"{year}-{first:0>2}-{second:0>2}", f"{year}-{second:0>2}-{first:0>2}"]
    for spelling in spellings:
        with contextlib.suppress(ValueError):
            dates.add(datetime.datetime.fromisoformat(spelling))
    if len(dates) != 1 or (date := dates.pop()).tzinfo or date.microsecond:
        return None
    return nanoseconds_of(date) // NANOSECONDS
