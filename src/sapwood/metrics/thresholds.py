"""What each threshold would flag, and choosing one for a goal."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.decision import checked_threshold
from sapwood.runtime.errors import DataError, SettingError, counted, warn

_GOAL = re.compile(r"(recall|precision)\s*(?:>?=|:)\s*(\d*\.?\d+)\s*(%?)")
_FEW_POSITIVES = 20
_ROUNDING = 1e-12  # of a sum of weights


class Decile(NamedTuple):
    """The rows down to a share of the ranking. `rate` is of the last tenth alone; the rest are cumulative."""

    share: float
    probability: float
    rate: float
    precision: float
    recall: float
    lift: float


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """The weight of true and false positives at each threshold, from one that flags no row down."""

    thresholds: np.ndarray
    true: np.ndarray
    false: np.ndarray

    @classmethod
    def of(
        cls, is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None
    ) -> "ThresholdCurve":
        levels, ranks = np.unique(-probabilities, return_inverse=True)
        weights = np.ones(len(ranks)) if weights is None else weights
        true, false = (np.cumsum(np.bincount(ranks, weights * own)) for own in (is_positive, ~is_positive))
        return cls(np.append(np.inf, -levels), np.append(0, true), np.append(0, false))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.true[-1] and self.false[-1])

    @property
    def recall(self) -> np.ndarray:
        return np.asarray(self.true / self.true[-1])

    @property
    def false_positive_rate(self) -> np.ndarray:
        return np.asarray(self.false / self.false[-1])

    @property
    def precision(self) -> np.ndarray:
        return np.asarray(self.true / np.maximum(self.true + self.false, 1e-300))

    @property
    def flagged(self) -> np.ndarray:
        """The share of all rows."""
        return np.asarray((self.true + self.false) / (self.true[-1] + self.false[-1]))

    def profit(self, gain: float, cost: float) -> np.ndarray:
        return np.asarray(gain * self.true - cost * self.false)

    def positions(self, thresholds: np.ndarray) -> np.ndarray:
        """The entry that holds for each of some other thresholds."""
        return np.searchsorted(-self.thresholds, -thresholds, "right") - 1

    def deciles(self) -> list[Decile]:
        """The gains table. Rows that tie across a boundary are shared between its sides."""
        shares, overall = np.arange(1, 11) / 10, float(self.precision[-1])
        recalls = np.interp(shares, self.flagged, self.recall)
        lowest = self.thresholds[np.searchsorted(self.flagged, shares - _ROUNDING)]
        rates, lifts = np.diff(recalls, prepend=0) * 10 * overall, recalls / shares
        lines = np.column_stack([shares, lowest, rates, lifts * overall, recalls, lifts])
        return [Decile(*line) for line in lines.tolist()]

    def threshold_at(self, position: int) -> float:
        """A short number midway between the last probability that is flagged and the first that is not."""
        if position == len(self.thresholds) - 1:
            return 0.0
        high, low = min(float(self.thresholds[position]), 1.0), float(self.thresholds[position + 1])
        middles = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 18))
        return next((middle for middle in middles if low < middle < high), high)


class Goal(NamedTuple):
    """`name` is "f1" or "profit", to maximise, or "recall" or "precision", to reach `level`."""

    name: str
    level: float = 0.0

    def __str__(self) -> str:
        if self.level:
            return f"a {self.name} of {self.level:g}"
        return "the best F1" if self.name == "f1" else "the most profit"


def read_threshold(setting: Any, payoff: tuple[float, ...]) -> float | Goal | None:
    """A `threshold` argument. Without one, a payoff makes profit the goal."""
    if setting is None:
        return Goal("profit") if payoff else None
    if not isinstance(setting, str):
        return checked_threshold(setting)
    text = setting.strip().lower()
    if text == "f1":
        return Goal("f1")
    if (match := _GOAL.fullmatch(text)) and 0 < (level := float(match[2]) / (100 if match[3] else 1)) <= 1:
        return Goal(match[1], level)
    try:
        number = float(text)
    except ValueError:
        raise SettingError(
            "The threshold must be a probability, or a goal such as 'f1', 'recall=0.8' or 'precision=0.5', "
            f"not {setting!r}."
        ) from None
    return checked_threshold(number)


def require_both_classes(is_positive: np.ndarray, purpose: str) -> None:
    count = int(is_positive.sum())
    if count in (0, len(is_positive)):
        raise DataError(
            f"The {counted(len(is_positive), 'row')} for {purpose} must hold both classes, not one."
        )
    if (n_rarer := min(count, len(is_positive) - count)) < _FEW_POSITIVES:
        warn(
            f"The rarer class has only {n_rarer} of the {counted(len(is_positive), 'row')} for {purpose}, "
            "so the result is rough.",
            kind="few_positives",
        )


def choose_threshold(curve: ThresholdCurve, goal: Goal, payoff: tuple[float, ...]) -> float:
    """Of thresholds that do equally well, the highest."""
    if goal.name == "recall":
        merit = (curve.recall >= goal.level - _ROUNDING).astype(np.float64)
    elif goal.name == "precision":
        merit = curve.true * (curve.precision >= goal.level - _ROUNDING)
        if not merit.any():
            best = math.floor(curve.precision.max() * 1000) / 1000
            raise DataError(f"No threshold reaches {goal} on the held-out rows; the highest is {best:g}.")
    elif goal.name == "f1":
        merit = curve.true / (curve.true + curve.false + curve.true[-1])
    else:
        merit = curve.profit(*payoff)
    first = int(curve.thresholds[1] >= 1)  # no threshold excludes a probability of 1
    best = first + int(merit[first:].argmax())
    if best in (0, len(merit) - 1):
        warn(
            f"The threshold for {goal} flags {'every' if best else 'no'} held-out row.",
            kind="extreme_threshold",
        )
    return curve.threshold_at(best)
