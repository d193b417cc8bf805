"""An ordered column's effects as steps within their band, above a histogram of the training rows."""

from dataclasses import replace

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.inline import Paint
from sapwood.plots.terms.frame import HEIGHT, WIDTH, room_for, ticks_below
from sapwood.plots.terms.placing import Placement
from sapwood.plots.terms.view import TermView

_ROWS_HEIGHT, _N_BARS = 28, 30
_MISSING = 1.14  # where missing values stand, past the bands


def curve(view: TermView, place: Placement, level: Axis, paint: Paint) -> list[str]:
    missing = _MISSING if view.rows[-1] else None
    across = Axis("", 0, 1 if missing is None else missing + 0.07, [])
    left, bottom = 24 + max(room_for(level.texts), room_for(["rows"]) - 10), HEIGHT - 22
    canvas = Canvas(across, level, left, WIDTH - 10, 8, bottom - _ROWS_HEIGHT - 8)
    drawn = [
        *canvas.y_ticks(**paint("grid")),
        canvas.horizontal(0, **paint("axis")),
        *canvas.axis_labels(10, 0),
    ]
    steps = place.bounds.repeat(2)[1:-1]
    for output, colour in enumerate(view.colours):
        ends = [values[:, output] for values in view.within(level)]
        effects, low, high = (end[:-1].repeat(2) for end in ends)
        drawn += [
            canvas.band(steps, low, high, **paint(f"band c{colour}")),
            canvas.trace(steps, effects, **paint(f"line c{colour}")),
        ]
        if missing is not None:
            at = missing + 0.03 * (output - (len(view.colours) - 1) / 2)
            drawn += [
                canvas.band([at], ends[1][-1:], ends[2][-1:], **paint(f"band c{colour}")),
                marks.stops(canvas.points([at], ends[0][-1:]), **paint(f"point c{colour}")),
            ]
    strip = replace(canvas, y=Axis("", 0, 1, []), top=bottom - _ROWS_HEIGHT, bottom=bottom)
    return [
        *drawn,
        marks.boxes(_bars(strip, place.bounds, view.rows), **paint("rows")),
        marks.text(left - 5, bottom - 6, "rows", "end"),
        strip.horizontal(0, **paint("axis")),
        *ticks_below(strip, place.ticks, paint, [*place.ends, *([(_MISSING, "missing")] if missing else [])]),
    ]


def _bars(strip: Canvas, bounds: np.ndarray, rows: np.ndarray) -> list[tuple[float, ...]]:
    """Open bands, and a few equally wide ones, have a bar each. Other rows are shared among equal bars."""
    counts, widths = rows[:-1].astype(np.float64), np.diff(bounds)[1:-1]
    if len(counts) > _N_BARS or not np.allclose(widths, widths[:1]):
        even = np.array([0, *np.linspace(bounds[1], bounds[-2], _N_BARS + 1), 1])
        counts, bounds = np.diff(np.interp(even, bounds, np.append(0, np.cumsum(counts)))), even
    starts, stops = np.append(bounds[:-1], _MISSING - 0.02), np.append(bounds[1:], _MISSING + 0.02)
    heights = np.append(counts, rows[-1]) / max(counts.max(), rows[-1], 1)
    tops = np.minimum(strip.up(heights), strip.bottom - 1.5)
    sides = zip(strip.across(starts) + 0.4, strip.across(stops) - 0.4, tops, heights, strict=True)
    return [(left, right, top, strip.bottom) for left, right, top, height in sides if height > 0]
