"""A tree as a picture. It grows from left to right, so that long conditions stay readable."""

import os
from pathlib import Path

import numpy as np

from sapwood.export.outline import NodeLabel
from sapwood.export.rules import TreeReader
from sapwood.model.trees.ensemble import LEAF
from sapwood.plots import marks
from sapwood.plots.document import INK, standalone_svg
from sapwood.plots.text import widest
from sapwood.runtime.atomic import write_file
from sapwood.runtime.errors import SettingError

_MARGIN, _BOX_HEIGHT, _ROW_HEIGHT, _GAP, _PADDING = 12, 42, 52, 44, 10
_LINE_HEIGHT = 16
_LETTER_WIDTH = 7.3  # of a 12-pixel fixed-width font
_MAX_LETTERS = 48
_CLASS_COLOURS = ("#4c8fd6", "#ee9435", "#4fae6b", "#d9605f", "#9a7bd0", "#35b3b8", "#d578b2", "#b0a23a")
_FAINT_INK, _LINE = "#55606e", "#aab3bf"
_OTHER_FORMATS = {"png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff", "pdf", "eps", "ps", "svgz"}


class Svg(str):
    """SVG text, which a notebook shows as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def check_svg_path(path: str | os.PathLike[str]) -> None:
    """Refuse a file name that promises another picture format."""
    if (suffix := Path(path).suffix).lower()[1:] in _OTHER_FORMATS:
        raise SettingError(f"The picture is SVG, so it cannot be written as {suffix}; end the name in .svg.")


def written_to(path: str | os.PathLike[str] | None, svg: Svg) -> Svg:
    """The picture, which is also written to `path` if there is one."""
    if path is not None:
        check_svg_path(path)
        write_file(path, svg)
    return svg


def tree_svg(reader: TreeReader, boxes: list[NodeLabel]) -> Svg:
    """A box for each label, joined to its parent by a line whose width shows its rows."""
    nodes = reader.model.ensemble.nodes
    widths = np.zeros(max(box.visit.depth for box in boxes) + 1)
    for box in boxes:
        width = round(widest(map(_shortened, (box.heading, *box.details)), _LETTER_WIDTH)) + 2 * _PADDING
        widths[box.visit.depth] = max(widths[box.visit.depth], width)
    lefts = _MARGIN + np.cumsum(widths + _GAP) - (widths + _GAP)
    middles, fills = _middles(boxes), _fills(reader, boxes)

    lines, shapes = [], []
    for box in boxes:
        node, parent, depth = box.visit[:3]
        x, y = lefts[depth], middles[node]
        if parent >= 0:
            thickness = 1 + 9 * nodes.rows[node] / max(nodes.rows[0], 1)
            lines.append(marks.link((x - _GAP, middles[parent]), (x, y), stroke_width=thickness))
        shapes.append(_node(box, x, y, widths[depth], fills[node]))
    width, height = lefts[-1] + widths[-1] + _MARGIN, max(middles.values()) + _BOX_HEIGHT / 2 + _MARGIN
    edges = marks.group(lines, fill="none", stroke=_LINE)
    return Svg(standalone_svg(width, height, "Decision tree", [edges, *shapes], font_size=12))


def _node(box: NodeLabel, left: float, middle: float, width: float, fill: dict[str, marks.Style]) -> str:
    height, ink = _BOX_HEIGHT + _LINE_HEIGHT * (len(box.details) - 1), INK if box.is_end else _FAINT_INK
    parts = [
        marks.tooltip([box.heading, *box.details]),
        marks.box(0, 0, width, height, rx=6, **fill),
        marks.text(_PADDING, 17, _shortened(box.heading), font_weight="bold"),
        *(
            marks.text(_PADDING, 17 + _LINE_HEIGHT * line, _shortened(text), fill=ink)
            for line, text in enumerate(box.details, 1)
        ),
    ]
    return marks.moved(left, round(middle - height / 2), parts)


def _middles(boxes: list[NodeLabel]) -> dict[int, float]:
    """Each box that ends a branch gets a row; any other stands midway between its outer branches."""
    ends = (box.visit.node for box in boxes if box.is_end)
    middles = {node: _MARGIN + _BOX_HEIGHT / 2 + row * _ROW_HEIGHT for row, node in enumerate(ends)}
    branches: dict[int, list[float]] = {}
    for box in reversed(boxes):
        if not box.is_end:
            middles[box.visit.node] = (branches[box.visit.node][0] + branches[box.visit.node][-1]) / 2
        branches.setdefault(box.visit.parent, []).append(middles[box.visit.node])
    return middles


def _fills(reader: TreeReader, boxes: list[NodeLabel]) -> dict[int, dict[str, marks.Style]]:
    """A leaf is coloured by its class, more strongly where it is surer, or else by how high its number is."""
    plain: dict[str, marks.Style] = {"fill": "#f5f6f8", "stroke": _LINE}
    fills = {box.visit.node: plain for box in boxes}
    leaves = [node for node in fills if reader.model.ensemble.nodes.feature[node] == LEAF]
    classes = reader.model.target.classes
    scores = [reader.scores(leaf)[: 1 if classes is None else len(classes)] for leaf in leaves]
    strengths = np.array([leaf_scores.max() for leaf_scores in scores])
    if classes is None and leaves:
        strengths /= np.abs(strengths).max() or 1  # their range could overflow
        strengths = (strengths - strengths.min()) / (np.ptp(strengths) or 1)
    for leaf, strength in zip(leaves, strengths, strict=True):
        code = 0 if classes is None else classes.tolist().index(_first_prediction(reader, leaf))
        colour = _CLASS_COLOURS[code % len(_CLASS_COLOURS)]
        opacity = 0.06 + 0.44 * (strength if classes is None else strength**2)
        fills[leaf] = {"fill": colour, "fill_opacity": opacity, "stroke": colour}
    return fills


def _first_prediction(reader: TreeReader, leaf: int) -> object:
    return reader.model.labels_from(reader.scores(leaf)[None]).ravel().tolist()[0]


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_LETTERS else f"{text[: _MAX_LETTERS - 16]}…{text[-15:]}"
