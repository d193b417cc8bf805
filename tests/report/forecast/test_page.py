"""A forecaster's charts, beside its table and its forecasts, and its report in Chromium."""

import datetime
import html
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.plots.axes import time_axis
from sapwood.report.forecast.charts import SeriesCharts
from sapwood.report.forecast.page import render_forecast
from tests.report.conftest import MARKUP
from tests.report.test_browser import MEASURE, run_in_chromium

NAMES = [*MARKUP, "W" * 300, *"abcdefgh"]
TARGET, WORST = MARKUP[0], "c"
DAYS = pl.date_range(datetime.date(2024, 1, 1), datetime.date(2024, 4, 29), eager=True)


@pytest.fixture(scope="module")
def table():
    """The series shrink in the order of their names. One leaps near its end, and all lack one value."""
    values = np.arange(len(NAMES), 0, -1)[:, None] * (100 + 20 * np.sin(np.arange(len(DAYS)) * 2 * np.pi / 7))
    values *= np.random.default_rng(0).normal(1, 0.02, values.shape)
    values[NAMES.index(WORST), -12:] *= 1.3
    values[:, -20] = np.nan
    columns = {
        "name": np.repeat(NAMES, len(DAYS)),
        "day": pl.concat([DAYS] * len(NAMES)),
        TARGET: values.ravel(),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def model(table):
    return sapwood.Forecaster(7).fit(table.filter(pl.col("day") < DAYS[-3]), TARGET, "day", "name")


def texts(plot):
    return [text.text for text in ElementTree.fromstring(plot.svg).iterfind(".//{*}text")]


@pytest.mark.parametrize("is_newer", [False, True])
def test_a_chart_holds_the_series_own_history_forecast_and_band(table, model, is_newer):
    newer, n_days = (table, len(DAYS)) if is_newer else (None, len(DAYS) - 3)
    result = model.predict(coverage=0.8, history=newer)
    chart = SeriesCharts.of(model.model_, result.reverse(), 0.8, newer).chart(sorted(NAMES).index("b"))
    _, actual, _, band, forecast = chart.series
    own, expected = table.filter(name="b")[:n_days].tail(len(actual.y)), result.filter(name="b")
    np.testing.assert_array_equal([actual.x, actual.y], [own["day"].dt.epoch("s"), own[TARGET]])
    np.testing.assert_array_equal(
        [forecast.x, forecast.y], [expected["day"].dt.epoch("s"), expected["prediction"]]
    )
    np.testing.assert_array_equal(band.y, [expected["lower"], expected["upper"]])
    for at, text in chart.x.ticks:
        assert text == f"{datetime.datetime.fromtimestamp(at, datetime.UTC):%d %b}"
    [line] = ElementTree.fromstring(chart.to_svg()).iterfind("path[@class='trace c0']")
    assert line.get("d").count("M") == 2  # it breaks at the unknown value


def test_the_backtests_line_ends_with_the_history():
    model = sapwood.Forecaster(9).fit({"t": range(8), "y": [1, 3, 2, 5, 4, 7, 6, 9]}, "y", "t")
    _, actual, tested = SeriesCharts.of(model.model_, None, None, None).chart(0).series
    assert tested.x.max() == actual.x.max()


def test_the_plot_draws_the_largest_the_worst_and_the_backtest_or_the_named_series(model):
    drawn = texts(model.plot())
    titles = [text for text in drawn if text.startswith(("Largest", "Worst"))]
    assert (titles[0], titles[2]) == (f"Largest: name {MARKUP[0]!r}", f"Worst: name {WORST!r}")
    assert {"MASE by step", "Coverage of the intervals", "Forecast, 90% band"} <= set(drawn)
    assert [text for text in texts(model.plot(series=["h", "a"])) if "name" in text] == [
        "name 'h'",
        "name 'a'",
    ]
    with pytest.raises(sapwood.SettingError, match="no history of the series 'z'"):
        model.plot(series="z")


def test_a_series_that_only_newer_rows_have_is_drawn_without_a_backtest(table, model):
    newer = pl.concat([table, table.filter(name="a").with_columns(name=pl.lit("z"))])
    drawn = texts(model.plot(history=newer, series="z"))
    assert {"name 'z'", "Actual", "Forecast, 90% band"} <= set(drawn) and "Backtest" not in drawn


@pytest.mark.parametrize(
    ("start", "end", "labels"),
    [
        ("2024-03-01T19", "2024-03-02T07", ["21:00", "02 Mar", "03:00", "06:00"]),
        ("2024-01-03", "2024-02-01", ["08 Jan", "15 Jan", "22 Jan", "29 Jan"]),  # Mondays
        ("2023-02-10", "2024-03-01", ["Apr 2023", "Jul 2023", "Oct 2023", "Jan 2024"]),
        ("1948-01-01", "1992-01-01", ["1950", "1960", "1970", "1980", "1990"]),
    ],
)
def test_a_time_axis_has_round_ticks(start, end, labels):
    assert time_axis(np.array([start, end], "M8[s]").astype(float)).texts == labels


def test_without_the_future_of_its_known_columns_the_plot_says_so():
    table = {"t": range(30), "y": np.arange(30.0) % 4, "price": np.arange(30) % 3}
    drawn = " ".join(texts(sapwood.Forecaster(2).fit(table, "y", "t", known="price").plot()))
    assert "give the future of 'price'" in drawn and "Forecast," not in drawn


def test_the_report_fits_follows_the_colour_scheme_and_keeps_text_as_text(model, tmp_path):
    page = render_forecast(model.model_, model.predict(coverage=0.9), 0.9, None, MARKUP[1], MARKUP[2]).html
    frames = [
        f'<iframe title="{scheme}" srcdoc="{html.escape(page)}" '
        f'style="color-scheme: {scheme}; width: {width}px"></iframe>'
        for scheme, width in [("light", 360), ("dark", 1200)]
    ]
    for own in run_in_chromium(tmp_path, MEASURE.replace(".line[d*=L]", ":is(.line, .trace)[d*=L]"), frames):
        assert (own["overflow"], own["active"], own["fetched"], own["emptyCharts"], own["charts"]) == (
            0,
            0,
            0,
            0,
            12,
        )
        assert (
            own["isDark"] == (own["case"] == "dark") and own["contrast"] >= 4.5 and own["smallestText"] >= 9
        )
        assert own["title"] == f"Forecasting {TARGET}"
