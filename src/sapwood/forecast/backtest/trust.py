"""How much of the learned correction to add to the base forecast.

What was learned from the past seldom holds in full later. Only later rows can show by how much, so the
backtest's errors decide, and each of its own origins goes by those that were known by then.
"""

import numpy as np

from sapwood.forecast.features.order import SCALE
from sapwood.forecast.panel import Point
from sapwood.forecast.points.labels import varies
from sapwood.forecast.points.model import Points
from sapwood.forecast.policy import FORECAST

_SHARES = np.linspace(0, 1, 21)


def trust_before(
    moments: np.ndarray, points: Points, actuals: np.ndarray, periods: np.ndarray, point: Point
) -> np.ndarray:
    """For each of the `moments`, the share that did best on the forecasts for earlier `periods`."""
    is_used = ~np.isnan(actuals) & varies(points.facts)[:, None]
    lines = np.nonzero(is_used)[0]
    distinct, places = np.unique(moments, return_inverse=True)
    known_from = np.searchsorted(distinct, periods[is_used], side="right")
    base, corrections, actuals = points.base[is_used], points.corrections[is_used], actuals[is_used]
    scales, floors = points.facts[lines, SCALE], points.floors[lines]

    def totals(amounts: np.ndarray | None) -> np.ndarray:
        return np.cumsum(np.bincount(known_from, amounts, len(distinct) + 1))[:-1, None]

    def losses_of(share: float) -> np.ndarray:
        sizes = np.abs(np.maximum(base + share * corrections, floors) - actuals)
        sizes = np.minimum(sizes, FORECAST.max_label * scales) / scales
        return totals(sizes) if point == "median" else np.sqrt(totals(sizes**2))

    losses = np.hstack([losses_of(share) for share in _SHARES]) + 1e-300
    pull = FORECAST.trust_pull * (1 + FORECAST.trust_errors * periods.shape[1] / np.maximum(totals(None), 1))
    costs = np.log(losses) + pull * (_SHARES - FORECAST.usual_trust) ** 2
    return np.asarray(_SHARES[np.argmin(costs, axis=1)][places])
