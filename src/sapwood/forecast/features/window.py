"""Reading the window before an origin: its scale, seasons, level and drift."""

from typing import NamedTuple

import numpy as np

from sapwood.forecast.features import order
from sapwood.forecast.features.arrays import Series, Work
from sapwood.forecast.features.columns import take_out_known
from sapwood.forecast.features.level import Level, belief_in_slope, slope_of, smoothed_level
from sapwood.forecast.features.seasonal import mean_of, take_out_season
from sapwood.runtime.compiler.jit import kernel

_LEVEL_PERIODS, _LEVEL_CYCLES = 120, 5  # the level and the slope come from the longer of these
_SCALE_PERIODS, _SCALE_CYCLES = 24, 3  # and the scale mostly from the longer of these
_WILD, _WILD_AMONG = 100, 12  # so many times the mean size of at least so many others, which are not zero
_YOUNG = 24  # trees see no larger count of values, which would tell them the date
_PRIOR_CHANGE = 0.1  # until a series shows otherwise, it changes by this share of its size


class Tally(NamedTuple):
    """Of a window's known values."""

    lowest: float
    highest: float
    n_known: int
    zero_share: float  # of late
    trailing_zeros: int


class Trend(NamedTuple):
    """Of a window without its seasons. The means are carried to its end by the drift."""

    near: Level  # smoothed for the first step
    far: Level  # and for the middle of the horizon
    drift: float  # as much of the slope as is believed
    slope: float
    recent_slope: float
    recent_mean: float
    long_mean: float


class Window(NamedTuple):
    """The scale and the trend are in `unit`s."""

    n: int
    unit: float
    scale: float
    zero_share: float
    trend: Trend


@kernel(inner=True)
def _tally_of(values: np.ndarray, season: int) -> Tally:
    first_recent = len(values) - 2 * max(_SCALE_PERIODS, _SCALE_CYCLES * season)
    lowest, highest, n_known, n_zeros, n_recent, trailing_zeros = np.inf, -np.inf, 0, 0, 0, 0
    for at in range(len(values)):
        if values[at] == values[at]:
            lowest, highest = min(lowest, values[at]), max(highest, values[at])
            n_known += 1
            trailing_zeros = trailing_zeros + 1 if values[at] == 0 else 0
            if at >= first_recent:
                n_recent += 1
                n_zeros += values[at] == 0
    return Tally(lowest, highest, n_known, n_zeros / n_recent, trailing_zeros)


@kernel(inner=True)
def _scale_of(values: np.ndarray, season: int) -> float:
    """The mean absolute change over a season, mostly of late. It is 0 only if every value is."""
    n = len(values)
    lag, recent = season if n >= season + 4 else 1, max(_SCALE_PERIODS, _SCALE_CYCLES * season)
    total = weights = size = count = 0.0
    for at in range(n):
        if values[at] == values[at]:
            size += abs(values[at])
            count += 1
        change = abs(values[at] - values[at - lag]) if at >= lag else np.nan
        if change == change:
            weight = 1.0 if at >= n - recent else 0.25 * recent / n
            total += weight * change
            weights += weight
    prior = _PRIOR_CHANGE * size / count
    if total == 0 or weights < 3:
        return (total + prior) / (weights + 1)
    return max(total / weights, 1e-12)


@kernel(inner=True)
def _tame_wildest(values: np.ndarray) -> None:
    """Put the mean of the others in place of a value that dwarfs them all, as a slip of the finger does."""
    total, size, count, wildest = 0.0, 0.0, 0, len(values) - 1
    for at in range(len(values)):
        if abs(values[at]) > abs(values[wildest]):
            wildest = at
    for at in range(len(values)):
        if abs(values[at]) > 0 and at != wildest:
            total += values[at]
            size += abs(values[at])
            count += 1
    if count >= _WILD_AMONG and abs(values[wildest]) * count > _WILD * size:
        values[wildest] = total / count


@kernel(inner=True)
def _take_out_seasons(series: Series, raw: np.ndarray, phase: int, may_be_ratio: bool, work: Work) -> None:
    """Each line of `work.targets` is the one before it, less one more season."""
    for index in range(len(series.seasons)):
        season, rest = series.seasons[index], work.targets[index + 1, : len(raw)]
        for at in range(len(raw)):
            rest[at] = work.targets[index, at]
        pooled = series.profile[phase : phase + (season if index == 0 else 0)]
        work.is_ratio[index], belief, decay = take_out_season(
            rest, raw, may_be_ratio, pooled, work.profiles[index, :season], work.spare
        )
        place = order.FEATURES_PER_SEASON * index
        work.shared[place + order.PROFILE_BELIEF], work.shared[place + order.PROFILE_DECAY] = belief, decay


@kernel(inner=True)
def _trend_of(
    values: np.ndarray, tally: Tally, season: int, cycle: int, horizon: int, spare: np.ndarray
) -> Trend:
    n, slope, zero_share = len(values), slope_of(values), tally.zero_share
    on_slope = smoothed_level(values, slope, 1, zero_share, spare)
    drift = slope * belief_in_slope(slope, on_slope, min(n, tally.n_known)) * (1 - zero_share)
    near = smoothed_level(values, drift, 1, zero_share, spare)
    far = smoothed_level(values, drift, (horizon + 1) // 2, zero_share, spare)
    recent_slope = slope_of(values[max(0, n - max(2 * season, 6)) :])
    recent_mean = mean_of(values, n - cycle, n) + drift * (min(cycle, n) - 1) / 2
    long_mean = mean_of(values, 0, n) + drift * (n - 1) / 2
    return Trend(near, far, drift, slope, recent_slope, recent_mean, long_mean)


@kernel(inner=True)
def read_window(series: Series, first: int, n: int, phase: int, work: Work, facts: np.ndarray) -> Window:
    """Read the `n` rows from `first`, whose first and last targets are known, into `work` and `facts`.

    `phase` is that of the first row in the first season.
    """
    n_seasons = len(series.seasons)
    season = series.seasons[0] if n_seasons else 1
    raw, targets, cycle = series.values[first : first + n], work.targets[0, :n], max(season, 4)
    tally = _tally_of(raw, season)
    unit = max(tally.highest, -tally.lowest) if tally.highest != 0 or tally.lowest != 0 else 1.0
    for at in range(n):
        targets[at] = raw[at] / unit
    _tame_wildest(targets)
    scale = _scale_of(targets, season)
    take_out_known(series, first, n, season, cycle, work)
    _take_out_seasons(series, raw, phase, tally.lowest >= 0, work)
    rest = work.targets[n_seasons, max(0, n - max(_LEVEL_PERIODS, _LEVEL_CYCLES * season)) : n]
    trend = _trend_of(rest, tally, season, cycle, series.horizon, work.spare)

    facts[order.SCALE], facts[order.LEVEL] = scale * unit, trend.recent_mean * unit
    facts[order.NEAR_ERROR], facts[order.FAR_ERROR] = trend.near.error * unit, trend.far.error * unit
    facts[order.LOWEST], facts[order.HIGHEST] = tally.lowest, tally.highest
    facts[order.COUNT], facts[order.ZERO_SHARE] = tally.n_known, tally.zero_share
    place = order.FEATURES_PER_SEASON * n_seasons
    work.shared[place + order.TRAILING_ZEROS] = tally.trailing_zeros
    work.shared[place + order.CAPPED_COUNT] = min(tally.n_known, _YOUNG)
    return Window(n, unit, scale, tally.zero_share, trend)
