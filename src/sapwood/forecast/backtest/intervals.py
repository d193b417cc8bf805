"""Intervals from a backtest's errors: a spread for each forecast, and the errors' quantiles in spreads."""

import math
from dataclasses import dataclass

import numpy as np

from sapwood.forecast.features.order import (
    COUNT,
    FAR_ERROR,
    GAP,
    HIGHEST,
    LEVEL,
    NEAR_ERROR,
    SCALE,
    ZERO_SHARE,
)
from sapwood.forecast.points.blend import ridge, weighted_sums
from sapwood.forecast.points.model import Points
from sapwood.forecast.policy import FORECAST

N_TERMS = 7
_TINY = 1e-300  # stands for a scale of 0
_MAX_ERRORS = 2001
_PASSES = 6
_MAX_FACTOR = 5.0  # the logarithm of the most that the terms may change a spread by


@dataclass(frozen=True, eq=False)
class Spreads:
    weights: np.ndarray  # of the terms of a spread's logarithm
    errors: np.ndarray  # rising quantiles of the errors, in spreads
    n_independent: float  # how many independent errors those are worth


def spread_terms(
    points: Points, forecasts: np.ndarray, lines: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For these cells of `forecasts`, the spread that the window suggests, and terms to correct it."""
    facts, sizes, horizon = points.facts[lines], np.abs(forecasts[lines, steps]), forecasts.shape[1]
    corrections = np.abs(points.corrections[lines, steps])
    scale = np.maximum(np.where(facts[:, SCALE] > 0, facts[:, SCALE], corrections), _TINY)
    count, ahead = facts[:, COUNT], steps + 1 + facts[:, GAP]
    near, far = ((facts[:, fact] / scale * count + 3) / (count + 3) for fact in (NEAR_ERROR, FAR_ERROR))
    growth = np.clip(np.log(far / near) / np.log(np.clip(count / 3, 2, max(horizon / 2, 2))), 0, 0.75)
    level = np.log1p(np.abs(facts[:, LEVEL]) / scale)
    terms = (
        np.ones(len(ahead)),
        np.log(ahead),
        growth * np.log(ahead),
        np.log(near),
        np.minimum(level, 5),
        np.log1p(sizes / scale) - level,
        np.log1p(corrections / scale),
    )
    return scale * near * ahead ** (0.1 + growth), np.column_stack(terms)


def corrected(spreads: Spreads, suggested: np.ndarray, terms: np.ndarray) -> np.ndarray:
    factors = np.clip(weighted_sums(terms, spreads.weights), -_MAX_FACTOR, _MAX_FACTOR)
    return np.asarray(suggested * np.exp(factors))


def interval_bounds(
    spreads: Spreads, points: Points, forecasts: np.ndarray, coverage: float
) -> tuple[np.ndarray, np.ndarray]:
    sizes, lines = np.empty(forecasts.shape), np.arange(len(forecasts))
    for step in range(forecasts.shape[1]):
        sizes[:, step] = corrected(
            spreads, *spread_terms(points, forecasts, lines, np.full(len(lines), step))
        )
    sizes[(points.facts[:, SCALE, None] == 0) & (points.corrections == 0)] = 0.0
    lower, upper = bounds_around(forecasts, sizes, points.facts[:, None], spreads, coverage)
    return np.maximum(lower, points.floors[:, None]), upper


def bounds_around(
    forecasts: np.ndarray, sizes: np.ndarray, facts: np.ndarray, spreads: Spreads, coverage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where most values are zero, a lower bound does not stop just short of them.

    Nor does the upper bound of counts stop short of 1, unless the zeros alone are enough.
    """
    lower, upper = (forecasts + error * sizes for error in error_bounds(spreads, coverage))
    zero_share, highest = facts[..., ZERO_SHARE], facts[..., HIGHEST]
    needs_zero = (zero_share > 0.5) & (lower > 0) & (lower < np.maximum(sizes, facts[..., SCALE]))
    needs_one = (zero_share > 0.5) & (zero_share < coverage) & (highest > 0) & (highest % 1 == 0)
    return np.where(needs_zero, 0.0, lower), np.where(needs_one, np.maximum(upper, 1.0), upper)


def _tamed_sizes(errors: np.ndarray) -> np.ndarray:
    """The errors' sizes, with the largest few cut down so that they decide nothing."""
    sizes = np.abs(errors)
    return np.asarray(np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.98, method="lower")))


def fit_spreads(
    errors: np.ndarray, suggested: np.ndarray, terms: np.ndarray, n_independent: float
) -> Spreads:
    """A gamma regression of the errors' sizes, which few errors leave at the suggested spreads."""
    weights = np.zeros(N_TERMS)
    errors = np.clip(errors / suggested, -1e30, 1e30)
    if not errors.any():
        return Spreads(weights, np.zeros(min(len(errors), 1)), n_independent)
    sizes, centre = _tamed_sizes(errors), terms.mean(axis=0)
    centred, evenly = terms - centre, np.full(len(errors), n_independent / len(errors))
    for _ in range(_PASSES):
        logs = weighted_sums(centred, weights)
        ratios = sizes * np.exp(-logs)
        weights = ridge(
            centred, logs + np.minimum(ratios / ratios.mean() - 1, 10), evenly, FORECAST.spread_penalty
        )
    weights[0] = -np.sum(centre * weights)
    errors = np.sort(errors / corrected(Spreads(weights, errors, 0.0), np.ones(1), terms))
    kept = np.linspace(0, len(errors) - 1, min(len(errors), _MAX_ERRORS)).round().astype(np.int64)
    return Spreads(weights, errors[kept], n_independent)


def error_bounds(spreads: Spreads, coverage: float) -> tuple[float, float]:
    """The errors, in spreads, between which this share lies. They enclose 0, and so the forecast.

    Few errors say little of their own shape, so a t distribution of their size takes over.
    """
    from scipy.special import stdtrit  # imported late, since it is slow to load

    errors, n_independent, tail = spreads.errors, spreads.n_independent, (1 - coverage) / 2
    size = math.sqrt(math.pi / 2) * _tamed_sizes(errors).mean() if errors.any() else 0.0
    size = (n_independent * size + FORECAST.untested_size) / (n_independent + 1)
    smooth = float(size * stdtrit(2 + n_independent, 1 - tail))
    if not len(errors):
        return -smooth, smooth
    # The share below the lower bound: less than the tail where errors tie, as at a forecast of 0.
    below = np.searchsorted(errors, min(np.quantile(errors, tail), 0.0)) / len(errors)
    below = min(max(below, np.mean(errors < 0) - coverage), 1 - coverage)
    lower, upper = np.quantile(errors, [below, min(below + coverage, 1.0)])
    trust = n_independent / (n_independent + max(FORECAST.shape_errors, 0.5 / tail))
    return trust * min(lower, 0) - (1 - trust) * smooth, trust * max(upper, 0) + (1 - trust) * smooth
