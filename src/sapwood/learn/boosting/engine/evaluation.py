"""Measuring metrics on a set of rows, wherever its shards are."""

import functools
from collections.abc import Sequence

import numpy as np

from sapwood.data.labels import Labels, concatenate_labels
from sapwood.data.source import Shards
from sapwood.learn.boosting.engine.shard import RowSet, Shard
from sapwood.metrics.base import MeanMetric, Metric
from sapwood.model.trees.ensemble import Link

_MAX_MEAN = 10**300


class ScoredRows:
    """Shards sum a mean metric exactly. For any other, the scores come to the driver."""

    def __init__(self, shards: Shards[Shard], name: RowSet) -> None:
        self._shards, self._name = shards, name
        counts, weights = zip(*shards.call(Shard.size, name), strict=True)
        self.shard_sizes, self.n_rows, self._weight = counts, sum(counts), sum(weights)
        self._max_total = self._weight * _MAX_MEAN

    @functools.cached_property
    def labels(self) -> Labels:
        return concatenate_labels(self._shards.call(Shard.labels, self._name))

    def scores(self) -> np.ndarray:
        """Outputs x rows."""
        return np.hstack(self._shards.call(Shard.scores, self._name))

    def validation_rows(self) -> np.ndarray:
        return np.concatenate(self._shards.call(Shard.validation_rows))

    def measure(self, metrics: Sequence[Metric], link: Link) -> float:
        """There is a metric for each target, and several targets' values are averaged."""
        values = self.measure_each(metrics, link)
        return values[0] if len(values) == 1 else float(np.mean(values))

    def measure_rounds(self, metrics: Sequence[Metric], link: Link, n_rounds: int) -> list[float]:
        """`measure` after each of the rounds that were last added together."""
        if n_rounds == 1:
            return [self.measure(metrics, link)]
        (metric,) = metrics  # rounds for several targets are added singly
        if isinstance(metric, MeanMetric):
            totals = self._shards.call(Shard.logged_totals, self._name, metric, link, n_rounds)
            return [self._from_total(metric, sum(parts)) for parts in zip(*totals, strict=True)]
        logged = self._shards.call(Shard.logged_scores, self._name, n_rounds)
        return [
            metric(self.labels, np.hstack([own[:, at] for own in logged]).T, link) for at in range(n_rounds)
        ]

    def measure_each(self, metrics: Sequence[Metric], link: Link) -> list[float]:
        if len(metrics) == 1:
            return [self._measure(metrics[0], link, None)]
        return [self._measure(metric, link, target) for target, metric in enumerate(metrics)]

    def _from_total(self, metric: MeanMetric, total: int) -> float:
        return metric.from_mean(max(min(total, self._max_total), -self._max_total) / self._weight)

    def _measure(self, metric: Metric, link: Link, target: int | None) -> float:
        if isinstance(metric, MeanMetric):
            total = sum(self._shards.call(Shard.metric_total, self._name, metric, link, target))
            return self._from_total(metric, total)
        if target is None:
            return metric(self.labels, self.scores().T, link)
        return metric(self.labels.of_target(target), self.scores()[target, :, None], link)
