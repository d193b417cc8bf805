"""Telling when a fit has diverged: its trees fit their own training rows worse than no trees do."""

import math
from collections.abc import Sequence

import numpy as np

from sapwood.learn.boosting.engine.evaluation import ScoredRows
from sapwood.learn.boosting.engine.scaling import diverged
from sapwood.learn.boosting.engine.trees import GrownTree
from sapwood.learn.objectives.base import LabelStats, Objective

# Steps below these are rounding, which can multiply a loss that starts at about 0.
_LOG_RESOLUTION, _RELATIVE_RESOLUTION = 1e-5, 1e-12


class DivergenceCheck:
    """It measures all training rows, since a sample can miss the few that hold most of the loss."""

    def __init__(
        self, rows: ScoredRows, objectives: Sequence[Objective], stats: Sequence[LabelStats], rate: float
    ) -> None:
        self._rows, self._objectives, self._stats, self._rate = rows, objectives, stats, rate
        self._limits = [-math.inf] * len(objectives)

    def allow_present_loss(self) -> None:
        """Call at each point from which the trees might start."""
        for target, loss in enumerate(self._losses()):
            # Steps that overshoot their leaves' minima get no benefit of the doubt.
            limit = loss if self._rate > 1 else self._objectives[target].diverged_above(loss)
            self._limits[target] = max(self._limits[target], limit)

    def check(self, trees: Sequence[GrownTree]) -> None:
        for target, loss in enumerate(self._losses()):
            if not loss <= self._limits[target] and self._has_moved(target, trees):
                raise diverged("it fits its training rows worse than a constant does")

    def _losses(self) -> list[float]:
        metrics = [objective.metric for objective in self._objectives]
        if metrics[0].higher_is_better:  # a ranking metric, which no size of step can blow up
            return []
        return self._rows.measure_each(metrics, self._objectives[0].link)

    def _has_moved(self, target: int, trees: Sequence[GrownTree]) -> bool:
        objective, stats = self._objectives[target], self._stats[target]
        resolution = _LOG_RESOLUTION
        if objective.link == "identity" and objective.predicts_target:
            resolution = _RELATIVE_RESOLUTION * max(-stats.lowest, stats.highest)
        own = (tree for tree in trees if tree.output // objective.n_outputs == target)
        return any(np.abs(tree.values).max() > resolution for tree in own)
