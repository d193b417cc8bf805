"""What the blend and the trees learn: the error of the base forecast, in scales."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.forecast.features.arrays import Described
from sapwood.forecast.features.order import COUNT, HIGHEST, LOWEST, SCALE
from sapwood.forecast.features.rows import every_step
from sapwood.forecast.panel import Panel
from sapwood.forecast.points.naive import seasonal_naive
from sapwood.forecast.policy import FORECAST

_WEIGHT_RANGE = (1e-6, 10.0)


def varies(facts: np.ndarray) -> np.ndarray:
    """Which windows the blend and the trees correct. The others stay constant."""
    is_young = facts[:, COUNT] < FORECAST.constant_after
    return np.asarray((facts[:, SCALE] > 0) & (is_young | (facts[:, HIGHEST] > facts[:, LOWEST])))


class Labelled(NamedTuple):
    is_used: np.ndarray  # origins x steps: which can be learned from
    labels: np.ndarray  # of those: the error of the base forecast, in scales
    weights: np.ndarray


def usual_changes(panel: Panel, limits: np.ndarray) -> np.ndarray:
    """Each series' mean absolute change in its first `limits` rows: over a season, if it has two."""
    ends = every_step(np.arange(panel.n_series), limits, 1)
    seasonal, plain = (seasonal_naive(form, ends)[1] for form in (panel, replace(panel, seasons=())))
    return np.where((limits >= 2 * panel.season) & (seasonal > 0), seasonal, plain)


def labelled(rows: Described, actuals: np.ndarray, usual: np.ndarray) -> Labelled:
    """A row weighs its scale over its series' `usual` change. So errors count in the series' own units,
    where they must cancel for forecasts to add up, and a window that was quiet by chance decides nothing."""
    is_used = varies(rows.facts)[:, None] & ~np.isnan(actuals)
    lines = np.nonzero(is_used)[0]
    scales = rows.facts[lines, SCALE]
    weights = np.clip(scales / np.where(usual[lines] > 0, usual[lines], scales), *_WEIGHT_RANGE)
    limits = scales / _WEIGHT_RANGE[0]
    return Labelled(is_used, np.clip((actuals - rows.base)[is_used], -limits, limits) / scales, weights)


def clipped(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(labels) * weights
    rare = np.quantile(sizes, 1 - FORECAST.clipped_share, method="lower") if len(labels) else 0
    limits = max(FORECAST.max_label, rare) / weights
    return np.asarray(np.clip(labels, -limits, limits))
