"""The time column: dates, text or whole numbers to the times that a frequency counts, and back."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.files.source import option
from sapwood.forecast.series.cell_types import CellType
from sapwood.forecast.series.frequency import DAY, HOUR, MINUTE, SECOND, Frequency
from sapwood.forecast.series.keys import factorized
from sapwood.runtime.errors import DataError
from sapwood.runtime.forks import require_polars
from sapwood.table.columns import (
    EXACT_INTEGERS,
    Categorical,
    Numbers,
    RawColumn,
    Times,
    check_present,
    from_array,
    from_objects,
    require_one_clock,
    spelled,
    zone_named,
)
from sapwood.table.dates import zone_offsets
from sapwood.table.frames import as_column

_CODED_YEARS = range(1900, 2200)
# Whole numbers that spell a date, by their pattern: the digits after the year, and the date that they give.
_CODES: dict[str, tuple[int, Callable[[int, int], datetime.date]]] = {
    "%Y%q": (1, lambda year, quarter: datetime.date(year, 3 * quarter - 2, 1)),
    "%Y%m": (2, lambda year, month: datetime.date(year, month, 1)),
    "%G%V": (2, lambda year, week: datetime.date.fromisocalendar(year, week, 1)),
    "%Y%m%d": (4, lambda year, day: datetime.date(year, *divmod(day, 100))),
    "%Y%m%d%H": (6, lambda year, hour: datetime.datetime(year, *divmod(hour // 100, 100), hour % 100)),
}
_DAYS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    *(mark.join([*two, "%Y"]) for mark in "/-." for two in (("%d", "%m"), ("%m", "%d"))),
]
# The spellings that new times keep. Any other text gets ISO 8601's.
_PATTERNS = [
    *(day + clock for day in _DAYS for clock in ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M", "T%H:%M")),
    *(
        "%Y-%m",
        "%YQ%q",
        "%Y-Q%q",
        "%Y Q%q",
        "Q%q %Y",
        "%G-W%V",
        "%G-%V",
        "%m/%Y",
        "%b-%y",
        "%b %Y",
        "%B %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ),
]
PATTERNS = (*_CODES, *_PATTERNS)
_FIRST_DATE, _LAST_DATE = (
    int(np.datetime64(day, "us").astype(np.int64)) for day in ("0001-01-03", "9999-12-30")
)


class Stamps(NamedTuple):
    """Each row's time, as a position among the `distinct` times, which rise."""

    distinct: np.ndarray
    codes: np.ndarray


@dataclass(frozen=True)
class TimeColumn:
    """How the user's times are written.

    Dates with a `zone` are counted in UTC, unless `on_clock`. `pattern` spells a date as text or as a whole
    number, and `order` is that of the day and the month in text.
    """

    name: str
    are_dates: bool
    dtype: CellType
    zone: str | None = None
    on_clock: bool = False
    is_text: bool = False
    pattern: str | None = None
    order: str | None = None

    def read(self, column: RawColumn) -> Stamps:
        cells, codes = _distinct_cells(column, self.name)
        if isinstance(cells, list):
            cells = _from_text(cells, self.name, self.order)[0]
        if isinstance(cells, Times) and self.zone is None and self.is_text:
            cells = _on_own_clocks(cells)
        if isinstance(cells, Numbers) and self.pattern in _CODES:
            cells = _from_coded(cells.values, self.pattern) or cells
        zone = cells.zone if isinstance(cells, Times) else None
        if len(codes) and (isinstance(cells, Times), zone is None) != (self.are_dates, self.zone is None):
            held = (
                f"dates {'with' if self.zone else 'without'} a time zone"
                if self.are_dates
                else "whole numbers"
            )
            held = f"numbers that spell dates, as {self.pattern}," if self.pattern in _CODES else held
            raise DataError(f"The time column {self.name!r} held {held} in training; give it the same way.")
        times = cells.values if isinstance(cells, Numbers) else _microseconds(cells, self.name)
        distinct, positions = np.unique(
            self.local(times, always=True) if self.on_clock else times, return_inverse=True
        )
        return Stamps(distinct, positions.astype(np.int32)[codes])

    def local(self, times: np.ndarray, *, always: bool = False) -> np.ndarray:
        """Counted times on the local clock; or, with `always`, instants."""
        if self.on_clock and not always:
            return times
        return np.asarray(times + zone_offsets(times // SECOND, self.zone) * SECOND)

    def plotted(self, times: np.ndarray) -> np.ndarray:
        return self.local(times).view("M8[us]") if self.are_dates else times

    def cells(self, times: np.ndarray) -> np.ndarray:
        """Times as the user writes them; dates with a zone are in UTC."""
        if self.on_clock:
            times = times - zone_offsets(times // SECOND, self.zone, on_clock=True) * SECOND
        if not (self.is_text or self.pattern):
            return times.view("M8[us]") if self.are_dates else times
        distinct, positions = np.unique(times, return_inverse=True)
        texts = [self._written(time) for time in distinct.tolist()]
        return np.array(texts if self.is_text else list(map(int, texts)), object if self.is_text else None)[
            positions
        ]

    def label(self, time: int) -> str:
        """For a message."""
        if self.pattern or not self.are_dates:
            return str(self.cells(np.array([time]))[0])
        clock = int(self.local(np.array([time]))[0])
        unit = "us" if clock % SECOND else "s" if clock % MINUTE else "m" if clock % DAY else "D"
        return str(np.datetime64(clock, "us").astype(f"M8[{unit}]")).replace("T", " ")

    def _written(self, time: int) -> str:
        if not self.are_dates:
            return str(time)
        moment = np.datetime64(time, "us").item()
        if self.zone:
            moment = moment.replace(tzinfo=datetime.UTC).astimezone(zone_named(self.zone))
        if self.pattern is None:
            return str(moment).removesuffix(" 00:00:00")
        return str(moment.strftime(self.pattern.replace("%q", str((moment.month + 2) // 3))))


def time_column(column: RawColumn, name: str, dtype: CellType, given: Frequency | None) -> TimeColumn:
    """What a column's cells are. A `given` frequency tells months from weeks in numbers such as 202401."""
    cells, _ = _distinct_cells(column, name)
    texts, order = cells if isinstance(cells, list) else [], None
    if isinstance(cells, list):
        cells, order = _from_text(cells, name, None)
    if isinstance(cells, Numbers):
        pattern = _coded_pattern(cells.values, name, given)
        return TimeColumn(name, pattern is not None, dtype, is_text=bool(texts), pattern=pattern)
    clocks = _on_own_clocks(cells)
    if texts and not np.ptp(_microseconds(clocks, name) % DAY):  # days, which offsets would only make uneven
        cells = clocks
    found = TimeColumn(name, True, dtype, cells.zone, is_text=bool(texts), order=order)
    sample = list(zip(texts, _microseconds(cells, name).tolist(), strict=False))[:: len(texts) // 50 + 1]
    spellings = (replace(found, pattern=pattern) for pattern in (_PATTERNS if texts else ()))
    return next((own for own in spellings if all(own._written(time) == text for text, time in sample)), found)


def _distinct_cells(column: RawColumn, name: str) -> tuple[Numbers | Times | list[str], np.ndarray]:
    """Whole numbers, dates or texts, and each row's position among them."""
    check_present(column, f"time {name!r}")
    require_one_clock(column, name)
    if isinstance(column, Categorical):
        used = np.flatnonzero(column.counts())
        return [spelled(column.levels[at]).strip() for at in used], np.searchsorted(used, column.codes)
    values = column.values if isinstance(column, Numbers) else column.ticks
    distinct, codes = factorized(values)
    if isinstance(column, Times) and not column.is_duration:
        return Times(distinct, column.per_second, zone=column.zone), codes
    is_unusable = (np.abs(distinct.astype(float)) >= EXACT_INTEGERS) | (np.floor(distinct) != distinct)
    if isinstance(column, Times) or values.dtype == bool or is_unusable.any():
        held = "durations" if isinstance(column, Times) else repr(distinct[is_unusable.argmax()].item())
        raise DataError(f"The time column {name!r} must hold dates or whole numbers, but holds {held}.")
    return Numbers(distinct.astype(np.int64)), codes


def _microseconds(dates: Times, name: str) -> np.ndarray:
    seconds = dates.ticks / dates.per_second
    if (is_outside := (seconds < _FIRST_DATE / SECOND) | (seconds > _LAST_DATE / SECOND)).any():
        raise DataError(
            f"The time column {name!r} holds {dates.to_numpy()[is_outside][0]}, which is at the end of the "
            "calendar or past it; correct or drop such rows."
        )
    return dates.to_numpy().astype("M8[us]").view(np.int64)


def _on_own_clocks(dates: Times) -> Times:
    """Dates that each came with an offset from UTC, without it."""
    if dates.offsets is None:
        return dates
    return Times(dates.ticks + dates.offsets * dates.per_second, dates.per_second)


def _from_text(texts: list[str], name: str, order: str | None) -> tuple[Numbers | Times, str | None]:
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
    whole = [own for own in allowed if not readings[own].has_nulls()]
    if not whole:
        closest = min((readings[own] for own in allowed), key=lambda dates: dates.null_count())
        text = texts[closest.is_null().arg_true()[0]]
        raise DataError(f"The time column {name!r} must hold dates or whole numbers, but holds {text!r}.")
    if len(whole) > 1 and not readings["dmy"].equals(readings["mdy"]):
        whole = [own for own in whole if (readings[own].dt.day() == 1).all()]  # the starts of months
        if not whole:
            raise DataError(
                f"In the time column {name!r}, {texts[0]!r} may have the day or the month first; "
                f"read the file with {option('date_format')}, or convert the column to dates."
            )
    return as_column(readings[whole[0]], name), whole[0]


def _from_coded(numbers: np.ndarray, pattern: str) -> Times | None:
    n_digits, date_of = _CODES[pattern]
    if not all(int(end) // 10**n_digits in _CODED_YEARS for end in (*numbers[:1], *numbers[-1:])):
        return None
    try:
        dates = [date_of(*divmod(number, 10**n_digits)) for number in numbers.tolist()]
    except (ValueError, OverflowError):
        return None
    column = from_array(np.array(dates, "M8[us]"), "")
    assert isinstance(column, Times)
    return column


def _coded_pattern(numbers: np.ndarray, name: str, given: Frequency | None) -> str | None:
    """The pattern in which all these numbers spell dates, if there is one."""
    if given is not None and given.unit == "number":
        return None
    patterns = [pattern for pattern in _CODES if _from_coded(numbers, pattern)]
    years, places = np.divmod(numbers, 100)
    if patterns == ["%Y%m", "%G%V"] and (given is not None or np.ptp(years) == 0):
        if given is None:
            raise DataError(
                f"In the time column {name!r}, {numbers[-1]} may be a month or a week; "
                f"give {option('frequency')} as 'month' or 'week'."
            )
        return "%Y%m" if given.unit == "month" else "%G%V"
    is_in_years = years.min() in _CODED_YEARS and years.max() in _CODED_YEARS
    if not patterns and is_in_years and places.max() <= 54 and np.ptp(years) > 0 and np.ptp(places) > 0:
        odd = next(own for own in numbers.tolist() if not _from_coded(np.array([own]), "%G%V"))
        raise DataError(
            f"The time column {name!r} looks like years with weeks or months, but {odd} is no month and no "
            "ISO week; convert the column to dates, or number the periods 1, 2, 3, ..."
        )
    return patterns[0] if patterns else None


# A zone for each of the common rules by which clocks change.
_CHANGING_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Santiago"),
    *("America/Sao_Paulo", "America/Mexico_City", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem"),
)


def at_clock_change(column: TimeColumn, times: np.ndarray, *, forward: bool) -> np.ndarray:
    """Which counted times a clock skips as it goes `forward`, or else shows twice.

    Times without a zone do not say where they are from, so any common rule will do.
    """
    if column.zone is not None and not column.on_clock:
        return np.zeros(len(times), bool)
    times, positions = np.unique(times, return_inverse=True)
    found = np.zeros(len(times), bool)
    for zone in [column.zone] if column.zone else _CHANGING_ZONES:
        # Such a time has the offset from before the change, and an hour later has the one from after.
        now, later = (zone_offsets((times + lead) // SECOND, zone, on_clock=True) for lead in (0, HOUR))
        found |= later > now if forward else later < now
    return found[positions]
