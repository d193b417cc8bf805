"""Losses for classes."""

import math

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import LabelStats, Objective
from sapwood.learn.objectives.kernels import fast_exp, fast_log1p, store_gradient, weights_for_kernel
from sapwood.metrics.base import Metric
from sapwood.metrics.classification import LogLoss
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.compiler.jit import from_python, kernel

_SOFTMAX_BLOCK_ROWS = 256


class _CompiledLogLoss(LogLoss):
    """Several times as fast, and right to about eight digits."""

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        y, losses = labels.y.astype(np.uint16, copy=False), np.empty(len(labels))
        if link == "logistic":
            _logistic_losses(y, np.ascontiguousarray(scores[:, 0]), losses)
        elif link == "softmax":
            _softmax_losses(y, np.ascontiguousarray(scores.T), softmax_work(scores.shape[1]), losses)
        else:
            return super().row_values(labels, scores, link)
        return losses


class LogLossObjective(Objective):
    """One score, the log-odds, for two classes; a score for each class where there are more."""

    @property
    def link(self) -> Link:
        return "logistic" if self.n_outputs == 1 else "softmax"

    @property
    def metric(self) -> Metric:
        return _CompiledLogLoss()

    def init_score(self, stats: LabelStats) -> np.ndarray:
        total = sum(stats.totals)
        logs = np.array([math.log(max(float(own / total), 1e-15)) for own in stats.totals])
        return logs[-1:] - logs[0] if self.n_outputs == 1 else logs

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        y, weight = labels.y[rows], weights_for_kernel(labels, rows)
        if self.n_outputs == 1:
            _logistic_gradients(y, weight, scores[0, rows], out[0, rows])
        else:
            _softmax_gradients(y, weight, scores, rows.start, softmax_work(self.n_outputs), out)


@kernel
def _logistic_losses(y: np.ndarray, scores: np.ndarray, losses: np.ndarray) -> None:
    for row in range(len(y)):
        losses[row] = fast_log1p(fast_exp(-abs(scores[row]))) + max(scores[row], 0.0) - y[row] * scores[row]


@kernel(inner=True)
def logistic_gradients(y: np.ndarray, weight: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(y)):
        share = 1 / (1 + fast_exp(-scores[row]))
        store_gradient(out, row, weight, share - y[row], share * (1 - share))


def softmax_work(n_classes: int) -> np.ndarray:
    """For a block of rows: a line of odds for each class, then their total, then the highest score."""
    return np.empty((n_classes + 2, _SOFTMAX_BLOCK_ROWS))


@kernel(inner=True)
def _fill_odds(scores: np.ndarray, first: int, n_rows: int, work: np.ndarray) -> None:
    highest, total = work[-1], work[-2]
    for row in range(n_rows):
        highest[row], total[row] = -np.inf, 0.0
    for code in range(len(scores)):
        own = scores[code, first:]
        for row in range(n_rows):
            highest[row] = max(highest[row], own[row]) + 0.0  # or LLVM makes a slow masked store of it
    for code in range(len(scores)):
        own, odds = scores[code, first:], work[code]
        for row in range(n_rows):
            odds[row] = fast_exp(own[row] - highest[row])
            total[row] += odds[row]


@kernel
def _softmax_losses(y: np.ndarray, scores: np.ndarray, work: np.ndarray, losses: np.ndarray) -> None:
    for first in range(0, len(y), _SOFTMAX_BLOCK_ROWS):
        labels = y[first : first + _SOFTMAX_BLOCK_ROWS]
        _fill_odds(scores, first, len(labels), work)
        for row in range(len(labels)):
            losses[first + row] = math.log(work[-2, row]) + (work[-1, row] - scores[labels[row], first + row])


@kernel(inner=True)
def softmax_gradients(
    y: np.ndarray, weight: np.ndarray, scores: np.ndarray, start: int, work: np.ndarray, out: np.ndarray
) -> None:
    """`y` and `weight` are those of the rows from `start`."""
    n_classes, total = len(scores), work[-2]
    redundancy = n_classes / (n_classes - 1)  # one score too many: without this, steps would overshoot
    for first in range(0, len(y), len(total)):
        labels, weights = y[first : first + len(total)], weight[first : first + len(total)]
        _fill_odds(scores, start + first, len(labels), work)
        for row in range(len(labels)):
            total[row] = 1 / total[row]
        for code in range(n_classes):
            odds, pairs = work[code], out[code, start + first :]
            for row in range(len(labels)):
                share = odds[row] * total[row]
                store_gradient(
                    pairs, row, weights, share - (labels[row] == code), redundancy * share * (1 - share)
                )


_logistic_gradients = from_python(logistic_gradients)
_softmax_gradients = from_python(softmax_gradients)
