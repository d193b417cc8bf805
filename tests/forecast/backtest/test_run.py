from dataclasses import replace

import numpy as np
import pytest

from sapwood.forecast.backtest.accuracy import accuracies
from sapwood.forecast.backtest.run import backtest
from sapwood.forecast.backtest.schedule import schedule
from sapwood.forecast.points.model import fit_points
from tests.forecast.panels import make_panel, predicted, seasonal_means

HORIZON, N_PERIODS = 6, 100
ENDS = np.repeat([40, 70, 94], 8)


def ragged_panel(changed_from, known_changed_from, codes=(0, 1, 2, 3)):
    """Series that end at three times. From some period on, they have other values and other columns."""
    random, periods = np.random.default_rng(0), np.arange(N_PERIODS)
    means = seasonal_means(random, len(ENDS), N_PERIODS)
    kinds, other_kinds = random.integers(0, 4, (2, *means.shape))
    numbers, other = random.normal(size=(2, *means.shape))
    values = np.where(periods < changed_from, random.poisson(means * (1 + kinds)), 1e6 * other)
    known, past = (
        [np.where(is_kept, numbers, 9 * other), np.array(codes)[np.where(is_kept, kinds, other_kinds)]]
        for is_kept in (periods < known_changed_from, periods < changed_from)
    )
    static = [np.array(codes)[np.arange(len(ENDS)) % 4]]
    return make_panel(values, HORIZON, (12,), known=known, past=past, static=static, ends=ENDS)[0]


@pytest.mark.parametrize("point", ["mean", "median"])
def test_nothing_after_an_origin_changes_its_forecast(point):
    found = backtest(ragged_panel(N_PERIODS, N_PERIODS), HORIZON, point, 0, 1).backtest
    assert np.isfinite(found.shown_forecasts).all()
    for origin in np.unique(found.shown_origins):
        other = backtest(ragged_panel(origin, origin + HORIZON, (2, 0, 3, 1)), HORIZON, point, 0, 1).backtest
        is_earlier = found.shown_origins <= origin
        np.testing.assert_array_equal(other.shown_forecasts[is_earlier], found.shown_forecasts[is_earlier])
        assert other.overall.wape != found.overall.wape


def test_nothing_after_a_cutoff_changes_its_model():
    panels = [ragged_panel(N_PERIODS, N_PERIODS), ragged_panel(60, 60)]
    first, second = (fit_points(own, np.minimum(ENDS, 60), HORIZON, "mean", 0, 1) for own in panels)
    assert first.trees.n_trees and first.layout.leads == second.layout.leads
    np.testing.assert_equal(
        *(
            [own.blend, own.trees.values, own.trees.nodes.threshold, own.layout.tables]
            for own in (first, second)
        )
    )


@pytest.mark.parametrize("seed", range(20))
def test_every_origin_lies_in_its_series_and_after_its_cutoff(seed):
    random = np.random.default_rng(seed)
    n_series, horizon = random.integers(1, 40), int(random.integers(1, 20))
    starts, ends = np.sort(random.integers(0, 80, (2, n_series)), axis=0)
    panel = make_panel(np.ones((n_series, 100)), horizon, starts=starts, ends=ends)[0]
    origins, cutoffs, _ = schedule(panel, horizon)
    assert (origins.periods(panel)[:, 0] >= cutoffs).all()
    assert ((origins.rows > 0) & (origins.rows < panel.n_history[origins.members])).all()
    assert len(set(origins.members)) >= 0.9 * np.sum(panel.n_history > 1) - 1


def test_figures_match_their_definitions():
    actuals = np.array([[10, 20], [30, np.nan], [-4, 0]])
    forecasts = np.array([[12, 16], [24, 99], [-4, 2.0]])
    overall, by_step, by_series = accuracies(
        np.array([0, 0, 2]), 3, actuals, np.array([2, 3, 0.0]), forecasts, actuals + 1
    )
    np.testing.assert_allclose(by_series.mase, [((2 / 2 + 6 / 3) / 2 + 4 / 2) / 2, np.nan, np.nan])
    np.testing.assert_allclose(by_series.wape, [(4 + 4) / (20 + 20), np.nan, 2 / 4])
    np.testing.assert_allclose(by_step.bias, [-2 / (20 + 4), (-4 + 2) / 20])
    np.testing.assert_allclose([overall.wape, overall.naive_bias], [[10 / 44], [4 / 44]])


def test_it_says_when_it_is_no_better_than_seasonal_naive():
    steps = np.random.default_rng(0).normal(size=(60, 80))
    assert not predicted(steps.cumsum(axis=1), 4)[2].beats_naive
    assert not predicted(np.tile([3, 9, 4, 1], 20), 4, (4,))[2].beats_naive
    assert predicted(steps, 4)[2].beats_naive


def test_coverage_is_not_measured_on_the_errors_that_set_it():
    """Those would always give what was asked. Here the noise jumps in the middle of the tested periods."""
    panel = make_panel(np.random.default_rng(0).normal(size=(300, 101)), 1)[0]
    plan = schedule(panel, 1)
    is_late = np.tile(np.arange(101), 300) >= plan.origins.rows.max()
    found = backtest(replace(panel, values=panel.values * np.where(is_late, 30, 1)), 1, "mean", 0, 1).backtest
    assert found.coverage[found.levels == 0.9] < 0.8
