"""The report on a forecaster."""

import shlex
from typing import Any, NamedTuple

import numpy as np

import sapwood
from sapwood.forecast.fitted import FittedForecast
from sapwood.forecast.summary import BacktestSummary, percent, summary_of
from sapwood.report.forecast.charts import (
    SeriesCharts,
    coverage_charts,
    description_of,
    naive_name,
    step_charts,
)
from sapwood.report.page import Report, template_named
from sapwood.runtime.display import Table, escape_unprintable, figure

_SERIES_SHOWN = 4


class Card(NamedTuple):
    name: str
    value: str
    naive: str
    meaning: str


def render_forecast(
    fitted: FittedForecast, result: Any, coverage: float, newer: Any, file: str | None, model_file: str | None
) -> Report:
    """`result` is what `predict` gave, if anything, from any `newer` rows of history."""
    backtest, charts = summary_of(fitted), SeriesCharts.of(fitted, result, coverage, newer)
    largest, worst = charts.largest_and_worst(_SERIES_SHOWN)
    scores = fitted.backtest.by_series
    page = template_named("forecast.html").render(
        target=fitted.layout.target,
        file=file,
        description=description_of(fitted),
        backtest=backtest,
        is_newer=newer is not None,
        has_forecasts=result is not None,
        n_series=fitted.n_series,
        n_tested=int(np.isfinite(scores.mase).sum()),
        n_better=int((scores.mase < scores.naive_mase).sum()),
        naive=naive_name(fitted),
        cards=_cards(backtest),
        largest=[charts.chart(series) for series in largest],
        worst=[charts.chart(series) for series in worst],
        steps=step_charts(fitted),
        coverage=coverage_charts(fitted),
        held=_coverage_table(backtest),
        model=model_file and shlex.quote(f"./{model_file}" if model_file.startswith("-") else model_file),
        version=sapwood.__version__,
    )
    return Report(escape_unprintable(backtest.verdict), page)


def _cards(backtest: BacktestSummary) -> list[Card]:
    mase = "The mean absolute error, over a series' usual change from one season to the next."
    cards = [
        Card("MASE", figure(backtest.mase, 3), figure(backtest.naive_mase, 3), mase),
        Card(
            "WAPE",
            percent(backtest.wape),
            percent(backtest.naive_wape),
            "All the errors, over the actual total.",
        ),
        Card(
            "Bias",
            percent(backtest.bias, "+"),
            percent(backtest.naive_bias, "+"),
            "How far the forecasts' total was above the actual total.",
        ),
    ]
    return [card for card in cards if card.value]


def _coverage_table(backtest: BacktestSummary) -> Table:
    rows = [(f"{asked:.0%}", percent(held)) for asked, held in backtest.coverage.items() if held >= 0]
    title = "Intervals come from the backtest's errors, and were checked on errors that had no part in them."
    return Table(("Asked for", "Held"), rows, (1,), title)
