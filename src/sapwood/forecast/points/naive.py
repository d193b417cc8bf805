"""Seasonal naive, which repeats the last cycle, and the size of its past errors."""

import math

import numpy as np

from sapwood.forecast.features.rows import Origins
from sapwood.forecast.panel import Panel
from sapwood.runtime.compiler.jit import kernel


@kernel
def _repeat(
    values: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
    season: int,
    naive: np.ndarray,
    changes: np.ndarray,
) -> None:
    for line in range(len(begins)):
        history = values[begins[line] : ends[line]]
        total, count, last = 0.0, 0.0, np.nan
        for at in range(len(history)):
            last = last if math.isnan(history[at]) else history[at]
            if at >= season and not math.isnan(history[at] - history[at - season]):
                total += abs(history[at] - history[at - season])
                count += 1
        changes[line] = total / count
        for step in range(naive.shape[1]):
            at = len(history) - season + step % season
            while at >= 0 and math.isnan(history[at]):
                at -= season
            naive[line, step] = history[at] if at >= 0 else last


def seasonal_naive(panel: Panel, origins: Origins) -> tuple[np.ndarray, np.ndarray]:
    """For each step, the last known value of its phase, or else the last of all; and for each origin, the
    mean absolute change over a season before it."""
    naive, changes = np.empty(origins.steps.shape), np.empty(len(origins.rows))
    begins = panel.offsets[origins.members]
    _repeat(panel.values, begins, begins + origins.rows, panel.season, naive, changes)
    return naive, changes
