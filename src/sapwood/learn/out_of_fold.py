"""A model's scores for training rows that it, or a model fitted like it, never saw."""

from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.split import Holdout
from sapwood.runtime.seeds import uniforms

_MAX_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Whatever is learned of a model's errors is learned from these, so that it holds on new rows.

    `rows` are rising row numbers, and `scores` is rows x outputs, with any offset and before the link.
    `folds` are the holdouts whose fits scored them; there are none where each row had members of its own.
    """

    rows: np.ndarray
    scores: np.ndarray
    folds: tuple[Holdout, ...] = ()

    @classmethod
    def of_scored(cls, scores: np.ndarray, folds: tuple[Holdout, ...] = ()) -> "OutOfFold":
        """From every row's scores, which are NaN where it was never held out."""
        rows = np.flatnonzero(~np.isnan(scores[:, 0]))
        return cls(rows, scores[rows], folds)

    def take(self, positions: np.ndarray) -> "OutOfFold":
        return replace(self, rows=self.rows[positions], scores=self.scores[positions])


def few_enough(n_rows: int) -> np.ndarray:
    """The rising positions of a sample that is large enough to learn errors from."""
    if n_rows <= _MAX_ROWS:
        return np.arange(n_rows)
    return np.sort(np.argpartition(uniforms(0, 0, n_rows), _MAX_ROWS)[:_MAX_ROWS])
