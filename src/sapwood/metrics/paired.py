"""Whether two estimates differ by more than chance."""

import math
from typing import NamedTuple

import numpy as np

from sapwood.metrics.base import Estimate

FALSE_ALARM_RATE = 0.05
ROUNDING = 1e-12


class Difference(NamedTuple):
    """`p_value` is two-sided, and 1 where the rows are too few to tell."""

    value: float
    standard_error: float | None = None
    p_value: float = 1.0


def tested(value: float, standard_error: float, degrees_of_freedom: float) -> Difference:
    """By Student's t."""
    from scipy.special import stdtr  # slow to import

    size = abs(value) / standard_error if standard_error else math.inf if value else 0.0
    return Difference(value, standard_error, 2 * float(stdtr(degrees_of_freedom, -size)))


def paired_difference(
    first: Estimate, second: Estimate, clusters: np.ndarray | None, shares: np.ndarray
) -> Difference:
    """The second less the first, on the same rows. What is hard for both models drops out of the error.

    `shares` add up to 1, and say how much of the evidence each row holds.
    """
    value = second.value - first.value
    if abs(value) <= ROUNDING * abs(first.value):
        value = 0.0
    if math.isnan(value) or first.influences is None or second.influences is None:
        return Difference(value)
    moves = second.influences - first.influences
    if clusters is not None:
        present = np.unique(clusters)
        moves, shares = np.bincount(clusters, moves)[present], np.bincount(clusters, shares)[present]
    if (count := len(moves)) < 2:
        return Difference(value)
    unit = float(np.abs(moves).max()) or 1.0
    # A large share pulls the estimate towards itself, and so hides how far it lies; a jackknife undoes it.
    squares = (moves / unit) ** 2 / np.maximum(1 - shares, 1 / count) ** 2 * (count - 1) / count
    # Satterthwaite's count: where a few rows or groups make up the error, the error is itself unsure.
    unevenness = float(np.sum((squares - squares.mean()) ** 2))
    freedom = min(count - 1, 2 * squares.sum() ** 2 / unevenness) if unevenness else count - 1
    return tested(value, unit * math.sqrt(squares.sum()), freedom)
