"""Keeping the Newton steps of a user's loss in proportion to the errors that they correct.

A robust loss has almost no curvature far from its minimum, so a Newton step from there lands much further
away. The slope of the gradient from a row's minimum to its score (a secant) steps to the minimum instead, as
in iteratively reweighted least squares. For a quadratic loss it is the hessian.
"""

from collections.abc import Callable

import numpy as np

Gradient = Callable[[np.ndarray], np.ndarray]
"""From each row's score to its gradient, which is NaN outside the loss's domain."""

_NEAR = 1e-6  # of the targets' spread
_DISTANCES = 16.0 ** np.arange(16)  # from 0, at which a minimum away from the target is looked for
_BISECTIONS = 50
_MIN_REACH_SHARE = 1 / 128  # of the minima's spread; rows that tie at their minima must not freeze a leaf
_MAX_OVER_SECANT = 2.0


class Secants:
    """`minima` holds the score at which each row's loss is least, or NaN where there is none."""

    def __init__(self, gradient: Gradient, y: np.ndarray) -> None:
        self._gradient = gradient
        self.minima = _minima(gradient, y) if _is_pointwise(gradient, y) else np.full(len(y), np.nan)
        self._is_known = ~np.isnan(self.minima)
        self._min_reach = _MIN_REACH_SHARE * spread(self.minima[self._is_known])

    def bounded(self, scores: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """The hessians, held between once and twice the secant.

        A secant reaches at least as far as the median error. A shorter one would see only the sharp bottom
        of a robust loss, and a row that is already fitted would hold its whole leaf still.
        """
        if not self._is_known.any():
            return hessian
        errors = np.where(self._is_known, scores - self.minima, 0.0)
        reach = np.maximum(np.abs(errors), max(np.median(np.abs(errors[self._is_known])), self._min_reach))
        far = self._gradient(np.where(self._is_known, self.minima + np.copysign(reach, errors), scores))
        secant = np.maximum(np.abs(np.where(np.isfinite(far), far, 0.0)), np.abs(gradient)) / reach
        return np.where(
            self._is_known & (secant > 0), hessian.clip(secant, _MAX_OVER_SECANT * secant), hessian
        )


def spread(values: np.ndarray) -> float:
    """The median distance from the median, among values that differ from it; 1 if none does."""
    distances = np.abs(values - np.median(values)) if len(values) else values
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _is_pointwise(gradient: Gradient, y: np.ndarray) -> bool:
    """Where rows interact, as under a ranking loss, a row has no minimum of its own."""
    scores, is_moved = np.ones(len(y)), np.arange(len(y)) % 2 == 1
    before, after = gradient(scores), gradient(scores + is_moved)
    return np.array_equal(before[~is_moved], after[~is_moved], equal_nan=True)


def _minima(gradient: Gradient, y: np.ndarray) -> np.ndarray:
    """Only the gradient's sign is read, so the loss's scale cannot matter."""
    near = np.maximum(_NEAR * spread(y), 4 * np.spacing(np.abs(y)))
    below, above = gradient(y - near), gradient(y + near)
    is_at_target = ~(below > 0) & (above >= 0) & (below != above)
    if is_at_target.all():
        return y
    downhill = -np.sign(np.nan_to_num(gradient(np.zeros(len(y)))))
    inner, outer = np.zeros(len(y)), np.where(downhill == 0, 0.0, np.nan)
    for distance in _DISTANCES:
        if not (is_open := np.isnan(outer)).any():
            break
        tried = np.where(is_open, downhill * distance, inner)
        outer = np.where(is_open & (gradient(tried) * downhill > 0), tried, outer)
        inner = np.where(np.isnan(outer), tried, inner)
    is_found = ~np.isnan(outer)
    inner, outer = np.where(is_found, inner, 0.0), np.where(is_found, outer, 0.0)
    for _ in range(_BISECTIONS if is_found.any() else 0):
        middle = (inner + outer) / 2
        is_past = gradient(middle) * downhill > 0
        inner, outer = np.where(is_past, inner, middle), np.where(is_past, middle, outer)
    return np.where(is_at_target, y, np.where(is_found, inner, np.nan))
