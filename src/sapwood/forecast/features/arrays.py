"""What the describing kernels read, work in and write."""

from typing import NamedTuple

import numpy as np


class Series(NamedTuple):
    """A panel's arrays. A category's code reads `tables` from its column's entry in `table_starts`."""

    values: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray
    seasons: np.ndarray
    profile: np.ndarray  # two cycles of the pooled one, or nothing
    known: np.ndarray
    past: np.ndarray
    tables: np.ndarray
    table_starts: np.ndarray  # known columns, then past ones, then the end
    leads: np.ndarray  # by how many periods each past column runs ahead of the target
    window: int
    horizon: int


class Work(NamedTuple):
    """Room for one window. Targets are in units of the largest."""

    targets: np.ndarray  # a line net of known columns' effects, and one more for each season taken out
    profiles: np.ndarray  # seasons x phases
    is_ratio: np.ndarray  # whether each profile is a share of the level, and not an amount
    column: np.ndarray  # the window of one known or past column
    means: np.ndarray  # of each known column, and then each past one
    deviations: np.ndarray  # likewise
    recent_means: np.ndarray  # of each known column
    effects: np.ndarray  # likewise
    shared: np.ndarray  # the features that all steps share
    spare: np.ndarray  # four lines, which any kernel may overwrite


class Described(NamedTuple):
    features: np.ndarray  # float32, origins x steps x features
    base: np.ndarray  # origins x steps
    facts: np.ndarray  # origins x facts
