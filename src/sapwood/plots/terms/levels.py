"""A line for each category or band: its effect within its band, and beside it its training rows."""

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis, label_axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.inline import Paint
from sapwood.plots.terms.frame import HEIGHT, WIDTH, clipped_apart, room_for, ticks_below
from sapwood.plots.terms.view import TermView

_MAX_LETTERS, _ROWS_WIDTH, _LINE_HEIGHT, _MARGINS = 17, 30, 13, 40


def height_of(lines: np.ndarray) -> int:
    return max(HEIGHT, _MARGINS + _LINE_HEIGHT * len(lines))


def levels(view: TermView, lines: np.ndarray, level: Axis, paint: Paint) -> list[str]:
    """These `lines` of the term's table, from the top down."""
    [bands], (effects, low, high) = view.axes, view.within(level)
    down = label_axis(clipped_apart([bands.labels[line] for line in lines], _MAX_LETTERS), _MAX_LETTERS)
    left, right = 10 + room_for(down.texts), WIDTH - _ROWS_WIDTH - 22
    canvas = Canvas(level, down, left, right, 4, height_of(lines) - 36)
    drawn = [
        *canvas.y_ticks(**paint("grid")),
        canvas.vertical(0, **paint("axis")),
        *ticks_below(canvas, level.ticks, paint),
        *canvas.axis_labels(0, canvas.bottom + 32),
        marks.text(right + 12, canvas.bottom + 32, "rows"),
    ]
    places, n_outputs = np.arange(len(lines)), len(view.colours)
    half = min(4 / (canvas.up(1) - canvas.up(0)), 0.4 / n_outputs)
    for output, colour in enumerate(view.colours):
        at = places + 2 * half * (output - (n_outputs - 1) / 2)
        ends = canvas.across(low[lines, output]), canvas.across(high[lines, output])
        boxes = zip(*ends, canvas.up(at - half), canvas.up(at + half), strict=True)
        drawn += [
            marks.boxes(boxes, **paint(f"band c{colour}")),
            marks.stops(canvas.points(effects[lines, output], at), **paint(f"point c{colour}")),
        ]
    ends = right + 12 + np.maximum(_ROWS_WIDTH * view.rows[lines] / max(view.rows[lines].max(), 1), 1)
    bars = ((right + 12, end, at - 4, at + 4) for end, at in zip(ends, canvas.up(places), strict=True))
    return [*drawn, marks.boxes(bars, **paint("rows"))]
