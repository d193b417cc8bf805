"""Metrics of classes. Under the identity link, the scores are the class probabilities."""

import math

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import Estimate, MeanMetric, Metric, weight_shares, weighted_mean
from sapwood.model.trees.ensemble import Link

_SMALLEST_PROBABILITY = 1e-15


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


class MulticlassBrier(MeanMetric):
    """The squared error of all the classes' probabilities, halved to match the Brier score of two."""

    name, needs_classes = "brier", None

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        misses = scores - (labels.y[:, None] == np.arange(scores.shape[1]))
        return np.asarray(np.square(misses).sum(axis=1) / 2)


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
            return Estimate(auc, math.hypot(positive_error, negative_error), influences)
        return Estimate.of(auc, influences, weights, groups)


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
        flagged, is_positive = np.maximum(np.cumsum(np.bincount(ranks, weights)), 1e-300), labels.y == 1
        precisions = np.cumsum(positives) / flagged
        value = min(float(positives @ precisions / positives.sum()), 1.0)
        # A row also moves the precision of each positive row that is ranked with it or below it.
        pulls = positives / flagged
        up, down = (np.cumsum(own[::-1])[::-1][ranks] for own in (pulls, pulls * precisions))
        slopes = (is_positive * (precisions[ranks] - value + up) - down) / positives.sum()
        return Estimate.of(value, weights * slopes, weights, groups)
