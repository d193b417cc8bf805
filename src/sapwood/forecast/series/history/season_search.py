"""Finding a season in the values, where the periods have no calendar."""

import numpy as np

from sapwood.forecast.series.history.grid import History

_SERIES_SEARCHED, _ROWS_SEARCHED, _LONGEST_SEARCHED, _CYCLES_COMPARED = 30, 1500, 170, 3
# A season needs this dip, and an allowance for chance that falls with the root of the rows. Noise and random
# walks then seldom show one.
_MIN_DIP, _CHANCE = 0.1, 2.5
_NEARLY_AS_GOOD = 0.7  # of the best dip, so that a season wins over its multiples


def seasons_in(history: History, horizon: int) -> tuple[int, ...]:
    """For periods without a calendar: any lag across which values change far less than across others."""
    chosen = np.argsort(-history.lengths, kind="stable")[:_SERIES_SEARCHED]
    whole = history.lengths[chosen]
    # The end of each series is the backtest's, and so has no say.
    early = np.where(whole < 4 * horizon, whole // 2, 3 * whole // 4)
    stops, lengths = history.offsets[chosen] + early, np.minimum(early, _ROWS_SEARCHED)
    n_lags = min(int(np.median(lengths)) // 2, _CYCLES_COMPARED * _LONGEST_SEARCHED)
    if n_lags < 5:
        return ()
    tails = (history.values[stop - length : stop] for stop, length in zip(stops, lengths, strict=True))
    changes = [_changes_by_lag(values, n_lags) for values in tails if len(values) >= 2 * n_lags]
    if not (changes := [spreads for spreads in changes if np.isfinite(spreads).all()]):
        return ()
    by_lag = np.mean(changes, axis=0)
    dips = {season: _dip(by_lag, season) for season in range(2, n_lags * 2 // 5 + 1)}
    best = max(dips, key=dips.__getitem__)
    if dips[best] < _MIN_DIP + _CHANCE / np.sqrt(len(changes) * 2 * n_lags):
        return ()
    divisors = (round(best / multiple) for multiple in range(best // 2, 0, -1))
    return (next(season for season in divisors if dips[season] >= _NEARLY_AS_GOOD * dips[best]),)


def _dip(by_lag: np.ndarray, season: int) -> float:
    """How far the changes across whole seasons fall below those half a season to either side."""
    half = season // 2
    lags = np.arange(season, len(by_lag) - half + 1, season)[:_CYCLES_COMPARED]
    beside = np.minimum(by_lag[lags - half - 1], by_lag[lags + half - 1])
    return float(1 - by_lag[lags - 1].sum() / beside.sum()) if beside.sum() > 1e-9 else 0.0


def _changes_by_lag(values: np.ndarray, n_lags: int) -> np.ndarray:
    """The spread of the changes across 1, 2, ... periods, over its mean; NaN for a constant series."""
    is_known = ~np.isnan(values)
    values = (
        np.interp(np.arange(len(values)), np.flatnonzero(is_known), values[is_known])
        if is_known.any()
        else values
    )
    values = values / (np.abs(values).max() or 1)
    spreads = np.array([np.std(values[lag:] - values[:-lag]) for lag in range(1, n_lags + 1)])
    return np.asarray(spreads / (spreads.mean() if spreads.mean() > 1e-9 else np.nan))
