"""Losses that resist outliers. Gradients choose the splits, and each leaf takes a quantile of its residuals.

A gradient that is only a sign cannot tell apart rows whose scores approach their tied targets from one
side, so within `smoothing` of the target it falls in proportion to the residual.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import Residuals
from sapwood.learn.objectives.kernels import store_gradient, weights_for_kernel
from sapwood.learn.objectives.regression import SquaredErrorObjective, write_clipped_gradients
from sapwood.metrics.base import Metric
from sapwood.metrics.regression import MeanAbsoluteError, PinballLoss
from sapwood.runtime.compiler.jit import kernel

_SMOOTHING_SHARE = 1 / 128  # of the median distance from the initial score, among rows that are not at it
_START_PASSES = 4  # residuals are float32, and each pass corrects what the last one rounded


@dataclass(frozen=True)
class AbsoluteErrorObjective(SquaredErrorObjective):
    smoothing: float = 0.0

    is_robust = True

    @property
    def quantile(self) -> float:
        return 0.5

    @property
    def metric(self) -> Metric:
        return MeanAbsoluteError(self.unit)

    @property
    def gradient_unit(self) -> float:
        return 1.0

    def refine_start(self, residuals: Residuals) -> Self:
        for _ in range(_START_PASSES):
            residuals.shift(residuals.quantiles(self.quantile)[0] * self.unit)
        distance = np.fmax(residuals.quantiles(0.5, "nonzero_absolute")[0], 1e-30)
        return replace(self, smoothing=float(distance * _SMOOTHING_SHARE))

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        weight, slope = weights_for_kernel(labels, rows), min(1 / self.smoothing / self.unit, 1e308)
        _quantile_gradients(labels.y[rows], weight, scores[0, rows], self.quantile, slope, out[0, rows])

    def leaf_values(self, residuals: Residuals) -> np.ndarray:
        return np.asarray(residuals.quantiles(self.quantile) * self.unit)


@dataclass(frozen=True)
class QuantileObjective(AbsoluteErrorObjective):
    alpha: float = 0.5

    @property
    def quantile(self) -> float:
        return self.alpha

    @property
    def metric(self) -> Metric:
        return PinballLoss(self.unit, self.alpha)


@dataclass(frozen=True)
class HuberObjective(AbsoluteErrorObjective):
    """Squared up to `delta`, the `alpha` quantile of the absolute residuals, and absolute beyond it.

    `delta` changes from round to round (Friedman, 2001), so the metric is the absolute error.
    """

    alpha: float = 0.9
    delta: float = 0.0

    @property
    def gradient_unit(self) -> float:
        return self.unit

    def for_round(self, residuals: Residuals) -> Self:
        return replace(self, delta=max(float(residuals.quantiles(self.alpha, "absolute")[0]), self.smoothing))

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        weight = weights_for_kernel(labels, rows)
        write_clipped_gradients(
            labels.y[rows], weight, scores[0, rows], 1 / self.unit, self.delta, out[0, rows]
        )

    def leaf_values(self, residuals: Residuals) -> np.ndarray:
        medians = residuals.quantiles(0.5)
        return np.asarray((medians + residuals.clipped_means(medians, self.delta)) * self.unit)


@kernel
def _quantile_gradients(
    y: np.ndarray, weight: np.ndarray, scores: np.ndarray, alpha: float, slope: float, out: np.ndarray
) -> None:
    for row in range(len(y)):
        sign = min(max((scores[row] - y[row]) * slope, -1.0), 1.0)
        store_gradient(out, row, weight, sign * (1 - alpha if sign > 0 else alpha), 1.0)
