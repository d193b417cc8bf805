"""Metrics of a numeric target."""

import math
from dataclasses import dataclass

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import Estimate, MeanMetric, Metric, weight_shares, weighted_mean
from sapwood.model.fitted import apply_link
from sapwood.model.trees.ensemble import Link


class _ErrorMetric(MeanMetric):
    def errors(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        return np.asarray((labels.y - apply_link(link, scores)[:, 0]) / self.unit)

    def from_mean(self, mean: float) -> float:
        return mean * self.unit


class RootMeanSquaredError(_ErrorMetric):
    name = "rmse"

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        return np.asarray(np.square(self.errors(labels, scores, link)))

    def from_mean(self, mean: float) -> float:
        return math.sqrt(mean) * self.unit

    def _slope(self, mean: float) -> float:
        return self.unit / (2 * math.sqrt(mean))


class MeanAbsoluteError(_ErrorMetric):
    name = "mae"

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        return np.asarray(np.abs(self.errors(labels, scores, link)))


@dataclass(frozen=True)
class PinballLoss(_ErrorMetric):
    alpha: float = 0.5
    name = "pinball_loss"

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        errors = self.errors(labels, scores, link)
        return np.asarray(np.maximum(self.alpha * errors, (self.alpha - 1) * errors))


class HalfPoissonDeviance(_ErrorMetric):
    name = "half_poisson_deviance"

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        y, logs = labels.y, log_predictions(scores, link)
        return np.asarray((np.exp(logs) - y + y * (np.log(np.where(y > 0, y, 1)) - logs)) / self.unit)


@dataclass(frozen=True)
class TweedieDeviance(MeanMetric):
    """For a `power` from 1, the Poisson deviance, to 2, the gamma deviance."""

    power: float = 1.5

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie") + "_deviance"

    def allows(self, y: np.ndarray) -> bool:
        return bool((y > 0 if self.power == 2 else y >= 0).all())

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        if self.power == 1:
            return np.asarray(2 * HalfPoissonDeviance(self.unit).row_values(labels, scores, link))
        y, logs = labels.y / self.unit, log_predictions(scores, link) - math.log(self.unit)
        if self.power == 2:
            return np.asarray(2 * (y * np.exp(-logs) + logs - np.log(y) - 1))
        up, down = 2 - self.power, 1 - self.power
        halves = y**up / (up * down) - y * np.exp(down * logs) / down + np.exp(up * logs) / up
        return np.asarray(2 * halves)

    def from_mean(self, mean: float) -> float:
        return mean * math.pow(self.unit, 2 - self.power)


class RSquared(Metric):
    name, higher_is_better = "r2", True

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        weights, y = weight_shares(labels), labels.y / self.unit
        if not np.ptp(y[weights > 0]):
            return Estimate(math.nan)
        squares = RootMeanSquaredError(self.unit).row_values(labels, scores, link)
        deviations = (y - weights @ y) ** 2
        variance = float(weights @ deviations)
        unexplained = weighted_mean(squares, weights, None).value / variance
        # The delta method for a ratio of two means.
        ratio = weighted_mean((squares - deviations * unexplained) / variance, weights, groups)
        return ratio.mapped(1 - unexplained, -1.0)


def log_predictions(scores: np.ndarray, link: Link) -> np.ndarray:
    return np.asarray(scores[:, 0] if link == "exp" else np.log(np.maximum(scores[:, 0], 1e-300)))
