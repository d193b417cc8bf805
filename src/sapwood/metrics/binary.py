"""Metrics of two classes that follow the target's positive class, threshold and payoff."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import Estimate, Metric, weight_shares, weighted_mean
from sapwood.metrics.classification import AveragePrecision
from sapwood.metrics.evaluation import Score
from sapwood.metrics.thresholds import ThresholdCurve
from sapwood.model.fitted import apply_link
from sapwood.model.trees.ensemble import Link
from sapwood.table.target import Target

_ROWS_PER_BIN = 15
_ROWS_TO_COMPARE = 5  # a ratio of fewer rows is often 0 or 1, and then seems to have no error


def binned_means(keys: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of both within up to ten bins of `keys` with about as many rows each; ties stay together."""
    n_bins = int(np.clip(len(keys) // _ROWS_PER_BIN, 1, 10))
    ordered = np.sort(keys)
    middle_ranks = (np.searchsorted(ordered, keys) + np.searchsorted(ordered, keys, "right") - 1) // 2
    bins = np.unique(middle_ranks * n_bins // len(keys), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * keys) / totals, np.bincount(bins, weights * values) / totals


@dataclass(frozen=True)
class Outcomes:
    """Some rows, as the positive class sees them. A class that the model does not know is negative."""

    labels: Labels
    is_positive: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    is_flagged: np.ndarray

    @classmethod
    def of(
        cls, target: Target, labels: Labels, probabilities: np.ndarray, decisions: np.ndarray | None = None
    ) -> "Outcomes":
        """`decisions` are the predicted classes' positions, if not those at the target's threshold."""
        predicted = target.predicted_codes(probabilities) if decisions is None else decisions
        positive = target.positive
        return cls(labels, labels.y == positive, probabilities[:, positive], predicted, predicted == positive)

    def curve(self) -> ThresholdCurve:
        return ThresholdCurve.of(self.is_positive, self.probabilities, self.labels.weight)

    def confusion(self) -> dict[str, float]:
        """The number of rows of each kind, or their weight."""
        counts = np.bincount(2 * self.is_positive + self.is_flagged, self.labels.weight, 4).tolist()
        return dict(
            zip(
                ("true_negatives", "false_positives", "false_negatives", "true_positives"),
                counts,
                strict=True,
            )
        )

    def tables(self) -> dict[str, Any]:
        """The `confusion` matrix, the `gains` table and the `calibration` curve, as JSON values."""
        curve, weights = self.curve(), weight_shares(self.labels)
        bins = np.transpose(binned_means(self.probabilities, self.is_positive, weights)).tolist()
        return {
            "confusion": self.confusion(),
            "gains": [own._asdict() for own in curve.deciles()] if curve.has_both_classes else [],
            "calibration": [{"predicted": predicted, "observed": observed} for predicted, observed in bins],
        }


@dataclass(frozen=True)
class BinaryMetric(Metric):
    target: Target = field(default_factory=Target)

    higher_is_better, needs_classes = True, 2

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        return self.measure(Outcomes.of(self.target, labels, apply_link(link, scores)), groups)

    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        raise NotImplementedError

    def baseline(self, rows: Outcomes, shares: list[float]) -> float:
        """The value without features, where `shares` are the classes' in training."""
        return self(rows.labels, np.broadcast_to(shares, (len(rows.labels), 2)))


class ThresholdAccuracy(BinaryMetric):
    name = "accuracy"

    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        return weighted_mean(1.0 * (rows.predicted == rows.labels.y), weight_shares(rows.labels), groups)

    def baseline(self, rows: Outcomes, shares: list[float]) -> float:
        return float(weight_shares(rows.labels) @ (rows.labels.y == np.argmax(shares)))


class _HitRatio(BinaryMetric):
    """True positives over a total; 0 where that is 0. The baseline flags as many rows at random."""

    def total(self, is_positive: np.ndarray, is_flagged: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        shares, hits = weight_shares(rows.labels), rows.is_positive & rows.is_flagged
        totals = self.total(1.0 * rows.is_positive, 1.0 * rows.is_flagged)
        if not (total := float(shares @ totals)):
            return Estimate(0.0)
        ratio = min(float(shares @ hits) / total, 1.0)
        found = Estimate.of(ratio, shares * (hits - ratio * totals) / total, shares, groups)
        return found if np.count_nonzero(totals) >= _ROWS_TO_COMPARE else replace(found, influences=None)

    def baseline(self, rows: Outcomes, shares: list[float]) -> float:
        positive, flagged = (weight_shares(rows.labels) @ own for own in (rows.is_positive, rows.is_flagged))
        return float(positive * flagged / (float(self.total(positive, flagged)) or 1))


class Precision(_HitRatio):
    name = "precision"

    def total(self, is_positive: np.ndarray, is_flagged: np.ndarray) -> np.ndarray:
        return is_flagged


class Recall(_HitRatio):
    name = "recall"

    def total(self, is_positive: np.ndarray, is_flagged: np.ndarray) -> np.ndarray:
        return is_positive


class F1(_HitRatio):
    name = "f1"

    def total(self, is_positive: np.ndarray, is_flagged: np.ndarray) -> np.ndarray:
        return np.asarray((is_positive + is_flagged) / 2)


class Profit(BinaryMetric):
    """The total over the rows. The baseline flags all or none, whichever paid in training."""

    name = "profit"

    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        amounts, weight = self.amounts(rows), rows.labels.weight
        weight = np.ones(len(amounts)) if weight is None else weight
        mean = weighted_mean(amounts, weight_shares(rows.labels), groups)
        return mean.mapped(float(weight @ amounts), float(weight.sum()))

    def amounts(self, rows: Outcomes) -> np.ndarray:
        gain, cost = self.target.payoff
        return np.asarray(np.where(rows.is_positive, gain, -cost) * rows.is_flagged + 0.0)

    def flags_all(self, shares: list[float]) -> bool:
        (gain, cost), share = self.target.payoff, shares[self.target.positive]
        return gain * share > cost * (1 - share)

    def baseline(self, rows: Outcomes, shares: list[float]) -> float:
        return self.measure(
            replace(rows, is_flagged=np.full(len(rows.labels), self.flags_all(shares))), None
        ).value


class _RankingMetric(BinaryMetric):
    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        curve, shares = rows.curve(), weight_shares(rows.labels)
        if not curve.has_both_classes:
            return Estimate(math.nan)
        value, slopes = self.of_curve(curve, rows, float(shares @ rows.is_positive))
        return Estimate.of(value, shares * (slopes - shares @ slopes), shares, groups)

    def of_curve(self, curve: ThresholdCurve, rows: Outcomes, rate: float) -> tuple[float, np.ndarray]:
        """The value, and its slope in each row's share of the weight. `rate` is the positive rows' share."""
        raise NotImplementedError


class PositiveAveragePrecision(BinaryMetric):
    name = "average_precision"

    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        return AveragePrecision().estimate(
            replace(rows.labels, y=rows.is_positive), rows.probabilities[:, None], groups=groups
        )


class KolmogorovSmirnov(_RankingMetric):
    """The largest gap between the two classes' distributions of the probability."""

    name = "ks"

    def of_curve(self, curve: ThresholdCurve, rows: Outcomes, rate: float) -> tuple[float, np.ndarray]:
        gaps = curve.recall - curve.false_positive_rate
        at = np.abs(gaps).argmax()
        is_above = rows.probabilities >= curve.thresholds[at]
        if_positive = (is_above - curve.recall[at]) / rate
        if_negative = (curve.false_positive_rate[at] - is_above) / max(1 - rate, 1e-16)
        return abs(float(gaps[at])), np.sign(gaps[at]) * np.where(rows.is_positive, if_positive, if_negative)


class Lift(_RankingMetric):
    """How many times commoner the positive class is in the top tenth of the ranking than in all rows."""

    name = "lift"

    def of_curve(self, curve: ThresholdCurve, rows: Outcomes, rate: float) -> tuple[float, np.ndarray]:
        top = curve.deciles()[0]
        last = curve.positions(np.array(top.probability))
        # Rows that tie across the boundary are shared. One that enters the tenth pushes out one at its edge.
        share_of_ties = np.interp(top.share, curve.flagged[[last - 1, last]], [0, 1])
        is_tied = rows.probabilities == top.probability
        inside = np.where(is_tied, share_of_ties, rows.probabilities > top.probability)
        low, high = np.interp([top.share / 2, top.share * 3 / 2], curve.flagged, curve.recall)
        at_edge = (high - low) * rate / top.share
        slopes = inside * (rows.is_positive - at_edge) - top.recall * rows.is_positive
        return top.lift, slopes / (rate * top.share)


class Brier(BinaryMetric):
    name, higher_is_better = "brier", False

    def measure(self, rows: Outcomes, groups: np.ndarray | None) -> Estimate:
        return weighted_mean((rows.probabilities - rows.is_positive) ** 2, weight_shares(rows.labels), groups)


def binary_metrics(target: Target) -> list[BinaryMetric]:
    """Those that two classes add, and accuracy again where the target has a threshold."""
    kinds: list[type[BinaryMetric]] = [
        PositiveAveragePrecision,
        KolmogorovSmirnov,
        Lift,
        Brier,
        Precision,
        Recall,
        F1,
    ]
    if target.payoff:
        kinds.append(Profit)
    if target.threshold is not None:
        kinds.append(ThresholdAccuracy)
    return [kind(target=target) for kind in kinds]


def with_binary_scores(
    scores: list[Score], target: Target, rows: Outcomes, shares: list[float], groups: np.ndarray | None
) -> list[Score]:
    """Any classifier's scores, with the `binary_metrics`."""
    by_name = {score.name: score for score in scores}
    for metric in binary_metrics(target):
        value, error = metric.measure(rows, groups)
        if not math.isnan(value):
            by_name[metric.name] = Score(
                metric.name, value, error, metric.baseline(rows, shares), metric.higher_is_better
            )
    return list(by_name.values())
