"""Choosing the origins and the steps to learn from."""

import numpy as np

from sapwood.forecast.features.rows import Origins
from sapwood.forecast.policy import FORECAST
from sapwood.model.trees.ensemble import spans
from sapwood.runtime.seeds import mix, uniforms


def even_shares(available: np.ndarray, total: int, seed: int) -> np.ndarray:
    """About `total` in all: as many from each as from any other, or all that it has."""
    if available.sum() <= total:
        return available
    rising = np.sort(available)
    caps = (total - np.cumsum(rising) + rising) / np.arange(len(rising), 0, -1)
    cap = caps[np.argmax(caps <= rising)]
    return np.asarray(np.minimum(available, (cap + uniforms(seed, 0, len(available))).astype(np.int64)))


def training_origins(limits: np.ndarray, horizon: int, window: int, seed: int) -> Origins:
    """Origins within the first `limits` rows of each series, on which alone the draws depend.

    A step may lie beyond the limit, where it has no target.
    """
    members = np.flatnonzero(limits > 1)
    available = limits[members] - 1
    n_rows = int(np.clip(FORECAST.rows_per_value * available.sum(), *FORECAST.row_range))
    fewest = max(FORECAST.steps_per_origin, min(window, available.max(initial=0)) // FORECAST.window_per_step)
    n_steps = min(horizon, max(fewest, n_rows // max(available.sum(), 1)))
    counts = even_shares(available, n_rows // n_steps, mix(seed, 0))
    ranks = spans(np.zeros_like(counts), counts)
    members, available, counts = (np.repeat(array, counts) for array in (members, available, counts))
    places = (ranks + uniforms(mix(seed, 1), 0, len(ranks))) / counts
    ages = ranks + ((available - counts + 1) * places**FORECAST.recency).astype(np.int64)
    draws = np.arange(n_steps) + uniforms(mix(seed, 2), 0, len(ranks))[:, None]
    return Origins(members, available - ages, 1 + (draws * horizon / n_steps).astype(np.int64))
