"""The SVG document around the marks: a file of its own, or part of a page."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from sapwood.plots.marks import Style, element
from sapwood.runtime.atomic import write_file

INK = "#1d2530"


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


def inline_svg(width: float, height: float, label: str, marks: Iterable[str], /, **style: Style) -> str:
    """For a page, whose style sheet gives the size, font and colours. `label` is for screen readers."""
    lines = ["\n", *(f"{mark}\n" for mark in marks if mark)]
    return element(
        "svg", lines, **style, viewBox=f"0 0 {width:.0f} {height:.0f}", role="img", aria_label=label
    )


def standalone_svg(width: float, height: float, label: str, marks: Iterable[str], font_size: int = 11) -> str:
    """The marks on white, with a fixed-width font."""
    style: dict[str, Style] = {
        "xmlns": "http://www.w3.org/2000/svg",
        "width": round(width),
        "height": round(height),
        "font_size": font_size,
        "font_family": "Menlo, Consolas, DejaVu Sans Mono, monospace",
        "fill": INK,
    }
    paper = element("rect", width="100%", height="100%", fill="#fff")
    return inline_svg(width, height, label, [paper, *marks], **style) + "\n"
