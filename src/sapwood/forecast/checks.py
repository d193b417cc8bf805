"""Checking that a forecaster from a file is consistent."""

import numpy as np

from sapwood.forecast.fitted import FittedForecast
from sapwood.forecast.model import check_forecast_model
from sapwood.forecast.series.history.grid import History
from sapwood.forecast.series.keys import identity
from sapwood.forecast.series.layout import TableLayout
from sapwood.forecast.series.panels import training_panel
from sapwood.forecast.series.times.frequency import DAY, N_MONTH_SLOTS, WEEK, Frequency
from sapwood.forecast.series.times.spellings import PATTERNS
from sapwood.model.checks import check_schema, is_vector, require
from sapwood.runtime.limits import MAX_SEASON, MAX_SEASONS
from sapwood.table.schema import Column, Schema

_LARGEST = 2**60  # of a time or a period, so that sums of them cannot overflow


def check_fitted_forecast(fitted: FittedForecast) -> None:
    layout, schema, history = fitted.layout, fitted.schema, fitted.history
    check_schema(schema)
    _check_layout(layout, schema)
    _check_history(history, layout, schema)
    horizon, backtest = fitted.model.horizon, fitted.backtest
    for figures, length in (
        (backtest.overall, 1),
        (backtest.by_step, horizon),
        (backtest.by_series, fitted.n_series),
    ):
        require(all(is_vector(values, "f8", length) for values in figures), "its backtest lacks a figure")
    require(
        is_vector(backtest.levels, "f8") and is_vector(backtest.coverage, "f8", len(backtest.levels)),
        "its backtest lacks a coverage",
    )
    shown = backtest.shown_forecasts
    require(
        is_vector(backtest.shown_origins, "i8", fitted.n_series)
        and shown.dtype == "f8"
        and shown.shape == (fitted.n_series, horizon),
        "its backtest does not match its series",
    )
    check_forecast_model(fitted.model, training_panel(layout, schema, history, horizon))


def _check_layout(layout: TableLayout, schema: Schema) -> None:
    time, known = layout.time, schema.columns[: len(layout.known)]
    require(len(set(layout.role_names)) == len(layout.role_names), "a column has two roles")
    require(layout.known == tuple(column.name for column in known), "a known column is not in its schema")
    require(all(schema.columns[index].kind != "text" for index in schema.used), "it reads free text")
    require(
        time.pattern in (None, *PATTERNS) and time.order in (None, "dmy", "mdy"), "its times have no spelling"
    )
    require(time.are_dates == (layout.frequency.unit != "number"), "its frequency does not match its times")
    require(list(layout.seasons) == sorted(set(layout.seasons)), "its seasons are not in order")
    is_bounded = len(layout.seasons) <= MAX_SEASONS and max(layout.seasons, default=0) <= MAX_SEASON
    require(is_bounded, "its seasons are too many or too long")
    for name, zone in [(time.name, time.zone), *((key.name, key.zone) for key in layout.series)]:
        check_schema(Schema((Column(name, "date", "datetime", zone=zone),), (), named=True))
    _check_frequency(layout.frequency)


def _check_frequency(frequency: Frequency) -> None:
    require(0 < frequency.length < _LARGEST, "its periods have no length")
    require(0 <= frequency.shift < DAY and 0 <= frequency.slack < _LARGEST, "its times have no place")
    slots = list(frequency.slots)
    n_places = N_MONTH_SLOTS if frequency.unit == "month" else WEEK // frequency.length
    is_rising = slots == sorted(set(slots)) and all(0 <= slot < n_places for slot in slots)
    require(is_rising and (frequency.unit != "month" or len(slots) <= 2), "its open periods are out of range")


def _check_history(history: History, layout: TableLayout, schema: Schema) -> None:
    n_series, n_rows = history.starts.size, history.values.size
    for numbers in (history.anchors, history.starts, history.lengths):
        is_small = is_vector(numbers, "i8", n_series) and ((numbers > -_LARGEST) & (numbers < _LARGEST)).all()
        require(is_small, "its series have no place in time")
    lengths = history.lengths.tolist()
    require(n_series and min(lengths) > 0 and sum(lengths) == n_rows, "its series do not match their values")
    require(
        is_vector(history.values, "f8") and not np.isinf(history.values).any(), "a past value is no number"
    )
    columns = history.columns
    require(
        columns.dtype == "f4" and columns.shape == (len(schema.used), n_rows), "its history lacks a column"
    )
    for index, values in zip(schema.used, columns, strict=True):
        if n_categories := len(schema.columns[index].categories):
            require(not ((values < 0) | (values >= n_categories)).any(), "a past category is unknown")
    require(len(history.levels) == len(layout.series), "its series have no keys")
    for column, levels in zip(layout.series, history.levels, strict=True):
        allowed = int if column.are_dates else str | int | float
        is_plain = is_vector(levels, "O") and all(isinstance(level, allowed) for level in levels.tolist())
        require(is_plain, "a series' key is no plain value")
    require(len(set(map(identity, history.keys))) == len(history.keys) == n_series, "its series' keys repeat")
