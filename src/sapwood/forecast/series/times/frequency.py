"""A frequency: which period a time falls in, and which time stands for a period.

A time is an int64: a whole-number period as it is, or a date as microseconds since 1970 on some clock.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sapwood.runtime.errors import counted

Unit = Literal["number", "microsecond", "day", "month"]

SECOND = 10**6
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
WEEK = 7 * DAY
MONDAY = -3 * DAY  # the one before 1970, from which days and weeks are counted
FIRST_WEEKDAY, LAST_DAY, LAST_WEEKDAY = 0, 31, 32  # as days of a month
# From here on, the first Monday to the first Sunday, then the second of each, third, fourth and last.
FIRST_MONDAY, N_MONTH_SLOTS = 33, 33 + 5 * 7
YEARS = range(1500, 2200)  # whole numbers that may be taken for years

_NAMED_LENGTHS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


@dataclass(frozen=True)
class Frequency:
    """Periods of `stride` units. Each series keeps its own place in them, which one of its times gives.

    `slots` lists the periods of a week that exist, counted from Monday, where some are closed; of months, it
    lists the days that each has a period on. A time may be up to `slack` from its period's own. `shift` is
    added to a time before its day is taken. If `is_binned`, a period holds all times up to the next, and
    `slack` is the longest pause between them that it usually has.
    """

    unit: Unit
    stride: int = 1
    slots: tuple[int, ...] = ()
    slack: int = 0
    shift: int = 0
    is_binned: bool = False

    @property
    def length(self) -> int:
        """Of a period of days or less."""
        return self.stride * (DAY if self.unit == "day" else 1)

    @property
    def is_days_or_longer(self) -> bool:
        return self.unit in ("day", "month")

    @property
    def name(self) -> str:
        """Such as "week", "15 minutes" or "day, 5 a week"."""
        if self.unit == "number":
            return "period" if self.stride == 1 else counted(self.stride, "period")
        if self.unit == "month" and len(self.slots) > 1:
            return "half month"
        size, lengths = self.length, {**_NAMED_LENGTHS, "microsecond": 1}
        if self.unit == "month":
            lengths = {"year": 12, "quarter": 3, "month": 1}
        noun, length = next((noun, length) for noun, length in lengths.items() if size % length == 0)
        name = noun if size == length else counted(size // length, noun)
        return f"{name}, {len(self.slots)} a week" if self.slots and self.unit != "month" else name

    def periods(self, times: np.ndarray) -> np.ndarray:
        """The period of each time. One that is closed counts to the period before."""
        if self.unit == "number":
            return np.asarray(times // self.stride)
        if self.unit == "month":
            months, days = _months_and_days(times + self.shift)
            if len(self.slots) < 2:
                return np.asarray(months // self.stride)
            return np.asarray(2 * months + (days >= min(self.slots[1], 28)))
        periods: np.ndarray = (times + self.shift - MONDAY) // self.length
        if not self.slots:
            return periods
        weeks, places = np.divmod(periods, WEEK // self.length)
        return np.asarray(weeks * len(self.slots) + np.searchsorted(self.slots, places, "right") - 1)

    def times(self, periods: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """The time of each period, in a series that has the time `anchors`."""
        if self.is_binned:
            anchors = np.full_like(anchors, MONDAY if self.unit in ("microsecond", "day") else 0)
        if self.unit == "number":
            return np.asarray(periods * self.stride + anchors % self.stride)
        if self.unit == "month":
            return np.asarray(self._month_times(periods, anchors + self.shift) - self.shift)
        if self.slots:
            weeks, places = np.divmod(periods, len(self.slots))
            periods = weeks * (WEEK // self.length) + np.array(self.slots)[places]
        place = (anchors + self.shift - MONDAY) % self.length
        return np.asarray(periods * self.length + place + MONDAY - self.shift)

    def fits(self, times: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Whether each time is on the grid of a series that has the time `anchors`."""
        if self.is_binned:
            return np.ones(len(times), bool)
        return np.asarray(np.abs(self.times(self.periods(times), anchors) - times) <= self.slack)

    def _month_times(self, periods: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        own_months, days = _months_and_days(anchors)
        if self.slots:
            periods, places = np.divmod(periods, len(self.slots))
            days = np.array(self.slots)[places]
        else:
            days = np.where(_months_and_days(anchors + DAY)[1] == 1, LAST_DAY, days)
        months = (periods * self.stride + own_months % self.stride).astype("M8[M]")
        first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
        dates = np.minimum(first + (days - 1), last)
        dates = np.where(days == FIRST_WEEKDAY, np.busday_offset(first, 0, "forward"), dates)
        dates = np.where(days == LAST_WEEKDAY, np.busday_offset(last, 0, "backward"), dates)
        if self.slots and self.slots[0] >= FIRST_MONDAY:
            week, weekday = divmod(self.slots[0] - FIRST_MONDAY, 7)
            earliest = np.minimum(first + 7 * week, last - 6)
            dates = np.busday_offset(earliest, 0, "forward", weekmask=np.arange(7) == weekday)
        return np.asarray(dates.astype(np.int64) * DAY + anchors % DAY)


def _months_and_days(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Months since 1970, and the day of each from 1."""
    dates = (times // DAY).astype("M8[D]")
    months = dates.astype("M8[M]")
    return months.astype(np.int64), (dates - months).astype(np.int64) + 1


def day_of_month(times: np.ndarray) -> np.ndarray:
    return _months_and_days(times)[1]
