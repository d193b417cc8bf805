"""A pair's effects as a heat map, with a cell for each two bands."""

from typing import NamedTuple

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.inline import Paint
from sapwood.plots.terms.frame import HEIGHT, WIDTH, clipped_apart, room_for, thinned, ticks_below
from sapwood.plots.terms.placing import evenly
from sapwood.plots.terms.view import Bands, TermView
from sapwood.runtime.errors import shortened

_N_SHADES, _MAX_LEVELS, _SWATCH_WIDTH = 8, 12, 7


class Side(NamedTuple):
    """The `lines` of a table that are drawn along one axis, from `starts` to `stops`.

    The ticks of a list name its lines. Others name ranges, and any `missing` values stand apart.
    """

    lines: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    axis: Axis
    is_list: bool = False
    missing: float | None = None
    note: str = ""


def side_of(bands: Bands, rows: np.ndarray, max_letters: int) -> Side:
    name = shortened(bands.name, 26)
    if bands.is_list:
        lines, note = bands.commonest(rows, _MAX_LEVELS)
        starts = np.arange(len(lines), dtype=np.float64)
        ticks = list(
            zip(starts + 0.5, clipped_apart([bands.labels[line] for line in lines], max_letters), strict=True)
        )
        axis = Axis(name, 0, len(lines), ticks)
        return Side(lines, starts, starts + 1, axis, is_list=True, note=note and f"{name}: {note}")
    bounds, ticks, *_ = evenly(bands)
    lines = np.arange(len(rows) if rows[-1] else len(rows) - 1)
    starts, stops = np.append(bounds[:-1], 1.04)[lines], np.append(bounds[1:], 1.16)[lines]
    axis = Axis(name, 0, stops[-1], ticks)
    return Side(lines, starts, stops, axis, missing=1.1 if rows[-1] else None)


def heat_map(view: TermView, x: Side, y: Side, least: float, paint: Paint) -> list[str]:
    """Of the first output. The full colour takes an effect of `least` or more, so a weak pair is pale."""
    is_slanted = x.is_list and len(x.lines) * (room_for(x.axis.texts) + 4) > 200
    left = 24 + room_for([*y.axis.texts, "" if y.missing is None else "missing"])
    bottom = HEIGHT - 56 - (0.6 * room_for(x.axis.texts) if is_slanted else 0)
    canvas = Canvas(x.axis, y.axis, left, WIDTH - 10, 6, bottom)
    effects, rows = (table[np.ix_(x.lines, y.lines)] for table in (view.effects[..., 0], view.rows))
    largest = float(np.abs(effects[rows > 0]).max(initial=least)) or 1.0
    shades = np.rint(effects / largest * _N_SHADES).clip(-_N_SHADES, _N_SHADES).astype(int)
    across, up = np.indices(shades.shape)
    sides = canvas.across(x.starts[across]), canvas.across(x.stops[across])
    cells = np.stack([*sides, canvas.up(y.stops[up]), canvas.up(y.starts[up])], axis=-1)
    return [
        *(marks.boxes(cells[shades == shade], **_look(shade, paint)) for shade in np.unique(shades) if shade),
        *_in_cells(view, cells, effects, rows, paint),
        *_frame(canvas, x, y, is_slanted, paint),
        *canvas.axis_labels(10, HEIGHT - 24),
        *_key((left + canvas.right) / 2, view.amount(-largest), view.amount(largest), paint),
    ]


def _in_cells(
    view: TermView, cells: np.ndarray, effects: np.ndarray, rows: np.ndarray, paint: Paint
) -> list[str]:
    """Each effect where there is room, and a dot in place of it where there were no rows."""
    middles = (cells[..., ::2] + cells[..., 1::2]) / 2
    width, height = np.diff(cells)[..., ::2].min(axis=(0, 1))
    drawn = [marks.boxes(middles[rows == 0].repeat(2, axis=1) + np.array([-1.5, 1.5] * 2), **paint("rows"))]
    scale = float(np.abs(effects[rows > 0]).max(initial=0))
    texts = [view.amount(effect, scale) for effect in effects[rows > 0].tolist()]
    if height >= 14 and room_for(texts) + 2 <= width:
        places = zip(middles[rows > 0], texts, strict=True)
        drawn += (marks.text(left, top + 4, text, "middle", class_="ink") for (left, top), text in places)
    return drawn


def _look(shade: int, paint: Paint) -> dict[str, marks.Style]:
    opacity = 0.7 * abs(int(shade)) / _N_SHADES  # pale enough to write on
    return paint("area c3" if shade > 0 else "area c0") | {
        "opacity": opacity,
        "shape_rendering": "crispEdges",
    }


def _frame(canvas: Canvas, x: Side, y: Side, is_slanted: bool, paint: Paint) -> list[str]:
    side = [(float(canvas.up(at)), text) for at, text in y.axis.ticks]
    side = thinned(side, [10 if y.is_list else 20] * len(side))
    side += [] if y.missing is None else [(canvas.up(y.missing), "missing")]
    drawn = [canvas.horizontal(0, **paint("axis")), canvas.vertical(0, **paint("axis"))]
    drawn += (marks.text(canvas.left - 5, at + 4, text, "end") for at, text in side)
    if x.is_list:
        return drawn + [canvas.x_tick(canvas.across(at), text, is_slanted) for at, text in x.axis.ticks]
    return drawn + ticks_below(canvas, x.axis.ticks, paint, [(x.missing, "missing")] if x.missing else [])


def _key(middle: float, lowest: str, highest: str, paint: Paint) -> list[str]:
    reach = (_N_SHADES + 0.5) * _SWATCH_WIDTH + 5
    swatches = [
        marks.box(
            middle + (shade - 0.5) * _SWATCH_WIDTH, HEIGHT - 13, _SWATCH_WIDTH, 10, **_look(shade, paint)
        )
        for shade in range(-_N_SHADES, _N_SHADES + 1)
    ]
    ends = (
        marks.text(middle - reach, HEIGHT - 4, lowest, "end"),
        marks.text(middle + reach, HEIGHT - 4, highest),
    )
    return [*swatches, *ends]
