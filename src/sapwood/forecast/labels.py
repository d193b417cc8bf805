"""What the blend and the trees learn: the error of the base forecast, in scales."""

from typing import NamedTuple

import numpy as np

from sapwood.forecast.policy import FORECAST
from sapwood.forecast.rows import Origins
from sapwood.forecast.windows import COUNT, HIGHEST, LOWEST, SCALE, Described

_MIN_WEIGHT = 1e-6


def varies(facts: np.ndarray) -> np.ndarray:
    """Which windows the blend and the trees correct. The others stay constant."""
    is_young = facts[:, COUNT] < FORECAST.constant_after
    return np.asarray((facts[:, SCALE] > 0) & (is_young | (facts[:, HIGHEST] > facts[:, LOWEST])))


class Labelled(NamedTuple):
    is_used: np.ndarray  # origins x steps: which can be learned from
    labels: np.ndarray  # of those: the error of the base forecast, in scales
    weights: np.ndarray


def labelled(rows: Described, origins: Origins, actuals: np.ndarray) -> Labelled:
    """A row weighs its scale over its series' mean scale. So errors count in the series' own units, where
    they must cancel for forecasts to add up, and a window that was quiet by chance decides nothing."""
    scales, is_varied = rows.facts[:, SCALE], varies(rows.facts)
    is_used = is_varied[:, None] & ~np.isnan(actuals)
    lines = np.nonzero(is_used)[0]
    members = origins.members[lines]
    usual = np.bincount(origins.members, scales)[members] / np.bincount(origins.members, is_varied)[members]
    weights = np.maximum(scales[lines] / usual, _MIN_WEIGHT)
    limits = scales[lines] / _MIN_WEIGHT
    labels = np.clip((actuals - rows.base)[is_used], -limits, limits) / scales[lines]
    return Labelled(is_used, labels, weights)


def clipped(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(labels) * weights
    rare = np.quantile(sizes, 1 - FORECAST.clipped_share, method="lower") if len(labels) else 0
    limits = max(FORECAST.max_label, rare) / weights
    return np.asarray(np.clip(labels, -limits, limits))
