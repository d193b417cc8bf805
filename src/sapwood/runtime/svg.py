"""What every SVG picture shares: the document around its shapes, and safe text."""

import html
from collections.abc import Iterable

INK = "#1d2530"
LETTER_WIDTH = 6.7  # at the default font size


def svg_document(width: float, height: float, label: str, shapes: Iterable[str], font_size: int = 11) -> str:
    """The shapes on white, with a fixed-width font. `label` is for screen readers."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="{escaped(label)}" '
        f'font-size="{font_size}" font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" fill="{INK}">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def escaped(text: str) -> str:
    """Also without the characters that XML forbids or that reorder their neighbours."""
    return html.escape("".join(char if char.isprintable() else "\ufffd" for char in text))
