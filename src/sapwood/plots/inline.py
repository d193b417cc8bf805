"""The layout of a small chart in a page. Its marks have classes, which the page styles for light and dark."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.document import inline_svg
from sapwood.plots.marks import Style
from sapwood.plots.text import widest

_WIDTH, _HEIGHT = 340, 240
_LETTER_WIDTH = 6.8  # of the page's font

Paint = Callable[[str], dict[str, Style]]  # from a mark's classes to its attributes


def _by_class(classes: str) -> dict[str, Style]:
    return {"class_": classes}


class Series(NamedTuple):
    """`colour` is a position in the page's palette.

    `style` is "line", "guide", "dots", "cloud", "trace" (a thin line with gaps) or "band" (`y` has two rows).
    """

    x: np.ndarray
    y: np.ndarray
    style: str = "line"
    colour: int = 0
    name: str = ""

    def drawn(self, canvas: Canvas, paint: Paint) -> str:
        style = paint(f"{self.style} c{self.colour}")
        if self.style == "cloud":
            return canvas.dots(self.x, self.y, 2.2, (), **style)
        if self.style == "dots":
            return marks.stops(canvas.points(self.x, self.y), **style)
        if self.style == "band":
            return canvas.band(self.x, self.y[0], self.y[1], **style)
        return (canvas.trace if self.style == "trace" else canvas.line)(self.x, self.y, **style)


def guide(x: Sequence[float], y: Sequence[float]) -> Series:
    return Series(np.array(x), np.array(y), "guide")


class Marker(NamedTuple):
    """A dot or, without a `y_key`, a vertical line. The page's script moves it to the values of its keys."""

    x_key: str
    y_key: str
    x: float
    y: float

    def drawn(self, canvas: Canvas) -> str:
        # For the script: the places of 0 and 1 across, then up; of a line, its own ends.
        ends = *canvas.across([0, 1]), *(canvas.up([0, 1]) if self.y_key else (canvas.bottom, canvas.top))
        data = {"data_x": self.x_key, "data_y": self.y_key, "data_ends": " ".join(map(marks.number, ends))}
        if self.y_key:
            return marks.stops(canvas.points(self.x, self.y), class_="marker c1 dots", **data)
        return canvas.vertical(self.x, class_="marker c1", **data)


class Chart(NamedTuple):
    """The page sets the title, the series' names and the caption around the picture."""

    title: str
    caption: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marker: Marker | None = None
    width: int = _WIDTH

    @property
    def height(self) -> int:
        return _HEIGHT if self.x.label else _HEIGHT - 16

    def to_svg(self) -> str:
        return inline_svg(self.width, self.height, self.title, self.drawn(_by_class))

    def drawn(self, paint: Paint) -> list[str]:
        left = (28 if self.y.label else 8) + widest(self.y.texts, _LETTER_WIDTH)
        canvas = Canvas(self.x, self.y, left, self.width - 14, 8, _HEIGHT - 40)
        return [
            *canvas.y_ticks(**paint("grid")),
            canvas.horizontal(self.y.low, **paint("axis")),
            *_x_ticks(canvas, self.width),
            *canvas.axis_labels(10, _HEIGHT - 5),
            *(series.drawn(canvas, paint) for series in self.series),
            self.marker.drawn(canvas) if self.marker else "",
        ]


class Panel(NamedTuple):
    """Stands where a `Chart` does, and lays out its own marks. Its `series` are only for the legend."""

    title: str
    caption: str
    drawn: Callable[[Paint], list[str]]
    series: Sequence[Series]
    width: int
    height: int

    def to_svg(self) -> str:
        return inline_svg(self.width, self.height, self.title, self.drawn(_by_class))


def _x_ticks(canvas: Canvas, width: int) -> list[str]:
    """As many as have room. A label at either end moves inward rather than leave the picture."""
    needed = (widest(canvas.x.texts, _LETTER_WIDTH) + _LETTER_WIDTH) * (len(canvas.x.ticks) - 1)
    stride, labels = max(math.ceil(needed / (canvas.right - canvas.left) / 0.85), 1), []
    for at, text in canvas.x.ticks[::stride]:
        half = widest([text], _LETTER_WIDTH) / 2
        labels.append(canvas.x_tick(np.clip(canvas.across(at), half, width - half), text))
    return labels
