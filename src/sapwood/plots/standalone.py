"""The layout of a chart that is a picture of its own: a title and a note above a grid."""

from collections.abc import Iterable

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.document import Plot, standalone_svg
from sapwood.plots.text import widest
from sapwood.runtime.errors import shortened

_WIDTH, _TOP = 480, 46
_GRID, _NOTE = "#e4e7ec", "#5b6572"


def canvas_for(x: Axis, y: Axis, height: int = 280) -> Canvas:
    """With room on its left for the labels."""
    labels = max(widest(y.texts), 60 if _is_crowded(x) else 0)
    left = round((36 if y.label else 16) + labels)
    x, y = x._replace(label=shortened(x.label, 60)), y._replace(label=shortened(y.label, 40))
    return Canvas(x, y, left, left + _WIDTH, _TOP, _TOP + height)


def plot_of(canvas: Canvas, title: str, note: str, drawn: Iterable[str]) -> Plot:
    title, is_slanted = shortened(title, 90), _is_crowded(canvas.x)
    bottom = canvas.bottom + 34 + (round(0.7 * widest(canvas.x.texts)) if is_slanted else 0)
    frame = [
        marks.text(10, 18, title, font_weight="bold"),
        marks.text(10, 34, note, fill=_NOTE),
        *canvas.y_ticks(stroke=_GRID),
        *(canvas.vertical(at, stroke=_GRID) for at, _ in canvas.x.ticks),
        *(canvas.x_tick(canvas.across(at), text, is_slanted) for at, text in canvas.x.ticks),
        *canvas.axis_labels(16, bottom),
    ]
    width = max(canvas.right + 40, round(20 + widest([title, note])))
    return Plot(standalone_svg(width, bottom + 10, title, [*frame, *drawn]))


def _is_crowded(x: Axis) -> bool:
    return len(x.ticks) * widest(x.texts) > 0.9 * _WIDTH
