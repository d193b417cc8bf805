"""Weighing several models by their raw scores on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_VOTES = 12
# With fewer held-out rows, equal weights predict better than fitted ones, and a poor showing may be chance.
_ROWS_TO_VOTE = 5000
# A member is dropped if that adds under this share to the loss or, on few rows, saves this many rows' loss.
_DROP_COST, _DROP_SAVING = 2e-4, 3
_SHARPNESSES = 1.05 ** np.arange(-6, 13)
_SHARPNESS_PENALTY = 10.0  # in rows' worth of loss, for the square of its logarithm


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

    alone, has_many_rows = np.eye(len(members)), len(members[0]) >= _ROWS_TO_VOTE
    drop_below = 1 + _DROP_COST if has_many_rows else 1 - _DROP_SAVING / len(members[0])
    votes = np.ones(len(members))
    for _ in range(_VOTES if has_many_rows else 0):
        votes = min(votes + alone, key=loss_by)
    while np.count_nonzero(votes) > 1:
        fewer = min((votes * (1 - alone))[votes > 0], key=loss_by)
        if not loss_by(fewer) <= loss_by(votes) * drop_below:
            break
        votes = fewer
    best = min(alone, key=loss_by)
    for own in (votes + extra * votes.sum() * best for extra in (0, 1, 3)):
        if loss_by(own) <= loss_by(best):
            return np.asarray(own / own.sum())
    return np.asarray(best)


def weighted_sum(members: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weight * own for weight, own in zip(weights, members, strict=True) if weight))


def best_sharpness(scores: np.ndarray, centre: np.ndarray, loss_of: Callable[[np.ndarray], float]) -> float:
    """The factor by which class scores should move away from `centre`: temperature scaling, shrunk to 1.

    A mean of members that each stopped early is often too unsure, most of all about well-separated classes.
    """
    losses = np.array([loss_of(centre + factor * (scores - centre)) for factor in _SHARPNESSES])
    return float(
        _SHARPNESSES[np.argmin(len(scores) * losses + _SHARPNESS_PENALTY * np.log(_SHARPNESSES) ** 2)]
    )
