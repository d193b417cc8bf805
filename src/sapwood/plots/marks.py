"""SVG elements, placed in pixels. All markup is written here, so all text is escaped here.

A `style` keyword is an attribute: `stroke_width=2` gives `stroke-width="2"`, and `class_` gives `class`.
"""

from collections.abc import Iterable

from sapwood.plots.text import escaped

Style = str | float


def element(tag: str, children: Iterable[str] = (), /, **style: Style) -> str:
    """`children` are other elements, never bare text."""
    attributes = "".join(_attribute(name, value) for name, value in style.items())
    content = "".join(children)
    return f"<{tag}{attributes}>{content}</{tag}>" if content else f"<{tag}{attributes}/>"


def number(value: float) -> str:
    return f"{value:z.2f}".rstrip("0").removesuffix(".")


def group(children: Iterable[str], **style: Style) -> str:
    return element("g", children, **style)


def moved(x: float, y: float, children: Iterable[str]) -> str:
    return group(children, transform=f"translate({number(x)} {number(y)})")


def text(x: float, y: float, words: str, anchor: str = "start", turn: float = 0, /, **style: Style) -> str:
    """`anchor` is the part of the text that stands at the point, and `turn` is in degrees, clockwise."""
    if anchor != "start":
        style["text_anchor"] = anchor
    if turn:
        style["transform"] = f"rotate({number(turn)} {number(x)} {number(y)})"
    return element("text", [escaped(words)], x=x, y=y, **style) if words else ""


def tooltip(lines: Iterable[str]) -> str:
    """Shown while the pointer is on the group that holds it."""
    return element("title", ["\n".join(map(escaped, lines))])


def box(x: float, y: float, width: float, height: float, **style: Style) -> str:
    return element("rect", x=x, y=y, width=width, height=height, **style)


def boxes(sides: Iterable[Iterable[float]], **style: Style) -> str:
    """Many boxes of one look in few bytes. Each is given as its left, right, top and bottom."""
    rounded = ([number(round(side, 1)) for side in box] for box in sides)
    steps = "".join(f"M{left} {top}H{right}V{bottom}H{left}z" for left, right, top, bottom in rounded)
    return element("path", d=steps, **style) if steps else ""


def circle(x: float, y: float, radius: float, **style: Style) -> str:
    return element("circle", cx=x, cy=y, r=radius, **style)


def line(points: Iterable[Iterable[float]], **style: Style) -> str:
    steps = "L".join(_point(*point) for point in points)
    return element("path", d=f"M{steps}" if steps else "", **style)


def lines(runs: Iterable[Iterable[Iterable[float]]], **style: Style) -> str:
    """A line with gaps. With round caps, a run of one point is a dot."""
    return element(
        "path", d="".join(f"M{'L'.join(_point(*point) for point in run)}h0" for run in runs), **style
    )


def polygon(points: Iterable[Iterable[float]], **style: Style) -> str:
    return element("polygon", points=" ".join(_point(*point) for point in points), **style)


def stops(points: Iterable[Iterable[float]], **style: Style) -> str:
    """Lines of no length. With round caps they are dots, whose size a style sheet can set."""
    return element("path", d="".join(f"M{_point(*point)}h0" for point in points), **style)


def link(start: tuple[float, float], end: tuple[float, float], **style: Style) -> str:
    """A curve that is level at both ends."""
    bend = (start[0] + end[0]) / 2
    steps = f"M{_point(*start)}C{_point(bend, start[1])} {_point(bend, end[1])} {_point(*end)}"
    return element("path", d=steps, **style)


def _attribute(name: str, value: Style) -> str:
    written = escaped(value) if isinstance(value, str) else number(value)
    return f' {name.rstrip("_").replace("_", "-")}="{written}"'


def _point(x: float, y: float) -> str:
    return f"{number(x)} {number(y)}"
