"""A fitted forecaster, and its forecasts."""

import numbers
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.forecast.backtest.intervals import N_TERMS, Spreads, interval_bounds
from sapwood.forecast.features.order import COUNT
from sapwood.forecast.features.rows import RowLayout, every_step, n_features, n_rivals, window_for
from sapwood.forecast.panel import Panel, Point
from sapwood.forecast.points.model import N_AGES, PointModel, predict_points
from sapwood.forecast.points.newcomers import Newcomers, predict_newcomers
from sapwood.forecast.points.trees import schema_of
from sapwood.model.checks import check_ensemble, is_vector, require
from sapwood.runtime.errors import SettingError


@dataclass(frozen=True, eq=False)
class ForecastModel:
    point: Point
    points: PointModel
    trust: float  # the share of the learned correction that is added to the base forecast
    spreads: Spreads
    newcomers: Newcomers

    @property
    def horizon(self) -> int:
        return self.points.layout.horizon

    @property
    def window(self) -> int:
        """How many rows of history a forecast reads, up to a series' last known target."""
        return self.points.layout.window


class Forecast(NamedTuple):
    """Series x steps."""

    prediction: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None


def forecast(
    model: ForecastModel, panel: Panel, coverage: float | None = None, n_threads: int = 1
) -> Forecast:
    """The periods after each series' history, with intervals if a `coverage` is given."""
    if coverage is not None and not (isinstance(coverage, numbers.Real) and 0 < coverage < 1):
        raise SettingError(f"The coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}.")
    origins = every_step(np.arange(panel.n_series), panel.n_history, model.horizon)
    points = predict_points(model.points, panel, origins, n_threads)
    values, is_new = points.values(model.trust), points.facts[:, COUNT] == 0
    bounds = () if coverage is None else interval_bounds(model.spreads, points, values, float(coverage))
    if is_new.any():
        values[is_new] = predict_newcomers(model.newcomers, panel, origins.take(is_new))
    if coverage is not None:
        least, most = np.quantile(model.newcomers.quantiles, [(1 - coverage) / 2, (1 + coverage) / 2])
        bounds[0][is_new] = np.minimum(least, values[is_new])
        bounds[1][is_new] = np.maximum(most, values[is_new])
    return Forecast(values, *bounds)


def _is_finite(array: np.ndarray, length: int | None = None) -> bool:
    return is_vector(array, "f8", length) and bool(np.isfinite(array).all())


def _check_tables(layout: RowLayout, sizes: tuple[int, ...]) -> None:
    require(len(layout.tables) == len(sizes), "a column has no table")
    for table, size in zip(layout.tables, sizes, strict=True):
        require(_is_finite(table, size + 1 if size else 0), "a column's table does not match its categories")


def check_forecast_model(model: ForecastModel, panel: Panel) -> None:
    """Prove that a model from a file suits the panel's seasons and columns, since kernels check no bounds."""
    points, spreads, newcomers = model.points, model.spreads, model.newcomers
    known, past, static = (columns.n_categories for columns in (panel.known, panel.past, panel.static))
    require(model.horizon > 0 and all(season > 1 for season in panel.seasons), "a period is too short")
    require(model.window == window_for(panel.seasons), "its window does not match its seasons")
    require(0 <= model.trust <= 1, "its trust is not a share")
    leads = points.layout.leads
    require(len(leads) == len(past) and all(0 < lead < 2**31 for lead in leads), "a lead is out of range")
    profile = points.layout.profile
    require(
        _is_finite(profile) and len(profile) in (0, panel.season), "its profile does not match its season"
    )
    _check_tables(points.layout, known + past + static)
    _check_tables(newcomers.layout, known + static)
    require(_is_finite(points.blend, 2 * n_rivals(panel) + 2), "its blend does not match its seasons")
    require(
        _is_finite(points.after_zeros, N_AGES) and _is_finite(spreads.weights, N_TERMS), "a weight is absent"
    )
    require(_is_finite(spreads.errors) and 0 <= spreads.n_independent < np.inf, "its errors are not numbers")
    require(_is_finite(newcomers.quantiles) and len(newcomers.quantiles), "a new series has no forecast")
    require(np.isfinite([newcomers.centre, newcomers.unit]).all(), "a new series has no forecast")
    n_inputs = len(known) + 1 + len(static) + len(panel.calendar)
    for trees, width in ((points.trees, n_features(panel)), (newcomers.trees, n_inputs)):
        check_ensemble(trees, schema_of(width))
