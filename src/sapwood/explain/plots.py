"""What the plots of SHAP values and partial dependence show."""

import datetime
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.explain.cells import cell_text, rounded
from sapwood.plots import marks
from sapwood.plots.axes import Axis, label_axis, number_axis
from sapwood.plots.document import Plot
from sapwood.plots.standalone import canvas_for, plot_of

_LOW, _MIDDLE, _HIGH = "#2f6fba", "#f4f1ec", "#d1453b"
_GREY, _DOT_RADIUS, _DOT_OPACITY = "#9aa3af", 2.2, 0.8
_LINE_HEIGHT = 30
_MAX_POINTS, _MAX_CURVES, _MAX_LABELS = 1000, 100, 20


def beeswarm(title: str, unit: str, names: list[str], effects: np.ndarray, cells: np.ndarray) -> Plot:
    """`effects` and `cells` are rows x columns. A cell that has no order is NaN."""
    rows = _sample(len(effects), _MAX_POINTS)
    canvas = canvas_for(number_axis(f"Effect ({unit})", effects[rows], [0]), label_axis(names), _lines(names))
    drawn = [canvas.vertical(0, stroke=_GREY)]
    for line, (amounts, values) in enumerate(zip(effects[rows].T, cells[rows].T, strict=True)):
        # Dots at one place stack up and down in turn, as far as the line has room.
        places, seen, stack = np.rint(canvas.across(amounts) / 4).tolist(), Counter[float](), []
        for place in places:
            seen[place] += 1
            stack.append(seen[place] // 2 * (-1) ** seen[place])
        heights = line + np.array(stack) * min(0.06, 0.4 / max(map(abs, [*stack, 1])))
        ranked = np.sort(values[~np.isnan(values)])
        ranks = (np.searchsorted(ranked, values) + np.searchsorted(ranked, values, "right")) / 2
        shades = np.where(np.isnan(values), _GREY, _mixed(ranks / max(len(ranked), 1), [_LOW, _HIGH]))
        drawn.append(canvas.dots(amounts, heights, _DOT_RADIUS, shades.tolist(), fill_opacity=_DOT_OPACITY))
    note = "A dot for each row: blue is a low value, red a high one, grey has no order."
    return plot_of(canvas, title, note, drawn)


def waterfall(title: str, unit: str, start: float, steps: list[tuple[str, float]]) -> Plot:
    levels = start + np.cumsum([0, *(amount for _, amount in steps)])
    names, scale = [name for name, _ in steps], max((abs(amount) for _, amount in steps), default=0)
    axis = number_axis(unit.capitalize(), levels, [levels.max() + 0.18 * np.ptp(levels)])  # room for a figure
    canvas = canvas_for(axis, label_axis(names, 40), _lines(names))
    drawn = [canvas.vertical(level, stroke=_GREY) for level in (start, levels[-1])]
    for line, (_, amount) in enumerate(steps):
        ends = levels[line : line + 2]
        drawn += [
            canvas.box(ends, [line - 0.3, line + 0.3], fill=_HIGH if amount > 0 else _LOW),
            marks.text(canvas.across(ends.max()) + 4, canvas.up(line) + 4, rounded(amount, scale, "+")),
        ]
    note = f"From {rounded(start, scale)}, the average in training, to {rounded(levels[-1], scale)}."
    return plot_of(canvas, title, note, drawn)


def scatter(title: str, unit: str, column: str, cells: list[Any], effects: np.ndarray) -> Plot:
    rows = _sample(len(cells), _MAX_POINTS)
    places, axis, is_ordered = _placed(column, [cells[row] for row in rows])
    canvas = canvas_for(axis, number_axis(f"Effect ({unit})", effects[rows], [0]))
    jitter = 0 if is_ordered else np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    dots = canvas.dots(places + jitter, effects[rows], _DOT_RADIUS, fill=_LOW, fill_opacity=_DOT_OPACITY)
    return plot_of(canvas, title, "A dot for each row.", [canvas.horizontal(0, stroke=_GREY), dots])


def curves(
    subject: str, column: str, grid: list[Any], average: np.ndarray, individual: np.ndarray | None
) -> Plot:
    places, axis, is_ordered = _placed(column, grid, len(grid))
    rows = np.empty((0, len(grid))) if individual is None else individual
    rows = rows[_sample(len(rows), _MAX_CURVES)]
    canvas = canvas_for(axis, number_axis(subject[0].upper() + subject[1:], average, rows))
    joined = [at for at in np.argsort(places) if grid[at] is not None or not is_ordered]

    def curve(values: np.ndarray, colour: str, width: float) -> str:
        return canvas.line(places[joined], values[joined], fill="none", stroke=colour, stroke_width=width)

    drawn = [curve(row, _GREY, 0.5) for row in rows]
    if is_ordered:
        drawn.append(curve(average, _LOW, 2.5))
    drawn.append(canvas.dots(places, average, 4, fill=_LOW, fill_opacity=_DOT_OPACITY))
    note = "Blue is the average; each grey line is one row." if len(rows) else ""
    return plot_of(canvas, f"Partial dependence on {column}", note, drawn)


def heat_map(title: str, x: Axis, y: Axis, values: np.ndarray, meaning: str) -> Plot:
    """`values` is x by y, for label axes. NaN leaves a cell blank."""
    canvas = canvas_for(x._replace(low=x.high, high=x.low), y, max(20 * len(y.ticks), 160))
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    shades = _mixed((finite - low) / (high - low or 1), [_MIDDLE, _HIGH])
    cells = [
        canvas.box([across - 0.5, across + 0.5], [up - 0.5, up + 0.5], fill=shade)
        for (across, up), shade in zip(np.argwhere(np.isfinite(values)).tolist(), shades, strict=True)
    ]
    note = f"{meaning}: from {rounded(low, high - low)} (pale) to {rounded(high, high - low)} (red)."
    return plot_of(canvas, title, note, cells)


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
        np.nan if cell is None else cell if is_number else (cell - first).total_seconds() for cell in cells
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


def _mixed(shares: np.ndarray, colours: list[str]) -> list[str]:
    first, last = (np.array(list(bytes.fromhex(colour[1:]))) for colour in colours)
    shades = np.rint(first + shares[:, None] * (last - first)).astype("u1")
    return ["#" + shade.tobytes().hex() for shade in shades]
