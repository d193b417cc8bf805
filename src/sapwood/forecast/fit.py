"""A whole fit: the backtest, and then the model of all the history."""

import numpy as np

from sapwood.forecast.backtest.accuracy import Backtest
from sapwood.forecast.backtest.run import backtest
from sapwood.forecast.model import ForecastModel
from sapwood.forecast.panel import Panel, Point
from sapwood.forecast.points.model import fit_points
from sapwood.forecast.points.newcomers import fit_newcomers
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError

_MAX_TARGET = 1e250  # sums of errors, and forecasts of growth, must not overflow


def fit_forecast(
    panel: Panel, horizon: int, point: Point, seed: int, n_threads: int
) -> tuple[ForecastModel, Backtest]:
    if np.isnan(panel.values).all():
        raise DataError("The target has no known value, so there is nothing to forecast from.")
    if max(np.nanmax(panel.values), -np.nanmin(panel.values)) > _MAX_TARGET:
        raise DataError("The target holds infinity, or numbers beyond 1e250; mend or rescale it.")
    progress.report("Backtesting", 0)
    with progress.reporting(None):
        tested, trust, spreads = backtest(panel, horizon, point, seed, n_threads)
    progress.report("Learning from all the history", 0)
    with progress.reporting(None):
        points = fit_points(panel, panel.n_history, horizon, point, seed, n_threads)
        newcomers = fit_newcomers(panel, horizon, point, seed)
    return ForecastModel(point, points, trust, spreads, newcomers), tested
