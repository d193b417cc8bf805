"""A first or last period that the rows cover only in part, so that its sum is too low."""

from dataclasses import replace

import numpy as np

from sapwood.forecast.series.layout import TableLayout
from sapwood.forecast.series.rows import Rows
from sapwood.forecast.series.runs import first_of_runs
from sapwood.forecast.series.times.frequency import Frequency
from sapwood.runtime.errors import DataError, warn

_USUAL = 0.8  # a quantile over the periods, so that one long closure does not set it


def with_usual_pause(frequency: Frequency, rows: Rows) -> Frequency:
    """A frequency that bins times keeps the longest pause between them that a period usually has."""
    times = rows.present_times()
    if not frequency.is_binned or len(times) < 2:
        return frequency
    firsts = np.flatnonzero(first_of_runs(frequency.periods(times[:-1])))
    longest = np.maximum.reduceat(np.diff(times), firsts)
    return replace(frequency, slack=int(np.quantile(longest, _USUAL, method="higher")))


def in_partial_periods(layout: TableLayout, rows: Rows) -> np.ndarray:
    """The table's rows in an outer period that they start or stop within, by more than a usual pause."""
    frequency = layout.frequency
    if layout.repeats != "sum" or not frequency.is_binned:
        return np.empty(0, int)
    pause = max(frequency.slack, with_usual_pause(frequency, rows).slack)  # newer rows may be few
    ends = rows.present_times()[[0, -1]]
    outer = frequency.periods(ends)
    start, stop = frequency.times(outer + np.arange(2), ends)
    is_partial = np.array([ends[0] - start >= pause, stop - ends[1] > pause])
    is_inside = np.isin(frequency.periods(rows.times), outer[is_partial])[rows.time_codes]
    first, last = (layout.time.label(int(time)) for time in ends)
    if is_inside.all():
        raise DataError(f"The rows run from {first} to {last}, so they give no whole {frequency.name}'s sum.")
    texts = (
        f"The rows start at {first}, within a {frequency.name}, so its sum counts as unknown.",
        f"The rows stop at {last}, within a {frequency.name}, so its sum is forecast, not learned from.",
    )
    for at in np.flatnonzero(is_partial):
        warn(texts[at], kind="partial_period", columns=[layout.time.name])
    return np.asarray(rows.positions[is_inside])
