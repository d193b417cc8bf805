"""What a member of Auto's blend is given, and what it gives back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Holdout, Split
from sapwood.learn.auto.policy import Effort
from sapwood.learn.boosting.context import TrainingContext
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime import clock


class Job(NamedTuple):
    """What all members share. The `context` has the objective, the seed and the number of threads."""

    dataset: Dataset
    split: Split
    folds: list[Holdout]
    context: TrainingContext
    effort: Effort


@dataclass(frozen=True, eq=False)
class FittedMember:
    """A line of the leaderboard, with raw scores on held-out rows.

    `trees` is called only if the member wins a weight. It gives an ensemble for each fold or, where
    `leaves_rows_out`, one fitted to all rows. An external model has none.
    """

    name: str
    out_of_fold: OutOfFold
    seconds: float
    trees: Callable[[], list[TreeEnsemble]] | None


class Member(Protocol):
    def __call__(self, job: Job, earlier: Sequence[FittedMember], deadline: float) -> list[FittedMember]:
        """Fit one model or several by the deadline, or none if the table does not suit.

        They score the same folds and rows as `earlier[0]`, which a time limit may leave short of the job's.
        """


class ExternalModel(NamedTuple):
    """A member that is no tree. Given folds and a deadline, `fit` returns every row's out-of-fold scores."""

    name: str
    fit: Callable[[list[Holdout], float], np.ndarray]

    def __call__(self, job: Job, earlier: Sequence[FittedMember], deadline: float) -> list[FittedMember]:
        started, held = clock.monotonic(), earlier[0].out_of_fold
        unseen = OutOfFold(held.rows, self.fit(job.folds, deadline)[held.rows], held.folds)
        return [FittedMember(self.name, unseen, clock.monotonic() - started, None)]


def share_of_time(deadline: float, share: float) -> float:
    """The moment at which this share of the time that is left has passed."""
    now = clock.monotonic()
    return deadline if math.isinf(deadline) else now + (deadline - now) * share
