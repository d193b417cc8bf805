"""Which rows each of the eight bags learns from. A row's bags are the bits of one byte."""

from typing import NamedTuple

import numpy as np

from sapwood.data.split import Split
from sapwood.learn.additive.policy import ADDITIVE

N_BAGS = 8
"""The float64 lanes of a vector, so that one instruction serves every bag."""

_ALL = 2**N_BAGS - 1


class Bags(NamedTuple):
    """For each row, the bags that it trains, and those whose mean is its held-out score.

    Each of the first `n_folds` bags leaves out a fold of its own; any further bags repeat those.
    """

    trains: np.ndarray
    validates: np.ndarray
    n_folds: int

    def take(self, rows: np.ndarray) -> "Bags":
        return Bags(self.trains[rows], self.validates[rows], self.n_folds)


def bags_of_all_rows(split: Split) -> Bags:
    """Each row is held out of one bag. Groups and spans of time stay whole."""
    split = split.anew() if split.ordering == "time" else split
    folds = split.folds(N_BAGS)
    left_out = np.zeros(len(split.fold_ids), np.uint8)
    for bag in range(N_BAGS if folds else 0):
        left_out |= folds[bag % len(folds)].validates(split.fold_ids).astype(np.uint8) << bag
    return Bags(~left_out, left_out, max(len(folds), 1))


def bags_of_earlier_rows(split: Split) -> Bags | None:
    """Bags of the earlier rows, which all score the latest; None unless the split follows time."""
    if split.ordering != "time" or not (latest := split.holdout(ADDITIVE.latest_share)):
        return None
    is_earlier = latest.trains(split.fold_ids)
    earlier, trains = bags_of_all_rows(split.take(is_earlier)), np.zeros(len(is_earlier), np.uint8)
    trains[is_earlier] = earlier.trains
    return Bags(trains, latest.validates(split.fold_ids).astype(np.uint8) * _ALL, earlier.n_folds)


def as_lanes(bits: np.ndarray) -> np.ndarray:
    """Rows x bags of 0 and 1."""
    return np.unpackbits(bits[:, None], axis=1, bitorder="little")
