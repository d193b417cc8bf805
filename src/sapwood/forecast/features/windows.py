"""The kernels that read the window before each origin, and describe each step after it.

A window ends at the last known target before its origin. Only known columns are read beyond it.
"""

import math
from typing import NamedTuple

import numpy as np

from sapwood.forecast.features.effects import deviation_of, take_out_effect
from sapwood.forecast.features.level import Level, belief_in_slope, slope_of, smoothed_level
from sapwood.forecast.features.seasonal import mean_of, take_out_season
from sapwood.runtime.compiler.jit import kernel

# A row holds rival forecasts, as their distance from the base forecast in scales, and then other features.
RIVALS, RIVALS_PER_SEASON = 12, 4
FEATURES, FEATURES_PER_SEASON, FEATURES_PER_KNOWN, FEATURES_PER_PAST = 13, 2, 5, 4
# The columns of `Described.facts`, which has a line for each origin.
SCALE, LEVEL, NEAR_ERROR, FAR_ERROR, COUNT, GAP, LOWEST, HIGHEST, ZERO_SHARE, N_FACTS = range(10)

_LEVEL_PERIODS, _LEVEL_CYCLES = 120, 5  # the level and the slope come from the longer of these
_SCALE_PERIODS, _SCALE_CYCLES = 24, 3  # and the scale mostly from the longer of these
_WILD, _WILD_AMONG = 100, 12  # so many times the mean size of at least so many others, which are not zero
_YOUNG = 24  # trees see no larger count of values, which would tell them the date
_PRIOR_CHANGE = 0.1  # until a series shows otherwise, it changes by this share of its size


class Series(NamedTuple):
    """A panel's arrays. A category's code reads `tables` from its column's entry in `table_starts`."""

    values: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray
    seasons: np.ndarray
    profile: np.ndarray  # two cycles of the pooled one, or nothing
    known: np.ndarray
    past: np.ndarray
    tables: np.ndarray
    table_starts: np.ndarray  # known columns, then past ones, then the end
    leads: np.ndarray  # by how many periods each past column runs ahead of the target
    window: int
    horizon: int


class Described(NamedTuple):
    features: np.ndarray  # float32, origins x steps x features
    base: np.ndarray  # origins x steps
    facts: np.ndarray  # origins x facts


class Work(NamedTuple):
    """Room for one window. Targets are in units of the largest."""

    targets: np.ndarray  # a line net of known columns' effects, and one more for each season taken out
    profiles: np.ndarray  # seasons x phases
    is_ratio: np.ndarray
    column: np.ndarray
    columns: np.ndarray  # for each known column, then each past one: mean, recent mean, deviation, effect
    shared: np.ndarray  # the features that all steps share
    spare: np.ndarray


class State(NamedTuple):
    n: int
    unit: float
    scale: float
    near: Level
    far: Level
    drift: float
    slope: float
    recent_slope: float
    recent_mean: float
    long_mean: float
    zero_share: float


@kernel(inner=True)
def _cell(series: Series, columns: np.ndarray, column: int, table: int, row: int) -> float:
    """A number as it stands, or a category's entry; the last entry is for a missing or unseen one."""
    value = float(columns[column, row])
    start, stop = series.table_starts[table], series.table_starts[table + 1]
    if start == stop:
        return value if abs(value) < np.inf else np.nan
    return float(series.tables[start + int(value) if 0 <= value < stop - start else stop - 1])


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
def _read_window(series: Series, first: int, n: int, phase: int, work: Work, facts: np.ndarray) -> State:
    seasons, n_seasons = series.seasons, len(series.seasons)
    season = seasons[0] if n_seasons else 1
    raw, targets = series.values[first : first + n], work.targets[0, :n]
    recent = max(_SCALE_PERIODS, _SCALE_CYCLES * season)
    lowest, highest, count, n_zeros, n_recent, since_sale = np.inf, -np.inf, 0, 0, 0, 0
    for at in range(n):
        if raw[at] == raw[at]:
            lowest, highest = min(lowest, raw[at]), max(highest, raw[at])
            count += 1
            since_sale = since_sale + 1 if raw[at] == 0 else 0
            if at >= n - 2 * recent:
                n_recent += 1
                n_zeros += raw[at] == 0
    unit = max(highest, -lowest) if highest != 0 or lowest != 0 else 1.0
    for at in range(n):
        targets[at] = raw[at] / unit
    _tame_wildest(targets)
    scale, cycle = _scale_of(targets, season), max(season, 4)
    for index in range(len(series.known)):
        column = work.column[:n]
        for at in range(n):
            column[at] = _cell(series, series.known, index, index, first + at)
        mean = mean_of(column, 0, n)
        work.columns[index, 0], work.columns[index, 1] = mean, mean_of(column, n - cycle, n)
        work.columns[index, 2] = deviation_of(column, mean)
        work.columns[index, 3] = take_out_effect(targets, column, mean, work.columns[index, 2], season)
    for index in range(n_seasons):
        rest = work.targets[index + 1, :n]
        for at in range(n):
            rest[at] = work.targets[index, at]
        profile = work.profiles[index, : seasons[index]]
        pooled = series.profile[phase : phase + (season if index == 0 else 0)]
        work.is_ratio[index], belief, decay = take_out_season(
            rest, raw, lowest >= 0, pooled, profile, work.spare
        )
        work.shared[2 * index], work.shared[2 * index + 1] = belief, decay
    rest = work.targets[n_seasons, max(0, n - max(_LEVEL_PERIODS, _LEVEL_CYCLES * season)) : n]
    slope, size = slope_of(rest), len(rest)
    zero_share = n_zeros / n_recent
    on_slope = smoothed_level(rest, slope, 1, zero_share, work.spare)
    drift = slope * belief_in_slope(slope, on_slope, min(size, count)) * (1 - zero_share)
    near = smoothed_level(rest, drift, 1, zero_share, work.spare)
    far = smoothed_level(rest, drift, (series.horizon + 1) // 2, zero_share, work.spare)
    recent_mean = mean_of(rest, size - cycle, size) + drift * (min(cycle, size) - 1) / 2
    facts[ZERO_SHARE] = zero_share
    facts[SCALE], facts[LEVEL], facts[COUNT] = scale * unit, recent_mean * unit, count
    facts[NEAR_ERROR], facts[FAR_ERROR] = near.error * unit, far.error * unit
    facts[LOWEST], facts[HIGHEST] = lowest, highest
    work.shared[2 * n_seasons], work.shared[2 * n_seasons + 1] = since_sale, min(count, _YOUNG)
    return State(
        n,
        unit,
        scale,
        near,
        far,
        drift,
        slope,
        slope_of(rest[max(0, size - max(2 * season, 6)) :]),
        recent_mean,
        mean_of(rest, 0, size) + drift * (size - 1) / 2,
        zero_share,
    )


@kernel(inner=True)
def _describe_past(series: Series, first: int, n: int, work: Work, shared: np.ndarray) -> None:
    """Each past column's last value, and how far that and the one before stand from its mean."""
    for index in range(len(series.past)):
        column, place = work.column[:n], FEATURES_PER_PAST * index
        for at in range(n):
            column[at] = _cell(series, series.past, index, len(series.known) + index, first + at)
        mean = mean_of(column, 0, n)
        deviation = deviation_of(column, mean)
        work.columns[len(series.known) + index, 0] = mean
        work.columns[len(series.known) + index, 2] = deviation
        shared[place] = column[-1]
        shared[place + 1] = (column[-1] - mean) / deviation
        shared[place + 2] = (column[-2] - mean) / deviation if n > 1 else np.nan


@kernel(inner=True)
def _describe_leads(series: Series, first: int, end: int, row: int, work: Work, out: np.ndarray) -> None:
    """Each past column as it stood its lead before the `row` to forecast, if that is in the window."""
    for index in range(len(series.past)):
        table, earlier = len(series.known) + index, row - series.leads[index]
        value = _cell(series, series.past, index, table, earlier) if first <= earlier < end else np.nan
        out[FEATURES_PER_PAST * index + 3] = (value - work.columns[table, 0]) / work.columns[table, 2]


@kernel(inner=True)
def _describe_known(series: Series, begin: int, row: int, stop: int, work: Work, out: np.ndarray) -> float:
    """The known columns at the `row` to forecast, beside what they were. Returns their total effect."""
    effect, season = 0.0, series.seasons[0] if len(series.seasons) else 1
    for index in range(len(series.known)):
        place, mean, deviation = FEATURES_PER_KNOWN * index, work.columns[index, 0], work.columns[index, 2]
        now = _cell(series, series.known, index, index, row) if row < stop else np.nan
        before = _cell(series, series.known, index, index, row - 1) if row <= stop else np.nan
        earlier = row - max(season, 2)
        last_cycle = _cell(series, series.known, index, index, earlier) if begin <= earlier < stop else np.nan
        size = abs(mean) + deviation + 1e-300
        out[place], out[place + 1] = now, (now - mean) / size
        out[place + 2], out[place + 3] = (now - work.columns[index, 1]) / size, (before - mean) / size
        out[place + 4] = (last_cycle - mean) / size
        if now == now and work.columns[index, 3] != 0:
            effect += work.columns[index, 3] * min(max(now - mean, -30 * deviation), 30 * deviation)
    return effect


@kernel(inner=True)
def _seasonal_rivals(
    targets: np.ndarray, rest: np.ndarray, season: int, ahead: int, level: float, rivals: np.ndarray
) -> None:
    """Forecasts from the target's phase in earlier cycles, as they were and moved to today's level."""
    n, width = len(targets), max(1, season // 24)
    back = season * ((ahead - 1) // season + 1)
    at, today = n - 1 + ahead - back, mean_of(rest, n - 1 - 2 * width, n)
    rivals[0] = targets[at] if at >= 0 else np.nan
    rivals[1] = rivals[0] + today - mean_of(rest, n - 1 - back - 2 * width, n - back)
    total = weights = around = around_weights = 0.0
    weight = 1.0
    for cycle in range(6):
        place, end = at - cycle * season, n - back - cycle * season
        if place < 0:
            break
        if targets[place] == targets[place]:
            total += weight * targets[place]
            weights += weight
        change = mean_of(rest, place - width, place + width + 1) - mean_of(rest, end - 1 - 2 * width, end)
        if change == change:
            around += weight * change
            around_weights += weight
        weight *= 0.7
    rivals[2] = total / weights
    rivals[3] = level + around / around_weights


@kernel(inner=True)
def _describe_step(
    series: Series, state: State, ahead: int, effect: float, work: Work, out: np.ndarray
) -> float:
    """Write the rivals and the features of the target, and return the base forecast."""
    n, n_seasons = state.n, len(series.seasons)
    rest, per_scale = work.targets[n_seasons, :n], 1 / state.scale if state.scale else 0.0
    farness = min((ahead - 1) / max((series.horizon - 1) // 2, 1), 1.0)
    now = state.near.value + farness * (state.far.value - state.near.value)
    base = level = now + state.drift * ahead
    gain, rivals = per_scale, work.spare[0]
    for index in range(n_seasons - 1, -1, -1):
        season = series.seasons[index]
        part = work.profiles[index, (n - 1 + ahead) % season]
        gain *= 1 + part if work.is_ratio[index] else 1.0
        base += part * max(base, 0.0) if work.is_ratio[index] else part
    for index in range(n_seasons):
        _seasonal_rivals(work.targets[0, :n], rest, series.seasons[index], ahead, base, rivals)
        for rival in range(RIVALS_PER_SEASON):
            out[RIVALS + RIVALS_PER_SEASON * index + rival] = (rivals[rival] - base) * per_scale
    out[0] = (rest[-1] - now) * gain
    out[1] = (state.near.value - state.far.value) * gain
    out[2] = (state.recent_mean - now) * gain
    out[3] = (state.long_mean - now) * gain
    out[4] = state.drift * ahead * gain
    out[5] = (state.slope - state.drift) * ahead * gain
    out[6] = (state.recent_slope - state.drift) * min(ahead, n) * gain
    out[7] = (base - level) * per_scale
    out[8] = effect * per_scale
    out[11] = effect * (base - level) / (abs(level) + state.scale) * per_scale  # if effects multiply
    base += effect
    out[9] = -base * state.zero_share * per_scale
    out[10] = -base * per_scale if state.zero_share > 0.5 else 0.0
    own = out[RIVALS + RIVALS_PER_SEASON * n_seasons :]
    own[0], own[1], own[2] = ahead, base * per_scale, now * per_scale
    own[3], own[4], own[5] = state.near.rate, state.far.rate, state.zero_share
    own[6], own[7] = state.near.error * per_scale, state.far.error * per_scale
    own[8] = (rest[-2] - now) * per_scale if n > 1 else np.nan
    own[9] = (rest[-3] - now) * per_scale if n > 2 else np.nan
    own[10] = state.drift * per_scale
    return base


@kernel
def describe(
    series: Series, members: np.ndarray, origins: np.ndarray, steps: np.ndarray, work: Work, out: Described
) -> None:
    """For each origin, which is a number of rows of its member's history, describe its line of `steps`.

    An origin with no known target before it is left as it is.
    """
    n_seasons = len(series.seasons)
    shared_at = RIVALS + RIVALS_PER_SEASON * n_seasons + FEATURES - 2
    past_at = FEATURES_PER_SEASON * n_seasons + 2  # among the shared
    known_at = shared_at + len(work.shared)
    for line in range(len(origins)):
        begin, stop = series.offsets[members[line]], series.offsets[members[line] + 1]
        origin = end = begin + origins[line]
        while end > begin and math.isnan(series.values[end - 1]):
            end -= 1
        if end == begin:
            continue
        first = max(begin, end - series.window)
        earliest = first
        while math.isnan(series.values[first]):
            first += 1
        phase = (series.starts[members[line]] + first - begin) % (series.seasons[0] if n_seasons else 1)
        state = _read_window(series, first, end - first, phase, work, out.facts[line])
        _describe_past(series, first, end - first, work, work.shared[past_at:])
        out.facts[line, GAP] = origin - end
        for place in range(steps.shape[1]):
            row, features = origin + steps[line, place] - 1, out.features[line, place]
            effect = _describe_known(series, earliest, row, stop, work, features[known_at:])
            out.base[line, place] = state.unit * _describe_step(
                series, state, row + 1 - end, effect, work, features
            )
            for index in range(len(work.shared)):
                features[shared_at + index] = work.shared[index]
            _describe_leads(series, first, end, row, work, features[shared_at + past_at :])
