"""The rows that the model learns from and predicts: each a series, an origin and a step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.forecast.features import order
from sapwood.forecast.features.arrays import Described, Series, Work
from sapwood.forecast.features.steps import describe
from sapwood.forecast.panel import Panel
from sapwood.forecast.policy import FORECAST
from sapwood.runtime.threads import row_ranges, thread_map

_CELLS_AT_ONCE = 2**20  # of windows and of features, which keeps Ctrl-C prompt


class Origins(NamedTuple):
    members: np.ndarray  # the series of each
    rows: np.ndarray  # how many rows of its series lie before each
    steps: np.ndarray  # origins x steps, from 1

    def take(self, lines: np.ndarray | slice) -> "Origins":
        return Origins(*(array[lines] for array in self))

    def periods(self, panel: Panel) -> np.ndarray:
        """The period that each step forecasts."""
        return np.asarray((panel.starts[self.members] + self.rows - 1)[:, None] + self.steps)

    def positions(self, panel: Panel) -> np.ndarray:
        """The panel's row for each step, which may lie beyond its series."""
        return np.asarray((panel.offsets[self.members] + self.rows - 1)[:, None] + self.steps)

    def actuals(self, panel: Panel, limits: np.ndarray) -> np.ndarray:
        """Each step's target; NaN unless it is among the first `limits` rows of its series."""
        is_inside = self.rows[:, None] + self.steps <= limits[self.members][:, None]
        return np.where(is_inside, panel.values.take(self.positions(panel), mode="clip"), np.nan)


def every_step(members: np.ndarray, rows: np.ndarray, horizon: int) -> Origins:
    return Origins(members, rows, np.broadcast_to(np.arange(1, horizon + 1), (len(members), horizon)))


@dataclass(frozen=True, eq=False)
class RowLayout:
    """How rows are described. `tables` has an array for each known, past and static column, in that order:
    empty for a number, and otherwise a number for each category and a last for any other."""

    horizon: int
    window: int
    tables: tuple[np.ndarray, ...]
    leads: tuple[int, ...]  # by how many periods each past column runs ahead of the target
    # The first season of all series together, as shares of the level by period; or nothing.
    profile: np.ndarray


def window_for(seasons: tuple[int, ...]) -> int:
    longest = max(seasons, default=1)
    usual = int(np.clip(FORECAST.window_cycles * longest, *FORECAST.window_range))
    return max(usual, FORECAST.min_window_cycles * longest)


def n_rivals(panel: Panel) -> int:
    return order.N_RIVALS + order.RIVALS_PER_SEASON * len(panel.seasons)


def _n_shared(panel: Panel) -> int:
    of_seasons = order.FEATURES_PER_SEASON * len(panel.seasons)
    return of_seasons + order.N_WINDOW_FEATURES + order.FEATURES_PER_PAST * len(panel.past.values)


def n_features(panel: Panel) -> int:
    of_step = n_rivals(panel) + order.N_STEP_FEATURES + order.FEATURES_PER_KNOWN * len(panel.known.values)
    return of_step + _n_shared(panel) + len(panel.static.values) + len(panel.calendar)


def origins_at_once(panel: Panel, layout: RowLayout, n_steps: int) -> int:
    return max(1, _CELLS_AT_ONCE // (layout.window + n_steps * n_features(panel)))


def looked_up(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A number as it stands, or each category's entry."""
    return np.asarray(table[table_places(values, len(table) - 1)]) if len(table) else values


def table_places(codes: np.ndarray, n_categories: int) -> np.ndarray:
    """Each code's place in its table."""
    return np.where((codes >= 0) & (codes < n_categories), codes, n_categories).astype(np.int64)


def described(panel: Panel, layout: RowLayout, origins: Origins, n_threads: int = 1) -> Described:
    """The features, base forecasts and facts of these origins. The count is 0 where nothing is known."""
    shape = origins.steps.shape
    features = np.full((*shape, n_features(panel)), np.nan, np.float32)
    result = Described(features, np.zeros(shape), np.zeros((shape[0], order.N_FACTS)))
    series = _series_of(panel, layout)

    def fill(bounds: tuple[int, int]) -> None:
        lines = slice(*bounds)
        members, rows, steps = (np.array(array, np.int64, order="C") for array in origins.take(lines))
        out = Described(*(array[lines] for array in result))
        describe(series, members, rows, steps, _work_for(panel, layout.window), out)

    thread_map(fill, row_ranges(shape[0], origins_at_once(panel, layout, shape[1])), n_threads)
    context = context_of(panel, layout, origins)
    features[..., features.shape[2] - context.shape[2] :] = context
    np.clip(features, -1e30, 1e30, out=features)
    return result


def context_of(panel: Panel, layout: RowLayout, origins: Origins) -> np.ndarray:
    """Origins x steps x (the static columns, and then the calendar)."""
    n_static = len(panel.static.values)
    context = np.empty((*origins.steps.shape, n_static + len(panel.calendar)), np.float32)
    for index, table in enumerate(layout.tables[len(layout.tables) - n_static :]):
        context[..., index] = looked_up(table, panel.static.values[index, origins.members])[:, None]
    periods = origins.periods(panel) - panel.calendar_start
    for index, part in enumerate(panel.calendar, n_static):
        context[..., index] = part.take(periods, mode="clip")
    return context


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """The one type of array that the kernel is compiled for."""
    return np.require(array, dtype, ["C", "W", "A"])


def _series_of(panel: Panel, layout: RowLayout) -> Series:
    tables = layout.tables[: len(panel.known.values) + len(panel.past.values)]
    return Series(
        _plain(panel.values, np.float64),
        _plain(panel.offsets, np.int64),
        _plain(panel.starts, np.int64),
        np.array(panel.seasons, np.int64),
        np.tile(layout.profile, 2),
        _plain(panel.known.values, np.float32),
        _plain(panel.past.values, np.float32),
        np.concatenate([np.empty(0), *tables]),
        np.cumsum([0, *map(len, tables)]),
        np.array(layout.leads, np.int64),
        layout.window,
        layout.horizon,
    )


def _work_for(panel: Panel, window: int) -> Work:
    n_seasons, size = len(panel.seasons), max(window, *panel.seasons, 16)
    n_known, n_past = len(panel.known.values), len(panel.past.values)
    return Work(
        targets=np.empty((n_seasons + 1, size)),
        profiles=np.empty((n_seasons, size)),
        is_ratio=np.empty(n_seasons, bool),
        column=np.empty(size),
        means=np.empty(n_known + n_past),
        deviations=np.empty(n_known + n_past),
        recent_means=np.empty(n_known),
        effects=np.empty(n_known),
        shared=np.empty(_n_shared(panel)),
        spare=np.empty((4, size)),
    )
