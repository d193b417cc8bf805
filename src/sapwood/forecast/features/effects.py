"""What a known column does to one series, as far as its own window shows."""

import math

import numpy as np

from sapwood.runtime.compiler.jit import kernel

# An effect counts from a t statistic of the root of this. Changes of changes overstate that statistic.
_DOUBT = 6.0
# A column whose changes have less than this share of its variance cannot be told from a trend.
_MIN_MOVEMENT = 0.01


@kernel(inner=True)
def deviation_of(values: np.ndarray, mean: float) -> float:
    total, count = 0.0, 0.0
    for value in values:
        if value == value:
            total += (value - mean) ** 2
            count += 1
    return math.sqrt(total / count)


@kernel(inner=True)
def _change(values: np.ndarray, at: int, season: int) -> float:
    """The change from the period before, less the same change a season earlier if there is a season."""
    change = values[at] - values[at - 1]
    return float(change - (values[at - season] - values[at - season - 1]) if season else change)


@kernel(inner=True)
def take_out_effect(
    values: np.ndarray, column: np.ndarray, centre: float, deviation: float, season: int
) -> float:
    """Return the target's change for a unit of the column, and leave `values` as if it were at `centre`.

    Changes are compared, so that a shared trend or season is not taken for an effect.
    """
    if not deviation > 0:
        return 0.0
    n = len(values)
    season = season if 1 < season <= n // 2 else 0
    count = sum_xx = sum_xy = sum_yy = 0.0
    for at in range(season + 1, n):
        moved, followed = _change(column, at, season), _change(values, at, season)
        if moved == moved and followed == followed:
            count += 1
            sum_xx += moved * moved
            sum_xy += moved * followed
            sum_yy += followed * followed
    if count < 4 or sum_xy == 0 or sum_xx < _MIN_MOVEMENT * count * deviation**2:
        return 0.0
    explained = sum_xy * sum_xy / sum_xx
    effect = sum_xy / sum_xx * max(1 - _DOUBT * (sum_yy - explained) / (explained * (count - 3)), 0.0)
    for at in range(n):
        if column[at] == column[at]:
            values[at] -= effect * (column[at] - centre)
    return effect
