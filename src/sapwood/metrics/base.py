"""What a metric is. One set serves early stopping, blending, `evaluate` and the report.

A metric takes labels, scores as rows x outputs, and the link that turns the scores into predictions.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.model.trees.ensemble import Link


@dataclass(frozen=True)
class Estimate:
    """A value, and how far it would move on another sample of as many rows, or of as many groups.

    It unpacks as those two. `influences` say how far each row moves the value; two estimates on the same rows
    are compared by the differences of these.
    """

    value: float
    standard_error: float | None = None
    influences: np.ndarray | None = field(default=None, repr=False, compare=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.value, self.standard_error))

    @classmethod
    def of(cls, value: float, influences: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> Self:
        return cls(value, standard_error(influences, shares, groups), influences)

    def mapped(self, value: float, slope: float) -> "Estimate":
        """A function of this estimate, which has this value and slope here: the delta method."""
        influences = None if self.influences is None else self.influences * slope
        return Estimate(value, self.standard_error and self.standard_error * abs(slope), influences)


@dataclass(frozen=True)
class Metric:
    """`unit` is a size of the target; errors are divided by it, so that their powers fit in a float."""

    unit: float = 1.0

    higher_is_better: ClassVar[bool] = False
    needs_classes: ClassVar[int | None] = 0
    """0 for a numeric target, 2 for exactly two classes, and None for any number of classes."""

    @property
    def name(self) -> str:
        raise NotImplementedError

    def __call__(self, labels: Labels, scores: np.ndarray, link: Link = "identity") -> float:
        return self.estimate(labels, scores, link).value

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        """`groups` numbers each row's group, where the rows of a group are not independent."""
        raise NotImplementedError

    def in_units_of(self, y: np.ndarray) -> "Metric":
        """The metric with a unit that suits these targets."""
        return replace(self, unit=2.0 ** (math.frexp(float(np.abs(y).max(initial=0)) or 1)[1] - 1))


class MeanMetric(Metric):
    """A function of the weighted mean of a value for each row, which shards can sum."""

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        raise NotImplementedError

    def from_mean(self, mean: float) -> float:
        return mean

    def __call__(self, labels: Labels, scores: np.ndarray, link: Link = "identity") -> float:
        return self.from_mean(float(np.average(self.row_values(labels, scores, link), weights=labels.weight)))

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        mean = weighted_mean(self.row_values(labels, scores, link), weight_shares(labels), groups)
        return mean.mapped(
            self.from_mean(mean.value), self._slope(mean.value) if mean.standard_error else 0.0
        )

    def _slope(self, mean: float) -> float:
        return self.from_mean(1.0)


def weight_shares(labels: Labels) -> np.ndarray:
    """The rows' weights, scaled to sum to 1."""
    weight = labels.weight
    return np.full(len(labels), 1 / len(labels)) if weight is None else weight / weight.sum()


def weighted_mean(values: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> Estimate:
    # Measured from the first value, so that equal values give exactly that value and no error.
    mean = float(values[0] + shares @ np.subtract(values, values[0], dtype=np.float64))
    return Estimate.of(mean, shares * (values - mean), shares, groups)


def standard_error(influences: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> float | None:
    """From how far each row moves a metric. One row or one group cannot give it."""
    if groups is not None:
        influences, shares = np.bincount(groups, influences), np.bincount(groups, shares)
    count = np.count_nonzero(shares)
    return math.sqrt(np.sum(influences**2) * count / (count - 1)) if count > 1 else None


def finite(value: float | None) -> float | None:
    """A figure as JSON can hold it."""
    return float(value) if value is not None and math.isfinite(value) else None
