"""The cycles that a frequency has: their lengths, and each period's place in them."""

import numpy as np

from sapwood.forecast.series.times.frequency import DAY, HOUR, MINUTE, MONDAY, WEEK, Frequency, day_of_month
from sapwood.runtime.limits import MAX_SEASON

_YEAR = 52 * WEEK  # so that a year back is the same day of the week
_N_SHORTEST = 2


def seasons_of(frequency: Frequency) -> tuple[int, ...]:
    """The shortest cycles that hold a whole number of periods, in periods."""
    if frequency.unit == "number":
        return ()
    if frequency.unit == "month":
        counts = [12 * max(len(frequency.slots), 1) / frequency.stride]
    else:
        length = frequency.length
        cycles = [MINUTE, HOUR] if length < MINUTE else [DAY, WEEK, _YEAR]
        counts = [_periods_in(cycle, frequency) for cycle in cycles]
    whole = sorted({int(count) for count in counts if 2 <= count <= MAX_SEASON and count % 1 == 0})
    return tuple(whole[:_N_SHORTEST])


def _periods_in(cycle: int, frequency: Frequency) -> float:
    if not frequency.slots or cycle < DAY:
        return cycle / frequency.length
    if cycle == DAY:
        return len({slot % (DAY // frequency.length) for slot in frequency.slots})
    return cycle // WEEK * len(frequency.slots)


def calendar_of(frequency: Frequency, clock: np.ndarray) -> np.ndarray:
    """Parts x times: the time of day, the weekday, the day of the month and of the year, or the month."""
    dates, parts = (clock // DAY).astype("M8[D]"), []
    if frequency.unit == "month":
        parts += [dates.astype("M8[M]").astype(np.int64) % 12] if frequency.stride % 12 else []
        parts += [day_of_month(clock) > frequency.slots[0]] if len(frequency.slots) > 1 else []
    elif frequency.unit != "number":
        parts += [clock % DAY / HOUR] if frequency.length % DAY else []
        parts += [(clock - MONDAY) // DAY % 7] if frequency.length % WEEK else []
        parts += [day_of_month(clock)] if frequency.unit == "day" else []
        parts += [(dates - dates.astype("M8[Y]")).astype(np.int64)]
    return np.array(parts, np.float32).reshape(len(parts), len(clock))
