"""Early stopping: which round is the best so far, and how long to wait for a better one."""

import math

from sapwood.learn.boosting.policy import BOOSTING
from sapwood.metrics.base import Metric

_NEGLIGIBLE_GAIN = 1e-7  # of all that was gained since the first round
_ROUNDING = 1e-12


class BestRound:
    """The round with the best value of `metric`; among equal values, the one with the best `loss`.

    A metric such as F1 moves in steps, and stands still while the model is learning. So a round that leaves
    it unchanged and improves the loss uses up no patience.
    """

    def __init__(self, start: int, metric: Metric, loss: Metric, tolerance: float) -> None:
        self.round = start
        self._metric, self._loss = _Curve(metric, tolerance), _Curve(loss, tolerance)
        self._n_excused = 0

    def last_round(self, patience: int | None, rate: float, share: float = BOOSTING.patient_share) -> int:
        """Where to stop, unless a later round is better. It only grows."""
        patience = patience or max(
            BOOSTING.min_patience,
            math.ceil(BOOSTING.patient_reach / max(rate, 1e-6)),
            int(self.round * share),
        )
        return self.round + self._n_excused + patience

    def update(self, number: int, value: float, loss: float) -> None:
        is_tied = _is_same(value, self._metric.best) and not math.isnan(value)
        if self._metric.is_improved_by(value) or (is_tied and self._loss.is_improved_by(loss)):
            self.round, self._n_excused = number, 0
            self._metric.best, self._loss.best = value, loss
        elif _is_same(value, self._metric.last) and not is_tied and self._loss.is_record(loss):
            self._n_excused += 1
        self._metric.add(value)
        self._loss.add(loss)


class _Curve:
    """A metric's values. `best` is that of the best round, and `record` the best of any round."""

    def __init__(self, metric: Metric, tolerance: float) -> None:
        self._metric, self._tolerance = metric, tolerance
        self._first = self._record = self.best = self.last = math.nan

    def add(self, value: float) -> None:
        self._first = self._first if math.isfinite(self._first) else value
        self._record, self.last = value if self.is_record(value) else self._record, value

    def is_improved_by(self, value: float) -> bool:
        return self._beats(value, self.best, self._tolerance)

    def is_record(self, value: float) -> bool:
        return self._beats(value, self._record, 0.0)

    def _beats(self, value: float, other: float, tolerance: float) -> bool:
        if math.isnan(other):
            return math.isfinite(value)
        if _is_same(value, other):  # so a metric that never moves needs no direction
            return False
        sign = 1 if self._metric.higher_is_better else -1
        gained = sign * (value - self._first) if math.isfinite(value) else 0.0
        return sign * (value - other) > max(tolerance, _NEGLIGIBLE_GAIN * gained)


def _is_same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_ROUNDING) or (math.isnan(one) and math.isnan(other))
