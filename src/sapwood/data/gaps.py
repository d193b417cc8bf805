"""The `gap` argument: how much time lies between the training rows and the validation rows."""

import datetime
import math
import numbers
import re
from typing import Any, NamedTuple

import numpy as np

from sapwood.runtime.errors import SettingError
from sapwood.table.columns import NANOSECONDS, RawColumn, Times, nanoseconds_of

_DAY = 86400
_SECONDS = {
    name: seconds
    for seconds, names in (
        (1, "s sec second seconds"),
        (60, "min minute minutes"),
        (3600, "h hour hours"),
        (_DAY, "d day days"),
        (7 * _DAY, "w week weeks"),
    )
    for name in names.split()
}
_SPELLING = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*")


class Gap(NamedTuple):
    """In seconds where it `has_unit`; otherwise in the time column's own units, which for dates are days."""

    amount: float
    has_unit: bool = False

    def in_units_of(self, column: RawColumn) -> float:
        if isinstance(column, Times):
            return round(self.amount * (1 if self.has_unit else _DAY) * column.per_second)
        if self.has_unit:
            raise SettingError("The time column holds numbers, so give gap as a number in the same units.")
        return self.amount


class TimeWithGap(NamedTuple):
    """A `time` argument that carries its gap to wherever the rows are split."""

    time: Any
    gap: Gap


def read_gap(gap: Any, time: Any) -> Gap | None:
    """From a number, a duration or text such as "7d". `time` is the argument that it goes with."""
    if gap is None:
        return None
    if time is None:
        raise SettingError("gap is a span of time, so it needs time as well.")
    found = gap if isinstance(gap, Gap) else Gap(math.nan)
    if isinstance(gap, datetime.timedelta | np.timedelta64):
        found = Gap(nanoseconds_of(gap) / NANOSECONDS, has_unit=True)
    elif isinstance(gap, numbers.Real) and not isinstance(gap, bool):
        found = Gap(float(gap))
    elif isinstance(gap, str) and (match := _SPELLING.fullmatch(gap.lower())):
        found = Gap(float(match[1]) * (_SECONDS.get(match[2], math.nan) if match[2] else 1), bool(match[2]))
    if not 0 <= found.amount < 1e19:
        raise SettingError(
            "gap must be a number from 0 up, a duration, or text such as '30s', '15min', '12h', '7d' "
            f"or '2w', not {gap!r}."
        )
    return found


def with_gap(time: Any, gap: Any) -> Any:
    """The `time` and `gap` arguments as one value, for `split_of`."""
    found = read_gap(gap, time)
    return time if found is None else TimeWithGap(time, found)
