"""The features of known and past columns. A window is the `n` rows from `first`."""

import numpy as np

from sapwood.forecast.features import order
from sapwood.forecast.features.arrays import Series, Work
from sapwood.forecast.features.effects import deviation_of, take_out_effect
from sapwood.forecast.features.seasonal import mean_of
from sapwood.runtime.compiler.jit import kernel

_MAX_DEVIATIONS = 30  # from a known column's mean, beyond which its effect grows no further


@kernel(inner=True)
def _cell(series: Series, columns: np.ndarray, column: int, table: int, row: int) -> float:
    """A number as it stands, or a category's entry; the last entry is for a missing or unseen one."""
    value = float(columns[column, row])
    start, stop = series.table_starts[table], series.table_starts[table + 1]
    if start == stop:
        return value if abs(value) < np.inf else np.nan
    return float(series.tables[start + int(value) if 0 <= value < stop - start else stop - 1])


@kernel(inner=True)
def _read_column(
    series: Series, columns: np.ndarray, column: int, table: int, first: int, n: int, work: Work
) -> None:
    """Into `work.column`, with its mean and its deviation."""
    values = work.column[:n]
    for at in range(n):
        values[at] = _cell(series, columns, column, table, first + at)
    work.means[table] = mean_of(values, 0, n)
    work.deviations[table] = deviation_of(values, work.means[table])


@kernel(inner=True)
def take_out_known(series: Series, first: int, n: int, season: int, n_recent: int, work: Work) -> None:
    """Leave the first line of `work.targets` as if each known column had stayed at its mean."""
    targets, values = work.targets[0, :n], work.column[:n]
    for index in range(len(series.known)):
        _read_column(series, series.known, index, index, first, n, work)
        work.recent_means[index] = mean_of(values, n - n_recent, n)
        work.effects[index] = take_out_effect(
            targets, values, work.means[index], work.deviations[index], season
        )


@kernel(inner=True)
def describe_past(series: Series, first: int, n: int, work: Work, out: np.ndarray) -> None:
    """Each past column's last value, and how far that and the one before stand from its mean."""
    values = work.column[:n]
    for index in range(len(series.past)):
        table, place = len(series.known) + index, order.FEATURES_PER_PAST * index
        _read_column(series, series.past, index, table, first, n, work)
        mean, deviation = work.means[table], work.deviations[table]
        out[place + order.PAST_VALUE] = values[-1]
        out[place + order.PAST_LAST] = (values[-1] - mean) / deviation
        out[place + order.PAST_SECOND_LAST] = (values[-2] - mean) / deviation if n > 1 else np.nan


@kernel(inner=True)
def describe_leads(series: Series, first: int, n: int, row: int, work: Work, out: np.ndarray) -> None:
    """Each past column as it stood its lead before the `row` to forecast, if that is in the window."""
    for index in range(len(series.past)):
        table, place = len(series.known) + index, order.FEATURES_PER_PAST * index
        earlier = row - series.leads[index]
        value = _cell(series, series.past, index, table, earlier) if first <= earlier < first + n else np.nan
        out[place + order.PAST_AT_LEAD] = (value - work.means[table]) / work.deviations[table]


@kernel(inner=True)
def describe_known(series: Series, begin: int, row: int, stop: int, work: Work, out: np.ndarray) -> float:
    """The known columns at the `row` to forecast, beside what they were. Returns their total effect.

    Only the rows from `begin` up to `stop` are read.
    """
    effect, season = 0.0, series.seasons[0] if len(series.seasons) else 1
    earlier = row - max(season, 2)
    for index in range(len(series.known)):
        now = _cell(series, series.known, index, index, row) if row < stop else np.nan
        before = _cell(series, series.known, index, index, row - 1) if row <= stop else np.nan
        last_cycle = _cell(series, series.known, index, index, earlier) if begin <= earlier < stop else np.nan
        mean, deviation = work.means[index], work.deviations[index]
        place, size = order.FEATURES_PER_KNOWN * index, abs(mean) + deviation + 1e-300
        out[place + order.KNOWN_VALUE] = now
        out[place + order.KNOWN_NOW] = (now - mean) / size
        out[place + order.KNOWN_CHANGE] = (now - work.recent_means[index]) / size
        out[place + order.KNOWN_BEFORE] = (before - mean) / size
        out[place + order.KNOWN_LAST_CYCLE] = (last_cycle - mean) / size
        if now == now and work.effects[index] != 0:
            limit = _MAX_DEVIATIONS * deviation
            effect += work.effects[index] * min(max(now - mean, -limit), limit)
    return effect
