"""Choosing a table's frequency, and the clock that its times are counted on."""

from dataclasses import replace

from sapwood.files.source import option
from sapwood.forecast.series.times.column import TimeColumn
from sapwood.forecast.series.times.frequency import Frequency
from sapwood.forecast.series.times.spacing import Steps, fitted_frequency, found_frequency
from sapwood.runtime.errors import DataError, SettingError

_FEW = 0.05  # with fewer steps of one period, timestamps mark events, and their common divisor means nothing


def clock_and_frequency(
    time: TimeColumn, steps: Steps, named: Frequency | None
) -> tuple[TimeColumn, Frequency]:
    """Dates with a zone follow its clock, unless they are evenly spaced in UTC and are hours, or only so."""
    frequency = _frequency(time, steps, named)
    if time.zone in (None, "UTC"):
        return time, frequency
    earlier, later = time.local(steps.earlier), time.local(steps.later)
    clock_steps = Steps(*(array[later > earlier] for array in (earlier, later, steps.counts)))
    on_clock = _frequency(time, clock_steps, named) if len(clock_steps.counts) else frequency

    def is_even(candidate: Frequency, counted: Steps) -> bool:
        return not (candidate.slack or candidate.is_binned) and bool(counted.keep_to(candidate).all())

    is_hourly = frequency.unit == "microsecond" and not frequency.slots and not on_clock.slots
    is_hourly = is_hourly and frequency.stride <= on_clock.stride < 2 * frequency.stride
    if is_even(frequency, steps) and (is_hourly or not is_even(on_clock, clock_steps)):
        return time, frequency
    return replace(time, on_clock=True), on_clock


def _frequency(time: TimeColumn, steps: Steps, named: Frequency | None) -> Frequency:
    if named is not None and (named.unit != "number") == time.are_dates:
        return fitted_frequency(named, steps)
    if named is not None and time.are_dates:
        raise SettingError(
            f"The time column {time.name!r} holds dates, so {option('frequency')} needs a unit, "
            f"such as '{named.stride}D'."
        )
    if len(steps.counts):
        found = found_frequency(steps, are_numbers=not time.are_dates)
        if found.unit == "microsecond" and steps.share(steps.later - steps.earlier == found.stride) < _FEW:
            raise DataError(
                f"The times in {time.name!r} are not evenly spaced. Give {option('frequency')}, such as "
                "'hour' or 'day', to put each row in the period that holds it."
            )
        return found
    raise DataError(
        f"No series has a target at two different times in {time.name!r}, so there is nothing to learn from. "
        f"Check the time column, and that {option('series')} names no column that changes with each row."
    )
