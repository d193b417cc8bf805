"""The known columns of the periods that were added as zeros, which must not show which periods those are.

Blanks there would give the zeros away. So would the last value, carried on: a price could then change only
on a day with a sale, and the model would expect a sale from every planned change.
"""

import itertools

import numpy as np

from sapwood.forecast.series.history.cells import Cells
from sapwood.forecast.series.history.grid import History, places_in
from sapwood.forecast.series.runs import factorized, last_of_runs
from sapwood.model.trees.ensemble import spans

_NEIGHBOURS = 8  # on each side, from which a value is drawn; more would not follow a drifting price
_ROWS_AT_ONCE = 2**19  # in whole series; drawing takes a hundred bytes a row


def fill_known(history: History, cells: Cells, n_known: int) -> None:
    """A column that is the same in all series is read from another series, and otherwise it is drawn."""
    places = places_in(history, cells.series, cells.periods)
    periods, codes = factorized(cells.periods)
    cuts = np.append(np.unique(np.searchsorted(cells.series, cells.series[::_ROWS_AT_ONCE])), len(places))
    bounds = np.append(places, len(history.values))[cuts]
    for column, given in zip(history.columns[:n_known], cells.columns, strict=False):
        for (first, start), (last, stop) in itertools.pairwise(zip(cuts, bounds, strict=True)):
            rows = slice(first, last)
            column[start:stop] = _drawn(given[rows], cells.series[rows], places[rows] - start, stop - start)
        by_period = np.empty(len(periods), np.float32)
        by_period[codes] = given
        if np.array_equal(by_period[codes], given, equal_nan=True):
            wanted = spans(history.starts, history.lengths)
            at = np.searchsorted(periods, wanted).clip(max=len(periods) - 1)
            np.copyto(column, by_period[at], where=periods[at] == wanted)


def _drawn(given: np.ndarray, series: np.ndarray, places: np.ndarray, n_periods: int) -> np.ndarray:
    """A path through the `given` values, of a column that in any period may be reset to a neighbour's value.

    Resets are as frequent as between the rows of adjacent periods, so steady prices stay steady.
    """
    random = np.random.default_rng(0)
    lengths, is_last = np.diff(places, append=n_periods), last_of_runs(series)
    differs = given != np.roll(given, -1)
    unnoticed = np.mean(given == given[_neighbours(np.arange(len(given)), series, random)])
    adjacent = differs[(lengths == 1) & ~is_last]
    rate = min(adjacent.sum() / max(len(adjacent) * (1 - unnoticed), 1), 1)
    # By Bayes' rule, a gap between equal values is less likely to hide a reset.
    calm = (1 - rate) ** lengths
    may_reset = differs | is_last | (random.random(len(given)) * (calm + (1 - calm) * unnoticed) < unnoticed)
    # Whether a reset follows each period.
    resets = (random.random(n_periods, np.float32) < rate) & np.repeat(may_reset, lengths)
    lacks_one = differs & ~is_last & ~np.logical_or.reduceat(resets, places)
    resets[places[lacks_one] + random.integers(lengths[lacks_one])] = True
    resets[(places + lengths - 1)[is_last]] = True
    stops = np.flatnonzero(resets) + 1
    values = given[_neighbours(np.searchsorted(places, stops) - 1, series, random)]
    values[np.searchsorted(stops, places, "right")] = given
    return np.repeat(values, np.diff(stops, prepend=0))


def _neighbours(rows: np.ndarray, series: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, one near it in the same series."""
    bounds = np.append(0, np.cumsum(np.bincount(series)))
    low = np.maximum(bounds[series[rows]], rows - _NEIGHBOURS)
    return np.asarray(random.integers(low, np.minimum(bounds[series[rows] + 1], rows + _NEIGHBOURS + 1)))
