"""Regular series as plain arrays: all that the learning reads."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Point = Literal["mean", "median"]


@dataclass(frozen=True, eq=False)
class Columns:
    """Other columns than the target. A category's value is its code, and a missing value is NaN."""

    values: np.ndarray  # float32, columns x entries, in C order
    n_categories: tuple[int, ...] = ()  # of each column; 0 for a number

    @classmethod
    def none(cls, n_entries: int) -> "Columns":
        return cls(np.empty((0, n_entries), np.float32))


@dataclass(frozen=True, eq=False)
class Panel:
    """Series end to end, each with a row for every period: its history, and then any rows of its future.

    Periods are numbered on one clock for all series. A series is forecast for the periods that follow its
    history, and a known column counts as missing where it has no row for one. A new series has no history.
    """

    values: np.ndarray  # float64, one for each row; NaN where the target is unknown, and in the future
    offsets: np.ndarray  # int64: series i has the rows from offsets[i] up to offsets[i + 1]
    n_history: np.ndarray  # int64: how many of each series' rows are history
    starts: np.ndarray  # int64: the period of each series' first row
    seasons: tuple[int, ...]  # in periods, rising, each 2 or more; seasonal naive repeats the first
    known: Columns  # an entry for each row; read through the future
    past: Columns  # an entry for each row; read only up to an origin
    static: Columns  # an entry for each series
    calendar: np.ndarray  # float32, parts x periods, through the last period to forecast; parts may be none
    calendar_start: int = 0  # the period of the calendar's first entry

    @property
    def n_series(self) -> int:
        return len(self.n_history)

    @property
    def ends(self) -> np.ndarray:
        """The period after each series' history."""
        return np.asarray(self.starts + self.n_history)

    @property
    def season(self) -> int:
        return self.seasons[0] if self.seasons else 1
