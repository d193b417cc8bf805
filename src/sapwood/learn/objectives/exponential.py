"""AdaBoost's loss, for gradient boosting (Friedman, Hastie and Tibshirani, 2000)."""

from typing import Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import LabelStats
from sapwood.learn.objectives.classification import LogLossObjective
from sapwood.learn.objectives.kernels import fast_exp, store_gradient, weights_for_kernel
from sapwood.metrics.base import Metric
from sapwood.metrics.classification import ExponentialLoss
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import SettingError


class ExponentialObjective(LogLossObjective):
    """The score is the log-odds, twice the paper's, so that the logistic link gives probabilities."""

    @property
    def metric(self) -> Metric:
        return ExponentialLoss()

    def for_labels(self, stats: LabelStats) -> Self:
        if self.n_outputs > 1:
            raise SettingError(
                f"The exponential loss needs two classes, but y has {self.n_outputs:,}; use loss='log_loss'."
            )
        return self

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        weight = weights_for_kernel(labels, rows)
        _exponential_gradients(labels.y[rows], weight, scores[0, rows], out[0, rows])


@kernel
def _exponential_gradients(y: np.ndarray, weight: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(y)):
        slope = 0.5 - y[row]
        loss = fast_exp(slope * scores[row])
        store_gradient(out, row, weight, slope * loss, 0.25 * loss)
