"""Where the bands of an ordered column stand along an axis from 0 to 1, however skewed the column is."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.plots.axes import number_axis, time_axis
from sapwood.plots.terms.frame import Ticks
from sapwood.plots.terms.view import Bands, short_number

FEW_BANDS = 8
_LEAST_BULK = 0.3  # of the width, for the middle four fifths of the rows
_OPEN_WIDTH = 0.05  # of the first and the last band, which have no far end
_NAMED_SHARE = 0.05  # of the rows; an open band with more is named, since they may lie far beyond the axis


class Placement(NamedTuple):
    """`bounds` has each band's start, then the last one's end. `note` says if the scale is not linear.

    `ends` name the open bands.
    """

    bounds: np.ndarray
    ticks: Ticks
    note: str = ""
    ends: Sequence[tuple[float, str]] = ()


def placed(bands: Bands, rows: np.ndarray) -> Placement:
    """To scale if that is legible, else by logarithms, else with equally wide bands."""
    edges = bands.edges
    if len(rows) > FEW_BANDS and _is_legible(edges, rows):
        axis = time_axis(edges) if bands.is_date else number_axis("", edges)
        return _to_scale(bands, rows, [(at, text + bands.unit) for at, text in axis.ticks], np.asarray)
    if len(rows) > FEW_BANDS and edges[0] > 0 and not bands.is_date and _is_legible(np.log(edges), rows):
        ticks = _log_ticks(edges[0], edges[-1], bands.unit)
        return _to_scale(bands, rows, ticks, np.log)._replace(note="Log scale.")
    return evenly(bands)


def evenly(bands: Bands) -> Placement:
    bounds = np.linspace(0, 1, len(bands.edges) + 2)
    middles = (bounds[1:] + bounds[:-1]) / 2
    return Placement(
        bounds, list(zip(middles.tolist(), bands.upper_ends, strict=True)), "Bands drawn equally wide."
    )


def _is_legible(places: np.ndarray, rows: np.ndarray) -> bool:
    """Only the bands between two edges count: a heap of zeros has its own room, before the first."""
    if not (places[1:] > places[:-1]).all():  # integers too long to tell apart
        return False
    shares = np.append(0, np.cumsum(rows[1:-1] + 1e-9))
    low, high = np.interp([0.1, 0.9], shares / shares[-1], places / 2)  # halves cannot overflow
    return bool(high - low > _LEAST_BULK * np.ptp(places / 2))


def _to_scale(bands: Bands, rows: np.ndarray, ticks: Ticks, warp: Callable[[Any], Any]) -> Placement:
    first, last = warp(bands.edges[[0, -1]]) / 2

    def place(values: Any) -> Any:
        return _OPEN_WIDTH + (warp(values) / 2 - first) / (last - first) * (1 - 2 * _OPEN_WIDTH)

    names = [(_OPEN_WIDTH / 2, bands.upper_ends[0]), (1 - _OPEN_WIDTH / 2, bands.upper_ends[-1])]
    ends = [
        name for name, n_rows in zip(names, rows[[0, -1]], strict=True) if n_rows > _NAMED_SHARE * rows.sum()
    ]
    shown = [(float(place(at)), text) for at, text in ticks]
    bounds = np.array([0, *place(bands.edges), 1])
    return Placement(bounds, [tick for tick in shown if 0 <= tick[0] <= 1], ends=ends)


def _log_ticks(low: float, high: float, unit: str) -> Ticks:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    multiples = (1,) if high > 2000 * low else (1, 3) if high > 100 * low else (1, 2, 5)
    values = [float(f"{n}e{power}") for power in powers for n in multiples]
    return [(value, short_number(value) + unit) for value in values if low <= value <= high]
