"""The `Residuals` that an objective may ask about, answered by the shards."""

from dataclasses import dataclass

import numpy as np

from sapwood.data.source import Shards
from sapwood.grow.histogram.layout import NODE
from sapwood.learn.boosting.engine.initial_scores import InitialScores
from sapwood.learn.boosting.engine.quantiles import RESIDUAL_KINDS, Digit, find_quantiles
from sapwood.learn.boosting.engine.shard import Shard
from sapwood.learn.objectives.base import ResidualKind

_ONE_LEAF = np.zeros(1, NODE)


@dataclass(frozen=True)
class ShardResiduals:
    shards: Shards[Shard]
    start: InitialScores
    target: int
    unit: float
    max_weight: float
    tree: np.ndarray | None = None

    @property
    def base(self) -> np.ndarray:
        return self.start.of_target(self.target)

    def quantiles(self, share: float, kind: ResidualKind = "signed") -> np.ndarray:
        tree = _ONE_LEAF if self.tree is None else self.tree

        def count(digit: Digit) -> np.ndarray:
            parts = self.shards.partial_sums(
                Shard.count_residuals, digit, tree if digit.shift == 24 else None
            )
            return np.asarray(sum(parts))

        return find_quantiles(count, self._digit(len(tree) // 2 + 1, kind), share)

    def clipped_means(self, centres: np.ndarray, limit: float) -> np.ndarray:
        parts = self.shards.call(Shard.sum_residuals, self._digit(0, "signed"), centres, limit)
        distance, weight = np.sum(parts, axis=0)
        return np.asarray(limit * distance / weight)

    def shift(self, step: float) -> None:
        self.start.shift(self.target, step)

    def _digit(self, n_leaves: int, kind: ResidualKind) -> Digit:
        prefixes = np.zeros(n_leaves, np.int64)
        return Digit(prefixes, 24, RESIDUAL_KINDS.index(kind), self.target, 1 / self.unit, self.max_weight)
