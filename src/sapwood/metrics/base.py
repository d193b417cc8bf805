"""Metrics: one set for early stopping, blending, `evaluate` and the report.

A metric takes labels, scores as rows x outputs, and the link that turns the scores into predictions.
Under the identity link, the scores of a classifier are its class probabilities.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.model.fitted import apply_link
from sapwood.model.trees.ensemble import Link

_SMALLEST_PROBABILITY = 1e-15


class Estimate(NamedTuple):
    """A value, and how far it would move on another sample of as many rows, or of as many groups."""

    value: float
    standard_error: float | None = None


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
        mean, error = weighted_mean(self.row_values(labels, scores, link), weight_shares(labels), groups)
        return Estimate(self.from_mean(mean), error and error * self._slope(mean))

    def _slope(self, mean: float) -> float:
        return self.from_mean(1.0)


class Accuracy(MeanMetric):
    name, higher_is_better, needs_classes = "accuracy", True, None

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        predicted = scores[:, 0] > 0 if link == "logistic" else scores.argmax(axis=1)
        return np.asarray(predicted == labels.y, np.float64)


class LogLoss(MeanMetric):
    """Under the identity link, a label of -1 is a class that the model does not know."""

    name, needs_classes = "log_loss", None

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        y, first = labels.y, scores[:, 0]
        if link == "logistic":
            return np.asarray(np.log1p(np.exp(-np.abs(first))) + np.maximum(first, 0) - y * first)
        own = y.astype(np.intp), np.arange(len(y))
        if link == "identity":
            return np.asarray(-np.log(np.maximum(scores.T[own] * (y >= 0), _SMALLEST_PROBABILITY)))
        shifted, total = scores.T - scores.T.max(axis=0), np.zeros(len(y))
        for odds in np.exp(shifted):  # in a fixed order, however many rows there are
            total += odds
        return np.asarray(np.log(total) - shifted[own])


class ExponentialLoss(MeanMetric):
    """AdaBoost's loss, from the log-odds."""

    name, needs_classes = "exponential_loss", 2

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        return np.asarray(np.exp((0.5 - labels.y) * scores[:, 0]))


class RocAuc(Metric):
    """The area under the ROC curve, with DeLong's standard error. A tie counts as half."""

    name, higher_is_better, needs_classes = "auc", True, 2

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        levels, ranks = np.unique(scores[:, -1], return_inverse=True)
        weights, influences = weight_shares(labels), np.zeros(len(labels))
        if not (weights[labels.y == 0].any() and weights[labels.y == 1].any()):
            return Estimate(math.nan)

        def placements(code: int) -> Estimate:
            """Over the rows of one class, the mean share of the other class that is ranked lower."""
            own, others = labels.y == code, labels.y == 1 - code
            at_rank = np.bincount(ranks[others], weights[others], len(levels)) / weights[others].sum()
            below, shares = (np.cumsum(at_rank) - at_rank / 2)[ranks[own]], weights[own] / weights[own].sum()
            found = weighted_mean(below, shares, None)
            influences[own] = shares * (below - found.value) * (2 * code - 1)
            return found

        (auc, positive_error), (_, negative_error) = placements(1), placements(0)
        # Rounding can carry a perfect ranking past 1, and a constant off 0.5.
        auc = min(max(auc, 0.0), 1.0) if len(levels) > 1 else 0.5
        if positive_error is None or negative_error is None:
            return Estimate(auc)
        if groups is None:
            return Estimate(auc, math.hypot(positive_error, negative_error))
        return Estimate(auc, standard_error(influences, weights, groups))


class AveragePrecision(Metric):
    """The mean precision at the score of each row of the second class."""

    name, higher_is_better, needs_classes = "average_precision", True, 2

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        ranks, weights = np.unique(-scores[:, -1], return_inverse=True)[1], weight_shares(labels)
        positives = np.bincount(ranks, weights * (labels.y == 1))
        if not positives.any():
            return Estimate(math.nan)
        precisions = np.cumsum(positives) / np.maximum(np.cumsum(np.bincount(ranks, weights)), 1e-300)
        return Estimate(min(float(positives @ precisions / positives.sum()), 1.0))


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
        error = weighted_mean((squares - deviations * unexplained) / variance, weights, groups).standard_error
        return Estimate(1 - unexplained, error)


METRICS: dict[str, Metric] = {
    "accuracy": Accuracy(),
    "neg_log_loss": LogLoss(),
    "roc_auc": RocAuc(),
    "average_precision": AveragePrecision(),
    "neg_root_mean_squared_error": RootMeanSquaredError(),
    "neg_mean_absolute_error": MeanAbsoluteError(),
    "r2": RSquared(),
}
"""The metrics that `scoring` can name, by scikit-learn's spelling. Each also answers to its own name."""


def log_predictions(scores: np.ndarray, link: Link) -> np.ndarray:
    return np.asarray(scores[:, 0] if link == "exp" else np.log(np.maximum(scores[:, 0], 1e-300)))


def weight_shares(labels: Labels) -> np.ndarray:
    """The rows' weights, scaled to sum to 1."""
    weight = labels.weight
    return np.full(len(labels), 1 / len(labels)) if weight is None else weight / weight.sum()


def weighted_mean(values: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> Estimate:
    # Measured from the first value, so that equal values give exactly that value and no error.
    mean = float(values[0] + shares @ np.subtract(values, values[0], dtype=np.float64))
    return Estimate(mean, standard_error(shares * (values - mean), shares, groups))


def standard_error(influences: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> float | None:
    """From how far each row moves a metric. One row or one group cannot give it."""
    if groups is not None:
        influences, shares = np.bincount(groups, influences), np.bincount(groups, shares)
    count = np.count_nonzero(shares)
    return math.sqrt(np.sum(influences**2) * count / (count - 1)) if count > 1 else None
