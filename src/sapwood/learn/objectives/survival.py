"""Losses for a right-censored time. The score is a risk: higher is sooner."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import GradientFunction, LabelStats, Objective
from sapwood.learn.objectives.kernels import fast_exp, store_gradient, unpack_gradients, weights_for_kernel
from sapwood.metrics.base import Metric
from sapwood.metrics.survival import AftLoss, CoxLoss, RiskSets, log_times, risk_sets_of
from sapwood.runtime.compiler.jit import from_python, kernel

# A leaf of early events has almost no hessian, and its Newton step would be huge.
_MAX_STEP = 5.0
_SCALE_BINS, _MIN_SCALE, _MAX_SCALE = 512, 1e-3, 10.0
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


class SurvivalObjective(Objective):
    is_censored = True
    predicts_target = False

    @property
    def max_step(self) -> float:
        return _MAX_STEP * self.step_unit

    def for_times(self, labels: Labels) -> Self:
        """The objective with any setting that it takes from all rows' times and events."""
        return self


class CoxObjective(SurvivalObjective):
    """Proportional hazards (Cox, 1972): the score is the logarithm of the hazard ratio."""

    is_pointwise = False

    @property
    def metric(self) -> Metric:
        return CoxLoss()

    def init_score(self, stats: LabelStats) -> np.ndarray:
        return np.zeros(1)

    def gradient_function(self, labels: Labels, n_threads: int) -> GradientFunction:
        return functools.partial(_cox_gradients_of, make_cox_sums(labels), weights_for_kernel(labels))


@dataclass(frozen=True)
class AftObjective(SurvivalObjective):
    """Accelerated failure time, log-logistic: the score is minus the logarithm of the median time."""

    scale: float = 0.0  # of the noise in the log time; 0 until `for_times` estimates it

    @property
    def metric(self) -> Metric:
        return AftLoss(scale=self.scale)

    @property
    def gradient_unit(self) -> float:
        return 1 / self.scale

    @property
    def hessian_unit(self) -> float:
        return 1 / self.scale**2

    def for_times(self, labels: Labels) -> Self:
        logs = log_times(labels)
        return self if self.scale else replace(self, scale=_scale_without_features(logs, labels))

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        assert labels.event is not None
        weight, per_scale = weights_for_kernel(labels, rows), 1 / self.scale
        _aft_gradients(labels.y[rows], labels.event[rows], weight, scores[0, rows], per_scale, out[0, rows])


def _scale_without_features(logs: np.ndarray, labels: Labels) -> float:
    """The maximum likelihood estimate, rounded so that it is the same on every machine."""
    from scipy.optimize import minimize

    assert labels.event is not None
    lowest, width = logs.min(), np.ptp(logs) / (_SCALE_BINS - 1) or 1.0
    cells = 2 * np.rint((logs - lowest) / width).astype(np.intp) + labels.event
    weights = np.bincount(cells, labels.weight, 2 * _SCALE_BINS)
    bins, events = np.divmod(np.arange(2 * _SCALE_BINS), 2)
    binned = Labels(np.exp(bins * width), weights / weights[1::2].sum(), event=events == 1)

    def loss(point: np.ndarray) -> float:
        metric, risks = AftLoss(scale=math.exp(point[1])), np.full((len(binned), 1), -point[0])
        return float(np.sum(metric.row_values(binned, risks, "identity") * binned.weight))

    bounds = [(None, None), (math.log(_MIN_SCALE), math.log(_MAX_SCALE))]
    best = minimize(loss, [np.average(bins * width, weights=weights), 0.0], bounds=bounds).x
    return float(f"{math.exp(best[1]):.2g}")


class CoxSums(NamedTuple):
    """The training rows' risk sets, and memory for the sums over them.

    `hazards[n]` sums, over the first `n` times, the events over the total at risk and over its square.
    """

    n_times: np.ndarray
    events: np.ndarray
    row_events: np.ndarray
    ratios: np.ndarray
    at_risk: np.ndarray
    hazards: np.ndarray


def make_cox_sums(labels: Labels | None) -> CoxSums:
    """Without labels, empty arrays of the same types."""
    sets = RiskSets(*np.empty((4, 0))) if labels is None else risk_sets_of(labels)
    return CoxSums(
        sets.n_times.astype(np.uint32),
        sets.events.astype(np.float64),
        sets.row_events.astype(np.float64),
        np.empty(len(sets.n_times)),
        np.empty(len(sets.events) + 1),
        np.zeros((len(sets.events) + 1, 2)),
    )


def _cox_gradients_of(sums: CoxSums, weight: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    packed = np.empty(scores.shape, np.int64)
    _sum_hazards(sums, weight, scores[0])
    _cox_gradients(sums, 0, packed[0])
    return unpack_gradients(packed)


@kernel(inner=True)
def sum_hazards(sums: CoxSums, weight: np.ndarray, scores: np.ndarray) -> None:
    """The sums run in one fixed order, so they take one thread."""
    ratios, n_times, events, at_risk = sums.ratios, sums.n_times, sums.events, sums.at_risk
    for row in range(len(ratios)):
        ratios[row] = fast_exp(scores[row])
    for row in range(len(weight)):
        ratios[row] *= weight[row]
    for time in range(len(at_risk)):
        at_risk[time] = 0.0
    for row in range(len(ratios)):
        at_risk[n_times[row]] += ratios[row]
    total = 0.0
    for time in range(len(events), 0, -1):
        total += at_risk[time]
        at_risk[time] = 1 / total
    first = second = 0.0
    for time in range(len(events)):
        step = events[time] * at_risk[time + 1]
        first, second = first + step, second + step * at_risk[time + 1]
        sums.hazards[time + 1, 0], sums.hazards[time + 1, 1] = first, second


@kernel(inner=True)
def cox_gradients(sums: CoxSums, start: int, out: np.ndarray) -> None:
    """After `sum_hazards`, for the rows from `start`. Their weights are in the sums already."""
    ratios, n_times, row_events = sums.ratios[start:], sums.n_times[start:], sums.row_events[start:]
    for row in range(len(out)):
        ratio, first, second = ratios[row], sums.hazards[n_times[row], 0], sums.hazards[n_times[row], 1]
        expected = ratio * first
        hessian = expected - ratio * ratio * second
        store_gradient(out, row, ratios[:0], expected - row_events[row], 0.0 if hessian <= 0 else hessian)


@kernel(inner=True)
def aft_gradients(
    y: np.ndarray,
    event: np.ndarray,
    weight: np.ndarray,
    scores: np.ndarray,
    per_scale: float,
    out: np.ndarray,
) -> None:
    for row in range(len(y)):
        odds = fast_exp((_fast_log(y[row]) + scores[row]) * per_scale)
        survives, happened = 1 / (1 + odds), np.float64(event[row])
        expected = (1 + happened) * odds * survives
        store_gradient(out, row, weight, expected - happened, expected * survives)


@kernel(inner=True)
def _fast_log(value: float) -> float:
    """The logarithm to within 1e-9: like `fast_exp`, it vectorises and is the same on every machine."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    rest = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    square = ratio * ratio
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9))))
    return float(np.int32(exponent) * math.log(2.0) + ratio * series)


_sum_hazards, _cox_gradients = from_python(sum_hazards), from_python(cox_gradients)
_aft_gradients = from_python(aft_gradients)
