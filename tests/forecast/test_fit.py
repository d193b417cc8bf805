"""Odd series, which must all get sensible forecasts."""

from dataclasses import replace

import numpy as np
import pytest

from sapwood.forecast.fit import fit_forecast
from sapwood.forecast.model import check_forecast_model, forecast
from sapwood.runtime.errors import DataError, SettingError
from tests.forecast.panels import make_panel, predicted, seasonal_means

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
POINTS = pytest.mark.parametrize("point", ["mean", "median"])


def sales(n_series=20, n_periods=60):
    random = np.random.default_rng(0)
    return random.poisson(seasonal_means(random, n_series, n_periods)).astype(float)


def assert_ordered(found):
    assert np.isfinite(found).all()
    assert (found.lower <= found.prediction).all() and (found.prediction <= found.upper).all()


@POINTS
def test_odd_series_beside_usual_ones(point):
    values, starts, ends = sales(), np.zeros(20, int), np.full(20, 54)
    values[0], values[1], values[2] = 7, 0, -values[2]
    values[3, 10:40], values[4, 45:54], values[5, :54] = np.nan, np.nan, np.nan
    starts[6:9], ends[9] = (54, 53, 51), 30
    found, actuals, backtest = predicted(values, 6, (12,), point, starts=starts, ends=ends)
    assert_ordered(found)
    assert (
        (found.prediction[0] == 7).all() and (found.prediction[1] == 0).all() and (found.upper[1] == 0).all()
    )
    assert (found.prediction[2] < 0).all() and (np.delete(found.lower, [2, 5, 6], axis=0) >= 0).all()
    errors = np.abs(found.prediction - actuals).sum(axis=1)
    for members, most in (([2, 3, 4, 9], 0.3), ([7, 8], 0.6)):
        assert (errors[members] < most * np.abs(actuals[members]).sum(axis=1)).all()
    assert ((found.prediction[5:7] > 20) & (found.prediction[5:7] < 120)).all()  # like the others
    assert np.isnan(backtest.by_series.wape[5:8]).all()


@POINTS
@pytest.mark.parametrize("n", [1, 2, 3, 5, 13, 25])
def test_a_single_short_series(n, point):
    found, _, backtest = predicted(50 + np.random.default_rng(n).normal(size=n + 12), 12, (12,), point)
    assert_ordered(found)
    assert (np.abs(found.prediction - 50) < 10).all() and (found.lower < found.upper).all()
    assert (backtest.n_origins > 0) == (n > 1)


@POINTS
@pytest.mark.parametrize("value", [0.0, 3.5, -2.0])
def test_nothing_but_one_value(value, point):
    found, _, backtest = predicted(np.full((3, 40), value), 4, (4,), point)
    assert_ordered(found)
    assert (found.prediction == value).all() and not backtest.beats_naive


@POINTS
@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_unit_does_not_matter(unit, point):
    plain, scaled = (predicted(sales(8) * own, 6, (12,), point)[0] for own in (1, unit))
    np.testing.assert_allclose(np.array(scaled) / unit, plain, rtol=1e-9)


@POINTS
def test_one_wild_value_spoils_no_other_series(point):
    values = sales()
    wild = values.copy()
    wild[0, 30], wild[1, 50] = 1e12, 1e9
    errors = [
        np.abs(predicted(own, 6, (12,), point)[0].prediction - values[:, -6:])[2:] for own in (values, wild)
    ]
    assert errors[1].mean() < 1.1 * errors[0].mean()


@POINTS
def test_falling_sales_stop_at_zero_and_a_balance_does_not(point):
    falling = np.linspace(100, -30, 52) + np.random.default_rng(0).normal(size=(5, 52))
    found = predicted(np.maximum(falling, 0), 14, (), point)[0]
    assert np.min(found) == 0 and (found.prediction[:, -1] < 1).all()
    assert (
        predicted(falling - [[0], [50], [50], [50], [50]], 14, (), point)[0].prediction[:, -1] < -20
    ).all()


def test_a_new_series_is_like_those_of_its_category():
    kinds, starts = np.arange(40) % 2, np.where(np.arange(40) < 2, 34, 0)
    values = np.random.default_rng(0).poisson(np.where(kinds, 200, 20)[:, None], (40, 40))
    found = predicted(values, 6, (12,), static=[kinds, np.arange(40)], starts=starts)[0]
    np.testing.assert_allclose(found.prediction[:2].mean(axis=1), [20, 200], atol=10)


@POINTS
def test_threads_change_no_bit(point):
    panel = make_panel(sales(40, 120), 6, (12,))[0]
    np.testing.assert_array_equal(
        *(forecast(fit_forecast(panel, 6, point, 0, n)[0], panel, 0.9, n) for n in (1, 3))
    )


def test_refusals():
    with pytest.raises(DataError, match="no known value"):
        predicted(np.full(9, np.nan), 2)
    with pytest.raises(DataError, match="infinity"):
        predicted([1, np.inf, 2, 3, 4], 2)
    with pytest.raises(SettingError, match="coverage"):
        predicted(np.arange(9), 2, coverage=90)


def test_a_model_must_suit_its_panel():
    panel = make_panel(sales(4), 6, (12,), known=[np.arange(240).reshape(4, 60) % 3])[0]
    model = fit_forecast(panel, 6, "mean", 0, 1)[0]
    check_forecast_model(model, panel)
    for other in (replace(panel, seasons=()), replace(panel, known=replace(panel.known, n_categories=(9,)))):
        with pytest.raises(ValueError, match="does not match"):
            check_forecast_model(model, other)


@POINTS
def test_a_slip_of_the_finger_does_not_lift_its_series(point):
    values = sales()
    values[0, 50] *= 1000
    found, actuals, _ = predicted(values, 6, (12,), point)
    assert found.prediction[0].sum() == pytest.approx(actuals[0].sum(), rel=0.15)


@POINTS
def test_a_young_series_borrows_the_season_of_the_others(point):
    means = np.full((30, 1), 400) * (1 + 0.4 * np.sin(np.arange(60) * np.pi / 6))
    starts = np.where(np.arange(30) < 3, 41, 0)
    found = predicted(np.random.default_rng(0).poisson(means), 12, (12,), point, starts=starts)[0]
    assert np.abs(found.prediction - means[:, -12:])[:3].mean() < np.abs(400 - means).mean() / 3
