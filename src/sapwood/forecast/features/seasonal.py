"""Taking one season out of a window of history. Unknown values are NaN, and stay so."""

import math
from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel

# How much less each cycle counts than the next, in a profile that changes fast, slowly or hardly at all.
_DECAYS = (0.3, 0.7, 0.95)
_MAX_CYCLES = 16
_TEMPER = 0.1  # a likelihood would have 0.5, but errors are neither independent nor normal
_MIN_INDEX = 0.5  # a quiet phase tells little about the level, so it is scaled up by no more than 1 / this


class ProfileFit(NamedTuple):
    error_left: float
    belief: float
    decay: float


@kernel(inner=True)
def mean_of(values: np.ndarray, start: int, stop: int) -> float:
    """The mean of the known values in as much of this range as there is; NaN if there are none."""
    total, count = 0.0, 0.0
    for at in range(max(start, 0), min(stop, len(values))):
        if values[at] == values[at]:
            total += values[at]
            count += 1
    return total / count


@kernel(inner=True)
def moving_average(values: np.ndarray, season: int, trend: np.ndarray) -> None:
    """The mean of the cycle around each value, carried on in a straight line at each end."""
    n, half = len(values), season // 2
    total, count, latest = 0.0, 0, mean_of(values, 0, season)
    for at in range(n):
        if values[at] == values[at]:
            total += values[at]
            count += 1
        if at >= season and values[at - season] == values[at - season]:
            total -= values[at - season]
            count -= 1
        if at >= season - 1:
            latest = total / count if count else latest
            trend[at - season + 1 + half] = latest
    first, last = half, n - season + half
    reach = min(season, last - first)
    early, late = (trend[first + reach] - trend[first]) / reach, (trend[last] - trend[last - reach]) / reach
    for at in range(first):
        trend[at] = trend[first] - early * (first - at)
    for at in range(last + 1, n):
        trend[at] = trend[last] + late * (at - last)


@kernel(inner=True)
def _try_profile(
    values: np.ndarray,
    raw: np.ndarray,
    trend: np.ndarray,
    decay: float,
    is_ratio: bool,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> tuple[float, float]:
    """Foretell each departure from the trend by the cycles before it, and leave the last profile in
    `sums / sizes`. Returns the share of that profile to believe, and of the squared error that it leaves."""
    n, season = len(values), len(sums)
    for phase in range(season):
        sums[phase] = sizes[phase] = 0.0
    first = max(0, n - _MAX_CYCLES * season)
    phase, agreed, foretold, actual, count = first % season, 0.0, 1e-300, 0.0, 0.0
    for at in range(first, n):
        departure, size = values[at] - trend[at], max(trend[at], values[at] / season) if is_ratio else 1.0
        if departure == departure:
            weight = (at - first) / season if at >= first + season else 0.0
            actual += weight * departure * departure
            if sizes[phase] > 0:
                guess = size * sums[phase] / sizes[phase]
                agreed += weight * guess * departure
                foretold += weight * guess * guess
                count += raw[at] != 0  # zeros agree with each other whatever the season
            sums[phase] = decay * sums[phase] + departure
            sizes[phase] = decay * sizes[phase] + size
        phase = phase + 1 if phase + 1 < season else 0
    share = min(max(agreed / foretold, 0.0), 1.0)
    saved = share * (2 * agreed - share * foretold)
    if saved <= 0 or count == 0:
        return 0.0, 1.0
    left = max(1 - saved / actual, 1e-12)
    chance = left / ((1 - left + 1e-12) * max(count - 2, 0.01))  # one over the square of a t statistic
    depth = 1 + decay * season / max(n - first - season, season)  # the last profile has a cycle more
    return depth * share / (1 + (depth - 1) * share) * max(1 - chance, 0.0), left


@kernel(inner=True)
def _mixed_profile(
    values: np.ndarray, raw: np.ndarray, is_ratio: bool, profile: np.ndarray, work: np.ndarray
) -> ProfileFit:
    """The profiles of all decays, averaged by how well each did. The trend is the first line of `work`."""
    n, season = len(values), len(profile)
    trend, sums, sizes = work[0, :n], work[1, :season], work[2, :season]
    power = _TEMPER * min(n - season, _MAX_CYCLES * season)
    least, total, belief, mean_decay = 1.0, 0.0, 0.0, 0.0
    for phase in range(season):
        profile[phase] = 0.0
    for decay in _DECAYS:
        share, left = _try_profile(values, raw, trend, decay, is_ratio, sums, sizes)
        earlier, weight = math.pow(min(left / least, 1.0), power), math.pow(min(least / left, 1.0), power)
        least, total = min(least, left), total * earlier + weight
        belief += (share - belief) * weight / total
        mean_decay += (decay - mean_decay) * weight / total
        for phase in range(season):
            part = share * sums[phase] / sizes[phase] if sizes[phase] > 0 else 0.0
            profile[phase] += (part - profile[phase]) * weight / total
    return ProfileFit(least, belief, mean_decay)


@kernel(inner=True)
def _take_out_profile(values: np.ndarray, trend: np.ndarray, is_ratio: bool, profile: np.ndarray) -> None:
    """Once it is centred on 0."""
    n, season = len(values), len(profile)
    centre, phase = mean_of(profile, 0, season), 0
    for at in range(season):
        profile[at] -= centre
    for at in range(n):
        if is_ratio:
            level, index = max(trend[at], 0.0), 1 + profile[phase]
            values[at] = level + (values[at] - level * index) / max(index, _MIN_INDEX)
        else:
            values[at] -= profile[phase]
        phase = phase + 1 if phase + 1 < season else 0


@kernel(inner=True)
def take_out_season(
    values: np.ndarray,
    raw: np.ndarray,
    may_be_ratio: bool,
    pooled: np.ndarray,
    profile: np.ndarray,
    work: np.ndarray,
) -> tuple[bool, float, float]:
    """Fill `profile`, whose phase 0 is the first value's, and take it out of `values`.

    `raw` is the values before anything was taken out.
    A young series borrows from `pooled`, the profile of all series as shares of the level, if there is one.
    Returns whether its own is a share of the level or an amount, how far it is believed, and its decay.
    """
    n, season = len(values), len(profile)
    trend, ratios = work[0, :n], work[3, :season]
    borrows = may_be_ratio and len(pooled) > 0
    if n < season + max(3, season // 8):  # a few days that recur say nothing of a whole year
        for phase in range(season):
            profile[phase] = max(pooled[phase], _MIN_INDEX - 1) if borrows else 0.0
        for at in range(n):
            values[at] /= 1 + profile[at % season]
        return True, np.nan, np.nan
    moving_average(values, season, trend)
    fit = _mixed_profile(values, raw, False, profile, work)
    as_ratios = _mixed_profile(values, raw, True, ratios, work) if may_be_ratio else fit
    is_ratio = as_ratios.error_left < fit.error_left
    if is_ratio:
        fit = as_ratios
        for phase in range(season):
            profile[phase] = ratios[phase]
    if borrows:
        unit = 1.0 if is_ratio else mean_of(values, 0, n)
        loan = (1 - fit.belief) * min(season / (n - season), 1.0) * unit
        for phase in range(season):
            profile[phase] += loan * pooled[phase]
    _take_out_profile(values, trend, is_ratio, profile)
    return is_ratio, fit.belief, fit.decay
