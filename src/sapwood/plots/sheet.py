"""Several of a page's charts as one picture, which carries the colours that a style sheet would give."""

import textwrap
from collections.abc import Sequence

from sapwood.plots import marks
from sapwood.plots.document import Plot, standalone_svg
from sapwood.plots.inline import Chart, Panel
from sapwood.plots.marks import Style
from sapwood.plots.text import widest
from sapwood.runtime.errors import shortened

_COLOURS = {"c0": "#3577c2", "c1": "#dd7f1b", "c2": "#3b9a58", "c3": "#cf4c4b"}
_GREY, _GRID = "#5b6572", "#e4e7ec"
_STROKES: dict[str, dict[str, Style]] = {
    "grid": {"stroke": _GRID},
    "axis": {"stroke": _GREY},
    "guide": {"stroke": _GREY, "stroke_dasharray": "3 5"},
    "line": {"stroke_width": 2.2},
    "trace": {"stroke_width": 1.4},
    "dots": {"stroke_width": 8},
    "point": {"stroke_width": 6},
}
_FILLS: dict[str, dict[str, Style]] = {
    "band": {"fill_opacity": 0.25},
    "rows": {"fill_opacity": 0.5},
    "area": {},
}
_MARGIN, _LINE = 12, 16


def sheet_of(title: str, note: str, charts: Sequence[Chart | Panel], n_across: int = 2) -> Plot:
    """The charts in rows, each under its title and above its legend and caption."""
    cell = max((chart.width for chart in charts), default=400) + _MARGIN
    width = _MARGIN + cell * min(max(len(charts), 1), n_across)
    notes = _wrapped(note, width)
    drawn = [marks.text(_MARGIN, 20, shortened(title, _letters_in(width)), font_weight="bold")]
    drawn += (marks.text(_MARGIN, 36 + _LINE * at, line, fill=_GREY) for at, line in enumerate(notes))
    top = 36 + _LINE * len(notes)
    for start in range(0, len(charts), n_across):
        panels = [_panel(chart) for chart in charts[start : start + n_across]]
        drawn += (marks.moved(_MARGIN + cell * at, top, panel) for at, (panel, _) in enumerate(panels))
        top += max(height for _, height in panels) + _MARGIN
    return Plot(standalone_svg(width, top, title, drawn))


def _panel(chart: Chart | Panel) -> tuple[list[str], int]:
    """Its marks, and their height."""
    drawn = [
        marks.text(0, 12, shortened(chart.title, _letters_in(chart.width)), font_weight="bold"),
        marks.moved(0, 20, chart.drawn(_painted)),
    ]
    across, down = 0.0, chart.height + 32
    for series in (series for series in chart.series if series.name):
        drawn.append(marks.circle(across + 5, down - 4, 4.5, fill=_COLOURS[f"c{series.colour}"]))
        drawn.append(marks.text(across + 14, down, series.name))
        across += widest([series.name]) + 26
    for line in _wrapped(chart.caption, chart.width):
        drawn.append(marks.text(0, down := down + _LINE, line, fill=_GREY))
    return drawn, down + 4


def _painted(classes: str) -> dict[str, Style]:
    kind, _, colour = classes.partition(" ")
    if kind in _FILLS:
        return {"fill": _COLOURS.get(colour, _GREY), **_FILLS[kind]}
    plain = {"fill": "none", "stroke_linecap": "round", "stroke_linejoin": "round"}
    return {**plain, "stroke": _COLOURS.get(colour, _GREY), **_STROKES[kind]}


def _letters_in(width: float) -> int:
    return int((width - 2 * _MARGIN) / widest(["x"]))


def _wrapped(text: str, width: float) -> list[str]:
    return textwrap.wrap(text, _letters_in(width))
