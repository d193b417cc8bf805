"""Smooth losses for a number."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import LabelStats, Objective
from sapwood.learn.objectives.kernels import fast_exp, store_gradient, weights_for_kernel
from sapwood.metrics.base import Metric
from sapwood.metrics.regression import HalfPoissonDeviance, RootMeanSquaredError
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.compiler.jit import from_python, kernel
from sapwood.runtime.errors import DataError

_MAX_TARGET = 1e300


class SquaredErrorObjective(Objective):
    has_constant_hessian = True

    @property
    def metric(self) -> Metric:
        return RootMeanSquaredError(self.unit)

    @property
    def gradient_unit(self) -> float:
        return self.unit

    def for_labels(self, stats: LabelStats) -> Self:
        _check_size(stats)
        return replace(
            self, unit=2.0 ** math.frexp(max(stats.highest - stats.lowest, stats.max_offset, 1e-300))[1]
        )

    def init_score(self, stats: LabelStats) -> np.ndarray:
        return np.array([min(max(stats.mean, stats.lowest), stats.highest)])

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        weight = weights_for_kernel(labels, rows)
        write_clipped_gradients(labels.y[rows], weight, scores[0, rows], 1 / self.unit, np.inf, out[0, rows])


class PoissonObjective(Objective):
    """For counts. The score is the logarithm of the mean."""

    title = "Poisson"

    @property
    def variance_power(self) -> float:
        return 1.0

    @property
    def link(self) -> Link:
        return "exp"

    @property
    def metric(self) -> Metric:
        return HalfPoissonDeviance(self.unit)

    @property
    def gradient_unit(self) -> float:
        return self.unit

    @property
    def hessian_unit(self) -> float:
        return self.unit

    def for_labels(self, stats: LabelStats) -> Self:
        _check_size(stats)
        if stats.lowest < 0 or stats.mean <= 0:
            raise DataError(
                f"The {self.title} loss needs a target that is never negative, "
                "and not all zero in the rows that train."
            )
        if stats.mean < 1 / _MAX_TARGET:
            raise DataError("The target y holds only numbers below 1e-300; rescale it.")
        return replace(self, unit=stats.mean)

    def init_score(self, stats: LabelStats) -> np.ndarray:
        return np.array([math.log(stats.mean)])

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        weight = weights_for_kernel(labels, rows)
        _poisson_gradients(labels.y[rows], weight, scores[0, rows], 1 / self.unit, out[0, rows])


def _check_size(stats: LabelStats) -> None:
    if max(-stats.lowest, stats.highest) > _MAX_TARGET:
        raise DataError("The target y holds numbers beyond 1e300; rescale it.")


@kernel(inner=True)
def clipped_gradients(
    y: np.ndarray,
    weight: np.ndarray,
    scores: np.ndarray,
    per_unit: float,
    limit: float,
    out: np.ndarray,
) -> None:
    for row in range(len(y)):
        store_gradient(out, row, weight, min(max((scores[row] - y[row]) * per_unit, -limit), limit), 1.0)


@kernel(inner=True)
def poisson_gradients(
    y: np.ndarray, weight: np.ndarray, scores: np.ndarray, per_unit: float, out: np.ndarray
) -> None:
    for row in range(len(y)):
        mean = fast_exp(scores[row]) * per_unit
        store_gradient(out, row, weight, mean - y[row] * per_unit, mean)


write_clipped_gradients = from_python(clipped_gradients)
_poisson_gradients = from_python(poisson_gradients)
