"""Learning how errors drift and grow with the horizon, the time since the last training row."""

import numpy as np

# Errors near in time are alike, so the evidence is the means of about this many spans, and not the rows.
_N_SPANS, _MIN_SPANS_A_FOLD = 15, 3
_MIN_STEPS = 3
_CLEAR = 2.0  # in standard errors
_WANDER = 3.0  # a random walk's mean square from its start, over its variance about its own mean
_MAX_GROWTH = 1.0  # over a fold's length; more comes from one jump in the level, not from the horizon


def spans_of(horizons: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """A number for each row's span of time, rising with the horizon within each fold."""
    distinct, spans = np.unique(folds), np.empty(len(folds), np.int64)
    count = max(_MIN_SPANS_A_FOLD, _N_SPANS // len(distinct))
    for index, fold in enumerate(distinct):
        own = horizons[folds == fold]
        spans[folds == fold] = index * count + np.searchsorted(np.sort(own), own) * count // len(own)
    return np.asarray(np.unique(spans, return_inverse=True)[1])


def wander(errors: np.ndarray, spans: np.ndarray, n_folds: int, mean_drift: float) -> float:
    """The standard deviation of a shift that all the next errors may share, beyond those that the folds show.

    Each fit lags a trend by its own amount, and a level may wander. It is 0 where there is no drift and the
    spans' means differ only by chance, and falls as more folds show such shifts.
    """
    errors, sizes = errors.clip(*np.quantile(errors, [0.01, 0.99])), np.bincount(spans)
    if len(sizes) < 2:
        return 0.0
    means = np.bincount(spans, errors) / sizes
    by_chance = np.mean((errors - means[spans]) ** 2) * np.mean(1 / sizes)
    wandering = _WANDER * max(means.var(ddof=1) - _CLEAR * by_chance, 0) / n_folds
    return float(np.sqrt(wandering + mean_drift**2 / 2 / np.sqrt(n_folds)))


def drift_and_growth(
    errors: np.ndarray, horizons: np.ndarray, folds: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The fields of `Trend`. A drift counts only where it is clear; its error then adds to the growth."""
    errors, spans = errors.clip(*np.quantile(errors, [0.01, 0.99])), spans_of(horizons, folds)
    totals = np.bincount(spans, weights)
    means, middles, owners = (np.bincount(spans, own * weights) / totals for own in (errors, horizons, folds))
    in_one_fold = np.diff(np.rint(owners)) == 0
    rises, steps = np.diff(means)[in_one_fold], np.diff(middles)[in_one_fold]
    if len(steps) < _MIN_STEPS:
        return 0.0, 0.0
    drift = rises.sum() / steps.sum()
    doubt = np.std(rises - drift * steps, ddof=1) * np.sqrt(len(steps)) / steps.sum()
    if abs(drift) <= _CLEAR * doubt:
        drift = doubt = 0.0

    sizes, shares = np.abs(errors - drift * horizons), weights / weights.sum()
    mean_size, mean_horizon = np.sum(shares * sizes), np.sum(shares * horizons)
    leverage = shares * (horizons - mean_horizon) / np.sum(shares * (horizons - mean_horizon) ** 2)
    slope = np.sum(leverage * sizes)
    slope = max(
        slope - np.sqrt(np.sum((leverage * (sizes - mean_size)) ** 2)), 0.0
    )  # less its standard error
    start = max(mean_size - slope * mean_horizon, np.finfo(float).tiny)
    return float(drift), float(min(slope + doubt / 2, _MAX_GROWTH * start / horizons.max()) / start)
