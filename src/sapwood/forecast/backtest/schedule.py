"""The origins of a backtest, and the cutoff before each."""

from typing import NamedTuple

import numpy as np

from sapwood.forecast.features.rows import Origins, every_step
from sapwood.forecast.panel import Panel
from sapwood.forecast.policy import FORECAST
from sapwood.model.trees.ensemble import spans


class Schedule(NamedTuple):
    origins: Origins
    cutoffs: np.ndarray  # for each origin, the first period that its model may not see
    middles: np.ndarray  # and the row that halves its series' tested rows


def _known_lengths(panel: Panel) -> np.ndarray:
    """Each series' rows up to its last known target."""
    lengths = panel.n_history.copy()
    members = np.flatnonzero(lengths)
    for member in members[np.isnan(panel.values[panel.offsets[members] + lengths[members] - 1])]:
        begin = panel.offsets[member]
        lengths[member] = (
            np.flatnonzero(~np.isnan(panel.values[begin : begin + lengths[member]])).max(initial=-1) + 1
        )
    return lengths


def _cutoffs(wanted: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Rising periods, such that nearly every series has one shortly before its `wanted` first origin."""
    cutoffs: list[int] = []
    for cutoff in np.quantile(wanted, FORECAST.cutoff_quantiles, method="nearest") if len(wanted) else ():
        if not cutoffs or cutoff - cutoffs[-1] > np.median(held_out):
            cutoffs.append(cutoff)
    return np.array(cutoffs, np.int64)


def schedule(panel: Panel, horizon: int) -> Schedule:
    """Origins spread over the end of each series. They depend on where the series end, and on no value."""
    lengths = _known_lengths(panel)
    members = np.flatnonzero(lengths > 1)
    lengths, starts = lengths[members], panel.starts[members]
    n_series = max(len(members), 1)
    n_origins = int(np.clip(FORECAST.wanted_windows // n_series, *FORECAST.origin_range))
    n_origins = int(np.clip(FORECAST.max_forecasts // (n_series * horizon), 1, n_origins))
    wanted_rows = FORECAST.wanted_periods // n_series
    usual, most = (lengths * share for share in FORECAST.held_out_shares)
    held_out = np.clip(wanted_rows, np.minimum(usual, horizon * n_origins // 2), most).astype(np.int64)
    held_out = np.maximum(held_out, np.minimum(horizon, lengths // 2))
    cutoffs = _cutoffs(starts + lengths - held_out, held_out)
    cutoffs = cutoffs[np.maximum(np.searchsorted(cutoffs, starts + lengths - held_out, side="right") - 1, 0)]
    held_out = np.clip(starts + lengths - cutoffs, 0, held_out)
    counts = np.minimum(held_out, max(n_origins, wanted_rows // horizon))
    ranks = spans(np.zeros_like(counts), counts)
    members, lengths, held_out, cutoffs, counts = (
        np.repeat(array, counts) for array in (members, lengths, held_out, cutoffs, counts)
    )
    origins = every_step(members, lengths - held_out + ranks * held_out // counts, horizon)
    return Schedule(origins, cutoffs, lengths - held_out // 2)
