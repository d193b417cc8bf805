"""Having the shards compute a round's gradients."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from sapwood.data.source import Shards
from sapwood.learn.boosting.engine.evaluation import ScoredRows
from sapwood.learn.boosting.engine.scaling import merge_stats
from sapwood.learn.boosting.engine.shard import Shard
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.kernels import pack_gradients


class ShardGradients:
    """A loss that is not pointwise needs all scores, so its gradients are computed here and sent out."""

    def __init__(self, shards: Shards[Shard], training: ScoredRows, n_threads: int) -> None:
        self._shards, self._training, self._n_threads = shards, training, n_threads
        self._driver: _DriverGradients | None = None

    def compute(self, objectives: Sequence[Objective]) -> np.ndarray:
        """There is an objective for each target. Returns the `gradient_stats`."""
        self._shards.start_round()
        if objectives[0].is_pointwise:
            parts = self._shards.call(Shard.compute_gradients, objectives)
        else:
            self._driver = self._driver or _DriverGradients(
                self._shards, self._training, objectives, self._n_threads
            )
            parts = self._shards.call(Shard.set_gradients, self._driver.gradients())
        return np.asarray(functools.reduce(merge_stats, parts))


class _DriverGradients:
    def __init__(
        self, shards: Shards[Shard], rows: ScoredRows, objectives: Sequence[Objective], n_threads: int
    ) -> None:
        self._rows, self._first_rows = rows, shards.call(Shard.first_row)
        self._functions = [
            objective.gradient_function(self._rows.labels.of_target(target), n_threads)
            for target, objective in enumerate(objectives)
        ]

    def gradients(self) -> dict[int, np.ndarray]:
        """Each shard's, by its first row."""
        scores = self._rows.scores()
        packed, width = np.empty(scores.shape, np.int64), len(scores) // len(self._functions)
        for target, function in enumerate(self._functions):
            outputs = slice(target * width, (target + 1) * width)
            pack_gradients(*function(scores[outputs]), packed[outputs])
        bounds = itertools.pairwise(itertools.accumulate(self._rows.shard_sizes, initial=0))
        return {first: packed[:, slice(*own)] for first, own in zip(self._first_rows, bounds, strict=True)}
