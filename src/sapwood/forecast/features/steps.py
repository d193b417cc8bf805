"""The kernel that describes each step after an origin: its base forecast, its rivals and its features.

A window ends at the last known target before its origin. Only known columns are read beyond it.
"""

import math
from typing import NamedTuple

import numpy as np

from sapwood.forecast.features import order
from sapwood.forecast.features.arrays import Described, Series, Work
from sapwood.forecast.features.columns import describe_known, describe_leads, describe_past
from sapwood.forecast.features.seasonal import mean_of
from sapwood.forecast.features.window import Window, read_window
from sapwood.runtime.compiler.jit import kernel

_CYCLES_AVERAGED, _CYCLE_DECAY = 6, 0.7
_NEARBY_SHARE = 24  # phases within one part in so many of a season are nearby


class Step(NamedTuple):
    """A base forecast as it is built up, in the window's units."""

    ahead: int  # in periods, from the window's end
    level: float
    trended: float  # with the drift
    seasonal: float  # and the seasons
    base: float  # and the known columns' `effect`
    effect: float
    per_scale: float
    gain: float  # the forecast's change, in scales, for a unit more of level


@kernel(inner=True)
def _base_forecast(series: Series, window: Window, ahead: int, effect: float, work: Work) -> Step:
    trend, per_scale = window.trend, 1 / window.scale if window.scale else 0.0
    farness = min((ahead - 1) / max((series.horizon - 1) // 2, 1), 1.0)
    level = trend.near.value + farness * (trend.far.value - trend.near.value)
    seasonal = trended = level + trend.drift * ahead
    gain = per_scale
    for index in range(len(series.seasons) - 1, -1, -1):
        part = work.profiles[index, (window.n - 1 + ahead) % series.seasons[index]]
        gain *= 1 + part if work.is_ratio[index] else 1.0
        seasonal += part * max(seasonal, 0.0) if work.is_ratio[index] else part
    return Step(ahead, level, trended, seasonal, seasonal + effect, effect, per_scale, gain)


@kernel(inner=True)
def _write_rivals(window: Window, step: Step, rest: np.ndarray, out: np.ndarray) -> None:
    """`rest` is the window without its seasons."""
    trend, ahead, gain, per_scale = window.trend, step.ahead, step.gain, step.per_scale
    season = step.seasonal - step.trended
    out[order.TO_LAST_VALUE] = (rest[-1] - step.level) * gain
    out[order.TO_NEAR_LEVEL] = (trend.near.value - trend.far.value) * gain
    out[order.TO_RECENT_MEAN] = (trend.recent_mean - step.level) * gain
    out[order.TO_LONG_MEAN] = (trend.long_mean - step.level) * gain
    out[order.MORE_DRIFT] = trend.drift * ahead * gain
    out[order.TO_WHOLE_SLOPE] = (trend.slope - trend.drift) * ahead * gain
    out[order.TO_RECENT_SLOPE] = (trend.recent_slope - trend.drift) * min(ahead, window.n) * gain
    out[order.MORE_SEASON] = season * per_scale
    out[order.MORE_EFFECT] = step.effect * per_scale
    out[order.TO_ZERO_BY_SHARE] = -step.base * window.zero_share * per_scale
    out[order.TO_ZERO_IF_SPARSE] = -step.base * per_scale if window.zero_share > 0.5 else 0.0
    out[order.MULTIPLIED_EFFECT] = step.effect * season / (abs(step.trended) + window.scale) * per_scale


@kernel(inner=True)
def _write_seasonal_rivals(
    targets: np.ndarray, rest: np.ndarray, season: int, step: Step, out: np.ndarray
) -> None:
    """Forecasts from the step's phase in earlier cycles, as they were and moved to today's level."""
    n, width = len(targets), max(1, season // _NEARBY_SHARE)
    back = season * ((step.ahead - 1) // season + 1)
    at, today = n - 1 + step.ahead - back, mean_of(rest, n - 1 - 2 * width, n)
    last_cycle = targets[at] if at >= 0 else np.nan
    moved_cycle = last_cycle + today - mean_of(rest, n - 1 - back - 2 * width, n - back)
    total = weights = nearby = nearby_weights = 0.0
    weight = 1.0
    for cycle in range(_CYCLES_AVERAGED):
        place, end = at - cycle * season, n - back - cycle * season
        if place < 0:
            break
        if targets[place] == targets[place]:
            total += weight * targets[place]
            weights += weight
        change = mean_of(rest, place - width, place + width + 1) - mean_of(rest, end - 1 - 2 * width, end)
        if change == change:
            nearby += weight * change
            nearby_weights += weight
        weight *= _CYCLE_DECAY
    nearby_phases = step.seasonal + nearby / nearby_weights
    out[order.TO_LAST_CYCLE] = (last_cycle - step.seasonal) * step.per_scale
    out[order.TO_MOVED_CYCLE] = (moved_cycle - step.seasonal) * step.per_scale
    out[order.TO_MEAN_CYCLE] = (total / weights - step.seasonal) * step.per_scale
    out[order.TO_NEARBY_PHASES] = (nearby_phases - step.seasonal) * step.per_scale


@kernel(inner=True)
def _write_step_features(window: Window, step: Step, rest: np.ndarray, out: np.ndarray) -> None:
    near, far, per_scale = window.trend.near, window.trend.far, step.per_scale
    out[order.STEP] = step.ahead
    out[order.BASE], out[order.STEP_LEVEL] = step.base * per_scale, step.level * per_scale
    out[order.NEAR_RATE], out[order.FAR_RATE] = near.rate, far.rate
    out[order.RECENT_ZERO_SHARE] = window.zero_share
    out[order.NEAR_RMSE], out[order.FAR_RMSE] = near.error * per_scale, far.error * per_scale
    out[order.SECOND_LAST] = (rest[-2] - step.level) * per_scale if window.n > 1 else np.nan
    out[order.THIRD_LAST] = (rest[-3] - step.level) * per_scale if window.n > 2 else np.nan
    out[order.DRIFT] = window.trend.drift * per_scale


@kernel(inner=True)
def _describe_target(series: Series, window: Window, step: Step, work: Work, out: np.ndarray) -> None:
    n_seasons = len(series.seasons)
    targets, rest = work.targets[0, : window.n], work.targets[n_seasons, : window.n]
    _write_rivals(window, step, rest, out)
    place = order.N_RIVALS
    for season in series.seasons:
        _write_seasonal_rivals(targets, rest, season, step, out[place:])
        place += order.RIVALS_PER_SEASON
    _write_step_features(window, step, rest, out[place:])


@kernel
def describe(
    series: Series, members: np.ndarray, origins: np.ndarray, steps: np.ndarray, work: Work, out: Described
) -> None:
    """For each origin, which is a number of rows of its member's history, describe its line of `steps`.

    An origin with no known target before it is left as it is.
    """
    n_seasons = len(series.seasons)
    shared_at = order.N_RIVALS + order.RIVALS_PER_SEASON * n_seasons + order.N_STEP_FEATURES
    past_at = order.FEATURES_PER_SEASON * n_seasons + order.N_WINDOW_FEATURES  # among the shared
    known_at = shared_at + len(work.shared)
    for line in range(len(origins)):
        begin, stop = series.offsets[members[line]], series.offsets[members[line] + 1]
        origin = end = begin + origins[line]
        while end > begin and math.isnan(series.values[end - 1]):
            end -= 1
        if end == begin:
            continue
        earliest = first = max(begin, end - series.window)
        while math.isnan(series.values[first]):
            first += 1
        phase = (series.starts[members[line]] + first - begin) % (series.seasons[0] if n_seasons else 1)
        window = read_window(series, first, end - first, phase, work, out.facts[line])
        describe_past(series, first, window.n, work, work.shared[past_at:])
        out.facts[line, order.GAP] = origin - end
        for place in range(steps.shape[1]):
            row, features = origin + steps[line, place] - 1, out.features[line, place]
            effect = describe_known(series, earliest, row, stop, work, features[known_at:])
            step = _base_forecast(series, window, row + 1 - end, effect, work)
            out.base[line, place] = window.unit * step.base
            _describe_target(series, window, step, work, features)
            for index in range(len(work.shared)):
                features[shared_at + index] = work.shared[index]
            describe_leads(series, first, window.n, row, work, features[shared_at + past_at :])
