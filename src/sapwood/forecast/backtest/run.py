"""Forecasts from earlier origins, by models that saw no series beyond a cutoff before those origins."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.forecast.backtest.accuracy import Backtest, accuracies
from sapwood.forecast.backtest.intervals import (
    Spreads,
    bounds_around,
    corrected,
    fit_spreads,
    spread_terms,
)
from sapwood.forecast.backtest.schedule import Schedule, schedule
from sapwood.forecast.backtest.trust import trust_before
from sapwood.forecast.features.order import COUNT
from sapwood.forecast.features.rows import Origins, every_step
from sapwood.forecast.panel import Panel, Point
from sapwood.forecast.points.labels import varies
from sapwood.forecast.points.model import Points, fit_points, predict_points
from sapwood.forecast.points.naive import seasonal_naive
from sapwood.forecast.policy import FORECAST
from sapwood.runtime.seeds import uniforms


class Tested(NamedTuple):
    """What the backtest found, and what the final model takes from it."""

    backtest: Backtest
    trust: float
    spreads: Spreads


def tested_points(panel: Panel, plan: Schedule, point: Point, seed: int, n_threads: int) -> Points:
    n_origins, horizon = plan.origins.steps.shape
    points = Points.blank(n_origins, horizon)
    for cutoff in np.unique(plan.cutoffs):
        limits = np.clip(cutoff - panel.starts, 0, panel.n_history)
        lines = np.flatnonzero(plan.cutoffs == cutoff)
        model = fit_points(panel, limits, horizon, point, seed, n_threads)
        origins = every_step(plan.origins.members[lines], plan.origins.rows[lines], horizon)
        for whole, part in zip(points, predict_points(model, panel, origins, n_threads), strict=True):
            whole[lines] = part
    return points


def _intervals(
    panel: Panel, plan: Schedule, points: Points, forecasts: np.ndarray, actuals: np.ndarray, seed: int
) -> tuple[Spreads, np.ndarray]:
    """The spreads of all the errors, and the coverage that each half in time gets from the other's."""
    horizon, cells = actuals.shape[1], np.flatnonzero(~np.isnan(actuals))
    cells = cells[uniforms(seed, 0, len(cells)) * len(cells) < FORECAST.spread_rows]
    lines, steps = np.divmod(cells, horizon)
    rows, errors = plan.origins.rows[lines] + steps, actuals[lines, steps] - forecasts[lines, steps]
    positions = panel.offsets[plan.origins.members[lines]] + rows
    suggested, terms = spread_terms(points, forecasts, lines, steps)
    facts = points.facts[lines]
    is_informative, is_late = varies(facts), rows >= plan.middles[lines]

    def fitted(is_used: np.ndarray) -> Spreads:
        n_independent = len(np.unique(positions[is_used])) / math.sqrt(horizon)
        return fit_spreads(errors[is_used], suggested[is_used], terms[is_used], n_independent)

    n_covered = np.zeros(len(FORECAST.levels))
    for half in (is_late, ~is_late):
        spreads = fitted(is_informative & ~half)
        sizes = corrected(spreads, suggested[half], terms[half])
        predicted, happened = (values[lines[half], steps[half]] for values in (forecasts, actuals))
        for index, level in enumerate(FORECAST.levels):
            lower, upper = bounds_around(predicted, sizes, facts[half], spreads, level)
            n_covered[index] += np.sum((lower <= happened) & (happened <= upper))
    return fitted(is_informative), n_covered / (len(cells) or np.nan)


def _for_all_rows(spreads: Spreads, panel: Panel, plan: Schedule) -> Spreads:
    """The final model learns from more rows than the backtest's did, and from newer ones."""
    members = plan.origins.members
    shares = np.maximum(plan.cutoffs - panel.starts[members], 0) / panel.n_history[members]
    seen = max(shares.mean(), 0.5) if len(shares) else 1.0
    return replace(spreads, errors=spreads.errors * seen**FORECAST.learning_power)


def _shown(
    panel: Panel, origins: Origins, forecasts: np.ndarray, actuals: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each series, the latest of the origins with the most steps tested."""
    n_tested = np.sum(~np.isnan(actuals), axis=1)
    order = np.lexsort((-origins.rows, -n_tested, origins.members))
    members, firsts = np.unique(origins.members[order], return_index=True)
    is_tested = n_tested[order[firsts]] > 0
    members, lines = members[is_tested], order[firsts][is_tested]
    periods, shown = panel.ends, np.full((panel.n_series, forecasts.shape[1]), np.nan)
    periods[members], shown[members] = panel.starts[members] + origins.rows[lines], forecasts[lines]
    return periods, shown


def backtest(panel: Panel, horizon: int, point: Point, seed: int, n_threads: int) -> Tested:
    plan = schedule(panel, horizon)
    origins, points = plan.origins, tested_points(panel, plan, point, seed, n_threads)
    actuals, periods = origins.actuals(panel, panel.n_history), origins.periods(panel)
    actuals[points.facts[:, COUNT] == 0] = np.nan
    trust = trust_before(np.append(periods[:, 0], panel.ends.max()), points, actuals, periods, point)
    forecasts = points.values(trust[:-1, None])
    naive, changes = seasonal_naive(panel, origins)
    figures = accuracies(origins.members, panel.n_series, actuals, changes, forecasts, naive)
    spreads, coverage = _intervals(panel, plan, points, forecasts, actuals, seed)
    is_tested = ~np.isnan(actuals)
    n_origins = int(np.bincount(origins.members[is_tested.any(axis=1)]).max(initial=0))
    shown = _shown(panel, origins, forecasts, actuals)
    found = Backtest(*figures, np.array(FORECAST.levels), coverage, n_origins, int(is_tested.sum()), *shown)
    return Tested(found, float(trust[-1]), _for_all_rows(spreads, panel, plan))
