"""SVG plots of SHAP values and partial dependence."""

import datetime
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapwood.explain.axes import Axis, label_axis, number_axis
from sapwood.explain.cells import cell_text, rounded
from sapwood.runtime.atomic import write_file
from sapwood.runtime.errors import shortened
from sapwood.runtime.svg import LETTER_WIDTH, escaped, svg_document

_LOW, _MIDDLE, _HIGH = "#2f6fba", "#f4f1ec", "#d1453b"
_GREY, _GRID = "#9aa3af", "#e4e7ec"
_WIDTH, _HEIGHT, _LINE_HEIGHT, _TOP = 480, 280, 30, 46
_MAX_POINTS, _MAX_CURVES, _MAX_LABELS = 1000, 100, 20


@dataclass(frozen=True)
class Plot:
    """A picture. A notebook shows it, and `save` writes it.

    Attributes
    ----------
    svg : str
        The whole picture.
    """

    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to one file, atomically.

        Parameters
        ----------
        path : str or path
            The SVG file to write.
        """
        write_file(path, self.svg)

    def _repr_svg_(self) -> str:
        return self.svg


def beeswarm(title: str, unit: str, names: list[str], effects: np.ndarray, cells: np.ndarray) -> Plot:
    """`effects` and `cells` are rows x columns. A cell that has no order is NaN."""
    rows = _sample(len(effects), _MAX_POINTS)
    canvas = _Canvas(number_axis(f"Effect ({unit})", effects[rows], [0]), label_axis(names), _lines(names))
    canvas.line([0, 0], [canvas.y.low, canvas.y.high], _GREY, 1)
    for line, (own, values) in enumerate(zip(effects[rows].T, cells[rows].T, strict=True)):
        # Dots at one place stack up and down in turn, as far as the line has room.
        places, seen, stack = np.rint(canvas.across(own) / 4).tolist(), Counter[float](), []
        for place in places:
            seen[place] += 1
            stack.append(seen[place] // 2 * (-1) ** seen[place])
        heights = line + np.array(stack) * min(0.06, 0.4 / max(map(abs, [*stack, 1])))
        ranked = np.sort(values[~np.isnan(values)])
        ranks = (np.searchsorted(ranked, values) + np.searchsorted(ranked, values, "right")) / 2
        shades = _mixed(ranks / max(len(ranked), 1), [_LOW, _HIGH])
        canvas.dots(own, heights, np.where(np.isnan(values), _GREY, shades).tolist())
    return canvas.plot(title, "A dot for each row: blue is a low value, red a high one, grey has no order.")


def waterfall(title: str, unit: str, start: float, steps: list[tuple[str, float]]) -> Plot:
    levels = start + np.cumsum([0, *(amount for _, amount in steps)])
    names, scale = [name for name, _ in steps], max((abs(amount) for _, amount in steps), default=0)
    axis = number_axis(unit.capitalize(), levels, [levels.max() + 0.18 * np.ptp(levels)])  # room for a figure
    canvas = _Canvas(axis, label_axis(names, 40), _lines(names))
    for level in (start, levels[-1]):
        canvas.line([level, level], [canvas.y.low, canvas.y.high], _GREY, 1)
    for line, (_, amount) in enumerate(steps):
        ends = levels[line : line + 2]
        canvas.box(ends, [line - 0.3, line + 0.3], _HIGH if amount > 0 else _LOW)
        canvas.text(canvas.across(ends.max()) + 4, canvas.up(line) + 4, rounded(amount, scale, "+"))
    note = f"From {rounded(start, scale)}, the average in training, to {rounded(levels[-1], scale)}."
    return canvas.plot(title, note)


def scatter(title: str, unit: str, column: str, cells: list[Any], effects: np.ndarray) -> Plot:
    rows = _sample(len(cells), _MAX_POINTS)
    places, axis, is_ordered = _placed(column, [cells[row] for row in rows])
    canvas = _Canvas(axis, number_axis(f"Effect ({unit})", effects[rows], [0]), _HEIGHT)
    canvas.line([axis.low, axis.high], [0, 0], _GREY, 1)
    jitter = 0 if is_ordered else np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    canvas.dots(places + jitter, effects[rows], [_LOW] * len(rows))
    return canvas.plot(title, "A dot for each row.")


def curves(
    subject: str, column: str, grid: list[Any], average: np.ndarray, individual: np.ndarray | None
) -> Plot:
    places, axis, is_ordered = _placed(column, grid, len(grid))
    rows = np.empty((0, len(grid))) if individual is None else individual
    rows = rows[_sample(len(rows), _MAX_CURVES)]
    canvas = _Canvas(axis, number_axis(subject[0].upper() + subject[1:], average, rows), _HEIGHT)
    joined = [at for at in np.argsort(places) if grid[at] is not None or not is_ordered]
    for own in rows:
        canvas.line(places[joined], own[joined], _GREY, 0.5)
    if is_ordered:
        canvas.line(places[joined], average[joined], _LOW, 2.5)
    canvas.dots(places, average, [_LOW] * len(grid), 4)
    note = "Blue is the average; each grey line is one row." if len(rows) else ""
    return canvas.plot(f"Partial dependence on {column}", note)


def heat_map(title: str, x: Axis, y: Axis, values: np.ndarray, meaning: str) -> Plot:
    """`values` is x by y, for label axes. NaN leaves a cell blank."""
    canvas = _Canvas(x._replace(low=x.high, high=x.low), y, max(20 * len(y.ticks), 160))
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    for across, up in np.argwhere(np.isfinite(values)).tolist():
        [shade] = _mixed(np.array([(values[across, up] - low) / (high - low or 1)]), [_MIDDLE, _HIGH])
        canvas.box([across - 0.5, across + 0.5], [up - 0.5, up + 0.5], shade)
    ends = rounded(low, high - low), rounded(high, high - low)
    return canvas.plot(title, f"{meaning}: from {ends[0]} (pale) to {ends[1]} (red).")


class _Canvas:
    """A frame with two axes. Marks are given in the axes' units, and text in pixels."""

    def __init__(self, x: Axis, y: Axis, height: int) -> None:
        self.x, self.y, self._height = x, y, height
        self._parts: list[str] = []
        self._is_slanted = len(x.ticks) * _width_of(text for _, text in x.ticks) > 0.9 * _WIDTH
        labels = max(_width_of(text for _, text in y.ticks), self._is_slanted * 60)
        self._left = round(16 + 20 * bool(y.label) + labels)

    def across(self, values: Any) -> Any:
        return self._left + (np.asarray(values) - self.x.low) / (self.x.high - self.x.low) * _WIDTH

    def up(self, values: Any) -> Any:
        return _TOP + (self.y.high - np.asarray(values)) / (self.y.high - self.y.low) * self._height

    def line(self, x: Any, y: Any, colour: str, width: float) -> None:
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(self.across(x), self.up(y), strict=True))
        self._parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'
        )

    def dots(self, x: Any, y: Any, colours: list[str], radius: float = 2.2) -> None:
        self._parts += [
            f'<circle cx="{a:.1f}" cy="{b:.1f}" r="{radius}" fill="{colour}" opacity=".8"/>'
            for a, b, colour in zip(self.across(x), self.up(y), colours, strict=True)
            if np.isfinite(a + b)
        ]

    def box(self, x: Any, y: Any, colour: str) -> None:
        (left, right), (top, bottom) = sorted(self.across(x)), sorted(self.up(y))
        self._parts.append(
            f'<rect x="{left:.1f}" y="{top:.1f}" width="{max(right - left, 1):.1f}" '
            f'height="{bottom - top:.1f}" fill="{colour}"/>'
        )

    def text(
        self, x: float, y: float, text: str, anchor: str = "start", turn: int = 0, more: str = ""
    ) -> None:
        place = f'transform="translate({x:.1f} {y:.1f}) rotate({turn})" text-anchor="{anchor}"'
        self._parts.append(f"<text {place}{more}>{escaped(text)}</text>")

    def plot(self, title: str, note: str) -> Plot:
        marks, self._parts, bottom = self._parts, [], _TOP + self._height
        title = shortened(title, 90)
        self.text(10, 18, title, more=' font-weight="bold"')
        self.text(10, 34, note, more=' fill="#5b6572"')
        for at, text in self.y.ticks:
            self.line([self.x.low, self.x.high], [at, at], _GRID, 1)
            self.text(self._left - 6, self.up(at) + 4, text, "end")
        for at, text in self.x.ticks:
            self.line([at, at], [self.y.low, self.y.high], _GRID, 1)
            self.text(
                self.across(at), bottom + 15, text, *(("end", -45) if self._is_slanted else ("middle", 0))
            )
        bottom += 34 + round(0.7 * _width_of(text for _, text in self.x.ticks)) * self._is_slanted
        self.text(self._left + _WIDTH / 2, bottom, shortened(self.x.label, 60), "middle")
        self.text(16, _TOP + self._height / 2, shortened(self.y.label, 40), "middle", -90)
        width, height = max(self._left + _WIDTH + 40, round(20 + _width_of([title, note]))), bottom + 10
        return Plot(svg_document(width, height, title, self._parts + marks))


def _placed(name: str, cells: list[Any], max_labels: int = _MAX_LABELS) -> tuple[np.ndarray, Axis, bool]:
    """Each cell's place on an axis, that axis, and whether the cells have an order."""
    present = [cell for cell in cells if cell is not None]
    kinds = {type(cell) for cell in present}
    if not kinds or not (kinds <= {int, float} or kinds in ({datetime.datetime}, {datetime.timedelta})):
        texts = list(map(cell_text, cells))
        names = [text for text, _ in Counter(texts).most_common(max_labels)]
        positions = {text: at for at, text in enumerate(names)}
        places = np.array([positions.get(text, len(names)) for text in texts], np.float64)
        ticks = label_axis([*names, "(all others)"][: int(places.max()) + 1]).ticks
        return places, Axis(name, -0.5, len(ticks) - 0.5, ticks), False
    is_number, first = kinds <= {int, float}, min(present)
    numbers = [
        np.nan if own is None else own if is_number else (own - first).total_seconds() for own in cells
    ]
    places = np.array(numbers, np.float64)
    axis = number_axis(name, places)
    if not is_number:
        seconds = np.linspace(0, np.nanmax(places), 4)
        unit = 86400 if seconds[-1] > 10 * 86400 else 1
        ticks = [(at, cell_text(first + datetime.timedelta(seconds=at))) for at in seconds // unit * unit]
        axis = axis._replace(ticks=ticks)
    if len(present) < len(cells):
        span = axis.high - axis.low
        places[np.isnan(places)] = missing = axis.high + 0.15 * span
        axis = axis._replace(high=missing + 0.05 * span, ticks=[*axis.ticks, (missing, "missing")])
    return places, axis, True


def _sample(n_rows: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False)


def _lines(names: Sequence[str]) -> int:
    return _LINE_HEIGHT * max(len(names), 1)


def _width_of(texts: Any) -> float:
    return LETTER_WIDTH * max(map(len, texts), default=0)


def _mixed(shares: np.ndarray, colours: list[str]) -> list[str]:
    first, last = (np.array(list(bytes.fromhex(colour[1:]))) for colour in colours)
    return [
        "#" + own.tobytes().hex() for own in np.rint(first + shares[:, None] * (last - first)).astype("u1")
    ]
