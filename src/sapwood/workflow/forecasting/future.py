"""What a file asks to have forecast: the rows after each series' last target."""

import datetime
from dataclasses import replace

import numpy as np
import polars as pl

from sapwood.files.cells.text import CELLS
from sapwood.forecast.fitted import FittedForecast
from sapwood.forecast.series.keys import Key, key_label
from sapwood.forecast.series.layout import TableLayout
from sapwood.forecast.series.rows import history_and_future, sorted_rows, target_values
from sapwood.runtime.errors import DataError, counted, listed, unwarned, warn
from sapwood.runtime.threads import thread_count
from sapwood.table.frames import as_table
from sapwood.workflow.forecasting.columns import SeriesColumns
from sapwood.workflow.frontend import option


def no_future_error(columns: SeriesColumns) -> DataError:
    return DataError(
        f"The table has no rows for the future, where {listed(columns.known)} must be known. Add a row "
        f"with a blank {columns.target!r} for each period to forecast, or leave out {option('known')}."
    )


def has_history(frame: pl.DataFrame, target: str) -> bool:
    return target in frame.columns and frame[target].count() > 0


def forecasts_for(
    fitted: FittedForecast, frame: pl.DataFrame, coverage: float | None, *, is_newer: bool
) -> pl.DataFrame | None:
    """The table's future rows, in its order. With no known columns, every other step of the horizon follows.

    `is_newer` says that the model has not seen the table. None means that known columns have no future.
    """
    # A model from Python would answer in the kind of frame, and the spelling of dates, that it was given.
    time = fitted.layout.time
    time = replace(time, is_text=False, pattern=None) if time.is_text else time
    fitted = replace(fitted, layout=replace(fitted.layout, frame_kind="polars", time=time))
    layout, n_threads = fitted.layout, thread_count(None)
    history = frame if is_newer and has_history(frame, layout.target) else None
    future = _future_of(fitted, frame, history)
    asked = fitted.predict(future, coverage, history, n_threads) if len(future) else None
    if asked is not None and layout.frequency.is_binned and (layout.repeats or not layout.known):
        asked = _at_period_starts(layout, asked)
    keys = [pl.nth(at) for at in range(len(layout.series) + 1)]
    if layout.known or (asked is not None and len(asked) >= fitted.n_series * fitted.model.horizon):
        return asked
    every: pl.DataFrame = fitted.predict(None, coverage, history, n_threads)
    if asked is None:
        return every
    both = pl.concat([asked, every], how="vertical_relaxed")
    return both.filter(pl.struct(keys).is_first_distinct())


def _at_period_starts(layout: TableLayout, forecasts: pl.DataFrame) -> pl.DataFrame:
    """A forecast of a whole week does not bear the date of whichever of its days came first."""
    times, codes = layout.time.read(as_table(forecasts).column(len(layout.series)))
    starts = layout.time_cells(layout.frequency.periods(times)[codes], times[codes])
    return forecasts.with_columns(pl.Series(layout.time.name, starts))


def _future_of(fitted: FittedForecast, frame: pl.DataFrame, newer: pl.DataFrame | None) -> pl.DataFrame:
    """Without the rows that the horizon does not reach, since a calendar of prices may run on for a year."""
    layout, horizon = fitted.layout, fitted.model.horizon
    if has_history(frame, layout.target) and not frame[layout.target].has_nulls():
        return frame.clear()
    future = sorted_rows(table := as_table(frame), layout.time, layout.series_names)
    if has_history(frame, layout.target):
        future = history_and_future(future, target_values(table, layout.target))[1]
    with unwarned():  # predicting will warn
        history, given = fitted.history_with(newer)
    latest, positions = history.ends[given].max(), history.positions_of(future.keys)[1]
    origins = np.append(history.ends, latest)[np.minimum(positions, len(history.ends))]
    series, wanted = future.series, layout.frequency.periods(future.times)[future.time_codes]
    if layout.known and len(series):
        unplanned = np.setdiff1d(np.flatnonzero(origins == latest), series)
        _warn_of_unplanned(layout, [future.keys[at] for at in unplanned])
    # A series that fell silent, but is asked for beyond its own horizon, is forecast across the gap.
    is_far = (wanted >= origins[series] + horizon) & (wanted >= latest) & (wanted < latest + horizon)
    origins[series[is_far]] = latest
    is_kept = (wanted >= origins[series]) & (wanted < origins[series] + horizon)
    if not is_kept.any():  # predicting says what is wrong with them
        return frame[np.sort(future.positions)]
    if n_left_out := np.count_nonzero(~is_kept):
        warn(
            f"Left out {counted(int(n_left_out), 'row')} with no target outside the next "
            f"{counted(horizon, 'period')}, which is the fit's {option('horizon')}.",
            kind="beyond_horizon",
        )
    return frame[np.sort(future.positions[is_kept])]


def with_plain_times(forecasts: pl.DataFrame, name: str) -> pl.DataFrame:
    """For a text file: its times as people write them, with no needless clock or fraction of a second."""
    times = forecasts[name].alias(CELLS)
    if not isinstance(times.dtype, pl.Datetime):
        return forecasts
    are_days = (times.dt.time() == datetime.time()).all()
    pattern = "%F %T%.f%:z" if times.dtype.time_zone else "%F" if are_days else "%F %T%.f"
    return forecasts.with_columns(times.dt.to_string(pattern).alias(name))


def _warn_of_unplanned(layout: TableLayout, keys: list[Key]) -> None:
    if keys:
        warn(
            f"There is no forecast for {len(keys):,} of the series, such as "
            f"{key_label(layout.series, keys[0])}, since no row gives their future {listed(layout.known)}.",
            kind="series_without_future",
            columns=layout.series_names,
        )
