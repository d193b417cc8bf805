"""Each series' past, with an entry for every period."""

import functools
from dataclasses import dataclass

import numpy as np

from sapwood.forecast.series.history.cells import Cells
from sapwood.forecast.series.keys import Key, identity
from sapwood.model.trees.ensemble import spans
from sapwood.runtime.errors import DataError

# Filling in absent periods may make a table this long, or this many times longer than it was.
_MAX_CELLS, _MAX_GROWTH = 50_000_000, 2


@dataclass(frozen=True, eq=False)
class History:
    """Series end to end, as in a `Panel`. `columns` holds the known columns, and then the others."""

    levels: tuple[np.ndarray, ...]  # for each series column, each series' value
    anchors: np.ndarray  # a time of each series, which places it within its periods
    starts: np.ndarray
    lengths: np.ndarray
    values: np.ndarray
    columns: np.ndarray

    @functools.cached_property
    def keys(self) -> list[Key]:
        return list(zip(*(column.tolist() for column in self.levels), strict=True)) if self.levels else [()]

    @property
    def offsets(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.lengths))

    @property
    def ends(self) -> np.ndarray:
        """The period after each series' last."""
        return np.asarray(self.starts + self.lengths)

    def cells(self) -> Cells:
        series = np.repeat(np.arange(len(self.starts), dtype=np.int32), self.lengths)
        return Cells(series, spans(self.starts, self.lengths), self.values, self.columns)

    def tail(self, n_periods: int) -> "History":
        """So many periods up to each series' last known value, and any after it."""
        known = np.where(np.isnan(self.values), -1, np.arange(len(self.values)))
        stops = np.maximum.reduceat(known, self.offsets[:-1]) + 1 - self.offsets[:-1]
        dropped = np.maximum(stops - n_periods, 0)
        if not dropped.any():
            return self
        kept = spans(self.offsets[:-1] + dropped, self.lengths - dropped)
        starts, lengths = self.starts + dropped, self.lengths - dropped
        return History(
            self.levels, self.anchors, starts, lengths, self.values[kept], self.columns.take(kept, 1)
        )

    def positions_of(self, keys: list[Key]) -> tuple[list[Key], np.ndarray]:
        """Its own keys followed by those of `keys` that are new, and where each of `keys` is among them."""
        found = {identity(key): position for position, key in enumerate(self.keys)}
        new = [key for key in keys if identity(key) not in found]
        found |= {identity(key): position for position, key in enumerate(new, len(self.keys))}
        return [*self.keys, *new], np.array([found[identity(key)] for key in keys], np.int32)


def check_size(n_cells: float, n_rows: int, cause: str) -> None:
    if n_cells > (limit := max(_MAX_CELLS, _MAX_GROWTH * n_rows)):
        raise DataError(f"{cause} would take {n_cells:,.0f} periods, and the limit is {limit:,}.")


def check_horizon(horizon: int, n_series: int, n_rows: int) -> None:
    """Every step of every series is forecast, however few are asked for."""
    check_size(horizon * n_series, n_rows, f"A horizon of {horizon:,} for {n_series:,} series")


def on_grid(
    cells: Cells, keys: list[Key], anchors: np.ndarray, starts: np.ndarray, ends: np.ndarray, absent: float
) -> History:
    """Each series from its start up to its end. A period without a cell has the value `absent`."""
    levels = tuple(np.array(column, object) for column in zip(*keys, strict=True))
    lengths = ends - starts
    if (n_cells := int(lengths.sum())) == len(cells.values):
        return History(levels, anchors, starts, lengths, cells.values, np.ascontiguousarray(cells.columns))
    values = np.full(n_cells, absent)
    columns = np.full((len(cells.columns), n_cells), np.nan, np.float32)
    history = History(levels, anchors, starts, lengths, values, columns)
    places = places_in(history, cells.series, cells.periods)
    values[places], columns[:, places] = cells.values, cells.columns
    return history


def places_in(history: History, series: np.ndarray, periods: np.ndarray) -> np.ndarray:
    return np.asarray((history.offsets[:-1] - history.starts)[series] + periods)
