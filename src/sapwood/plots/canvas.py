"""A rectangle between two axes, which turns marks in the axes' units into marks in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.marks import Style

_MAX_LINE_POINTS = 400


@dataclass(frozen=True)
class Canvas:
    """The edges are in pixels. A point that is not finite is left out."""

    x: Axis
    y: Axis
    left: float
    right: float
    top: float
    bottom: float

    def across(self, values: Any) -> Any:
        return self.x.scaled(values, self.left, self.right)

    def up(self, values: Any) -> Any:
        return self.y.scaled(values, self.bottom, self.top)

    def points(self, x: Any, y: Any) -> np.ndarray:
        points = np.column_stack([self.across(x), self.up(y)])
        return np.asarray(points[np.isfinite(points).all(axis=1)])

    def line(self, x: Any, y: Any, **style: Style) -> str:
        points = self.points(x, y)
        if len(points) > _MAX_LINE_POINTS:  # keep some, evenly along its length
            travelled = np.append(0, np.cumsum(np.hypot(*np.diff(points.T))))
            kept = np.searchsorted(travelled, np.linspace(0, travelled[-1], _MAX_LINE_POINTS))
            points = points[np.unique(kept)]
        return marks.line(points.tolist(), **style)

    def trace(self, x: Any, y: Any, **style: Style) -> str:
        """A line through every point, which breaks where a value is not known."""
        known = np.flatnonzero(np.isfinite(y))
        runs = np.split(self.points(x, y), np.flatnonzero(np.diff(known) > 1) + 1)
        return marks.lines((run.tolist() for run in runs if len(run)), **style)

    def band(self, x: Any, low: Any, high: Any, **style: Style) -> str:
        """The area between two lines; at a single place, a narrow box."""
        lower, upper = self.points(x, low), self.points(x, high)
        if len(lower) == 1:
            lower, upper = (end + np.array([[-4, 0], [4, 0]]) for end in (lower, upper))
        return marks.polygon([*lower.tolist(), *upper[::-1].tolist()], **style)

    def horizontal(self, at: float, **style: Style) -> str:
        return self.line([self.x.low, self.x.high], [at, at], **style)

    def vertical(self, at: float, **style: Style) -> str:
        return self.line([at, at], [self.y.low, self.y.high], **style)

    def dots(self, x: Any, y: Any, radius: float, colours: Sequence[str] = (), **style: Style) -> str:
        """`colours` has one for each dot, or none where `style` colours them all."""
        circles = (
            marks.circle(across, up, radius, **({"fill": colours[dot]} if colours else {}))
            for dot, (across, up) in enumerate(zip(self.across(x), self.up(y), strict=True))
            if np.isfinite(across + up)
        )
        return marks.group(circles, **style)

    def box(self, x: Any, y: Any, **style: Style) -> str:
        """Between two values on each axis, and at least a pixel wide."""
        (left, right), (top, bottom) = sorted(self.across(x)), sorted(self.up(y))
        return marks.box(left, top, max(right - left, 1), bottom - top, **style)

    def y_ticks(self, **grid: Style) -> list[str]:
        """A grid line and a label for each."""
        lines = [self.horizontal(at, **grid) for at, _ in self.y.ticks]
        return lines + [marks.text(self.left - 5, self.up(at) + 4, text, "end") for at, text in self.y.ticks]

    def x_tick(self, across: float, text: str, is_slanted: bool = False) -> str:
        anchor, turn = ("end", -45) if is_slanted else ("middle", 0)
        return marks.text(across, self.bottom + 16, text, anchor, turn)

    def axis_labels(self, left: float, bottom: float) -> list[str]:
        """The y axis's label on a line `left` pixels across, and the x axis's on one `bottom` pixels down."""
        return [
            marks.text((self.left + self.right) / 2, bottom, self.x.label, "middle"),
            marks.text(left, (self.top + self.bottom) / 2, self.y.label, "middle", -90),
        ]
