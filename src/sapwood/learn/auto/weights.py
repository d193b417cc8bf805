"""Weighing several models by their raw scores on held-out rows."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.auto.policy import AUTO
from sapwood.metrics.base import Metric
from sapwood.model.trees.ensemble import Link


@dataclass(frozen=True)
class LeaderboardEntry:
    """A line of a leaderboard: out-of-fold log-loss or RMSE, the share in the blend, and the time taken.

    With `scoring`, `score` is that metric's value and `metric` its name.
    """

    name: str
    loss: float
    weight: float
    seconds: float
    score: float | None = None
    metric: str | None = None


class Judge(NamedTuple):
    """The user's metric, on the held-out rows."""

    metric: Metric
    labels: Labels
    link: Link

    def score(self, scores: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):  # scikit-learn's, of the baseline that flags no row
            return self.metric(self.labels, scores, self.link)

    def cost(self, scores: np.ndarray) -> float:
        """Lower is better, and no value is worst."""
        score = self.score(scores)
        return math.inf if math.isnan(score) else -score if self.metric.higher_is_better else score


def blend_weights(members: list[np.ndarray], loss_of: Callable[[np.ndarray], float]) -> np.ndarray:
    """Shares that add up to 1, and that give no more loss than any member alone.

    Each vote goes where it helps most (Caruana and others, 2004). Uneven shares are penalised, since on few
    rows a member's good showing may be luck.
    """

    def loss_by(votes: np.ndarray) -> float:
        return loss_of(weighted_sum(members, votes / votes.sum()))

    alone, votes = np.eye(len(members)), np.zeros(len(members))
    penalty = AUTO.uneven_penalty * abs(min(map(loss_by, alone))) / len(members[0])
    for _ in range(AUTO.votes):
        votes = min(votes + alone, key=lambda own: loss_by(own) + penalty * np.sum((own / own.sum()) ** 2))
    while np.count_nonzero(votes) > 1 and len(members[0]) >= AUTO.rows_to_drop:
        fewer = min((votes * (1 - alone))[votes > 0], key=loss_by)
        if not loss_by(fewer) - loss_by(votes) <= AUTO.drop_cost * abs(loss_by(votes)):
            break
        votes = fewer
    return _no_worse_than_any(votes, loss_by)


def reweighted(
    members: list[np.ndarray], weights: np.ndarray, cost_of: Callable[[np.ndarray], float]
) -> np.ndarray:
    """The shares after further votes that help a metric. It is noisier than the loss, so they are few."""

    def cost_by(votes: np.ndarray) -> float:
        return cost_of(weighted_sum(members, votes / votes.sum()))

    votes = weights * AUTO.metric_votes
    for _ in range(AUTO.metric_votes):
        votes = min([votes, *(votes + np.eye(len(members)))], key=cost_by)
    return _no_worse_than_any(votes, cost_by)


def _no_worse_than_any(votes: np.ndarray, loss_by: Callable[[np.ndarray], float]) -> np.ndarray:
    return np.asarray(min([votes / votes.sum(), *np.eye(len(votes))], key=loss_by))


def weighted_sum(members: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight * own for weight, own in zip(weights, members, strict=True) if weight))


def best_sharpness(scores: np.ndarray, centre: np.ndarray, loss_of: Callable[[np.ndarray], float]) -> float:
    """The factor by which class scores should move away from `centre`: temperature scaling, shrunk to 1.

    A mean of members that each stopped early is often too unsure, most of all about well-separated classes.
    """
    factors = AUTO.sharpness_step ** np.array(AUTO.sharpness_powers)
    losses = np.array([loss_of(centre + factor * (scores - centre)) for factor in factors])
    return float(factors[np.argmin(len(scores) * losses + AUTO.sharpness_penalty * np.log(factors) ** 2)])
