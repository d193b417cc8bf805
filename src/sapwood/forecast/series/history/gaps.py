"""Periods that a series has no row for."""

import numpy as np

from sapwood.files.source import option
from sapwood.forecast.series.history.cells import Cells
from sapwood.forecast.series.history.grid import History, check_size, on_grid
from sapwood.forecast.series.history.known_in_gaps import fill_known
from sapwood.forecast.series.keys import Key
from sapwood.forecast.series.layout import TableLayout
from sapwood.forecast.series.runs import first_of_runs, last_of_runs
from sapwood.forecast.series.times.clock_changes import at_clock_change
from sapwood.runtime.errors import DataError, counted

# The first or last few rows are strays beyond a void that is this many times the span of all the others.
_MAX_STRAYS, _VOID_RATIO, _SHORTEST_VOID = 3, 2, 50
# Where all series are filled with zeros up to the last row, a void of this many periods and rows will do.
_SHORTEST_VOID_OF_ZEROS, _ROWS_IN_VOID = 10, 100
_LONGEST_CLOCK_CHANGE = 3600  # in periods, of a second each
_IRREGULAR_SHARE = 0.9  # of absent periods, past which the frequency is more likely wrong


def filled(
    layout: TableLayout, cells: Cells, keys: list[Key], anchors: np.ndarray, ends: np.ndarray, n_known: int
) -> History:
    """Every period of each series, up to its end. Each series must have a cell."""
    starts = cells.periods[first_of_runs(cells.series)]
    n_cells = (ends - starts).sum(dtype=float)
    if n_cells > len(cells.values):
        _check_strays(layout, cells, keys, anchors)
        if layout.gaps is None:
            _check_gaps(layout, cells, keys, anchors)
        check_size(
            n_cells, len(cells.values), f"Filling the gaps at this frequency ({layout.frequency.name})"
        )
    history = on_grid(cells, keys, anchors, starts, ends, 0.0 if layout.gaps == "zero" else np.nan)
    if layout.gaps == "zero" and n_known and n_cells > len(cells.values):
        fill_known(history, cells, n_known)
    return history


def ends_of(layout: TableLayout, cells: Cells, latest: int, first_blank: np.ndarray) -> np.ndarray:
    """Where absent periods are zeros, a series goes on to the `latest` period, or to its first blank row."""
    ends: np.ndarray = cells.periods[last_of_runs(cells.series)] + 1
    return np.maximum(ends, np.minimum(latest + 1, first_blank)) if layout.gaps == "zero" else ends


def _check_strays(layout: TableLayout, cells: Cells, keys: list[Key], anchors: np.ndarray) -> None:
    periods = np.unique(cells.periods)
    core, voids = periods[_MAX_STRAYS:-_MAX_STRAYS], np.diff(periods)
    if len(core) <= _MAX_STRAYS:
        return
    limits = np.full(2, max(_VOID_RATIO * np.ptp(core), _SHORTEST_VOID), float)
    if layout.gaps == "zero" and len(keys) > 1:
        usual = max(_VOID_RATIO * np.diff(core).max(), _ROWS_IN_VOID * np.ptp(core) / len(cells.periods))
        limits[1] = min(limits[1], max(usual, _SHORTEST_VOID_OF_ZEROS))
    for before in (*range(_MAX_STRAYS), *range(len(voids) - _MAX_STRAYS, len(voids))):
        is_late, void = before >= _MAX_STRAYS, voids[before]
        stray = periods[before + is_late]
        n_beyond = np.count_nonzero(cells.periods >= stray if is_late else cells.periods <= stray)
        if void <= limits[int(is_late)] or n_beyond > _MAX_STRAYS:
            continue
        series = cells.series[np.argmax(cells.periods == stray)]
        raise DataError(
            f"The time {layout.period_label(stray, anchors[series])}{layout.of_series(keys[series])} lies "
            f"{void:,} periods ({layout.frequency.name}) from the rest of the table; correct or drop its row."
        )


def _check_gaps(layout: TableLayout, cells: Cells, keys: list[Key], anchors: np.ndarray) -> None:
    before = np.flatnonzero((np.diff(cells.periods) > 1) & (cells.series[1:] == cells.series[:-1]))
    firsts, stops = cells.periods[before] + 1, cells.periods[before + 1]
    if layout.frequency.unit == "microsecond":  # an hour that the clock skipped is no gap
        gap_anchors = anchors[cells.series[before]]
        ends = [layout.frequency.times(periods, gap_anchors) for periods in (firsts, stops - 1)]
        is_skipped = np.all([at_clock_change(layout.time, times, forward=True) for times in ends], axis=0)
        is_real = ~is_skipped | (stops - firsts > _LONGEST_CLOCK_CHANGE * 10**6 // layout.frequency.length)
        before, firsts, stops = before[is_real], firsts[is_real], stops[is_real]
    if not len(before):
        return
    period, series = int(firsts.min()), cells.series[before[firsts.argmin()]]
    n_absent = int((stops - firsts).sum(dtype=float))
    when, advice = layout.period_label(period, anchors[series]), ""
    if n_absent > _IRREGULAR_SHARE * (n_absent + len(cells.periods)):
        advice = f" If the rows are not regular, give {option('frequency')} too, such as 'day'."
    raise DataError(
        f"There is no row{layout.of_series(keys[series])} for {when}, "
        f"the first of {counted(n_absent, 'absent period')} at this frequency ({layout.frequency.name}). "
        f"Give {option('gaps')} as 'zero' if no row means that the target was 0, or as 'unknown' if it was "
        f"not recorded, as on a holiday.{advice}"
    )
