"""The constant scores from which boosting starts."""

from collections.abc import Sequence

import numpy as np

from sapwood.data.source import Shards
from sapwood.learn.boosting.engine.gradients import ShardGradients
from sapwood.learn.boosting.engine.scaling import check_finite
from sapwood.learn.boosting.engine.shard import Shard
from sapwood.learn.objectives.base import LabelStats, Objective

_MAX_STEPS = 60


class InitialScores:
    """`values` has one for each output. The shards' scores follow them, until a tree is added."""

    def __init__(
        self,
        shards: Shards[Shard],
        gradients: ShardGradients,
        objectives: Sequence[Objective],
        stats: Sequence[LabelStats],
    ) -> None:
        self._shards, self._n_targets = shards, len(objectives)
        known = [objective.init_score(own) for objective, own in zip(objectives, stats, strict=True)]
        offsets = [total for total in shards.call(Shard.offset_total) if total is not None]
        guesses = np.repeat([objective.first_guess for objective in objectives], objectives[0].n_outputs)
        values = guesses if known[0] is None else np.array(known, float).ravel()
        self._move_to(values - float(sum(offsets) / stats[0].n_rows))
        if (offsets or known[0] is None) and not objectives[0].is_robust:
            self._take_newton_steps(gradients, objectives)

    def of_target(self, target: int) -> np.ndarray:
        return np.asarray(self.values.reshape(self._n_targets, -1)[target])

    def shift(self, output: int, step: float) -> None:
        self._move_to(self.values + step * (np.arange(len(self.values)) == output))

    def _move_to(self, values: np.ndarray) -> None:
        self.values = values
        self._shards.update(Shard.start_from, values)

    def _take_newton_steps(self, gradients: ShardGradients, objectives: Sequence[Objective]) -> None:
        """Move to the least loss, in steps whose limit doubles or halves with success."""
        limits, last = np.ones(len(self.values)), np.zeros(len(self.values))
        units = np.repeat([own.step_unit for own in objectives], objectives[0].n_outputs)
        for _ in range(_MAX_STEPS):
            check_finite(gradients.compute(objectives))
            gradient, hessian = np.sum(self._shards.call(Shard.gradient_totals), axis=0).astype(float).T
            steps = np.clip(-gradient / np.maximum(hessian, 1e-300), -limits, limits)
            if (np.abs(steps) < 1e-7).all():
                break
            self._move_to(self.values + steps * units)
            limits, last = np.abs(steps) * np.where(steps * last < 0, 0.5, 2) + 1e-9, steps
