"""The time column: dates, text or whole numbers to the times that a frequency counts, and back."""

import datetime
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.forecast.series.frames import CellType
from sapwood.forecast.series.runs import factorized
from sapwood.forecast.series.times.frequency import DAY, MINUTE, SECOND, Frequency
from sapwood.forecast.series.times.spellings import (
    CODES,
    TEXT_PATTERNS,
    coded_pattern,
    from_coded,
    from_pattern,
    from_text,
)
from sapwood.runtime.errors import DataError
from sapwood.table.columns import (
    EXACT_INTEGERS,
    Categorical,
    Numbers,
    RawColumn,
    Times,
    check_present,
    require_one_clock,
    spelled,
    zone_named,
)
from sapwood.table.dates import zone_offsets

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
        distinct_cells, codes = _distinct_cells(column, self.name)
        cells = self._parsed(distinct_cells)
        zone = cells.zone if isinstance(cells, Times) else None
        if len(codes) and (isinstance(cells, Times), zone is None) != (self.are_dates, self.zone is None):
            raise DataError(
                f"The time column {self.name!r} held {self._held} in training; give it the same way."
            )
        times = cells.values if isinstance(cells, Numbers) else _microseconds(cells, self.name)
        distinct, positions = factorized(self._on_local_clock(times) if self.on_clock else times)
        return Stamps(distinct, positions[codes])

    def local(self, times: np.ndarray) -> np.ndarray:
        return times if self.on_clock else self._on_local_clock(times)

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
        cells = np.array(texts, object) if self.is_text else np.array(list(map(int, texts)))
        return cells[positions]

    def label(self, time: int) -> str:
        """For a message."""
        if self.pattern or not self.are_dates:
            return str(self.cells(np.array([time]))[0])
        clock = int(self.local(np.array([time]))[0])
        unit = "us" if clock % SECOND else "s" if clock % MINUTE else "m" if clock % DAY else "D"
        return str(np.datetime64(clock, "us").astype(f"M8[{unit}]")).replace("T", " ")

    @property
    def _held(self) -> str:
        if self.pattern in CODES:
            return f"numbers that spell dates, as {self.pattern},"
        return (
            f"dates {'with' if self.zone else 'without'} a time zone" if self.are_dates else "whole numbers"
        )

    def _parsed(self, cells: Numbers | Times | list[str]) -> Numbers | Times:
        if isinstance(cells, list):
            as_at_fit = (
                from_pattern(cells, self.pattern) if self.pattern in TEXT_PATTERNS and not self.zone else None
            )
            cells = as_at_fit or from_text(cells, self.name, self.order)[0]
        if isinstance(cells, Times):
            return _on_own_clocks(cells) if self.is_text and not self.zone else cells
        return (from_coded(cells.values, self.pattern) or cells) if self.pattern in CODES else cells

    def _on_local_clock(self, instants: np.ndarray) -> np.ndarray:
        return np.asarray(instants + zone_offsets(instants // SECOND, self.zone) * SECOND)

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
        cells, order = from_text(cells, name, None)
    if isinstance(cells, Numbers):
        pattern = coded_pattern(cells.values, name, given)
        return TimeColumn(name, pattern is not None, dtype, is_text=bool(texts), pattern=pattern)
    clocks = _on_own_clocks(cells)
    # Offsets would only make days uneven, and move an evening's rows to the next day.
    if texts and ((given and given.is_days_or_longer) or not np.ptp(_microseconds(clocks, name) % DAY)):
        cells = clocks
    found = TimeColumn(name, True, dtype, cells.zone, is_text=bool(texts), order=order)
    sample = list(zip(texts, _microseconds(cells, name).tolist(), strict=False))[:: len(texts) // 50 + 1]
    spellings = (replace(found, pattern=pattern) for pattern in (TEXT_PATTERNS if texts else ()))
    return next(
        (column for column in spellings if all(column._written(time) == text for text, time in sample)), found
    )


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
