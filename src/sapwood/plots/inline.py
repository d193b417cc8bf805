"""The layout of a small chart in a page. Its marks have classes, which the page styles for light and dark."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.document import inline_svg
from sapwood.plots.text import widest

_WIDTH, _HEIGHT = 340, 240
_LETTER_WIDTH = 6.8  # of the page's font


class Series(NamedTuple):
    """`style` is "line", "guide", "dots" or "cloud"; `colour` is a position in the page's palette."""

    x: np.ndarray
    y: np.ndarray
    style: str = "line"
    colour: int = 0
    name: str = ""

    def drawn(self, canvas: Canvas) -> str:
        classes = f"{self.style} c{self.colour}"
        if self.style == "cloud":
            return canvas.dots(self.x, self.y, 2.2, class_=classes)
        if self.style == "dots":
            return marks.stops(canvas.points(self.x, self.y), class_=classes)
        return canvas.line(self.x, self.y, class_=classes)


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

    def to_svg(self) -> str:
        left = (28 if self.y.label else 8) + widest(self.y.texts, _LETTER_WIDTH)
        canvas = Canvas(self.x, self.y, left, _WIDTH - 14, 8, _HEIGHT - 40)
        drawn = [
            *canvas.y_ticks(class_="grid"),
            canvas.horizontal(self.y.low, class_="axis"),
            *_x_ticks(canvas),
            *canvas.axis_labels(10, _HEIGHT - 5),
            *(series.drawn(canvas) for series in self.series),
            self.marker.drawn(canvas) if self.marker else "",
        ]
        return inline_svg(_WIDTH, _HEIGHT if self.x.label else _HEIGHT - 16, self.title, drawn)


def _x_ticks(canvas: Canvas) -> list[str]:
    """As many as have room. A label at either end moves inward rather than leave the picture."""
    needed = (widest(canvas.x.texts, _LETTER_WIDTH) + _LETTER_WIDTH) * (len(canvas.x.ticks) - 1)
    stride, labels = max(math.ceil(needed / (canvas.right - canvas.left) / 0.85), 1), []
    for at, text in canvas.x.ticks[::stride]:
        half = widest([text], _LETTER_WIDTH) / 2
        labels.append(canvas.x_tick(np.clip(canvas.across(at), half, _WIDTH - half), text))
    return labels
