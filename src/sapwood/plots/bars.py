"""A picture of one number for each of some names: bars, or dots with their 95% intervals."""

from collections.abc import Sequence

import numpy as np

from sapwood.plots.axes import label_axis, number_axis
from sapwood.plots.document import Plot
from sapwood.plots.standalone import canvas_for, plot_of

_PLAIN, _MARKED, _GREY = "#2f6fba", "#d1453b", "#5b6572"
_MAX_LINES, _LINE_HEIGHT, _MAX_LETTERS = 30, 24, 36
_Z = 1.96

Numbers = Sequence[float | None] | np.ndarray


def bar_plot(
    title: str,
    note: str,
    unit: str,
    names: Sequence[str],
    values: Numbers,
    errors: Numbers | None = None,
    *,
    marked: Sequence[bool] = (),
    reference: float = 0.0,
) -> Plot:
    """The first lines, from the top down. With standard `errors`, dots take the place of bars.

    A `marked` line is red, and a vertical line stands at `reference`.
    """
    if len(names) > _MAX_LINES:
        note = f"{note} The first {_MAX_LINES} of {len(names):,}.".strip()
    names, ends = names[:_MAX_LINES], np.array(values[:_MAX_LINES], np.float64)
    margins = 0.0 if errors is None else _Z * np.nan_to_num(np.array(errors[:_MAX_LINES], np.float64))
    low, high = ends - margins, ends + margins
    across, down = number_axis(unit, low, high, [reference]), label_axis(names, _MAX_LETTERS)
    canvas = canvas_for(across, down, _LINE_HEIGHT * max(len(names), 1))
    drawn = [canvas.vertical(reference, stroke=_GREY)]
    for line in np.flatnonzero(np.isfinite(ends)).tolist():
        colour = _MARKED if marked and marked[line] else _PLAIN
        if errors is None:
            drawn.append(canvas.box([reference, ends[line]], [line - 0.3, line + 0.3], fill=colour))
        else:
            drawn.append(canvas.line([low[line], high[line]], [line, line], stroke=colour, stroke_width=2))
            drawn.append(canvas.dots([ends[line]], [line], 4, fill=colour))
    return plot_of(canvas, title, note, drawn)
