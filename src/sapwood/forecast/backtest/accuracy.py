"""What a backtest found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_WIN = 0.99  # of the naive error; a hair's difference is no win


class Accuracy(NamedTuple):
    """The model's figures and seasonal naive's; NaN where nothing was tested, or a figure is undefined.

    MASE is the absolute error over the mean absolute seasonal change before the origin, averaged over
    series. WAPE and bias are the absolute error and the excess of the forecast, over the absolute actuals.
    """

    mase: np.ndarray
    wape: np.ndarray
    bias: np.ndarray
    naive_mase: np.ndarray
    naive_wape: np.ndarray
    naive_bias: np.ndarray


@dataclass(frozen=True, eq=False)
class Backtest:
    """Every step of every series counts alike, however many origins tested it."""

    overall: Accuracy  # of length 1
    by_step: Accuracy
    by_series: Accuracy
    levels: np.ndarray  # the coverages that were asked for
    coverage: np.ndarray  # and those that held, on errors that had no part in setting the intervals
    n_origins: int  # the most of any series
    n_forecasts: int
    shown_origins: np.ndarray  # for each series, the first period of one tested forecast: the last whole one
    shown_forecasts: np.ndarray  # series x steps; NaN for an untested series

    @property
    def beats_naive(self) -> bool:
        """By MASE, or by WAPE where there is none."""
        overall = self.overall
        if np.isnan(overall.mase[0]):
            return bool(overall.wape[0] < _WIN * overall.naive_wape[0])
        return bool(overall.mase[0] < _WIN * overall.naive_mase[0])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0))


def accuracies(
    members: np.ndarray, n_series: int, actuals: np.ndarray, changes: np.ndarray, *forecasts: np.ndarray
) -> tuple[Accuracy, Accuracy, Accuracy]:
    """Overall, by step and by series, for the model's forecasts and seasonal naive's.

    Those and `actuals` are origins x steps. `members` and `changes`, MASE's divisors, go by origin.
    """

    def means(amounts: np.ndarray) -> np.ndarray:
        """Series x steps, over the origins."""
        totals, counts = np.zeros((2, n_series, amounts.shape[1]))
        np.add.at(totals, members, np.nan_to_num(amounts))
        np.add.at(counts, members, ~np.isnan(amounts))
        return _ratio(totals, counts)

    sizes, fractions = means(np.abs(actuals)), []
    for forecast in forecasts:
        excess = forecast - actuals
        scaled = means(_ratio(np.abs(excess), changes[:, None]))
        fractions += [(scaled, ~np.isnan(scaled)), (means(np.abs(excess)), sizes), (means(excess), sizes)]

    def summed(axis: int | None) -> Accuracy:
        totals = ([np.atleast_1d(np.nansum(part, axis)) for part in fraction] for fraction in fractions)
        return Accuracy(*(_ratio(above, below) for above, below in totals))

    return summed(None), summed(0), summed(1)
