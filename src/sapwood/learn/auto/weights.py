"""Weighing several models by their raw scores on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sapwood.learn.auto.policy import AUTO


@dataclass(frozen=True)
class LeaderboardEntry:
    """A line of a leaderboard: out-of-fold log-loss or RMSE, the share in the blend, and the time taken."""

    name: str
    loss: float
    weight: float
    seconds: float


def blend_weights(members: list[np.ndarray], loss_of: Callable[[np.ndarray], float]) -> np.ndarray:
    """Shares that add up to 1, and that give no more loss than any member alone.

    Each member starts with a vote, and further votes go where they help most (Caruana and others, 2004).
    """

    def loss_by(votes: np.ndarray) -> float:
        return loss_of(weighted_sum(members, votes / votes.sum()))

    alone, has_many_rows = np.eye(len(members)), len(members[0]) >= AUTO.rows_to_vote
    drop_below = 1 + AUTO.drop_cost if has_many_rows else 1 - AUTO.drop_saving / len(members[0])
    votes = np.ones(len(members))
    for _ in range(AUTO.votes if has_many_rows else 0):
        votes = min(votes + alone, key=loss_by)
    while np.count_nonzero(votes) > 1:
        fewer = min((votes * (1 - alone))[votes > 0], key=loss_by)
        if not loss_by(fewer) <= loss_by(votes) * drop_below:
            break
        votes = fewer
    best = min(alone, key=loss_by)
    for own in (votes + extra * votes.sum() * best for extra in (0, *AUTO.top_ups)):
        if loss_by(own) <= loss_by(best):
            return np.asarray(own / own.sum())
    return np.asarray(best)


def weighted_sum(members: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight * own for weight, own in zip(weights, members, strict=True) if weight))


def best_sharpness(scores: np.ndarray, centre: np.ndarray, loss_of: Callable[[np.ndarray], float]) -> float:
    """The factor by which class scores should move away from `centre`: temperature scaling, shrunk to 1.

    A mean of members that each stopped early is often too unsure, most of all about well-separated classes.
    """
    factors = AUTO.sharpness_step ** np.array(AUTO.sharpness_powers)
    losses = np.array([loss_of(centre + factor * (scores - centre)) for factor in factors])
    return float(factors[np.argmin(len(scores) * losses + AUTO.sharpness_penalty * np.log(factors) ** 2)])
