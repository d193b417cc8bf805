"""The level and the drift of a window whose seasons are taken out, by exponential smoothing."""

import math
from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel

_RATES = (0.02, 0.07, 0.2, 0.4, 0.7, 1.0)
# A slope counts by half where its t statistic is the root of this.
_DOUBT = 4.0
# Among many zeros, fast rates start out less likely. No error yet counts against following a last spike.
_CALM = 20.0


class Level(NamedTuple):
    value: float
    rate: float  # of smoothing: 1 follows the last value
    error: float  # the root mean square of its errors in the window


@kernel(inner=True)
def slope_of(values: np.ndarray) -> float:
    """The least-squares slope through the known values; 0 through a single one."""
    count = sum_x = sum_y = sum_xx = sum_xy = 0.0
    for at in range(len(values)):
        change = values[at] - values[-1]
        if change == change:
            count += 1
            sum_x += at
            sum_y += change
            sum_xx += at * at
            sum_xy += at * change
    return (count * sum_xy - sum_x * sum_y) / (count * sum_xx - sum_x * sum_x) if count > 1 else 0.0


@kernel(inner=True)
def smoothed_level(
    values: np.ndarray, drift: float, ahead: int, zero_share: float, work: np.ndarray
) -> Level:
    """The last level, averaged over rates of smoothing by how well each foretold the value `ahead` later."""
    n, n_rates = len(values), len(_RATES)
    levels, errors = work[0, :n_rates], work[1, :n_rates]
    for index in range(n_rates):
        levels[index], errors[index] = 0.0, 1e-300
    n_seen, n_errors, ahead = 0, 0, max(1, min(ahead, n // 3))
    for at in range(n):
        value = values[at] - drift * (at - n + 1)
        if value != value:
            continue
        n_seen += 1
        for index in range(n_rates):
            levels[index] += max(_RATES[index], 1 / n_seen) * (value - levels[index])
        if at + ahead < n and values[at + ahead] == values[at + ahead]:
            later = values[at + ahead] - drift * (at + ahead - n + 1)
            n_errors += 1
            for index in range(n_rates):
                errors[index] += (later - levels[index]) ** 2
    least = errors[0]
    for index in range(n_rates):
        least = min(least, errors[index])
    total = level = rate = 0.0
    for index in range(n_rates):
        weight = math.pow(least / errors[index], n_errors / (2 * math.sqrt(ahead)))  # a likelihood
        weight *= math.exp(-_CALM * zero_share**2 * _RATES[index])
        total += weight
        level += weight * (levels[index] - levels[0])
        rate += weight * _RATES[index]
    return Level(levels[0] + level / total, rate / total, math.sqrt(least / max(n_errors, 1)))


@kernel(inner=True)
def belief_in_slope(slope: float, level: Level, n: int) -> float:
    """From 0 to 1: how far the slope exceeds what noise and a wandering level would give by chance."""
    if n < 3:
        return 0.0
    variance = level.error**2 * (level.rate**2 / n + 12 / n**3) * (n + 2) / (n - 2)
    return slope * slope / (slope * slope + _DOUBT * variance + 1e-300)
