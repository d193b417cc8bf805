"""A forecaster as it is kept and saved: the table's layout, each series' recent history, and the model."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sapwood.forecast.backtest.accuracy import Backtest
from sapwood.forecast.fit import fit_forecast
from sapwood.forecast.model import ForecastModel, forecast
from sapwood.forecast.panel import Point
from sapwood.forecast.series.frames import beside, new_frame, with_columns_at_hand
from sapwood.forecast.series.future import Request, read_future, whole_horizon
from sapwood.forecast.series.history.grid import History, check_horizon
from sapwood.forecast.series.keys import key_label
from sapwood.forecast.series.layout import TableLayout, positions_of
from sapwood.forecast.series.panels import forecast_panel, training_panel
from sapwood.forecast.series.reading import Settings, read_series, with_newer_rows
from sapwood.model.facts import TrainingFacts
from sapwood.table.frames import as_table
from sapwood.table.schema import Schema
from sapwood.table.target import Target

RESULT_COLUMNS = ("prediction", "lower", "upper")
_HORIZONS_KEPT = 4  # so that a chart has some history before the backtest's forecast


class Recent(NamedTuple):
    """A series' kept history, and any one forecast of its backtest.

    Times are dates on the local clock, or whole numbers.
    """

    times: np.ndarray
    values: np.ndarray
    backtest_times: np.ndarray
    backtest_forecasts: np.ndarray


@dataclass(frozen=True, eq=False)
class FittedForecast:
    layout: TableLayout
    schema: Schema  # of the known columns, and then of those without a role
    targets: tuple[Target, ...]
    history: History
    model: ForecastModel
    backtest: Backtest
    facts: TrainingFacts = field(default_factory=TrainingFacts)

    @property
    def n_series(self) -> int:
        return len(self.history.starts)

    def label(self, series: int) -> str:
        return key_label(self.layout.series, self.history.keys[series]) or self.layout.target

    def recent(self, series: int) -> Recent:
        history, chosen = self.history, slice(series, series + 1)  # a series of newer rows has no backtest
        tested = self.backtest.shown_forecasts[chosen].ravel()
        rows, steps = slice(*history.offsets[series : series + 2]), np.flatnonzero(~np.isnan(tested))
        periods = (
            np.arange(history.starts[series], history.ends[series]),
            self.backtest.shown_origins[chosen] + steps,
        )
        times = [self.layout.frequency.times(part, history.anchors[chosen]) for part in periods]
        plotted = self.layout.time.plotted
        return Recent(plotted(times[0]), history.values[rows], plotted(times[1]), tested[steps])

    def history_with(self, newer: Any) -> tuple[History, np.ndarray]:
        """The kept history with any newer rows, and the series that those speak of."""
        if newer is None:
            return self.history, np.arange(self.n_series)
        newer = with_columns_at_hand(newer, self.layout.role_names)
        return with_newer_rows(self.layout, self.schema, self.history, newer)

    def predict(
        self, future: Any = None, coverage: float | None = None, history: Any = None, n_threads: int = 1
    ) -> Any:
        """A frame of the kind of `future` or, without it, of the kind that the fit was given."""
        layout, time = self.layout, self.layout.time
        future = with_columns_at_hand(future, layout.role_names)
        request, results = self._answered(future, coverage, history, n_threads)
        if request.positions is not None:
            positions = positions_of(as_table(future), [*layout.series_names, time.name], "series")
            return beside(future, positions, request.positions, results)
        times = layout.time_cells(request.periods, request.anchors[request.series])
        keys = layout.key_columns(request.keys, request.series)
        return new_frame({**keys, time.name: times, **results}, layout.frame_kind)

    def _answered(
        self, future: Any, coverage: float | None, newer: Any, n_threads: int
    ) -> tuple[Request, dict[str, np.ndarray]]:
        layout, schema, horizon = self.layout, self.schema, self.model.horizon
        history, given = self.history_with(newer)
        history = history if newer is None else history.tail(self.model.window)
        n_fitted = horizon * self.n_series  # which the fit allowed
        check_horizon(horizon, len(history.starts), n_fitted)
        if future is None:
            chosen = np.arange(len(history.starts)) if layout.gaps == "zero" else given
            request = whole_horizon(layout, history, chosen, horizon)
        else:
            request = read_future(
                layout, schema, history, int(history.ends[given].max()), as_table(future), horizon
            )
            check_horizon(horizon, len(request.keys), max(n_fitted, len(request.series)))
        panel = forecast_panel(layout, schema, history, request, self.history, horizon)
        found = forecast(self.model, panel, coverage, n_threads)
        cells = (request.series, request.periods - request.origins[request.series])
        return request, {
            name: values[cells]
            for name, values in zip(RESULT_COLUMNS, found, strict=True)
            if values is not None
        }


def fit_table(
    data: Any, settings: Settings, horizon: int, point: Point, seed: int, n_threads: int
) -> FittedForecast:
    names = [settings.target, settings.time, *settings.series, *settings.known]
    layout, schema, history = read_series(with_columns_at_hand(data, names), settings, horizon)
    check_horizon(horizon, len(history.starts), len(history.values))
    model, backtest = fit_forecast(
        training_panel(layout, schema, history, horizon), horizon, point, seed, n_threads
    )
    kept = history.tail(max(model.window, _HORIZONS_KEPT * horizon))
    return FittedForecast(layout, schema, (Target(layout.target),), kept, model, backtest)
