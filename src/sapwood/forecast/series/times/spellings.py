"""Dates that come as text, or as whole numbers such as 202401."""

import datetime
import re
from collections.abc import Callable

import numpy as np

from sapwood.files.source import option
from sapwood.forecast.series.times.frequency import SECOND, Frequency
from sapwood.runtime.errors import DataError
from sapwood.runtime.forks import require_polars
from sapwood.table.columns import (
    Numbers,
    RawColumn,
    Times,
    from_objects,
    require_one_clock,
)
from sapwood.table.frames import as_column

_CODED_YEARS = range(1900, 2200)
# Whole numbers that spell a date, by their pattern: the digits after the year, and the date that they give.
CODES: dict[str, tuple[int, Callable[[int, int], datetime.date]]] = {
    "%Y%q": (1, lambda year, quarter: datetime.date(year, 3 * quarter - 2, 1)),
    "%Y%m": (2, lambda year, month: datetime.date(year, month, 1)),
    "%G%V": (2, lambda year, week: datetime.date.fromisocalendar(year, week, 1)),
    "%Y%j": (3, lambda year, day: _day_of_year(year, day)),
    "%Y%m%d": (4, lambda year, day: datetime.date(year, *divmod(day, 100))),
    "%Y%m%d%H": (6, lambda year, hour: datetime.datetime(year, *divmod(hour // 100, 100), hour % 100)),
}
_DAYS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    *(mark.join([*two, "%Y"]) for mark in "/-." for two in (("%d", "%m"), ("%m", "%d"))),
]
# The spellings that new times keep. Any other text gets ISO 8601's.
_CLOCKS = ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M", "T%H:%M", "T%H:%M:%SZ")
_PERIODS = "%Y-%m,%m/%Y,%b-%y,%b %Y,%B %Y,%YQ%q,%Y-Q%q,%Y Q%q,Q%q %Y,%G-W%V,%G-%V"
TEXT_PATTERNS = (*(day + clock for day in _DAYS for clock in _CLOCKS), *_PERIODS.split(","))
PATTERNS = (*CODES, *TEXT_PATTERNS)


def from_text(texts: list[str], name: str, order: str | None) -> tuple[Numbers | Times, str | None]:
    """The values of distinct texts, and the order of day and month if it mattered."""
    if all(re.fullmatch(r"-?[0-9]{1,15}", text) for text in texts):
        return Numbers(np.array(list(map(int, texts)), np.int64)), None
    try:
        dates = from_objects(list(map(datetime.datetime.fromisoformat, texts)), name)
    except ValueError:
        dates, order = _from_other_spellings(texts, name, order)
    require_one_clock(dates, name)
    assert isinstance(dates, Times)
    return dates, order


def _from_other_spellings(texts: list[str], name: str, order: str | None) -> tuple[RawColumn, str | None]:
    import polars

    from sapwood.files.cells.dates import parse_dates
    from sapwood.files.cells.periods import period_starts

    require_polars("Reading these dates")
    if (starts := period_starts(polars.Series(texts))) is not None and not starts.has_nulls():
        return as_column(starts, name), None
    readings = parse_dates(polars.Series(texts)).readings
    allowed = [order] if order else ["dmy", "mdy"]
    whole = [choice for choice in allowed if not readings[choice].has_nulls()]
    if not whole:
        closest = min((readings[choice] for choice in allowed), key=lambda dates: dates.null_count())
        text = texts[closest.is_null().arg_true()[0]]
        raise DataError(f"The time column {name!r} must hold dates or whole numbers, but holds {text!r}.")
    if len(whole) > 1 and not readings["dmy"].equals(readings["mdy"]):
        whole = [choice for choice in whole if (readings[choice].dt.day() == 1).all()]  # the starts of months
        if not whole:
            raise DataError(
                f"In the time column {name!r}, {texts[0]!r} may have the day or the month first; "
                f"read the file with {option('date_format')}, or convert the column to dates."
            )
    return as_column(readings[whole[0]], name), whole[0]


def _day_of_year(year: int, day: int) -> datetime.date:
    if (date := datetime.date(year, 1, 1) + datetime.timedelta(day - 1)).year != year:
        raise ValueError(f"{year} has no day {day}")
    return date


def from_coded(numbers: np.ndarray, pattern: str) -> Times | None:
    n_digits, date_of = CODES[pattern]
    if not all(int(end) // 10**n_digits in _CODED_YEARS for end in (*numbers[:1], *numbers[-1:])):
        return None
    try:
        dates = [date_of(*divmod(number, 10**n_digits)) for number in numbers.tolist()]
    except (ValueError, OverflowError):
        return None
    return Times(np.array(dates, "M8[us]").view(np.int64), SECOND)


def coded_pattern(numbers: np.ndarray, name: str, given: Frequency | None) -> str | None:
    """The pattern in which all these numbers spell dates, if there is one."""
    if given is not None and given.unit == "number":
        return None
    patterns = [pattern for pattern in CODES if from_coded(numbers, pattern)]
    years, places = np.divmod(numbers, 100)
    if patterns == ["%Y%m", "%G%V"] and (given is not None or np.ptp(years) == 0):
        if given is None:
            raise DataError(
                f"In the time column {name!r}, {numbers[-1]} may be a month or a week; "
                f"give {option('frequency')} as 'month' or 'week'."
            )
        return "%Y%m" if given.unit == "month" else "%G%V"
    if patterns == ["%G%V"] and given is None and places.max() == 13 and np.ptp(years) > 0:
        raise DataError(
            f"The time column {name!r} looks like years of 13 periods; number the periods 1, 2, 3, ... and "
            f"give {option('season')} as 13. If they are weeks, give {option('frequency')} as 'week'."
        )
    is_in_years = years.min() in _CODED_YEARS and years.max() in _CODED_YEARS
    if not patterns and is_in_years and places.max() <= 54 and np.ptp(years) > 0 and np.ptp(places) > 0:
        odd = next(number for number in numbers.tolist() if not from_coded(np.array([number]), "%G%V"))
        raise DataError(
            f"The time column {name!r} looks like years with weeks or months, but {odd} is no month and no "
            "ISO week; convert the column to dates, or number the periods 1, 2, 3, ..."
        )
    return patterns[0] if patterns else None


def from_pattern(texts: list[str], pattern: str) -> Times | None:
    """Texts that are all spelled as at fit. A few rows alone may not show that 2024-05 is a week."""
    day, of_day = (" 1", " %u") if "%V" in pattern else ("", "")
    try:
        dates = [datetime.datetime.strptime(text + day, pattern + of_day) for text in texts]
    except ValueError:
        return None
    return Times(np.array(dates, "M8[us]").view(np.int64), SECOND)
