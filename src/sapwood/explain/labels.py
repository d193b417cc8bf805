"""The labels of the rows that a model is evaluated on, with the metric that explanations measure."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.labels import Labels, encoded_labels, label_columns
from sapwood.explain.probe import sample_of
from sapwood.metrics.base import MeanMetric, standard_error, weight_shares
from sapwood.metrics.classification import LogLoss
from sapwood.metrics.regression import RootMeanSquaredError
from sapwood.metrics.tasks import OrderTask
from sapwood.runtime.errors import DataError
from sapwood.table.target import Target, weights_of

# The standard error of a squared error takes fourth powers, which a float must hold.
_MIN_SIZE, _MAX_SIZE = 1e-70, 1e70


@dataclass(frozen=True, eq=False)
class EvaluationLabels:
    """`labels` always has weights, and a column of `y` for each target; an autoencoder has none.

    Rows in one of the `groups` are not independent.
    """

    targets: tuple[Target, ...]
    labels: Labels
    groups: np.ndarray | None = None
    task: OrderTask | None = None

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.labels.weight)

    @functools.cached_property
    def first(self) -> Labels:
        """The labels of the first target, as a metric takes them."""
        return self.labels.of_target(0)

    @property
    def metric(self) -> MeanMetric:
        return RootMeanSquaredError() if self.targets[0].classes is None else LogLoss()

    def sample(self, max_rows: int) -> np.ndarray:
        """A sample of the rows, which holds whole queries and at least one that can be scored."""
        if (query := self.labels.query) is None:
            return sample_of(len(self.labels), max_rows)
        order = np.random.default_rng(0).permutation(np.unique(query[self.first.y > 0]))
        n_queries = np.searchsorted(np.cumsum(np.bincount(query)[order]), max_rows) + 1
        return np.flatnonzero(np.isin(query, order[:n_queries]))

    def take(self, rows: np.ndarray) -> "EvaluationLabels":
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, labels=self.labels.take(rows), groups=groups)

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        """Each row's value under `metric`, averaged over the targets. An autoencoder predicts its own."""
        if not self.targets:
            return predictions[:, 0]
        parts = np.hsplit(predictions, np.cumsum([own.n_classes or 1 for own in self.targets])[:-1])
        labels = map(self.labels.of_target, range(len(parts)))
        losses = [self.metric.row_values(*own, "identity") for own in zip(labels, parts, strict=True)]
        return np.asarray(np.column_stack(losses).mean(axis=1))

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted mean of a value for each row, and its standard error; one row gives NaN for that."""
        shares = weight_shares(self.labels)
        mean = float(shares @ values)
        error = standard_error(shares * (values - mean), shares, self.groups)
        return mean, math.nan if error is None else error


def evaluation_labels(
    targets: tuple[Target, ...], y: Any, sample_weight: Any, n_rows: int
) -> EvaluationLabels:
    weights = weights_of(sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights / weights.max()
    if not targets:
        return EvaluationLabels(targets, Labels(np.empty((n_rows, 0)), weights))
    y = np.column_stack(list(map(encoded_labels, targets, label_columns(y, targets, n_rows))))
    for size in np.abs(y).max(axis=0):
        if size and not _MIN_SIZE <= size <= _MAX_SIZE:
            raise DataError(
                f"The target y reaches {size:.3g}, but errors are measured only for sizes "
                f"from {_MIN_SIZE:g} to {_MAX_SIZE:g}; rescale it."
            )
    return EvaluationLabels(targets, Labels(y, weights))
