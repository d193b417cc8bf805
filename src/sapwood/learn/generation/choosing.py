"""Choosing candidates one after another, each for what the earlier ones leave unexplained."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sapwood.learn.generation.gains import Residuals, Scored

Candidate = tuple[int, ...]
Scorer = Callable[[Sequence[Candidate], Residuals], Scored]

_RESCORED_AT_ONCE = 8


class Candidates:
    """Each candidate so far, with its score on the same residuals."""

    def __init__(self, score: Scorer, residuals: Residuals, step: float) -> None:
        self._score, self._residuals, self._step = score, residuals, step
        self.scores: dict[Candidate, float] = {}

    @property
    def best_score(self) -> float:
        return max(self.scores.values(), default=-np.inf)

    def add(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Score those that are new, and return them."""
        if new := [own for own in dict.fromkeys(candidates) if own not in self.scores]:
            self.scores.update(zip(new, self._score(new, self._residuals).scores.tolist(), strict=True))
        return new

    def choose(self, among: Iterable[Candidate], count: int, min_score: float) -> list[Candidate]:
        """A score seldom rises as others are chosen, so only those that were best are measured again."""
        left = [own for own in among if self.scores[own] > min_score]
        scores, is_fresh = np.array([self.scores[own] for own in left]), np.ones(len(left), bool)
        residuals = self._residuals._replace(gradients=self._residuals.gradients.copy())
        chosen: list[Candidate] = []
        while len(chosen) < count and scores.max(initial=-np.inf) > min_score:
            best = np.argsort(-scores, kind="stable")[:_RESCORED_AT_ONCE]
            if is_fresh[best[0]]:
                chosen.append(left[best[0]])
                self._take_out(self._score(chosen[-1:], residuals).last_cells, residuals)
                scores[best[0]], is_fresh[:] = -np.inf, False
            else:
                stale = best[~is_fresh[best] & (scores[best] > min_score)]
                scores[stale], is_fresh[stale] = (
                    self._score([left[at] for at in stale], residuals).scores,
                    True,
                )
        return chosen

    def _take_out(self, cells: np.ndarray, residuals: Residuals) -> None:
        for gradients, hessians in zip(residuals.gradients.T, residuals.hessians.T, strict=True):
            means = np.bincount(cells, gradients) / (np.bincount(cells, hessians) + residuals.shrinkage)
            gradients -= self._step * hessians * means[cells]
