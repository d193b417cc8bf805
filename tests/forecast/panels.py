"""Panels from matrices of series x periods, and known processes to fill them."""

from collections.abc import Sequence

import numpy as np

from sapwood.forecast.fit import fit_forecast
from sapwood.forecast.model import forecast
from sapwood.forecast.panel import Columns, Panel


def _columns(columns: Sequence[np.ndarray], kept: np.ndarray) -> Columns:
    """An array of integers holds categories, and -1 for a missing one."""
    sizes = tuple(int(own.max()) + 1 if own.dtype.kind == "i" else 0 for own in columns)
    values = [np.where(own < 0, np.nan, own) if own.dtype.kind == "i" else own for own in columns]
    flat = np.array([own[kept] for own in values], np.float32).reshape(len(columns), kept.sum())
    return Columns(flat, sizes)


def make_panel(values, horizon, seasons=(), *, known=(), past=(), static=(), starts=0, ends=None):
    """A panel, and the targets of its future: the `horizon` periods from `ends`, by default the last."""
    values = np.atleast_2d(values).astype(float)
    n_series, n_periods = values.shape
    starts = np.broadcast_to(starts, n_series).astype(np.int64)
    ends = np.broadcast_to(n_periods - horizon if ends is None else ends, n_series)
    periods = np.arange(n_periods)
    kept = (starts[:, None] <= periods) & (periods < ends[:, None] + horizon)
    panel = Panel(
        np.where(periods < ends[:, None], values, np.nan)[kept],
        np.append(0, np.cumsum(kept.sum(axis=1))),
        ends - starts,
        starts,
        tuple(seasons),
        _columns(known, kept),
        _columns(past, kept),
        _columns(static, np.ones(n_series, bool)),
        np.array([periods % season for season in seasons], np.float32).reshape(len(seasons), n_periods),
    )
    return panel, np.take_along_axis(values, ends[:, None] + np.arange(horizon), axis=1)


def predicted(values, horizon, seasons=(), point="mean", coverage=0.9, **inputs):
    """The forecast of the last periods, what then happened, and the backtest."""
    panel, actuals = make_panel(values, horizon, seasons, **inputs)
    model, backtest = fit_forecast(panel, horizon, point, 0, 1)
    return forecast(model, panel, coverage), actuals, backtest


def seasonal_means(random, n_series, n_periods, season=12):
    """Series of many sizes, each with its own phase."""
    angles = 2 * np.pi * (np.arange(n_periods) / season + random.random((n_series, 1)))
    return np.exp(random.normal(4, 0.7, (n_series, 1))) * (1 + 0.3 * np.sin(angles))
