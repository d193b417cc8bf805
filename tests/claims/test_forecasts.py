"""Forecasts, their intervals and their backtests, against later rows of known processes."""

import numpy as np
import pytest
from scipy import stats

from sapwood.forecast.fit import fit_forecast
from sapwood.forecast.model import forecast
from tests.forecast.panels import make_panel, predicted, seasonal_means

POINTS = pytest.mark.parametrize("point", ["mean", "median"])


def demand(kind, random, shape):
    """Values, and the mean and the median of each series."""
    means = np.exp(random.normal(0, 0.5, (shape[0], 1)))
    if kind == "intermittent":
        return random.poisson(0.3 * means, shape), 0.3 * means, stats.poisson.median(0.3 * means)
    if kind == "lumpy":
        return (random.random(shape) < 0.1) * means * random.lognormal(-0.5, 1, shape), 0.1 * means, 0 * means
    return means * random.lognormal(-0.72, 1.2, shape), means, means * np.exp(-0.72)


@pytest.mark.parametrize("kind", ["intermittent", "lumpy", "skewed"])
def test_means_add_up_and_medians_have_the_least_error(kind):
    values, means, medians = demand(kind, np.random.default_rng(0), (400, 70))
    (mean, actuals, _), (median, _, _) = (predicted(values, 7, (7,), point) for point in ("mean", "median"))
    assert mean.prediction.mean() == pytest.approx(means.mean(), rel=0.06)
    errors = [np.abs(own - actuals).mean() for own in (medians, median.prediction, mean.prediction)]
    assert errors[1] < 1.04 * errors[0] and errors[1] < 0.92 * errors[2]
    assert min(np.min(mean), np.min(median)) >= 0


def driven(kind, random, shape):
    """A column, and the factor by which it moves the target."""
    if kind == "price":
        return (prices := random.uniform(0.6, 1.4, shape)), prices**-1.5
    if kind == "promotion":
        return (is_on := 1.0 * (random.random(shape) < 0.2)), 1 + is_on
    if kind == "category":
        return (codes := random.integers(-1, 5, shape)), np.array([1.5, 0.6, 1.2, 2, 0.8, 1])[codes]
    is_on = random.random(shape) < 0.2
    return np.where(is_on, random.random(shape), np.nan), 1 + is_on


@POINTS
@pytest.mark.parametrize("kind", ["price", "promotion", "category", "missing"])
def test_known_columns_are_learned(kind, point):
    random = np.random.default_rng(0)
    means = seasonal_means(random, 30, 120, 7)
    column, factors = driven(kind, random, means.shape)
    found = predicted(means * factors * random.normal(1, 0.05, means.shape), 7, (7,), point, known=[column])[
        0
    ]
    truth, blind = (means * factors)[:, -7:], means[:, -7:] * factors.mean()
    assert np.abs(found.prediction - truth).mean() < 0.25 * np.abs(blind - truth).mean()


def test_a_past_column_helps_only_as_far_as_it_leads():
    random = np.random.default_rng(0)
    orders = random.normal(size=(40, 100))
    values = 20 + 3 * np.roll(orders, 4, axis=1) + random.normal(0, 0.3, orders.shape)
    found, actuals, backtest = predicted(values, 6, past=[orders])
    errors = np.abs(found.prediction - actuals).mean(axis=0)
    assert (errors[:4] < 0.9).all() and (errors[4:] > 1.8).all()
    assert backtest.by_step.wape[:4].max() < 0.5 * backtest.by_step.wape[4:].min()


@POINTS
@pytest.mark.parametrize("n_series", [1, 30])
def test_trends_are_followed_beyond_all_earlier_values(n_series, point):
    random, periods = np.random.default_rng(0), np.arange(72)
    means = 100 + np.linspace(2, -2, n_series)[:, None] * periods + 20 * np.sin(periods * np.pi / 6)
    found = predicted(random.normal(means, 1), 12, (12,), point)[0]
    assert np.abs(found.prediction - means[:, -12:]).mean() < 1


@pytest.fixture(scope="module", params=["mean", "median"])
def wandering(request):
    """Seasonal series whose levels wander, some with far more noise than others."""
    random = np.random.default_rng(0)
    means, noise = seasonal_means(random, 500, 80), random.choice([0.03, 0.15], (500, 1))
    values = means * np.exp(noise * random.normal(size=(2, 500, 80)) * [[[1]], [[0.4]]])
    values = values[0] * np.cumprod(values[1] / means, axis=1)
    panel, actuals = make_panel(values, 6, (12,))
    return (*fit_forecast(panel, 6, request.param, 0, 1), panel, values, actuals, noise[:, 0] > 0.1)


def test_the_backtest_foretells_the_errors(wandering):
    model, backtest, panel, values, actuals, is_noisy = wandering
    changes = np.abs(values[:, 12:-6] - values[:, :-18]).mean(axis=1, keepdims=True)
    for found, first in ((forecast(model, panel).prediction, 0), (values[:, -18:-12], 3)):
        errors = np.abs(found - actuals)
        mase, wape, bias = (own[0] for own in backtest.overall[first : first + 3])
        assert mase == pytest.approx((errors / changes).mean(), rel=0.08)
        assert wape == pytest.approx(errors.sum() / actuals.sum(), rel=0.12)
        assert bias == pytest.approx(found.sum() / actuals.sum() - 1, abs=0.04)
        np.testing.assert_allclose(backtest.by_step[first], (errors / changes).mean(axis=0), rtol=0.15)
        for group in (is_noisy, ~is_noisy):
            wapes = errors[group].sum(axis=1) / actuals[group].sum(axis=1)
            assert backtest.by_series[first + 1][group].mean() == pytest.approx(wapes.mean(), rel=0.12)
    assert backtest.beats_naive


@pytest.mark.parametrize("coverage", [0.2, 0.5, 0.8, 0.9, 0.99])
def test_intervals_hold_at_each_step_and_for_each_kind_of_series(wandering, coverage):
    model, backtest, panel, _, actuals, is_noisy = wandering
    found = forecast(model, panel, coverage)
    is_inside, slack = (found.lower <= actuals) & (actuals <= found.upper), (coverage * (1 - coverage)) ** 0.5
    assert is_inside.mean() == pytest.approx(coverage, abs=0.06 * slack)
    parts = [*is_inside.mean(axis=0), is_inside[is_noisy].mean(), is_inside[~is_noisy].mean()]
    np.testing.assert_allclose(parts, coverage, atol=0.15 * slack)
    np.testing.assert_allclose(backtest.coverage, backtest.levels, atol=0.03)


@pytest.mark.parametrize("wanders", [False, True])
def test_intervals_hold_for_one_short_series(wanders):
    covered = []
    for noise in np.random.default_rng(0).normal(size=(80, 30)):
        found, actuals, _ = predicted(50 + (noise.cumsum() if wanders else noise), 6, (12,), coverage=0.8)
        covered.append((found.lower <= actuals) & (actuals <= found.upper))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.08)


@POINTS
@pytest.mark.parametrize("rate", [0.05, 0.2, 0.35])
def test_intervals_hold_for_one_series_of_rare_counts_just_over_a_year_long(rate, point):
    for seed in range(6):
        counts = np.random.default_rng(seed).poisson(rate, 372 + 14).astype(float)
        found, *_ = predicted(counts, 14, (7, 364), point=point, coverage=0.9)
        held = stats.poisson.cdf(found.upper, rate) - stats.poisson.cdf(np.ceil(found.lower) - 1, rate)
        assert held.mean() > 0.88
