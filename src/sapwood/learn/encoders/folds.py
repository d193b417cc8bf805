"""The folds of a fit's training rows, by which no row is encoded from itself, its group or later rows."""

from typing import NamedTuple

import numpy as np

from sapwood.data.source import Batch
from sapwood.data.split import N_FOLD_IDS, Holdout, Ordering, crossing_folds, n_crossing_folds
from sapwood.runtime.seeds import uniforms

_SHUFFLE = 37  # spreads any range of fold ids over the folds, and evenly spaced ids too


class EncodingFolds(NamedTuple):
    holdout: Holdout
    ordering: Ordering
    seed: int

    @property
    def n_folds(self) -> int:
        return n_crossing_folds(self.ordering)

    def of(self, batch: Batch) -> np.ndarray:
        """Each row's fold, or `n_folds` if it does not train."""
        if self.ordering == "rows":
            folds = uniforms(self.seed, batch.first_row, len(batch.fold_ids)) * self.n_folds
        elif self.ordering == "groups":
            folds = batch.fold_ids.astype(np.int64) * _SHUFFLE % N_FOLD_IDS * self.n_folds // N_FOLD_IDS
        else:
            folds = crossing_folds(batch.fold_ids, self.ordering)
        return np.where(self.holdout.trains(batch.fold_ids), folds, self.n_folds).astype(np.uint8)

    def tally(self, cells: np.ndarray, size: int, amounts: list[np.ndarray | None]) -> np.ndarray:
        """Amounts x folds x `size` positions. A row's cell is its fold times `size`, plus its position."""
        sums = np.stack([np.bincount(cells, amount, (self.n_folds + 1) * size) for amount in amounts])
        return sums.reshape(len(amounts), self.n_folds + 1, size)[:, :-1]

    def outside_each(self, by_fold: np.ndarray) -> np.ndarray:
        """The sums that each fold's rows may see, and last those of all folds."""
        total = by_fold.sum(axis=0, keepdims=True)
        unseen = np.cumsum(by_fold, axis=0) if self.ordering == "time" else by_fold
        return np.concatenate([total - unseen, total])

    def support(self, n_rows: np.ndarray) -> np.ndarray:
        """From rows by fold: how many rows each fold may see or, with groups, at least how many groups."""
        return self.outside_each(n_rows > 0 if self.ordering == "groups" else n_rows)
