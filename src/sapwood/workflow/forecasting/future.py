"""What a file asks to have forecast: the rows after each series' last target."""

from dataclasses import replace

import numpy as np
import polars as pl

from sapwood.forecast.fitted import FittedForecast
from sapwood.forecast.series.keys import Key, key_label
from sapwood.forecast.series.layout import TableLayout
from sapwood.forecast.series.rows import Rows, history_and_future, last_of_runs, sorted_rows, target_values
from sapwood.runtime.errors import DataError, counted, listed, warn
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
    future = _future_of(fitted, frame)
    asked = fitted.predict(future, coverage, history, n_threads) if len(future) else None
    keys = [pl.nth(at) for at in range(len(layout.series) + 1)]
    if layout.known or (asked is not None and len(asked) >= fitted.n_series * fitted.model.horizon):
        return asked
    every: pl.DataFrame = fitted.predict(None, coverage, history, n_threads)
    if asked is None:
        return every
    both = pl.concat([asked, every], how="vertical_relaxed")
    return both.filter(pl.struct(keys).is_first_distinct())


def _future_of(fitted: FittedForecast, frame: pl.DataFrame) -> pl.DataFrame:
    """Without the rows that the horizon does not reach, since a calendar of prices may run on for a year."""
    layout, horizon = fitted.layout, fitted.model.horizon
    if has_history(frame, layout.target) and not frame[layout.target].has_nulls():
        return frame.clear()
    future, origins, latest = _future_and_origins(fitted, frame)
    series, wanted = future.series, layout.frequency.periods(future.times)[future.time_codes]
    if layout.known and len(series):
        unplanned = np.setdiff1d(np.flatnonzero(origins == latest), series)
        _warn_of_unplanned(layout, [future.keys[at] for at in unplanned])
    # A series that fell silent, but is asked for beyond its own horizon, is forecast across the gap.
    is_far = (wanted >= origins[series] + horizon) & (wanted >= latest) & (wanted < latest + horizon)
    origins[series[is_far]] = latest
    is_beyond = wanted >= origins[series] + horizon
    is_kept = ~is_beyond & (wanted >= origins[series])
    if not is_kept.any():  # predicting says what is wrong with them
        return frame[np.sort(future.positions)]
    if is_beyond.any():
        warn(
            f"Left out {counted(int(is_beyond.sum()), 'row')} of the future, which a horizon of {horizon:,} "
            f"does not reach; a fit with a longer {option('horizon')} would.",
            kind="beyond_horizon",
        )
    return frame[np.sort(future.positions[is_kept])]


def _future_and_origins(fitted: FittedForecast, frame: pl.DataFrame) -> tuple[Rows, np.ndarray, int]:
    """The future rows; the period after the history of each of the table's series; and after all history."""
    layout, table = fitted.layout, as_table(frame)
    rows = sorted_rows(table, layout.time, layout.series_names)
    if not has_history(frame, layout.target):
        ends, positions = fitted.history.ends, fitted.history.positions_of(rows.keys)[1]
        return rows, np.append(ends, ends.max())[np.minimum(positions, len(ends))], int(ends.max())
    history, future = history_and_future(rows, target_values(table, layout.target))
    lasts = history.take(last_of_runs(history.series))
    ends = layout.frequency.periods(rows.times)[lasts.time_codes] + 1
    origins = np.full(len(rows.keys), ends.max())
    origins[lasts.series] = ends
    return future, origins, int(ends.max())


def _warn_of_unplanned(layout: TableLayout, keys: list[Key]) -> None:
    if keys:
        warn(
            f"There is no forecast for {len(keys):,} of the series, such as "
            f"{key_label(layout.series, keys[0])}, since no row gives their future {listed(layout.known)}.",
            kind="series_without_future",
            columns=layout.series_names,
        )
