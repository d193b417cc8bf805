"""The charts of a forecaster: some of its series, and its backtest. The report and `plot` share them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.forecast.fitted import RESULT_COLUMNS, FittedForecast
from sapwood.forecast.series.layout import named_columns
from sapwood.forecast.series.rows import sorted_rows, target_values
from sapwood.forecast.summary import summary_of
from sapwood.plots.axes import number_axis, share_axis, time_axis, whole_axis
from sapwood.plots.document import Plot
from sapwood.plots.inline import Chart, Series, guide
from sapwood.plots.sheet import sheet_of
from sapwood.runtime.display import figure
from sapwood.runtime.errors import SettingError, counted, listed, shortened, unwarned
from sapwood.table.frames import as_table

_WIDE, _FULL_WIDTH = 410, 832  # at the first, the text is still legible on a phone
_HORIZONS_SHOWN, _MIN_SHOWN, _MAX_SHOWN = 4, 36, 400  # periods of history; two horizons may be more
_MAX_THICK_STEPS, _MAX_PLOTTED = 64, 100
_ACTUAL, _FORECAST, _BACKTEST = range(3)  # colours
_NAIVE, _MODEL = _ACTUAL, _FORECAST


class Forecasts(NamedTuple):
    """One entry for each forecast. Times are dates on the local clock, or whole numbers."""

    series: np.ndarray  # from `n_series` up, one that the fit did not see
    times: np.ndarray
    prediction: np.ndarray
    lower: np.ndarray | None
    upper: np.ndarray | None


def description_of(fitted: FittedForecast) -> str:
    """What is forecast, and what was found of the periods."""
    layout = fitted.layout
    series = f"{fitted.n_series:,} series by {listed(layout.series_names)}" if layout.series else "1 series"
    seasons = " and ".join(f"{season:,}" for season in layout.seasons)
    facts = [
        f"Target {layout.target!r}: {series}",
        f"the {fitted.model.point} up to {counted(fitted.model.horizon, 'period')} ahead",
        f"frequency: {layout.frequency.name}",
        f"season{'s' if layout.seasons[1:] else ''}: {seasons or 'none'}",
        f"known ahead: {listed(layout.known)}" if layout.known else "",
    ]
    return "; ".join(filter(None, facts))


def naive_name(fitted: FittedForecast) -> str:
    return "Seasonal naive" if fitted.layout.seasons else "Naive"


@dataclass(frozen=True)
class SeriesCharts:
    """`fitted` holds the history to draw, and `forecasts` go on from it."""

    fitted: FittedForecast
    forecasts: Forecasts | None
    coverage: float | None

    @classmethod
    def of(cls, fitted: FittedForecast, result: Any, coverage: float | None, newer: Any) -> "SeriesCharts":
        """`result` is what `predict` gave, if anything, from any `newer` rows of history."""
        layout = fitted.layout
        with unwarned():  # predicting has warned
            fitted = replace(fitted, history=fitted.history_with(newer)[0])
        if result is None:
            return cls(fitted, None, coverage)
        table = as_table(result)
        rows = sorted_rows(table, layout.time, layout.series_names)
        series = fitted.history.positions_of(rows.keys)[1][rows.series]
        prediction, *bounds = (_numbers(table, name)[rows.positions] for name in RESULT_COLUMNS)
        times = layout.time.plotted(rows.times[rows.time_codes])
        return cls(fitted, Forecasts(series, times, prediction, *bounds), coverage)

    def largest_and_worst(self, count: int) -> tuple[list[int], list[int]]:
        """By the sum of recent values; and, of the others, by MASE. Of a few series, all are the largest."""
        scores = self.fitted.backtest.by_series.mase
        history = self.fitted.history.tail(self._n_shown)
        sizes = np.add.reduceat(np.nan_to_num(np.abs(history.values)), history.offsets[:-1])[: len(scores)]
        largest = np.argsort(-sizes, kind="stable")[: count if len(sizes) > 2 * count else None].tolist()
        ranked = np.argsort(-scores, kind="stable")[: 2 * count].tolist()
        return largest, [series for series in ranked if series not in largest and scores[series] > 0][:count]

    def chart(self, series: int, rank: str = "") -> Chart:
        recent, drawn = self.fitted.recent(series), []
        times, values = _places(recent.times[-self._n_shown :]), recent.values[-self._n_shown :]
        tested = _places(recent.backtest_times)
        is_shown = (tested >= times[0]) & (tested <= times[-1])
        if (ahead := self.forecasts) is not None and (is_own := ahead.series == series).any():
            coming = _places(ahead.times[is_own])
            if self.coverage and ahead.lower is not None and ahead.upper is not None:
                drawn.append(
                    Series(coming, np.array([ahead.lower[is_own], ahead.upper[is_own]]), "band", _FORECAST)
                )
            name = f"Forecast, {100 * self.coverage:g}% band" if self.coverage else "Forecast"
            drawn.append(_line(coming, ahead.prediction[is_own], _FORECAST, name))
        if is_shown.any():
            drawn.insert(
                0, _line(tested[is_shown], recent.backtest_forecasts[is_shown], _BACKTEST, "Backtest")
            )
        drawn.insert(0, _line(times, values, _ACTUAL, "Actual"))
        places = [line.x for line in drawn]
        x = time_axis(*places) if recent.times.dtype.kind == "M" else whole_axis("", *places)
        title = f"{rank}: {self.fitted.label(series)}" if rank else self.fitted.label(series)
        y = number_axis("", *(line.y for line in drawn))
        origin = guide([times[-1]] * 2, [y.low, y.high])
        width = _WIDE if self.fitted.n_series > 1 else _FULL_WIDTH
        return Chart(shortened(title, 90), self._caption(series), x, y, [origin, *drawn], width=width)

    @property
    def _n_shown(self) -> int:
        """A whole long season would leave no room to see a short horizon, so only the first must fit."""
        horizon, season = self.fitted.model.horizon, min(self.fitted.layout.seasons, default=0)
        wanted = max(_HORIZONS_SHOWN * horizon, season + horizon)
        return int(np.clip(wanted, _MIN_SHOWN, max(_MAX_SHOWN, 2 * horizon)))

    def _caption(self, series: int) -> str:
        scores = self.fitted.backtest.by_series
        if series >= len(scores.mase) or np.isnan(scores.mase[series]):
            return "It has no MASE: its history is too short, or never changes."
        naive = f"{naive_name(self.fitted).lower()} {figure(scores.naive_mase[series], 3)}"
        return f"Backtest MASE {figure(scores.mase[series], 3)}; {naive}."


def step_charts(fitted: FittedForecast) -> list[Chart]:
    """MASE, WAPE and bias by step, of those that are defined."""
    by_step, steps = fitted.backtest.by_step, np.arange(1, fitted.model.horizon + 1)
    measures = [
        ("MASE", by_step.mase, by_step.naive_mase, "Each series counts alike. Lower is better."),
        ("WAPE", by_step.wape, by_step.naive_wape, "Large series count for more. Lower is better."),
        ("Bias", by_step.bias, by_step.naive_bias, "Above zero, the forecasts were too high."),
    ]
    charts = []
    for name, ours, naive, caption in measures:
        if np.isfinite(ours).any():
            x, y = (
                whole_axis("Periods ahead", steps),
                number_axis(name, ours, naive, [0], as_percent=name != "MASE"),
            )
            x = x._replace(ticks=[(1, "1"), *(tick for tick in x.ticks if tick[0] > 1)])
            style = "line" if len(steps) <= _MAX_THICK_STEPS else "trace"
            drawn = [
                guide([x.low, x.high], [0, 0]),
                _line(steps, naive, _NAIVE, naive_name(fitted), style),
                _line(steps, ours, _MODEL, "Model", style),
            ]
            charts.append(Chart(f"{name} by step", caption, x, y, drawn[name != "Bias" :]))
    return charts


def coverage_charts(fitted: FittedForecast) -> list[Chart]:
    """One, if the backtest measured any coverage."""
    asked, held = fitted.backtest.levels, fitted.backtest.coverage
    if not np.isfinite(held).any():
        return []
    drawn = [guide([0, 1], [0, 1]), Series(asked, held, "dots", _MODEL)]
    caption = "Dots below the line are intervals that were too narrow."
    return [Chart("Coverage of the intervals", caption, share_axis("Asked for"), share_axis("Held"), drawn)]


def forecast_plot(charts: SeriesCharts, named: Any) -> Plot:
    """The `named` series; or else the largest and the worst, and the backtest."""
    fitted = charts.fitted
    if named is not None:
        drawn = [charts.chart(series) for series in _positions_of(fitted, named)]
    else:
        largest, worst = charts.largest_and_worst(2)
        drawn = [charts.chart(series, "Largest" if worst else "") for series in largest]
        drawn += (charts.chart(series, "Worst") for series in worst)
        drawn += (chart._replace(width=drawn[0].width) for chart in step_charts(fitted)[:1])
        drawn += (chart._replace(width=_WIDE) for chart in coverage_charts(fitted))
    note = summary_of(fitted).verdict
    if charts.forecasts is None:
        note += f" To draw forecasts, give the future of {listed(fitted.layout.known)}."
    return sheet_of(
        f"Forecasting {fitted.layout.target}", note, drawn, n_across=2 if fitted.n_series > 1 else 1
    )


def _positions_of(fitted: FittedForecast, named: Any) -> list[int]:
    """Of one series or several. Where several columns name a series, it is a tuple."""
    is_one = isinstance(named, str) or not isinstance(named, Iterable)
    is_one |= isinstance(named, tuple) and len(fitted.layout.series) > 1 and not isinstance(named[0], tuple)
    given = [named] if is_one else list(named)
    if not 0 < len(given) <= _MAX_PLOTTED:
        raise SettingError(f"A plot draws 1 to {_MAX_PLOTTED} series, not {len(given):,}.")
    keys = [tuple(key) if isinstance(key, tuple | list) else (key,) for key in given]
    positions: list[int] = fitted.history.positions_of(keys)[1].tolist()
    if absent := [key for key, at in zip(given, positions, strict=True) if at >= fitted.n_series]:
        example = fitted.history.keys[0]
        raise SettingError(
            f"There is no history of the series {listed(absent)}; "
            + (f"one is {example if example[1:] else example[0]!r}." if example else "there is only one.")
        )
    return positions


def _numbers(table: Any, name: str) -> np.ndarray:
    """NaN if the result has no such column, or only blanks in it."""
    if name not in table.column_names or named_columns(table, [name], "result")[name].missing().all():
        return np.full(table.n_rows, np.nan)
    return target_values(table, name)


def _places(times: np.ndarray) -> np.ndarray:
    """Seconds, or whole-number periods."""
    return (
        times.astype("M8[us]").view(np.int64) / 1e6 if times.dtype.kind == "M" else times.astype(np.float64)
    )


def _line(x: np.ndarray, y: np.ndarray, colour: int, name: str, style: str = "trace") -> Series:
    return Series(x, y, style if np.isfinite(y).sum() > 1 else "dots", colour, name)
