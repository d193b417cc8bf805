"""Losses for an amount whose variance is a power of its mean (Jørgensen, 1987). The score is the log mean."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import LabelStats
from sapwood.learn.objectives.kernels import fast_exp, store_gradient, weights_for_kernel
from sapwood.learn.objectives.regression import PoissonObjective
from sapwood.metrics.base import Metric
from sapwood.metrics.regression import TweedieDeviance
from sapwood.runtime.compiler.jit import from_python, kernel
from sapwood.runtime.errors import DataError


@dataclass(frozen=True)
class TweedieObjective(PoissonObjective):
    """For totals that are often zero, such as the cost of a policy's claims."""

    power: float = 1.5

    title = "Tweedie"

    @property
    def variance_power(self) -> float:
        return self.power

    @property
    def metric(self) -> Metric:
        return TweedieDeviance(self.unit, self.variance_power)

    @property
    def gradient_unit(self) -> float:
        return math.pow(self.unit, 2 - self.variance_power)

    @property
    def hessian_unit(self) -> float:
        return self.gradient_unit

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        weight, power = weights_for_kernel(labels, rows), self.variance_power
        _tweedie_gradients(
            labels.y[rows], weight, scores[0, rows], power, 1 / self.unit, math.log(self.unit), out[0, rows]
        )


class GammaObjective(TweedieObjective):
    """For positive amounts whose errors are in proportion to their size."""

    variance_power = 2.0

    def for_labels(self, stats: LabelStats) -> Self:
        if stats.lowest <= 0:
            raise DataError(
                f"The gamma loss needs a target above 0, but y holds {stats.lowest:g}; "
                "for a target with zeros, use loss='tweedie'."
            )
        return super().for_labels(stats)


@kernel(inner=True)
def tweedie_gradients(
    y: np.ndarray,
    weight: np.ndarray,
    scores: np.ndarray,
    power: float,
    per_unit: float,
    log_unit: float,
    out: np.ndarray,
) -> None:
    """The two usual powers have loops of their own, which take one exponential and so half the time."""
    if power == 2:
        for row in range(len(y)):
            actual = y[row] * per_unit * fast_exp(log_unit - scores[row])
            store_gradient(out, row, weight, 1 - actual, actual)
    elif power == 1.5:
        for row in range(len(y)):
            expected = fast_exp((scores[row] - log_unit) / 2)
            actual = y[row] * per_unit / expected
            store_gradient(out, row, weight, expected - actual, (expected + actual) / 2)
    else:
        for row in range(len(y)):
            score = scores[row] - log_unit
            expected = fast_exp((2 - power) * score)
            actual = y[row] * per_unit * fast_exp((1 - power) * score)
            hessian = (2 - power) * expected + (power - 1) * actual
            store_gradient(out, row, weight, expected - actual, hessian)


_tweedie_gradients = from_python(tweedie_gradients)
